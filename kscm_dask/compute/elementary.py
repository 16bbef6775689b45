"""Fast exp and log on lanes, for kernels."""

from kscm_dask.compute.jit import inner
from kscm_dask.compute.lanes import Lanes, exponent, floor, maximum, shifted

LEAST_EXPONENT = -30.0  # products of such terms stay clear of denormal numbers, which are slow


@inner
def exp(x: Lanes) -> Lanes:
    """Approximate eˣ for x ≤ 0, to 4e-6. The whole part of x / log 2 goes into the exponent bits."""
    x = maximum(x, LEAST_EXPONENT) * 1.44269504
    whole = floor(x)
    f = x - whole
    power = 1.00000259 + f * (0.693003834 + f * (0.241442757 + f * (0.0520114606 + f * 0.0135341679)))
    return shifted(power, whole)


@inner
def log(x: Lanes) -> Lanes:
    """Approximate log x to 1e-7: x = m·2ᵉ with m near 1, and log m = 2·artanh((m − 1)/(m + 1))."""
    e = exponent(x * 2**0.5)
    m = shifted(x, 0 - e)
    t = (m - 1) / (m + 1)
    square = t * t
    return t * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7)))) + e * 0.69314718
