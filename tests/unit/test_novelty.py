import numpy as np
import pytest

from kscm_dask.diagnostics import outliers
from kscm_dask.features.degrade import blur, dim
from kscm_dask.features.typicality import measure_typicality
from kscm_dask.images import scenes
from kscm_dask.images.resize import to_working_size
from kscm_dask.learn.novelty import fit_novelty


def typicalities(images):
    return np.array([measure_typicality(0.0, to_working_size(image, 128)) for image in images])


def with_likelihoods(likelihoods):
    return np.array([[each, 1.0, 0.0] for each in likelihoods])


def fitted(doubts, typicality, labels=None):
    return fit_novelty(doubts, typicality, np.zeros(len(typicality), int) if labels is None else labels)


def noise(rng, deviation, shape=(64, 64)):
    return np.clip(rng.normal(128, deviation, shape), 0, 255).astype(np.uint8)


def landscapes(rng):
    return [scenes.draw(scene, rng)[0] for scene in scenes.SCENES for _ in range(4)]


def test_novelty_is_the_share_of_held_out_images_with_less_doubt():
    novelty = fitted(np.arange(9.0), with_likelihoods(np.zeros(9)))
    found = novelty(np.array([-1, 0, 4.5, 8, 9, 50]), with_likelihoods(np.zeros(6)))
    assert found[:4] == pytest.approx([0, 0.1, 0.55, 0.9])
    assert 0.9 < found[4] < 0.99 < found[5] < 1


def test_a_likelihood_far_outside_the_training_range_is_novel():
    novelty = fitted(np.arange(100.0), with_likelihoods(np.linspace(10, 20, 100)))
    assert novelty(np.full(4, -1.0), with_likelihoods([0, 8, 22, 30])).tolist() == [1, 0, 0, 1]


def test_noise_and_blanks_are_novel_whatever_their_score():
    rng = np.random.default_rng(0)
    novelty = fitted(np.arange(20.0), typicalities(landscapes(rng)))
    shapes = [(64, 64), (64, 64, 3), (300, 400), (300, 400, 3)]
    aliens = [noise(rng, deviation, shape) for shape in shapes for deviation in (5, 50)]
    aliens += [rng.integers(0, 256, shape, np.uint8) for shape in shapes]
    aliens += [np.full((50, 70, 3), colour, np.uint8) for colour in (0, 255, (90, 140, 220))]
    assert (novelty(np.full(len(aliens), -1), typicalities(aliens)) == 1).all()
    poor = [blur(dim(image, 0.2), 2) for image in landscapes(rng)]
    assert (novelty(np.full(len(poor), -1), typicalities(poor)) == 0).all()


@pytest.mark.parametrize(
    ("deviations", "labels", "expected"),
    [
        ([2], [1], [0, 1, 1]),
        ([0, 0], [1, 1], [1, 1, 0]),
        ([2] * 6, [0] * 6, [0, 1, 1]),
        ([0], [0], [1, 1, 1]),
        ([0, 0, 2, 30], [0] * 4, [1, 1, 1]),
        ([2, 2, 2, 0], [1] * 4, [0, 1, 1]),
    ],
)
def test_grain_and_blanks_are_familiar_only_if_a_class_looks_like_that(deviations, labels, expected):
    rng = np.random.default_rng(1)
    trained = typicalities([*landscapes(rng), *(noise(rng, each) for each in deviations)])
    novelty = fitted(np.arange(20.0), trained, np.array([0] * 20 + labels))
    asked = typicalities([noise(rng, 2.3), noise(rng, 30), noise(rng, 0)])
    assert novelty(np.full(3, -1), asked).tolist() == expected


def test_a_blank_in_training_does_not_widen_the_range_of_likelihoods():
    novelty = fitted(np.arange(21.0), np.vstack([with_likelihoods(np.linspace(10, 20, 20)), [90, 0, -4]]))
    assert novelty(np.full(2, -1.0), with_likelihoods([20, 60])).tolist() == [0, 1]


def test_copies_do_not_hide_an_isolated_image():
    points = np.r_[np.linspace(0, 1, 30), [9] * 6]
    distances = np.abs(points[:, None] - points) + 1e9 * np.eye(36)
    neighbours = np.argsort(distances)[:, :20]
    pictures = np.minimum(np.arange(36), 30)
    found = outliers.isolation(neighbours, np.sort(distances)[:, :20], pictures, np.arange(36) % 12)
    assert set(np.argsort(-found)[:6]) == set(range(30, 36))


def test_grain_is_an_outlier_only_outside_a_class_of_grain():
    rng = np.random.default_rng(3)
    images = [*landscapes(rng), noise(rng, 30), noise(rng, 0), *(noise(rng, 30) for _ in range(5))]
    found = outliers.reasons(np.zeros(27), typicalities(images), np.array([0] * 22 + [1] * 5))
    assert found == [""] * 20 + ["like noise", "blank"] + [""] * 5
