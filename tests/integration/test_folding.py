"""Training with a folded reference model, which only large sets get by themselves."""

import numpy as np
import pytest

from kscm_dask import KSCMClassifier, load_model
from kscm_dask.images import scenes

QUICK = {"side": 64, "dimensions": 8, "projection": "off", "gamma": 0.5, "C": 10}


@pytest.fixture(autouse=True)
def folding(monkeypatch):
    monkeypatch.setattr("kscm_dask.config.model_size.FOLDED_FROM", 1)


def draw(labels, seed):
    rng = np.random.default_rng(seed)
    return [scenes.draw(label, rng)[0] for label in labels]


def gaussians(estimator):
    (reference,) = estimator.model_.model.classifier.gallery.space.encoder.references
    return reference.model.mixtures[0].weights.shape[1], bool(reference.model.folds)


def test_a_folded_model_stores_half_of_its_gaussians_and_ignores_the_mirror(tmp_path):
    labels = ["city", "coast", "forest"] * 6
    estimator = KSCMClassifier(**QUICK | {"dimensions": 24}).fit(draw(labels, 0), labels)
    assert (gaussians(estimator), estimator.info()["fitted"]["model_sizes"]) == ((24, True), ["2 x 48"])
    new = draw(labels[:6], 1)
    assert estimator.predict(new).tolist() == labels[:6]
    estimator.save(tmp_path / "model.kscm")
    mirrored = load_model(tmp_path / "model.kscm").predict_proba([image[:, ::-1] for image in new])
    np.testing.assert_allclose(mirrored, estimator.predict_proba(new), atol=0.02)


def test_the_twins_part_where_left_and_right_are_the_classes():
    rng, slope = np.random.default_rng(0), np.linspace(0, 150, 64)
    images = [np.uint8(rng.uniform(0, 100, (64, 64)) + slope[:: (-1) ** n]) for n in range(40)]
    labels = ["left", "right"] * 20
    estimator = KSCMClassifier(**QUICK).fit(images[:30], labels[:30])
    assert (estimator.info()["fitted"]["symmetry"], gaussians(estimator)[1]) == ("none", False)
    assert estimator.predict(images[30:]).tolist() == labels[30:]
