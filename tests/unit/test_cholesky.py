from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kscm_dask.compute import cholesky


@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 12))
def test_blocks_give_the_plain_factor_and_its_inverse_on_any_number_of_threads(seed, size, block):
    points = np.random.default_rng(seed).normal(size=(size, 5))
    matrix = points @ points.T + 1e-3 * np.eye(size)
    with patch.object(cholesky, "BLOCK", block), ThreadPoolExecutor(3) as pool:
        cholesky.factorise(factor := matrix.copy())
        alone, shared = (cholesky.inverse_factor(matrix.copy(), mapper) for mapper in (map, pool.map))
    np.testing.assert_allclose(np.tril(factor), np.linalg.cholesky(matrix), atol=1e-8)
    np.testing.assert_allclose(alone, np.linalg.inv(np.linalg.cholesky(matrix)), atol=1e-7)
    np.testing.assert_array_equal(shared, alone)


def test_a_fault_in_a_late_block_is_found():
    with pytest.raises(np.linalg.LinAlgError):
        cholesky.factorise(np.diag([1.0] * 3 * cholesky.BLOCK + [-1.0]))
