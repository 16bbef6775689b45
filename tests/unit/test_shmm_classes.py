import numpy as np
import pytest
from scipy.stats import multivariate_normal

from kscm_dask.features.gabor import block_features
from kscm_dask.shmm.classes import fit_class, regions, score_classes
from kscm_dask.shmm.gaussians import fit_gaussians, log_densities, pool_blocks
from tests.naive import shmm

MEANS = np.array([[0.0, 0.0], [4.0, 0.0], [0.0, 4.0]])
COVARIANCE = np.array([[1.0, 0.4], [0.4, 0.7]])


def draw(transitions, images, random):
    states = [shmm.sample(transitions, (8, 8), random) for _ in range(images)]
    return states, [MEANS[grid] + random.multivariate_normal([0, 0], COVARIANCE, (8, 8)) for grid in states]


def pool(grids):
    return pool_blocks(grids, np.zeros(len(grids), int))


def test_densities_are_those_of_the_fitted_gaussian():
    blocks = np.random.default_rng(0).multivariate_normal([3, -1], COVARIANCE, 50_000)
    gaussians = fit_gaussians(blocks, np.ones((len(blocks), 1)), pool([blocks[None]]), images=1)
    expected = multivariate_normal(blocks.mean(axis=0), np.cov(blocks.T)).logpdf(blocks[:20])
    np.testing.assert_allclose(log_densities(gaussians, blocks[None, :20])[0, :, 0], expected, atol=0.03)


def test_a_models_own_samples_recover_its_parameters():
    random = np.random.default_rng(1)
    truth = shmm.random_transitions(random, 3, 1.0)
    states, grids = draw(truth, 200, random)
    model = fit_class(grids, pool(grids), states=3, steps=10)

    roots, shifts = model.emissions.whitening[..., :2], model.emissions.whitening[..., 2:]
    means = -np.linalg.solve(roots, shifts)[..., 0]
    order = np.linalg.norm(means - MEANS[:, None], axis=2).argmin(axis=1)
    among = np.ix_(order, order)
    np.testing.assert_allclose(means[order], MEANS, atol=0.08)
    np.testing.assert_allclose(np.linalg.inv(roots.mT @ roots), [COVARIANCE] * 3, atol=0.1)
    np.testing.assert_allclose(model.transitions.horizontal[among], truth.horizontal, atol=0.05)
    np.testing.assert_allclose(model.transitions.vertical[among], truth.vertical, atol=0.05)
    np.testing.assert_allclose(model.transitions.initial[order], truth.initial, atol=0.1)
    assert (
        np.mean(
            [
                regions(model, grid).argmax(axis=2) == order[own]
                for grid, own in zip(grids, states, strict=True)
            ]
        )
        > 0.97
    )


def test_classes_that_differ_only_in_layout_are_told_apart():
    random = np.random.default_rng(0)
    stripes = MEANS[np.arange(8) % 2]

    def images(layout):
        return [layout + random.standard_normal((8, 8, 2)) for _ in range(10)]

    layouts = stripes[:, None], stripes[None]
    pooled = pool(images(layouts[0]) + images(layouts[1]))
    models = [fit_class(images(layout), pooled, states=2) for layout in layouts]
    for label, layout in enumerate(layouts):
        assert [score_classes(models, grid).argmax() for grid in images(layout)] == [label] * 10


def test_the_seed_decides_the_model():
    grids = list(np.random.default_rng(0).standard_normal((4, 5, 5, 3)))
    first, again, other = (fit_class(grids, pool(grids), seed).emissions.whitening for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("block_size", [32, 1000])
def test_flat_images_and_tiny_classes_stay_finite(block_size):
    black, white = np.zeros((40, 60), np.uint8), np.full((40, 60, 3), 255, np.uint8)
    half = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)
    half[:20] = 128
    grids = [block_features(pixels, [block_size])[0] for pixels in (black, white, half)]
    models = [fit_class([grid, grid], pool(grids)) for grid in grids]
    scores = np.array([score_classes(models, grid) for grid in grids])
    assert np.isfinite(scores).all()
    assert scores.argmax(axis=1).tolist() == [0, 1, 2]

    only_black = fit_class(grids[:1], pool(grids[:1]))
    assert np.isfinite([score_classes([only_black], grid) for grid in grids]).all()
