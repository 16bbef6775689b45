"""Colour cues, in CIE Luv."""

from functools import cache
from typing import cast

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.compute.jit import compiled
from kscm_dask.compute.scratch import clear, scratch
from kscm_dask.features.grid import CELL, Descriptors, Window, as_descriptors, gather, mirrored_window

MIRROR = mirrored_window(2, list(range(6)))
WINDOW = Window(2, stride=2)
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
def _fill_mean_and_spread(lines: Pixels, bands: int, cells: Floats) -> None:
    """Write each cell's mean and twice its deviation in each band. `lines` is (height, width · bands)."""
    height, length = lines.shape
    width, moments = length // bands, scratch(2, length)
    for i in range(height // CELL):
        clear(moments)
        for y in range(CELL * i, CELL * (i + 1)):
            for k in range(length):
                value = np.float32(lines[y, k])
                moments[0, k] += value
                moments[1, k] += value * value
        for band in range(bands):
            for j in range(width // CELL):
                total = energy = np.float32(0)
                for x in range(CELL):
                    at = np.uint32((CELL * j + x) * bands + band)
                    total += moments[0, at]
                    energy += moments[1, at]
                # Whole numbers under 2²⁴, so the difference is exact and never negative.
                spread = np.sqrt(np.float32(16) * energy - total * total) * np.float32(2 / 16)
                cells[0, i, j, 2 * band] = (total * np.float32(1 / 16) - _NEUTRAL[band]) * _SCALE[band]
                cells[0, i, j, 2 * band + 1] = spread * _SCALE[band]


def colour_cells(luv: Pixels) -> Descriptors:
    """Describe each block by the mean and spread of the colours in its own 2 × 2 cells.

    Wider windows would blur the colours of small things together.
    """
    height, width, bands = luv.shape
    cells = np.empty((1, height // CELL, width // CELL, 2 * bands), np.float32)
    _fill_mean_and_spread(luv.reshape(height, -1), bands, cells)
    return gather(cells, WINDOW, channels=6)


@compiled
def _fill_opponent(grey: Floats, luv: Pixels, planes: Floats) -> None:
    for n in range(len(grey)):
        planes[0, n] = grey[n]
        planes[1, n], planes[2, n] = luv[3 * n + 1] * _SCALE[1], luv[3 * n + 2] * _SCALE[2]


def opponent_planes(grey: Floats, luv: Pixels) -> Floats:
    """Stack grey, u and v as (3, height, width), or give the first alone for a grey image."""
    if luv.shape[2] == 1:
        return grey[None]
    planes = np.empty((3, grey.size), np.float32)
    _fill_opponent(grey.ravel(), luv.ravel(), planes)
    return planes.reshape(3, *grey.shape)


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


def colour_moments(luv: Pixels) -> Descriptors:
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
    return as_descriptors(np.concatenate([moment * _SCALE for moment in moments], axis=2))
