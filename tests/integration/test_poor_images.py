"""Models that were trained on clean images, on noisy and blurred ones."""

from functools import partial

import cv2
import numpy as np
import pytest

from kscm_dask import KSCMClassifier, MultiScaleSHMM, evaluate, load_model
from kscm_dask.features.degrade import add_noise, blur, compress, shrink
from kscm_dask.images import scenes

ESTIMATORS = [partial(KSCMClassifier, side=64), partial(MultiScaleSHMM, block_sizes=(64,))]


def tiles(each, seed):
    """Faint textures of two grains, which noise of a few grey levels swamps."""
    rng, labels = np.random.default_rng(seed), [0, 1] * each
    fields = (cv2.GaussianBlur(rng.normal(size=(48, 48)), (0, 0), (1.2, 3)[label]) for label in labels)
    return [np.uint8(np.rint(np.add.outer(4 * f / f.std(), (90, 120, 100)))) for f in fields], labels


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=["kernel", "shmm"])
def test_noisy_images_keep_their_class_and_are_reported(estimator, tmp_path, caplog):
    estimator().fit(*tiles(5, 0)).save(tmp_path / "model")
    model, (clean, labels), rng = load_model(tmp_path / "model"), tiles(8, 1), np.random.default_rng(0)
    assert evaluate(clean, labels, model=model).to_dict()["drift"]["noisy_share"] == 0
    found = evaluate([add_noise(image, 5, rng) for image in clean], labels, model=model).to_dict()
    assert found["accuracy"] > 0.9
    assert found["drift"]["noisy_share"] == 1
    assert found["drift"]["detected"]
    assert "16 of them are noisier" in caplog.text


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=["kernel", "shmm"])
@pytest.mark.parametrize("change", [lambda p, rng: add_noise(p, 3, rng), lambda p, _: blur(p, 1)])
def test_noise_and_blur_are_learned_where_they_are_the_label(estimator, change):
    def labelled(seed):
        rng, images = np.random.default_rng(seed), tiles(12, seed)[0][::2]
        return [change(image, rng) if row % 2 else image for row, image in enumerate(images)], [0, 1] * 6

    assert estimator().fit(*labelled(0)).score(*labelled(1)) > 0.9


def test_spatial_models_report_blurred_and_compressed_batches(tmp_path, caplog):
    rng, labels = np.random.default_rng(0), ["city", "coast"] * 5
    train, clean = ([shrink(scenes.draw(scene, rng)[0], 0.5) for scene in labels] for _ in range(2))
    ESTIMATORS[1](projection="off").fit(train, labels).save(tmp_path / "model")
    model = load_model(tmp_path / "model")
    assert not evaluate(clean, labels, model=model).to_dict()["drift"]["detected"]
    model.predict([blur(image, 1.5) for image in clean])
    assert "of them are more blurred" in caplog.text
    found = evaluate([compress(image, 10) for image in clean], labels, model=model).to_dict()["drift"]
    assert found["compressed_share"] >= 0.8
    assert found["detected"]
