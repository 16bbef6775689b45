import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kscm_dask.features.gabor import block_features


def energies(pixels):
    """(octaves, orientations), in the middle of the image."""
    return block_features(pixels, [64])[0][3, 5, 9:25].reshape(4, 4)


def test_grids_at_the_papers_size():
    grids = block_features(np.zeros((256, 384, 3), np.uint8), [16, 32, 48, 64, 999])
    assert [grid.shape for grid in grids] == [(16, 24, 27), (8, 12, 27), (7, 11, 27), (7, 11, 27), (1, 1, 27)]


def test_colour_moments_of_a_known_block():
    pixels = np.zeros((256, 384, 3), np.uint8)
    pixels[:, :96] = 255
    whole = block_features(pixels, [999])[0][0, 0]
    variance = 0.25 * 0.75
    expected = [0.25, np.log(variance**0.5), np.cbrt(variance * 0.5)]
    np.testing.assert_allclose(whole[[0, 3, 6]], expected, atol=0.01)


@pytest.mark.parametrize("octave", range(4))
@pytest.mark.parametrize("orientation", range(4))
def test_a_grating_excites_its_own_filter(octave, orientation):
    y, x = np.indices((256, 384))
    angle = orientation * np.pi / 4
    wave = np.cos(2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / (4 * 2**octave))
    assert energies((128 + 60 * wave).astype(np.uint8)).argmax() == 4 * octave + orientation


def test_grey_and_larger_copies_give_the_same_features():
    noise = np.random.default_rng(0).integers(256, size=(256, 384), dtype=np.uint8)
    larger = cv2.cvtColor(noise.repeat(2, axis=0).repeat(2, axis=1), cv2.COLOR_GRAY2RGB)
    np.testing.assert_allclose(block_features(larger)[0], block_features(noise)[0], atol=1e-5)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 500), st.integers(1, 500), st.integers(8, 400), st.integers(0, 255))
def test_a_flat_image_of_any_shape_gives_equal_finite_blocks(height, width, block_size, value):
    (grid,) = block_features(np.full((height, width, 3), value, np.uint8), [block_size])
    assert grid.dtype == np.float32
    assert np.isfinite(grid).all()
    assert np.ptp(grid[..., :25], axis=(0, 1)).max() < 1e-3
