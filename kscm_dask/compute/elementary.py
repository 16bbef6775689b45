"""Fast exp and log for kernels. Those of the C library would keep a loop from vectorising."""

import numpy as np

from kscm_dask.compute.jit import inner

LEAST_EXPONENT = -30.0  # products of such terms stay clear of denormal numbers, which are slow


@inner
def exp(x: np.float32) -> np.float32:
    """Approximate eˣ for x ≤ 0, to 4e-6. The whole part of x / log 2 goes into the exponent bits."""
    x = (x if x > np.float32(LEAST_EXPONENT) else np.float32(LEAST_EXPONENT)) * np.float32(1.44269504)
    whole = np.floor(x)
    f = x - whole
    power = np.float32(0.0520114606) + f * np.float32(0.0135341679)
    power = np.float32(0.693003834) + f * (np.float32(0.241442757) + f * power)
    power = np.float32(1.00000259) + f * power
    return np.float32(power * np.int32((np.int32(whole) + 127) << 23).view(np.float32))


@inner
def log(x: np.float32) -> np.float32:
    """Approximate log x to 1e-7: x = m·2ᵉ with m near 1, and log m = 2·artanh((m − 1)/(m + 1))."""
    bits = np.float32(x).view(np.int32)
    exponent = np.int32(bits - 0x3F3504F3) >> 23  # the constant is √½
    m = np.int32(bits - (exponent << 23)).view(np.float32)
    t = (m - np.float32(1)) / (m + np.float32(1))
    series = np.float32(2) + t * t * (
        np.float32(2 / 3) + t * t * (np.float32(2 / 5) + t * t * np.float32(2 / 7))
    )
    return np.float32(t * series + np.float32(exponent) * np.float32(0.69314718))
