"""Telling whether one picture is a resized, recompressed or slightly cropped copy of another.

The divergence cannot tell: it is small for any two pictures of a kind, such as two tiles of forest. A copy
also has its fine detail in the same places. So coarse sketches are compared to make a shortlist, and each
pair on it is aligned and correlated. This finds crops, which `copy_hash` does not, but compares every pair
of sketches and tries no mirror images or turns.
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Ints, Pixels
from kscm_dask.features.grid import to_grey

SIDE = 64  # of a miniature
SKETCH_SIDE = 16
# (size, left, top) of the parts of a picture that a copy may show, as shares of its sides
WINDOWS = (
    (1.0, 0.0, 0.0),
    *((0.95, left, top) for left, top in (*product((0.0, 0.05), repeat=2), (0.025, 0.025))),
    *((0.9, left, top) for left, top in product((0.0, 0.05, 0.1), repeat=2)),
)
LEAST_RESEMBLANCE = 0.65  # of sketches; the faintest copies that can be aligned reach 0.7
LEAST_MATCH = 0.93  # successive shots of one scene reach about 0.9
LEAST_FAINT_MATCH = 0.5  # where the detail is no stronger than what compression adds
FAINT = 3.5  # grey levels of detail
# With any shear or contrast allowed, one curve or horizon on a plain ground would match another.
MOST_SHEAR, MOST_GAIN = 0.04, 1.5
GRAIN = 0.5  # grey levels of detail that compression may take away
LEAST_CROP = 0.01  # of a side
INSIDE = np.s_[7:-7, 7:-7]  # pictures of one source often share a frame, or a caption at the edge


class Match(NamedTuple):
    """How a copy lies on its original."""

    correlation: float  # of their detail
    size: float  # the share of the original's sides that the copy shows


def miniature(pixels: Pixels) -> Floats:
    """Shrink a picture to a grey square, and subtract its mean.

    The values are floats, as fractions of a grey level matter in a faint picture.
    """
    small = 255 * cv2.resize(to_grey(pixels), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return np.asarray(small - small.mean(), np.float16)


def _blur(image: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma), np.float32)


def _warp(window: int) -> Floats:
    """Make the affine map from the pixels of a copy that shows this window to those of its original."""
    size, left, top = WINDOWS[window]
    shift = (size - 1) / 2
    return np.array([[size, 0, SIDE * left + shift], [0, size, SIDE * top + shift]], np.float32)


def _warped(image: Floats, warp: Floats) -> Floats:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(image, warp, (SIDE, SIDE), flags=flags, borderMode=cv2.BORDER_REPLICATE))


@cache
def _shrinking(size: float, start: float) -> Floats:
    """Make the matrix that cuts a window from one axis of a miniature, shrinks it, and drops its ends."""
    places = size * np.arange(SIDE) + SIDE * start + (size - 1) / 2
    cut = np.array([np.interp(places, np.arange(SIDE), pixel) for pixel in np.eye(SIDE)], np.float32).T
    return np.asarray(cut.reshape(SKETCH_SIDE, -1, SIDE).mean(axis=1)[1:-1])


def sketches(miniatures: Floats, window: int = 0) -> Floats:
    """Describe the coarse detail in a window of each miniature as a unit vector; zeros if it is blank."""
    size, left, top = WINDOWS[window]
    coarse = _shrinking(size, top) @ np.asarray(miniatures, np.float32) @ _shrinking(size, left).T
    blur = cv2.GaussianBlur(np.eye(SKETCH_SIDE - 2, dtype=np.float32), (1, 13), 1.5)  # along one axis
    detail = (coarse - blur @ coarse @ blur.T).reshape(len(coarse), -1)
    detail /= np.sqrt(np.abs(detail) + 0.01)  # or a horizon would be all that counts
    return np.asarray(detail / (np.linalg.norm(detail, axis=1, keepdims=True) + 0.01))


def window_sketches(miniatures: Floats) -> Floats:
    """Sketch every window of every miniature. Returns (windows, images, values)."""
    floats = miniatures.astype(np.float32)
    return np.array([sketches(floats, window) for window in range(len(WINDOWS))])


def template(windows: Floats) -> Floats:
    """Average each picture's `window_sketches`. That ranks its copies first, for a fifteenth of the work."""
    mean = windows.mean(axis=0)
    return np.asarray(mean / (np.linalg.norm(mean, axis=1, keepdims=True) + 1e-6))


def _band(image: Floats) -> Floats:
    """Band-pass filter the inside of a miniature."""
    return _blur(image[INSIDE], 1.0) - _blur(image[INSIDE], 3.0)


def _levelled(band: Floats) -> Floats:
    """Even out the local contrast, so that every part of the picture counts. Returns a unit vector."""
    energy = _blur(band * band, 4.0)
    level = (band / np.sqrt(energy + 0.05 * energy.mean() + 1e-6)).ravel()
    return np.asarray(level / (np.linalg.norm(level) + 1e-6))


def match(original: Floats, copy: Floats, window: int) -> Match | None:
    """Align two miniatures, starting from a window of the original, and correlate their detail.

    Returns None if they are too unlike for copies.
    """
    first, second = original.astype(np.float32), copy.astype(np.float32)
    enough = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3
    try:
        _, warp = cv2.findTransformECC(
            second - _blur(second, 6), first - _blur(first, 6), _warp(window), cv2.MOTION_AFFINE, enough
        )
    except cv2.error:  # how OpenCV says that nothing lines up
        return None
    bands = _band(_warped(first, np.asarray(warp, np.float32))), _band(second)
    weaker, stronger = sorted(float(band.std()) for band in bands)
    if max(abs(warp[0, 1]), abs(warp[1, 0])) > MOST_SHEAR or stronger > MOST_GAIN * weaker + GRAIN:
        return None
    faintness = 1 / (1 + (stronger / FAINT) ** 4)
    correlation = min(1.0, float(_levelled(bands[0]) @ _levelled(bands[1])))
    if correlation < LEAST_MATCH - faintness * (LEAST_MATCH - LEAST_FAINT_MATCH):
        return None
    return Match(correlation, float(warp[0, 0] + warp[1, 1]) / 2)


def without_shots(pairs: Ints, matches: Floats, is_crowded: Bools) -> Ints:
    """Drop the pairs of rows that may be different shots of a fixed camera. `matches` has a `Match` each.

    Such shots all match each other, but at one scale, whereas a crop is enlarged. So among look-alikes only
    crops count, each for its best original alone.
    """
    correlations, sizes = matches.T
    doubtful = is_crowded[pairs].any(axis=1)
    cropped = np.flatnonzero(doubtful & (np.abs(sizes - 1) > LEAST_CROP))
    cropped = cropped[np.argsort(-correlations[cropped], kind="stable")]
    crops = pairs[cropped, (sizes[cropped] < 1).astype(int)]
    return np.vstack([pairs[~doubtful], pairs[cropped[np.unique(crops, return_index=True)[1]]]])
