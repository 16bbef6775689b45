"""Painting pixels from blocks so that boundaries follow the image's edges (joint bilateral upsampling)."""

from typing import cast

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.compute.jit import compiled
from kscm_dask.compute.scratch import scratch
from kscm_dask.images.resize import as_rgb, by_threes, resize
from kscm_dask.keywords.draft import blurred

REACH = 1  # blocks on each side that have a say in a pixel
_SIGMA, _FINE_SIGMA = 0.6, 0.55  # blocks
_CONTRAST = 20.0  # a block whose colour differs from the pixel's by so many levels has half the say
_SHARPENING = 0.8


def follow_edges(posteriors: Floats, pixels: Pixels, fine: bool = False) -> Pixels:
    """Give each pixel the state that the blocks near it favour, weighing those of its own colour most.

    `posteriors` (rows, columns, states) covers the same ground as `pixels`. `fine` keeps thin things, for
    blocks on an image's own pixels.
    """
    posteriors, sigma = (sharpened(posteriors), _FINE_SIGMA) if fine else (posteriors, _SIGMA)
    bands = as_rgb(pixels) if pixels.ndim == 2 else pixels
    guide = by_threes(
        lambda some: cast(Pixels, cv2.blur(some, (3, 3))), bands
    )  # or noise would fray the edges
    rows, columns, _ = posteriors.shape
    colours = resize(guide, rows, columns).astype(np.float32)
    down, across = _nearness(guide.shape[0], rows, sigma), _nearness(guide.shape[1], columns, sigma)
    winners, states = posteriors.argmax(axis=2).astype(np.uint8), np.empty(guide.shape[:2], np.uint8)
    posteriors = np.ascontiguousarray(posteriors, np.float32)
    _paint(posteriors, winners, colours, guide, down, across, _CONTRAST**2, states)
    return states


def sharpened(posteriors: Floats) -> Floats:
    """Set blocks off from their neighbours, or painting would blend away what is thinner than a block."""
    planes = posteriors.astype(np.float32)
    return np.maximum(planes + _SHARPENING * (planes - blurred(planes, 0.9, 3)), 0)


def _nearness(pixels: int, blocks: int, sigma: float) -> Floats:
    """Weigh the blocks around each pixel's own, along one side: (2 · REACH + 1, pixels)."""
    own = np.arange(pixels) * blocks // pixels
    offsets = own + 0.5 - (np.arange(pixels) + 0.5) * blocks / pixels
    distances = offsets + np.arange(-REACH, REACH + 1)[:, None]
    return np.exp(-0.5 * (distances / sigma) ** 2).astype(np.float32)


@compiled
def _paint(
    posteriors: Floats,
    winners: Pixels,
    colours: Floats,
    guide: Pixels,
    down: Floats,
    across: Floats,
    softness: float,
    states: Pixels,
) -> None:
    rows, columns, count = posteriors.shape
    (height, width, bands), reach = guide.shape, REACH
    rivals, listed_for = np.empty(count, np.int64), np.full(count, -1)  # the last block that listed a state
    # A block's pixels lie in one row of each work array, so that the loops over them vectorise.
    most = -(-height // rows) * -(-width // columns)
    levels, votes, weights = scratch(bands, most), scratch(count, most), scratch(1, most)[0]
    vertical, horizontal = scratch(len(down), most), scratch(len(across), most)
    for r in range(rows):
        top, bottom = max(r - reach, 0), min(r + reach + 1, rows)
        first_y, end_y = -(-r * height // rows), -(-(r + 1) * height // rows)
        for c in range(columns):
            left, right, found = max(c - reach, 0), min(c + reach + 1, columns), 0
            first_x, end_x = -(-c * width // columns), -(-(c + 1) * width // columns)
            for i in range(top, bottom):
                for j in range(left, right):
                    if listed_for[winners[i, j]] != r * columns + c:
                        listed_for[winners[i, j]], rivals[found] = r * columns + c, winners[i, j]
                        found += 1
            if found == 1:
                for y in range(first_y, end_y):
                    for x in range(first_x, end_x):
                        states[np.uint32(y), np.uint32(x)] = rivals[0]
                continue
            size = 0
            for y in range(first_y, end_y):
                for x in range(first_x, end_x):
                    at, own_y, own_x = np.uint32(size), np.uint32(y), np.uint32(x)
                    for band in range(bands):
                        levels[band, at] = guide[own_y, own_x, band]
                    for k in range(2 * REACH + 1):
                        vertical[k, at], horizontal[k, at] = down[k, own_y], across[k, own_x]
                    size += 1
            for k in range(found):
                for n in range(size):
                    votes[k, n] = 0
            for i in range(top, bottom):
                for j in range(left, right):
                    for n in range(size):
                        weights[n] = softness
                    for band in range(bands):
                        colour = colours[i, j, band]
                        for n in range(size):
                            weights[n] += (levels[band, n] - colour) * (levels[band, n] - colour)
                    near_y, near_x = vertical[i - r + reach], horizontal[j - c + reach]
                    for n in range(size):
                        weights[n] = near_y[n] * near_x[n] / weights[n]
                    for k in range(found):
                        posterior = posteriors[i, j, rivals[k]]
                        for n in range(size):
                            votes[k, n] += weights[n] * posterior
            for n in range(size):
                weights[n] = rivals[0]  # from here on, each pixel's leading state
            for k in range(1, found):
                state = np.float32(rivals[k])
                for n in range(size):
                    leads = votes[k, n] > votes[0, n]
                    weights[n], votes[0, n] = (state, votes[k, n]) if leads else (weights[n], votes[0, n])
            size = 0
            for y in range(first_y, end_y):
                for x in range(first_x, end_x):
                    states[np.uint32(y), np.uint32(x)] = np.uint8(weights[np.uint32(size)])
                    size += 1
