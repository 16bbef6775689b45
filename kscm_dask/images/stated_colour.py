"""Making an ICC profile for a file that states its colours by numbers, so that one conversion serves all.

PNG's `cICP` and the `nclx` of HEIC and AVIF use the codes of ITU-T H.273. PNG's `gAMA` and `cHRM` give a
power and chromaticities.
"""

from collections.abc import Callable
from functools import lru_cache

import imagecodecs
import numpy as np

from kscm_dask.compute.arrays import Floats

Chromaticities = tuple[float, ...]  # x and y of white, red, green and blue

_D65, _C, _E = (0.3127, 0.329), (0.31, 0.316), (1 / 3, 1 / 3)
_P3, _SMPTE = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06), (0.63, 0.34, 0.31, 0.595, 0.155, 0.07)
_SRGB = (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_PRIMARIES: dict[int, Chromaticities] = {
    4: (*_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    6: (*_D65, *_SMPTE),
    7: (*_D65, *_SMPTE),
    8: (*_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    10: (*_E, 1.0, 0.0, 0.0, 1.0, 0.0, 0.0),
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
    22: (*_D65, 0.63, 0.34, 0.295, 0.605, 0.155, 0.077),
}
_HDR_WHITE = 203  # cd/m², at which ITU-R BT.2408 puts white paper


def _srgb_light(signal: Floats) -> Floats:
    return np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _pq_light(signal: Floats) -> Floats:
    root = signal ** (1 / 78.84375)
    nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
    return np.asarray(nits / _HDR_WHITE)


def _hlg_light(signal: Floats) -> Floats:
    """Apply the display's gamma to each band, as a profile must. BT.2100 applies it to the luminance."""
    upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    nits = 1000 * np.where(signal <= 0.5, signal**2 / 3, upper) ** 1.2  # on the reference display
    return np.asarray(nits / _HDR_WHITE)


# From a signal to light, where 1 is white. The curves of ordinary video count as sRGB's.
_CURVES: dict[int, Callable[[Floats], Floats]] = {
    5: lambda signal: signal**2.8,
    8: lambda signal: signal,
    9: lambda signal: 100 ** (signal - 1),
    10: lambda signal: 10 ** (2.5 * (signal - 1)),
    16: _pq_light,
    17: lambda signal: 52.37 / 48 * signal**2.6,
    18: _hlg_light,
}


@lru_cache(16)
def profile_of_codes(primaries: int, transfer: int, full_range: bool = True) -> bytes:
    """Make the profile for H.273 codes, or none for sRGB. An unknown code counts as sRGB's."""
    if primaries not in _PRIMARIES and transfer not in _CURVES and full_range:
        return b""
    curve = _CURVES.get(transfer, _srgb_light)
    narrow = None if full_range else lambda signal: curve(np.clip((255 * signal - 16) / 219, 0, 1))
    return _profile(_PRIMARIES.get(primaries, _SRGB), narrow or curve)


@lru_cache(16)
def profile_of_gamma(gamma: float, chromaticities: Chromaticities) -> bytes:
    """Make the profile for samples that are light to the power `gamma`, or none for sRGB.

    A gamma of 0, or no chromaticities, stand for sRGB's. So does a gamma of about 1 / 2.2.
    """
    usual_curve = not gamma or abs(2.2 * gamma - 1) < 0.05
    if usual_curve and np.allclose(chromaticities or _SRGB, _SRGB, atol=0.005):
        return b""
    curve = _srgb_light if usual_curve else lambda signal: signal ** (1 / gamma)
    return _profile(chromaticities or _SRGB, curve)


def _profile(chromaticities: Chromaticities, curve: Callable[[Floats], Floats]) -> bytes:
    table = np.rint(65535 * np.minimum(curve(np.linspace(0, 1, 4096)), 1)).astype(np.uint16)
    white, primaries = chromaticities[:2], chromaticities[2:]
    try:
        return imagecodecs.cms_profile("rgb", whitepoint=white, primaries=primaries, transferfunction=table)
    except ValueError, imagecodecs.CmsError:  # viewers ignore impossible chromaticities too
        return b""
