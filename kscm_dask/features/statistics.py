"""Each block's colour and texture, in a few numbers that stay the same when the image is turned."""

from itertools import pairwise

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.features.colour import to_luv
from kscm_dask.images.resize import BLOCK, as_rgb

_SHOWN = 22  # values that describe the three bands that are shown
_LEAST_ENERGY = 20.0  # of a squared Sobel gradient: about what rounding to 8 bits leaves in a flat block
_LEAST_CURVATURE = 4.0
_LEAST_DEVIATION = 0.5
_DARK = 16.0  # levels added to the sum of two bands, so that noise makes no contrast in the dark


def block_statistics(pixels: Pixels) -> Floats:
    """Describe the blocks of an image whose sides are multiples of 8: (rows, columns, values).

    The values are the mean and spread of Luv, the lightness's extremes, its gradient's strength and
    coherence at four resolutions, and the strength of its ridges and valleys at three. An image of more
    than three bands adds its `band_statistics`.
    """
    luv = to_luv(as_rgb(pixels))
    half = _shrunk(luv, 2).astype(np.float32)
    mean, spread = _mean_and_spread(half, BLOCK // 2)
    lightness, square = np.ascontiguousarray(half[..., 0]), np.ones((4, 4), np.uint8)
    extremes = [each(lightness, square)[2::4, 2::4] - mean[..., 0] for each in (cv2.erode, cv2.dilate)]
    planes = [mean, spread, *extremes, *_gradients(luv[..., 0].astype(np.float32), BLOCK)]
    for factor in (1, 2, 4):
        level, block = _shrunk(lightness, factor), BLOCK // 2 // factor
        planes += [*_gradients(level, block), *_ridges(level, block)]
    if pixels.ndim == 3 and pixels.shape[2] > 3:
        planes.append(band_statistics(pixels))
    return np.dstack(planes)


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
    return [0, 1, 2, *range(_SHOWN, _SHOWN + bands), *range(_SHOWN + 2 * bands, values)]


def _shrunk(planes: np.ndarray, factor: int) -> np.ndarray:
    """Average over factor × factor pixels, by halves, for which OpenCV has its fastest code."""
    for _ in range(factor.bit_length() - 1):
        planes = cv2.resize(planes, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return planes


def _mean_and_spread(planes: Floats, block: int) -> tuple[Floats, Floats]:
    mean = _shrunk(planes, block)
    variance = np.maximum(_shrunk(planes * planes, block) - mean * mean, 0)
    return mean, np.log(np.sqrt(variance) + _LEAST_DEVIATION)


def _gradients(level: Floats, block: int) -> tuple[Floats, Floats]:
    """Return the log trace of each block's structure tensor, and how much one direction leads in it."""
    across, down = cv2.Sobel(level, -1, 1, 0), cv2.Sobel(level, -1, 0, 1)
    xx, yy, xy = (
        cv2.GaussianBlur(_shrunk(a * b, block), (0, 0), 0.5 if block > 2 else 0.9)
        for a, b in ((across, across), (down, down), (across, down))
    )
    energy = xx + yy + _LEAST_ENERGY
    return np.log(energy), cv2.magnitude(xx - yy, 2 * xy) / energy


def _ridges(level: Floats, block: int) -> list[Floats]:
    """Return the log mean of the Hessian's greater eigenvalue, for dark lines and for light ones."""
    xx, yy, xy = (cv2.Sobel(level, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
    gap, trace = cv2.magnitude(xx - yy, 2 * xy), xx + yy
    return [
        np.log(_shrunk(np.maximum(each, 0), block) + _LEAST_CURVATURE) for each in (gap + trace, gap - trace)
    ]
