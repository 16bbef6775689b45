import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kscm_dask.diagnostics import copies
from tests.naive import copies as naive


@given(st.integers(0, 999), st.integers(0, len(copies.WINDOWS) - 1))
def test_sketches_by_matrix_products_equal_those_by_warping(seed, window):
    miniatures = np.random.default_rng(seed).normal(0, 40, (2, 64, 64)).astype(np.float16)
    expected = [naive.sketch(each, *copies.WINDOWS[window]) for each in miniatures]
    np.testing.assert_allclose(copies.window_sketches(miniatures)[window], expected, atol=1e-3)
