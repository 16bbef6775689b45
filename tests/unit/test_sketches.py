import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kscm_dask.diagnostics import copies
from kscm_dask.pipeline.duplicates import SHORTLIST
from tests.naive import copies as naive


@given(st.integers(0, 999), st.integers(0, len(copies.WINDOWS) - 1))
def test_sketches_by_matrix_products_equal_those_by_warping(seed, window):
    miniatures = np.random.default_rng(seed).normal(0, 40, (2, 64, 64)).astype(np.float16)
    expected = [naive.sketch(each, *copies.WINDOWS[window]) for each in miniatures]
    np.testing.assert_allclose(copies.window_sketches(miniatures)[window], expected, atol=1e-3)


def _curve(slope=0.0, contrast=120, start=0):
    """A dark tail on a plain ground."""
    y, x = np.mgrid[start:128, start:128] / 2
    distance = y - 28 - slope * (x - 32) - (x - 32) ** 2 / 90
    return copies.miniature(np.uint8(220 - contrast * np.exp(-((distance / 3) ** 2))))


def test_a_plain_shape_matches_its_crop_but_not_a_like_shape():
    found = copies.match(_curve(), _curve(start=6), copies.WINDOWS.index((0.95, 0.05, 0.05)))
    assert found.correlation > 0.99
    assert copies.match(_curve(), _curve(slope=0.12), 0) is None
    assert copies.match(_curve(), _curve(contrast=40), 0) is None


@given(st.integers(0, 999), st.integers(0, len(copies.WINDOWS) - 1))
def test_a_template_shortlists_the_copy_of_any_window(seed, window):
    coarse = np.random.default_rng(seed).normal(0, 40, (50, 9, 9))
    miniatures = np.array([cv2.resize(each, (64, 64), interpolation=cv2.INTER_CUBIC) for each in coarse])
    templates = copies.template(copies.window_sketches(miniatures))
    likeness = templates @ copies.sketches(miniatures, window).T
    assert np.sum(likeness > likeness.diagonal()[:, None], axis=1).max() < SHORTLIST
