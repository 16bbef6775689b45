"""Painting pixels from blocks so that boundaries follow the image's edges (joint bilateral upsampling)."""

from typing import cast

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.compute.jit import compiled
from kscm_dask.images.resize import as_rgb, by_threes, resize

REACH = 1  # blocks on each side that have a say in a pixel
_SIGMA = 0.6  # blocks
_CONTRAST = 20.0  # a block whose colour differs from the pixel's by so many levels has half the say


def follow_edges(posteriors: Floats, pixels: Pixels) -> Pixels:
    """Give each pixel the state that the blocks near it favour, weighing those of its own colour most.

    `posteriors` (rows, columns, states) covers the same ground as `pixels`.
    """
    bands = as_rgb(pixels) if pixels.ndim == 2 else pixels
    guide = by_threes(
        lambda some: cast(Pixels, cv2.blur(some, (3, 3))), bands
    )  # or noise would fray the edges
    rows, columns, _ = posteriors.shape
    colours = resize(guide, rows, columns).astype(np.float32)
    down, across = _nearness(guide.shape[0], rows), _nearness(guide.shape[1], columns)
    winners, states = posteriors.argmax(axis=2).astype(np.uint8), np.empty(guide.shape[:2], np.uint8)
    posteriors = np.ascontiguousarray(posteriors, np.float32)
    channels = tuple(range(guide.shape[2]))  # the compiler knows a tuple's length, and unrolls the loop
    _paint(posteriors, winners, colours, guide, channels, down, across, _CONTRAST**2, states)
    return states


def _nearness(pixels: int, blocks: int) -> Floats:
    """Weigh the blocks around each pixel's own, along one side: (pixels, 2 · REACH + 1)."""
    own = np.arange(pixels) * blocks // pixels
    offsets = own + 0.5 - (np.arange(pixels) + 0.5) * blocks / pixels
    distances = offsets[:, None] + np.arange(-REACH, REACH + 1)
    return np.exp(-0.5 * (distances / _SIGMA) ** 2).astype(np.float32)


@compiled
def _paint(
    posteriors: Floats,
    winners: Pixels,
    colours: Floats,
    guide: Pixels,
    channels: tuple[int, ...],
    down: Floats,
    across: Floats,
    softness: float,
    states: Pixels,
) -> None:
    rows, columns, count = posteriors.shape
    height, width = states.shape
    reach = down.shape[1] // 2
    rivals, votes = np.empty(count, np.int64), np.empty(count, np.float32)
    listed_for = np.full(count, -1)  # the last block among whose rivals each state is
    for r in range(rows):
        top, bottom = max(r - reach, 0), min(r + reach + 1, rows)
        for c in range(columns):
            left, right, found = max(c - reach, 0), min(c + reach + 1, columns), 0
            for i in range(top, bottom):
                for j in range(left, right):
                    if listed_for[winners[i, j]] != r * columns + c:
                        listed_for[winners[i, j]], rivals[found] = r * columns + c, winners[i, j]
                        found += 1
            for y in range(-(-r * height // rows), -(-(r + 1) * height // rows)):
                for x in range(-(-c * width // columns), -(-(c + 1) * width // columns)):
                    best = 0
                    if found > 1:
                        for k in range(found):
                            votes[k] = 0
                        for i in range(top, bottom):
                            for j in range(left, right):
                                gap = np.float32(softness)
                                for band in range(len(channels)):
                                    gap += (np.float32(guide[y, x, band]) - colours[i, j, band]) ** 2
                                weight = down[y, i - r + reach] * across[x, j - c + reach] / gap
                                for k in range(found):
                                    votes[k] += weight * posteriors[i, j, rivals[k]]
                        for k in range(1, found):
                            best = k if votes[k] > votes[best] else best
                    states[y, x] = rivals[best]
