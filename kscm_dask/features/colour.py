"""Colour cues, in CIE Luv."""

from functools import cache
from typing import cast

import cv2
import numpy as np

from kscm_dask.arrays import Floats, Pixels, compiled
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
    """(height, width, 3) in OpenCV's 8-bit ranges, or L alone, (height, width, 1), for a grey image."""
    if pixels.ndim == 2:
        return cast(Pixels, cv2.LUT(pixels, _lightness_of_grey())[..., None])
    return cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_RGB2Luv))


@compiled
def _mean_and_spread(luv: Pixels, neutral: Floats, scale: Floats) -> Floats:
    """(height / 4, width / 4, 6): each band's mean and twice its deviation; zero for an absent band."""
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
                cells[i, j, 2 * band] = (total * np.float32(1 / 16) - neutral[band]) * scale[band]
                cells[i, j, 2 * band + 1] = spread * scale[band]
    return cells


def colour_cells(luv: Pixels) -> Floats:
    """The 2 × 2 cells of the block itself. Wider windows blur the colours of small things together."""
    return gather(_mean_and_spread(luv, _NEUTRAL, _SCALE), 2, 2, 0, 1)


def chroma(luv: Pixels) -> Floats | None:
    """u and v as (2, height, width), or None for a grey image."""
    return None if luv.shape[2] == 1 else np.multiply(cv2.split(luv)[1:], _SCALE[1], dtype=np.float32)


def colour_moments(luv: Pixels) -> Floats:
    """The 9 moments of Qi et al. on 16 × 16 pixels: mean, deviation and cube root of the third moment."""
    height, width, bands = luv.shape
    values = np.zeros((height, width, 3), np.float32)
    values[..., :bands] = (luv - _NEUTRAL[:bands]) * _SCALE[:bands]
    windows = gather(values, 2 * CELL, 4 * CELL, CELL, 1)
    windows = np.ascontiguousarray(windows.reshape(*windows.shape[:2], -1, 3).swapaxes(2, 3))
    mean = windows.mean(axis=3)
    windows -= mean[..., None]
    squares = windows * windows
    third = np.einsum("...k,...k", squares, windows) / windows.shape[3]
    return np.concatenate([mean, np.sqrt(squares.mean(axis=3)), np.cbrt(third)], axis=2)
