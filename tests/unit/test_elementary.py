"""The fast exp and log against NumPy's."""

import numpy as np

from kscm_dask.compute.elementary import LEAST_EXPONENT, exp, log
from kscm_dask.compute.jit import compiled
from kscm_dask.compute.lanes import WIDTH, load_part, store_part


@compiled
def applied(x, logarithm):
    result = np.empty(len(x), np.float32)
    for n in range(0, len(x), WIDTH):
        lanes = load_part(x, (n,), len(x) - n)
        store_part(result, (n,), log(lanes) if logarithm else exp(lanes), len(x) - n)
    return result


def test_exp_is_close_and_stops_at_its_floor():
    x = np.linspace(-40, 0, 4001, dtype=np.float32)
    expected = np.exp(np.maximum(x.astype(float), LEAST_EXPONENT))
    np.testing.assert_allclose(applied(x, False), expected, rtol=6e-6)
    assert applied(np.float32([-np.inf]), False) == applied(x[:1], False)


def test_log_is_close_over_all_normal_numbers():
    x = np.r_[np.geomspace(1e-37, 1e38, 2001), np.linspace(0.5, 2, 2001)].astype(np.float32)
    np.testing.assert_allclose(applied(x, True), np.log(x.astype(float)), rtol=2e-7, atol=2e-7)
