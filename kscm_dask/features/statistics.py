"""Each block's colour and texture, in a few numbers that stay the same when the image is turned."""

import math
from itertools import pairwise, product

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.features.moments import band_moments, edge_moments
from kscm_dask.images.resize import BLOCK, as_rgb

_SHOWN, _COLOUR = 42, 7  # values that describe the three bands that are shown, and their mean colour
_LEAST_CURVATURE = 4.0
_LEAST_DEVIATION = 0.5
_DARK = 16.0  # levels added to a sum of bands, so that noise makes no contrast in the dark
_SPOTS = (3, 7, 15)  # widths, at half the resolution
# The mean colour, the luma's spread and the fine gradients' energy, and about how much each varies in a scene
_LOOKS = {0: 72.0, 1: 4.0, 2: 4.0, 7: 1.0, 16: 1.75}


def block_statistics(pixels: Pixels) -> Floats:
    """Describe the blocks of an image whose sides are multiples of 8: (rows, columns, values).

    The values describe the colours in YCrCb; the luma's edges, lines and right angles at four resolutions;
    and its light and dark spots of three sizes. An image of more than three bands adds its `band_statistics`.
    """
    rgb = pixels if pixels.shape[2:] == (3,) else as_rgb(pixels)
    planes = _colours(np.asarray(cv2.cvtColor(_shrunk(rgb, 2), cv2.COLOR_RGB2YCrCb), np.uint8))
    levels = [np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)]
    while len(levels) < 4:
        levels.append(_shrunk(levels[-1], 2))
    for halvings, level in enumerate(levels):
        planes += _edges(level, BLOCK >> halvings)
    for width, kind in product(_SPOTS, (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)):
        spots = cv2.morphologyEx(levels[1], kind, np.ones((width, width), np.uint8))
        planes.append(np.log(_shrunk(_shrunk(spots, 2).astype(np.float32), 2) + 1))
    shown = np.moveaxis(np.array(planes), 0, 2)
    return np.dstack([shown, band_statistics(pixels)]) if pixels.shape[2:] > (3,) else shown


def looks(statistics: Floats) -> Floats:
    """Pick the few `block_statistics` by which two blocks look alike, on comparable scales."""
    spreads = np.array([*_LOOKS.values()], np.float32)
    return np.ascontiguousarray(statistics[..., list(_LOOKS)] / spreads, np.float32)


def band_statistics(pixels: Pixels) -> Floats:
    """Describe each block by every band's mean and log spread, and each band's contrast with the next."""
    planes = [pixels] * 3 if pixels.ndim == 2 else np.moveaxis(pixels, 2, 0)
    bands = (_shrunk(np.ascontiguousarray(band), 2) for band in planes)
    means, spreads = zip(
        *(_mean_and_spread(band.astype(np.float32), BLOCK // 2) for band in bands), strict=True
    )
    contrasts = [(a - b) / (a + b + _DARK) for a, b in pairwise(means)]  # as in a vegetation index
    return np.dstack([*(mean / 128 for mean in means), *(spread / 4 for spread in spreads), *contrasts])


def colour_places(values: int) -> list[int]:
    """List the places, among so many `block_statistics`, of those that say nothing of texture."""
    bands = (values - _SHOWN + 1) // 3
    return [*range(_COLOUR), *range(_SHOWN, _SHOWN + bands), *range(_SHOWN + 2 * bands, values)]


def _shrunk(planes: np.ndarray, factor: int) -> np.ndarray:
    """Average over factor × factor pixels, by halves, for which OpenCV has its fastest code."""
    for _ in range(factor.bit_length() - 1):
        planes = cv2.resize(planes, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return planes


def _mean_and_spread(planes: Floats, block: int) -> tuple[Floats, Floats]:
    mean = _shrunk(planes, block)
    variance = np.maximum(_shrunk(planes * planes, block) - mean * mean, 0)
    return mean, np.log(np.sqrt(variance) + _LEAST_DEVIATION)


def _colours(half: Pixels) -> list[Floats]:
    """Describe the mean colour, the bands' spreads and correlations, and the luma's skew and extremes."""
    moments = np.ascontiguousarray(np.moveaxis(band_moments(half), 2, 0))
    luma, (red, blue), variances = moments[0], moments[1:3] - 128, moments[3:6]
    mean = [luma, red, blue, red / (luma + _DARK), blue / (luma + _DARK), np.log(luma + _DARK / 2)]
    deviations = np.sqrt(variances + 1)
    return [
        *mean,
        np.log(np.sqrt(red * red + blue * blue) + 2),
        *np.log(np.sqrt(variances) + _LEAST_DEVIATION),
        *moments[6:9] / (deviations * np.roll(deviations, -1, axis=0)),
        moments[9] / ((variances[0] + 5) * np.sqrt(variances[0] + 5)),
        *moments[10:] - luma,
    ]


def _edges(level: Pixels, block: int) -> list[Floats]:
    """Describe the gradients' energy, how far one direction leads, the lines, and the right angles."""
    moments = np.ascontiguousarray(np.moveaxis(edge_moments(level, block), 2, 0))
    energy, coherence = _pooled(moments[:3], 0.5 if block > 2 else 0.9)
    planes = [np.log(energy), coherence]
    if block < BLOCK:  # at the full resolution, lines are mostly noise
        planes += [*np.log(moments[6:] + _LEAST_CURVATURE)]
    if block > 1:
        planes += [_pooled(moments[3:6], sigma)[1] for sigma in (0.7, 2.0)]
    return planes


def _pooled(moments: Floats, sigma: float) -> tuple[Floats, Floats]:
    """Blur a strength and a vector. Returns the strength, and the vector's length as a share of it."""
    taps = 2 * math.ceil(2 * sigma) + 1
    strength, x, y = (np.asarray(cv2.GaussianBlur(each, (taps, taps), sigma), np.float32) for each in moments)
    return strength, np.sqrt(x * x + y * y) / strength
