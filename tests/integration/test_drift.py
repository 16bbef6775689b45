"""The warning that a batch as a whole is unlike the training images."""

import numpy as np
import pytest

from kscm_dask import KSCMClassifier, evaluate
from kscm_dask.diagnostics.drift import Drift, Quality
from kscm_dask.features.degrade import add_noise
from kscm_dask.images import scenes

WARNING = "unlike the training images"


def detected(class_counts, labels, novelties):
    drift = Drift(np.array(class_counts))
    for label, novelty in zip(labels, novelties, strict=True):
        drift.add(label, novelty, Quality())
    return drift.to_dict()["detected"]


@pytest.mark.parametrize("trained", [20, 1000])
@pytest.mark.parametrize("images", [1, 3, 10, 100, 2000])
@pytest.mark.parametrize("one_class", [False, True])
def test_familiar_batches_of_any_size_and_mix_rarely_count_as_drift(trained, images, one_class):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        hardness = rng.normal(0, 0.65, 10)  # which spreads the classes' mean novelty as on real sets
        held_out = np.sort(hardness[np.arange(trained) % 10] + rng.normal(size=trained))
        labels = rng.integers(1 if one_class else 10, size=images)
        ranks = np.searchsorted(held_out, hardness[labels] + rng.normal(size=images))
        alarms += detected([trained // 10] * 10, labels, (ranks + 0.5) / (trained + 1))
    assert alarms <= 2


def test_a_small_rise_needs_many_images_and_a_large_one_few():
    counts = [60] * 10
    assert detected(counts, np.arange(300) % 10, [0.62] * 300)
    assert not detected(counts, np.arange(20) % 10, [0.62] * 20)
    assert detected(counts, np.arange(5), [0.95] * 5)
    assert detected(counts, [0] * 30, [1.0] * 30)
    assert not detected(counts, [0], [1.0])


@pytest.mark.parametrize(
    ("noisy", "images", "expected"),
    [(1, 1, False), (2, 10, False), (200, 1000, False), (5, 5, True), (40, 100, True)],
)
def test_many_noisy_images_are_drift_whatever_their_novelty(noisy, images, expected):
    drift = Drift(np.array([50, 50]))
    for row in range(images):
        drift.add(row % 2, 0.5, Quality(row < noisy))
    assert drift.to_dict()["detected"] is expected


def test_a_model_without_novelty_has_no_verdict():
    drift = Drift(np.array([5]))
    drift.add(0, None, Quality())
    assert drift.to_dict() is None


def test_predict_and_evaluate_warn_once_of_a_changed_batch_only(caplog):
    rng, labels = np.random.default_rng(0), list(scenes.SCENES) * 8
    train, test = ([scenes.draw(scene, rng)[0] for scene in labels] for _ in range(2))
    model = KSCMClassifier(side=64).fit(train, labels)
    changed = [add_noise(image[::-1], 20, rng) for image in test]
    for images, has_drifted in ((test, False), (changed, True)):
        caplog.clear()
        model.predict(images)
        assert caplog.text.count(WARNING) == has_drifted
        drift = evaluate(images, labels, model=model).to_dict()["drift"]
        assert caplog.text.count(WARNING) == 2 * has_drifted
        assert drift["detected"] is has_drifted
        assert drift["mean_novelty"] == pytest.approx(model.novelty(images).mean())
