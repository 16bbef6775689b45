"""What a first, rough labelling of the blocks around it says about a block.

Averages over round surroundings cannot tell that a block continues a road, or that it looks like the field
next to it. So a small network drafts the keywords, and the main one sees these measures of the draft.
"""

from functools import cache

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats

MEASURES = 8  # for each state
MOST_STATES = 12  # above which the measures would cost more than all else
_DIRECTIONS, _LONG, _SHORT = 8, 11, 5  # the lines' lengths are in blocks


def blurred(planes: Floats, sigma: float, taps: int, on_pairs: bool = False) -> Floats:
    """Average (rows, columns, values) under a Gaussian. `on_pairs` saves time by merging 2 × 2 blocks."""
    rows, columns, count = planes.shape
    if count > 64:  # OpenCV limits the number of channels
        return np.dstack([blurred(part, sigma, taps, on_pairs) for part in np.array_split(planes, 2, axis=2)])
    if not on_pairs:
        return np.asarray(cv2.GaussianBlur(planes, (taps, taps), sigma), np.float32).reshape(planes.shape)
    pairs = cv2.GaussianBlur(cv2.resize(planes, (columns // 2, rows // 2)), (taps, taps), sigma)
    return np.asarray(cv2.resize(pairs, (columns, rows)), np.float32).reshape(planes.shape)


def draft_measures(scores: Floats, looks: Floats) -> Floats:
    """Measure each state around each block: (rows, columns, MEASURES · states).

    Parameters
    ----------
    scores : (rows, columns, states)
        The draft's logits.
    looks : (rows, columns, values)
        A few statistics of each block, on comparable scales.
    """
    planes = np.ascontiguousarray(np.moveaxis(scores, 2, 0))
    odds = np.exp(np.maximum(planes - planes.max(axis=0), -20))
    measures = [each for plane in odds / odds.sum(axis=0) for each in _measures(plane, looks)]
    return np.moveaxis(np.array(measures), 0, 2)


def _measures(probability: Floats, looks: Floats) -> list[Floats]:
    long, short = (_along_lines(probability, length) for length in (_LONG, _SHORT))
    # How far the block's looks are from those of the nearby blocks that surely have the state
    weights = probability[..., None] ** 2 + np.float32(1e-3)
    gaps = blurred(weights * looks, 2, 9, on_pairs=True) / blurred(weights, 2, 9, on_pairs=True) - looks
    unlikeness = np.log(np.einsum("ijk,ijk->ij", gaps, gaps) + np.float32(0.25))
    near, wide = (cv2.GaussianBlur(probability, (taps, taps), sigma) for sigma, taps in ((1, 7), (2.5, 11)))
    return [np.asarray(near, np.float32), probability - near, *long, long[0] - wide, *short, unlikeness]


def _along_lines(plane: Floats, length: int) -> tuple[Floats, Floats]:
    """Average along straight lines through each block. Returns the highest, and its lead over the lowest."""
    means = [cv2.filter2D(plane, -1, line) for line in _lines(length)]
    highest = np.maximum.reduce(means)
    return highest, highest - np.minimum.reduce(means)


@cache
def _lines(length: int) -> list[Floats]:
    """Make the weights of an average along a straight line, in each direction."""
    y, x = np.indices((length, length)) - length // 2
    lines = []
    for angle in np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS:
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        weights = np.maximum(1 - np.abs(across), 0).round(6) * (np.abs(along) < length / 2)
        lines.append((weights / weights.sum()).astype(np.float32))
    return lines
