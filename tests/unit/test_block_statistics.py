"""The kernels behind keywords on an image's own pixels."""

import cv2
import numpy as np
import pytest

from kscm_dask.features.moments import band_moments, edge_moments
from kscm_dask.images.resize import resize
from kscm_dask.keywords.edges import follow_edges
from kscm_dask.keywords.windows import network_inputs
from tests.naive import features as naive

PIXELS = np.random.default_rng(0).integers(0, 256, (32, 272, 3), np.uint8)


@pytest.mark.parametrize("block", [1, 2, 8])
def test_edge_moments_match_their_twin(block):
    grey = PIXELS[..., 0].copy()
    np.testing.assert_allclose(
        edge_moments(grey, block), naive.edge_moments(grey, block), rtol=1e-4, atol=0.05
    )


def test_band_moments_match_their_twin():
    np.testing.assert_allclose(band_moments(PIXELS)[2, 5], naive.band_moments(PIXELS[8:12, 20:24]), rtol=1e-5)


def test_painting_matches_its_twin():
    pixels, posteriors = PIXELS[:23, :30].copy(), np.random.default_rng(0).dirichlet([0.5] * 4, (3, 4))
    guide = cv2.blur(pixels, (3, 3))
    expected = naive.follow_edges(posteriors, guide, resize(guide, 3, 4), 0.6, 20)
    np.testing.assert_array_equal(follow_edges(posteriors, pixels), expected)


def test_a_turned_image_has_the_same_inputs():
    turned = network_inputs(np.rot90(PIXELS).copy())
    np.testing.assert_allclose(turned, np.rot90(network_inputs(PIXELS)), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("value", [0, 255])
def test_flat_images_have_finite_inputs(value):
    assert np.isfinite(network_inputs(np.full((16, 16), value, np.uint8))).all()
