"""Kernels that sum a picture up in a few bytes which change little when the picture is copied."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.compute.jit import compiled, inner

POOLED = 32  # a picture of any shape is first averaged over this many rows and columns
SIDE = 14  # of the grid of cells that a fingerprint describes
CELLS = SIDE * SIDE
UNIT = 24  # the root mean square of `detail`
FREQUENCIES = SIDE // 2 + 1
TONES = 32  # bins of the histogram that finds a plain ground

# Model files hold these records: a change to them, or to how they are measured, changes the format.
FINGERPRINT = np.dtype(
    [
        ("digest", "<u8"),  # shared by exact copies in any orientation
        ("height", "<u2"),
        ("width", "<u2"),
        ("strength", "<f4"),  # of the detail, in grey levels
        ("variety", "<f4"),  # the effective number of frequencies in the detail; stripes have few
        ("grain", "<f4"),  # the noise from pixel to pixel, in grey levels
        ("detail", "i1", CELLS),  # band-pass filtered, and brought to an even contrast
        ("grain_signs", "u1", 28),  # a bit for each cell, and padding
    ]
)
Fingerprints = NDArray[np.void]
Fingerprint = Any  # one record, whose fields only numba can read as attributes


def _gaussian(centres: Floats, length: int, sigma: float) -> Floats:
    """(centres, length): weights that average a row of values about each centre."""
    weights = np.exp(-0.5 * ((np.arange(length) - centres[:, None]) / sigma) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _blur_at_cells(sigma: float) -> Floats:
    """(SIDE, POOLED). A row is continued beyond its ends as a slope, so that a gradient has no detail."""
    continued = np.pad(np.eye(POOLED), ((8, 8), (0, 0)), "reflect", reflect_type="odd")
    return np.asarray(_gaussian(10.5 + 2.0 * np.arange(SIDE), POOLED + 16, sigma) @ continued, np.float32)


def _waves() -> Floats:
    """(2 × FREQUENCIES, SIDE): the cosines and sines of a Fourier transform with a tapered window."""
    angles = 2 * np.pi * np.outer(np.arange(FREQUENCIES), np.arange(SIDE)) / SIDE
    return np.asarray(
        np.vstack([np.cos(angles), np.sin(angles)]) * np.hanning(SIDE + 2)[1:-1] ** 0.5, np.float32
    )


FINE, COARSE = _blur_at_cells(0.9), _blur_at_cells(1.5)
NEARBY = _gaussian(np.arange(SIDE, dtype=float), SIDE, 1.3)
WAVES = _waves()


@inner
def _pool_rows(values: Ints) -> Ints:
    """(columns, POOLED): sums over equal strips of rows, in which a row counts by its overlap.

    Integers make the sums of a mirrored or turned picture exactly the same.
    """
    rows, columns = values.shape
    sums, strip_sum = np.empty((columns, POOLED), np.int32), np.empty(columns, np.int32)
    for strip in range(POOLED):
        start, stop = strip * rows, (strip + 1) * rows  # in steps of 1 / POOLED rows
        strip_sum[:] = 0
        for row in range(start // POOLED, (stop + POOLED - 1) // POOLED):
            overlap = np.int32(min(stop, (row + 1) * POOLED) - max(start, row * POOLED))
            for column in range(columns):
                strip_sum[column] += overlap * values[row, column]
        for column in range(columns):
            sums[column, strip] = strip_sum[column]
    return sums


@inner
def _digest(pooled: Ints) -> np.uint64:
    """Sum a scramble of each value with its place, where places that a turn or a flip swaps are one."""
    total = np.uint64(0)
    for row in range(POOLED):
        for column in range(POOLED):
            down, across = min(row, POOLED - 1 - row), min(column, POOLED - 1 - column)
            place = min(down, across) * POOLED + max(down, across)
            mixed = np.uint64(pooled[row, column] * POOLED**2 + place) * np.uint64(0x9E3779B97F4A7C15)
            total += mixed * (mixed >> np.uint64(29))
    return total


@inner
def _filtered(weights: Floats, values: Floats) -> Floats:
    """Apply the same weights down and across."""
    return np.dot(np.dot(weights, values), weights.T)  # type: ignore[no-any-return]


@inner
def _variety(detail: Floats) -> float:
    """Count the frequencies that would give the same concentration of power, if each held an equal share."""
    waves, total, squares = _filtered(WAVES, detail), 0.0, 1e-20
    for u in range(FREQUENCIES):
        for v in range(FREQUENCIES):
            i, j = u + FREQUENCIES, v + FREQUENCIES
            power = waves[u, v] ** 2 + waves[u, j] ** 2 + waves[i, v] ** 2 + waves[i, j] ** 2
            total += power
            squares += power * power
    return total * total / squares


@inner
def _measure_detail(pooled: Ints, area: int, out: Fingerprint) -> None:
    levels = np.empty((POOLED, POOLED), np.float32)
    for row in range(POOLED):
        for column in range(POOLED):
            levels[row, column] = (pooled[row, column] - pooled[0, 0]) / area
    detail, coarse = _filtered(FINE, levels), _filtered(COARSE, levels)
    squares, energy = np.empty((SIDE, SIDE), np.float32), 0.0
    for row in range(SIDE):
        for column in range(SIDE):
            detail[row, column] -= coarse[row, column]
            squares[row, column] = detail[row, column] ** 2
            energy += squares[row, column] / CELLS
    # An even contrast gives every part a say, and not only a horizon. The floor keeps noise down.
    nearby, total = _filtered(NEARBY, squares), 1e-20
    for row in range(SIDE):
        for column in range(SIDE):
            detail[row, column] /= np.sqrt(nearby[row, column] + 0.05 * energy + 0.25)
            total += detail[row, column] ** 2
    scale = UNIT * np.sqrt(CELLS / total)
    for cell in range(CELLS):
        out.detail[cell] = np.rint(min(max(scale * detail[cell // SIDE, cell % SIDE], -127.0), 127.0))
    out.strength, out.variety = np.sqrt(energy), _variety(detail)


@inner
def _spaced(index: int, count: int, length: int) -> int:
    """One of an even count of places along a side. They avoid its ends, and a flip only swaps them."""
    inward = 1 + (2 * min(index, count - 1 - index) + 1) * (length - 2) // (2 * count)
    return inward if 2 * index < count else length - 1 - inward


@inner
def _measure_grain(grey: Pixels, out: Fingerprint) -> None:
    """Sample the second difference down and across, which holds much noise and little of the scene."""
    total = 0.0
    for cell in range(CELLS):
        y, x = _spaced(cell // SIDE, SIDE, grey.shape[0]), _spaced(cell % SIDE, SIDE, grey.shape[1])
        response = 0
        for row in range(y - 1, y + 2):
            across = np.int64(grey[row, x - 1]) - 2 * np.int64(grey[row, x]) + np.int64(grey[row, x + 1])
            response += -2 * across if row == y else across
        out.grain_signs[cell // 8] |= (response > 0) << (cell % 8)
        total += np.sqrt(abs(response))  # the root, so that a few edges count for little
    out.grain = (total / CELLS) ** 2 / 4.06  # the standard deviation, for Gaussian noise


@inner
def _commonest(counts: Ints) -> int:
    """The middle of the five neighbouring tones that hold the most."""
    best, most = 0, -1
    for tone in range(2, TONES + 2):
        near = counts[tone - 2] + counts[tone - 1] + 2 * counts[tone] + counts[tone + 1] + counts[tone + 2]
        if near > most:
            best, most = tone, near
    return best


@inner
def _shading(grey: Pixels) -> tuple[float, float]:
    """The share of the picture off its commonest tone, and off a second tone and sharp edges too."""
    samples, steps = np.empty(POOLED**2, np.int64), np.empty(POOLED**2, np.int64)
    least, most = 255, 0
    for row in range(POOLED):
        y = _spaced(row, POOLED, grey.shape[0])
        for column in range(POOLED):
            x, index = _spaced(column, POOLED, grey.shape[1]), row * POOLED + column
            down = abs(np.int64(grey[y + 1, x]) - np.int64(grey[y - 1, x]))
            steps[index] = down + abs(np.int64(grey[y, x + 1]) - np.int64(grey[y, x - 1]))
            samples[index] = grey[y, x]
            least, most = min(least, samples[index]), max(most, samples[index])
    counts, smooth = np.zeros(TONES + 4, np.int64), np.zeros(TONES + 4, np.int64)
    scale = TONES / (most - least + 1)
    for index in range(POOLED**2):
        tone = 2 + int((samples[index] - least) * scale)
        counts[tone] += 1
        smooth[tone] += 3 * steps[index] < most - least
    ground = _commonest(counts)
    counts[ground - 2 : ground + 3] = 0
    smooth[ground - 2 : ground + 3] = 0
    ink = _commonest(smooth)
    smooth[ink - 2 : ink + 3] = 0
    return counts.sum() / POOLED**2, smooth.sum() / POOLED**2


@compiled
def measure(grey: Pixels, out: Fingerprints) -> tuple[float, float]:
    """Fill in `out[0]`, which starts as zeros, from a picture of at least 3 × 3 pixels."""
    pooled = _pool_rows(_pool_rows(grey))
    out[0].digest, out[0].height, out[0].width = _digest(pooled), grey.shape[0], grey.shape[1]
    _measure_detail(pooled, grey.size, out[0])
    _measure_grain(grey, out[0])
    return _shading(grey)
