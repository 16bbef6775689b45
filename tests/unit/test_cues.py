import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kscm_dask.config import GRID_CUES
from kscm_dask.features.cues import BUILT_IN, ReducedCues, describe
from kscm_dask.features.pca import Scatter, fit_reduction, reduce
from kscm_dask.features.typicality import measure_typicality
from kscm_dask.images.resize import to_working_size, working_shape
from tests.naive import features as naive


def picture(seed, rows=3, columns=5):
    noise = np.random.default_rng(seed).integers(0, 256, (8 * rows, 8 * columns, 3), np.uint8)
    return cv2.GaussianBlur(noise, (0, 0), 0.7)


pictures = st.builds(picture, st.integers(0, 999), st.integers(2, 4), st.integers(2, 5))


@pytest.mark.parametrize("cue", GRID_CUES)
@pytest.mark.parametrize("shape", [(2, 2), (3, 9)])
def test_each_cue_equals_its_slow_twin(cue, shape):
    pixels = picture(0, *shape)
    tolerance = (
        0.004 if "sift" in cue or cue in ("opponent", "lines") else 2e-4
    )  # the arctangent is a polynomial
    np.testing.assert_allclose(describe(pixels, [cue])[0], getattr(naive, cue)(pixels), atol=tolerance)


@given(pictures, st.sampled_from(GRID_CUES))
def test_a_flip_permutes_the_descriptors(pixels, cue):
    (own,), (flipped,) = describe(pixels, [cue]), describe(pixels[:, ::-1].copy(), [cue])
    np.testing.assert_allclose(
        own[:, ::-1][..., list(BUILT_IN[cue].mirror or range(own.shape[2]))], flipped, atol=2e-3
    )


@given(pictures, st.sampled_from(GRID_CUES))
def test_a_flip_negates_the_odd_features(pixels, cue):
    (own,), (flipped,) = describe(pixels, [cue]), describe(pixels[:, ::-1].copy(), [cue])
    reduction = fit_reduction(Scatter.of(own.reshape(-1, own.shape[2])), 6, BUILT_IN[cue].mirror, 0.5)
    expected = reduce(own, reduction)[..., ::-1].copy()
    expected[: reduction.odd] *= -1
    np.testing.assert_allclose(reduce(flipped, reduction), expected, atol=0.02)


@pytest.mark.parametrize("coordinates", [0, 0.5])
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (17, 19)])
def test_reduction_equals_its_slow_twin(shape, coordinates):
    rng = np.random.default_rng(0)
    grids = [rng.normal(1, 1, (*shape, dims)).astype(np.float32) for dims in (9, 4)]
    reductions = [
        fit_reduction(Scatter.of(rng.normal(1, 1, (50, grid.shape[2]))), 6, None, coordinates)
        for grid in grids
    ]
    for grid, reduction in zip(grids, reductions, strict=True):
        np.testing.assert_allclose(reduce(grid, reduction), naive.reduce(grid, reduction), atol=1e-5)


@pytest.mark.parametrize("cue", GRID_CUES)
@pytest.mark.parametrize(("shape", "coordinates"), [((2, 2), 0), ((3, 35), 0.5), ((9, 4), 0.5)])
def test_the_folded_projection_equals_the_plain_one(cue, shape, coordinates):
    (sample,) = describe(picture(1, 9, 9), [cue])
    reduction = fit_reduction(Scatter.of(sample.reshape(81, -1)), 13, BUILT_IN[cue].mirror, coordinates)
    for pixels in (picture(0, *shape), picture(0, *shape)[..., 0].copy()):
        expected = naive.reduce(describe(pixels, [cue])[0], reduction)
        np.testing.assert_allclose(ReducedCues([cue], [reduction])(pixels)[0], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rows, columns, cell", [(3, 5, 1), (12, 20, 4)])
def test_typicality_equals_its_slow_twin(rows, columns, cell):
    grey = picture(0, rows, columns)[..., 0]
    coherence, contrast = naive.coherence_and_contrast(grey, cell)
    np.testing.assert_allclose(
        measure_typicality(7, grey), [7, coherence, np.log(contrast + 0.01)], atol=1e-5
    )


def test_plain_sift_has_unit_length_whatever_the_contrast():
    pixels = picture(1)[..., 0] // 2
    (dim,), (bright,) = describe(pixels, ["sift"]), describe(pixels * 2, ["sift"])
    np.testing.assert_allclose(np.linalg.norm(dim, axis=2), 1, atol=1e-3)
    np.testing.assert_allclose(dim, bright, atol=1e-3)


def test_a_grey_image_has_the_lightness_of_its_rgb_twin():
    grey = picture(2)[..., 0].copy()
    np.testing.assert_allclose(
        describe(grey, ["colour"]), describe(np.dstack([grey] * 3), ["colour"]), atol=0.015
    )


@pytest.mark.parametrize("level", [0, 255])
def test_flat_images_have_finite_features(level):
    assert all(np.isfinite(grid).all() for grid in describe(np.full((16, 16, 3), level, np.uint8), GRID_CUES))


def test_reduction_keeps_the_largest_components_at_a_total_variance_of_one():
    blocks = (np.random.default_rng(0).normal(5, [1, 4, 0, 3], (4000, 4))).astype(np.float32)
    halves = Scatter.of(blocks[:1000]) + Scatter.of(blocks[1000:])
    reduced = reduce(blocks[None], fit_reduction(halves, 2, None, 0))[:, 0]
    np.testing.assert_allclose(reduced.var(axis=1), [16 / 25, 9 / 25], atol=0.02)
    np.testing.assert_allclose(reduced.mean(axis=1), 0, atol=1e-4)
    assert len(fit_reduction(halves, 4, None, 0).basis) == 3  # the constant is dropped


@given(st.integers(1, 20_000), st.integers(1, 20_000))
def test_any_image_is_scaled_to_whole_blocks_of_a_bounded_area(height, width):
    rows, columns = working_shape(height, width, 256)
    assert rows % 8 == columns % 8 == 0
    assert 0.75 <= rows * columns / 256**2 <= 1.25


def test_a_strip_is_not_cropped():
    strip = np.zeros((16, 400), np.uint8)
    strip[:, -8:] = 255
    assert to_working_size(strip)[:, -1].min() == 255
