"""The fast exp and log against NumPy's."""

import numpy as np

from kscm_dask.compute import elementary
from kscm_dask.compute.jit import compiled

exp, log = compiled(elementary.exp), compiled(elementary.log)


def test_exp_is_close_and_stops_at_its_floor():
    x = np.linspace(-40, 0, 4001, dtype=np.float32)
    expected = np.exp(np.maximum(x.astype(float), elementary.LEAST_EXPONENT))
    np.testing.assert_allclose([exp(each) for each in x], expected, rtol=6e-6)
    assert exp(np.float32(-np.inf)) == exp(x[0])


def test_log_is_close_over_all_normal_numbers():
    x = np.r_[np.geomspace(1e-37, 1e38, 2001), np.linspace(0.5, 2, 2001)].astype(np.float32)
    np.testing.assert_allclose([log(each) for each in x], np.log(x.astype(float)), rtol=2e-7, atol=2e-7)
