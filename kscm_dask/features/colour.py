"""Colour cues, in CIE Luv."""

from functools import cache
from typing import cast

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.compute.jit import compiled
from kscm_dask.features.grid import CELL, gather, mirrored_window

MIRROR = mirrored_window(2, list(range(6)))
MOMENTS_MIRROR = tuple(range(9))
_SCALE = np.array([1, 3, 3], np.float32) / 255  # u and v span about a third of L's range
_NEUTRAL = np.array([0, 96, 136], np.float32)  # where OpenCV's 8-bit Luv puts black


@cache
def _lightness_of_grey() -> Pixels:
    linear = np.linspace(0, 1, 256)
    linear = np.where(linear <= 0.04045, linear / 12.92, ((linear + 0.055) / 1.055) ** 2.4)
    lightness = np.where(linear <= 0.008856, 903.3 * linear, 116 * np.cbrt(linear) - 16)
    return cast(Pixels, np.rint(2.55 * lightness).astype(np.uint8))


def to_luv(pixels: Pixels) -> Pixels:
    """Convert to Luv in OpenCV's 8-bit ranges: (height, width, 3), or (height, width, 1) of L if grey."""
    if pixels.ndim == 2:
        return cast(Pixels, cv2.LUT(pixels, _lightness_of_grey())[..., None])
    return cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_RGB2Luv))


@compiled
def _mean_and_spread(luv: Pixels) -> Floats:
    """Return each cell's mean and twice its deviation in each band, or zeros if the band is absent."""
    height, width, bands = luv.shape
    lines = luv.reshape(height, width * bands)
    cells = np.zeros((height // CELL, width // CELL, 6), np.float32)
    sums, squares = np.empty(width * bands, np.float32), np.empty(width * bands, np.float32)
    for i in range(height // CELL):
        first, second, third, fourth = lines[4 * i], lines[4 * i + 1], lines[4 * i + 2], lines[4 * i + 3]
        for k in range(width * bands):
            a, b, c, d = (
                np.float32(first[k]),
                np.float32(second[k]),
                np.float32(third[k]),
                np.float32(fourth[k]),
            )
            sums[k] = a + b + c + d
            squares[k] = a * a + b * b + c * c + d * d
        for band in range(bands):
            for j in range(width // CELL):
                total = energy = np.float32(0)
                for x in range(CELL):
                    at = np.uint32((CELL * j + x) * bands + band)
                    total += sums[at]
                    energy += squares[at]
                # Whole numbers under 2²⁴, so the difference is exact and never negative.
                spread = np.sqrt(np.float32(16) * energy - total * total) * np.float32(2 / 16)
                cells[i, j, 2 * band] = (total * np.float32(1 / 16) - _NEUTRAL[band]) * _SCALE[band]
                cells[i, j, 2 * band + 1] = spread * _SCALE[band]
    return cells


def colour_cells(luv: Pixels) -> Floats:
    """Describe each block by the mean and spread of the colours in its own 2 × 2 cells.

    Wider windows would blur the colours of small things together.
    """
    return gather(_mean_and_spread(luv), stride=2, size=2)


@compiled
def chroma(luv: Pixels) -> Floats:
    """Return u and v as (2, height, width), or no planes for a grey image."""
    height, width, bands = luv.shape
    planes, source = np.empty((bands - 1, height, width), np.float32), luv.reshape(-1)
    if bands == 3:
        u, v = planes[0].reshape(-1), planes[1].reshape(-1)
        for n in range(height * width):
            u[n], v[n] = source[3 * n + 1] * _SCALE[1], source[3 * n + 2] * _SCALE[2]
    return planes


@compiled
def _power_means(luv: Pixels) -> Floats:
    """Average x, x² and x³ in each cell, for each band less its neutral: (3, height / 4, width / 4, 3)."""
    height, width, bands = luv.shape
    means = np.zeros((3, height // CELL, width // CELL, 3), np.float64)
    for y in range(height):
        for x in range(width):
            for band in range(bands):
                value = float(luv[y, x, band]) - _NEUTRAL[band]
                means[0, y // CELL, x // CELL, band] += value / CELL**2
                means[1, y // CELL, x // CELL, band] += value * value / CELL**2
                means[2, y // CELL, x // CELL, band] += value * value * value / CELL**2
    return means


def colour_moments(luv: Pixels) -> Floats:
    """Compute the 9 colour moments of Qi et al. on 16 × 16 pixels.

    They are each band's mean, its deviation and the cube root of its third moment.
    """
    mean, square, cube = (
        np.asarray(cv2.blur(cells, (4, 4), anchor=(1, 1), borderType=cv2.BORDER_REPLICATE), np.float64)[
            ::2, ::2
        ]
        for cells in _power_means(luv)
    )
    moments = (
        mean,
        np.sqrt(np.maximum(square - mean**2, 0)),
        np.cbrt(cube - mean * (3 * square - 2 * mean**2)),
    )
    return np.concatenate([moment * _SCALE for moment in moments], axis=2, dtype=np.float32)
