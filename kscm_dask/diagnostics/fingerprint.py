"""Kernels that sum a picture up in a few bytes which change little when the picture is copied."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.compute.jit import brief, compiled, inner

POOLED = 32  # a picture of any shape is first averaged over this many rows and columns
SIDE = 14  # of the grid of cells that a fingerprint describes
CELLS = SIDE * SIDE
UNIT = 24  # the root mean square of `detail`
FREQUENCIES = SIDE // 2 + 1
SAMPLES, TONES = 24, 32  # rows and columns sampled for the histogram that finds a plain ground, and its bins
LEAST_VARIETY = 4.0  # below it are gradients, stripes and checks
SHAPE_VARIETY = 25.0  # a simple shape has less, and a photographed object on a plain ground has more
ONE = np.uint64(1)  # unsigned indices spare numba a check for negative ones

# Model files hold these records: a change to them, or to how they are measured, changes the format.
FINGERPRINT = np.dtype(
    [
        ("digest", "<u8"),  # shared by exact copies in any orientation
        ("height", "<u2"),
        ("width", "<u2"),
        ("strength", "<f4"),  # of the detail, in grey levels
        ("variety", "<f4"),  # the effective number of frequencies in the detail; stripes have few
        ("grain", "<f4"),  # the noise from pixel to pixel, in grey levels; 0 unless it is everywhere
        ("detail", "i1", CELLS),  # band-pass filtered, and brought to an even contrast
        ("grain_signs", "u1", 28),  # a bit for each cell, and padding
    ]
)
Fingerprints = NDArray[np.void]
Places = NDArray[np.uint64]
Fingerprint = Any  # one record, whose fields only numba can read as attributes


def _gaussian(centres: Floats, length: int, sigma: float) -> Floats:
    """Make the weights (centres, length) that average a row of values about each centre."""
    weights = np.exp(-0.5 * ((np.arange(length) - centres[:, None]) / sigma) ** 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _blur_at_cells(sigma: float) -> Floats:
    """Make the weights (SIDE, POOLED) that blur a row and sample it at every cell."""
    # The row goes on beyond its ends as a slope, so that a gradient has no detail.
    continued = np.pad(np.eye(POOLED), ((8, 8), (0, 0)), "reflect", reflect_type="odd")
    return np.asarray(_gaussian(10.5 + 2.0 * np.arange(SIDE), POOLED + 16, sigma) @ continued, np.float32)


def _waves() -> Floats:
    """Make the cosines and sines (2 × FREQUENCIES, SIDE) of a Fourier transform with a tapered window."""
    angles = 2 * np.pi * np.outer(np.arange(FREQUENCIES), np.arange(SIDE)) / SIDE
    return np.asarray(
        np.vstack([np.cos(angles), np.sin(angles)]) * np.hanning(SIDE + 2)[1:-1] ** 0.5, np.float32
    )


FINE, COARSE = _blur_at_cells(0.9), _blur_at_cells(1.5)
NEARBY = _gaussian(np.arange(SIDE, dtype=float), SIDE, 1.3)
AROUND = _gaussian(np.linspace(1, SIDE - 2, 6), SIDE, 1.6)
WAVES = _waves()


@compiled
def _pool_rows(values: Ints, strip_sum: Ints) -> Ints:
    """Sum the rows over equal strips, in which a row counts by its overlap. Returns (columns, POOLED).

    Integers make the sums of a mirrored or turned picture exactly the same. They have the type of
    `strip_sum`, which is room for one strip.
    """
    rows, columns = values.shape
    sums = np.empty((columns, POOLED), strip_sum.dtype)
    for strip in range(POOLED):
        start, stop = strip * rows, (strip + 1) * rows  # in steps of 1 / POOLED rows
        for column in range(columns):
            strip_sum[column] = 0
        for row in range(start // POOLED, (stop + POOLED - 1) // POOLED):
            overlap = np.int32(min(stop, (row + 1) * POOLED) - max(start, row * POOLED))
            for column in range(columns):
                strip_sum[column] += overlap * values[row, column]
        for column in range(columns):
            sums[column, strip] = strip_sum[column]
    return sums


@brief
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


@brief
def _filtered(weights: Floats, values: Floats) -> Floats:
    """Apply the same weights down and across. `np.dot` would take a second longer to compile."""
    count, length = weights.shape
    for _ in range(2):  # each pass transposes
        products = np.empty((count, len(values)), np.float32)
        for i in range(count):
            for j in range(len(values)):
                total = np.float32(0)
                for k in range(length):
                    total += weights[i, k] * values[j, k]
                products[i, j] = total
        values = products
    return values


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


@compiled
def _measure_detail(pooled: Ints, area: int, out: Fingerprint) -> None:
    """Fill in `detail`, from a difference of Gaussians, with its `strength` and `variety`."""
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
def _spaced(count: int, length: int) -> Places:
    """Spread an even count of places along a side, short of its ends, so that a flip only swaps them."""
    places = np.empty(count, np.uint64)
    for index in range(count // 2):
        inward = 1 + (2 * index + 1) * (length - 2) // (2 * count)
        places[index], places[count - 1 - index] = inward, length - 1 - inward
    return places


@brief
def _measure_grain(grey: Pixels, out: Fingerprint) -> int:
    """Sample the second difference down and across, which holds much noise and little of the scene.

    Returns the count of positive samples, which is near zero on a flat ground.
    """
    ys, xs = _spaced(SIDE, grey.shape[0]), _spaced(SIDE, grey.shape[1])
    roots, mean, positive = np.empty((SIDE, SIDE), np.float32), 0.0, 0
    for cell in range(CELLS):
        y, x, response = ys[cell // SIDE], xs[cell % SIDE], 0
        for row, weight in ((y - ONE, 1), (y, -2), (y + ONE, 1)):
            response += weight * (np.int64(grey[row, x - ONE]) + grey[row, x + ONE] - 2 * grey[row, x])
        out.grain_signs[cell // 8] |= (response > 0) << (cell % 8)
        positive += response > 0
        roots[cell // SIDE, cell % SIDE] = np.sqrt(abs(response))  # so that a few edges count for little
        mean += roots[cell // SIDE, cell % SIDE] / CELLS
    # A sensor's noise is everywhere, unlike texture and the ringing of compression.
    everywhere = True
    for nearby in _filtered(AROUND, roots).flat:
        everywhere &= bool(nearby > 0.72 * mean)
    out.grain = everywhere * mean * mean / 4.06  # the standard deviation, for Gaussian noise
    return positive


@inner
def _clear_commonest(counts: Ints, others: Ints) -> None:
    """Find the five neighbouring tones that hold the most in `counts`, and empty them in `others`."""
    best, most = 2, 0
    for tone in range(2, TONES + 2):
        near = counts[tone - 2] + counts[tone - 1] + 2 * counts[tone] + counts[tone + 1] + counts[tone + 2]
        if near > most:
            best, most = tone, near
    for tone in range(best - 2, best + 3):
        others[tone] = 0


@brief
def _shading(grey: Pixels) -> tuple[float, float, float]:
    """Measure how far a picture is from a flat shape on a plain ground.

    Returns three shares: of samples that are not of the commonest tone; of those that are neither that, nor
    of a second tone, nor on a sharp edge; and of neighbouring samples that differ greatly.
    """
    ys, xs = _spaced(SAMPLES, grey.shape[0]), _spaced(SAMPLES, grey.shape[1])
    least, most = np.int64(255), np.int64(0)
    for y in ys:
        for x in xs:
            least, most = min(least, np.int64(grey[y, x])), max(most, np.int64(grey[y, x]))
    tallies, scale = np.zeros((2, TONES + 4), np.int64), TONES / (most - least + 1)
    counts, smooth = tallies[0], tallies[1]
    for y in ys:
        for x in xs:
            down, across = np.int64(grey[y + ONE, x]), np.int64(grey[y, x + ONE])
            step = abs(down - grey[y - ONE, x]) + abs(across - grey[y, x - ONE])
            tone = 2 + int((grey[y, x] - least) * scale)
            counts[tone] += 1
            smooth[tone] += 3 * step < most - least
    jumps = 0
    for line in range(SAMPLES):
        for place in range(SAMPLES - 1):
            down = np.int64(grey[ys[place + 1], xs[line]]) - grey[ys[place], xs[line]]
            across = np.int64(grey[ys[line], xs[place + 1]]) - grey[ys[line], xs[place]]
            jumps += (4 * abs(down) > most - least) + (4 * abs(across) > most - least)
    _clear_commonest(counts, smooth)
    _clear_commonest(counts, counts)
    _clear_commonest(smooth, smooth)
    figure = shaded = 0
    for tone in range(TONES + 4):
        figure, shaded = figure + counts[tone], shaded + smooth[tone]
    return figure / SAMPLES**2, shaded / SAMPLES**2, jumps / (2 * SAMPLES * (SAMPLES - 1))


@brief
def _outline_only(pooled: Ints) -> bool:
    """Tell whether every slope lies beside a strong edge, as in a shape that is blurred or unevenly lit."""
    least = most = pooled[0, 0]
    for value in pooled.flat:
        least, most = min(least, value), max(most, value)
    inside = POOLED - 2
    slopes = np.empty((inside, inside), np.float32)
    for y in range(inside):
        for x in range(inside):
            down, across = pooled[y + 2, x + 1] - pooled[y, x + 1], pooled[y + 1, x + 2] - pooled[y + 1, x]
            slopes[y, x] = (abs(down) + abs(across)) / (most - least)
    for y in range(inside):
        for x in range(inside):
            if 0.06 < slopes[y, x] < 0.45:
                explained = False
                for row in range(max(y - 2, 0), min(y + 3, inside)):
                    for column in range(max(x - 2, 0), min(x + 3, inside)):
                        explained |= slopes[row, column] >= 0.45
                if not explained:
                    return False
    return True


def fingerprint(grey: Pixels, record: NDArray[np.uint8]) -> bool:
    """Measure a picture of at least 3 × 3 pixels into `record`, the zeroed bytes of a `FINGERPRINT`.

    Returns False if the picture is so simple that another may equal it by chance.
    """
    # One kernel for all of this would take two seconds longer to compile.
    out: Fingerprint = record.view(FINGERPRINT)[0]
    pooled = _pool_rows(_pool_rows(grey, np.empty(grey.shape[1], np.int32)), np.empty(POOLED, np.int64))
    out["digest"], out["height"], out["width"] = _digest(pooled), *(min(n, 2**16 - 1) for n in grey.shape)
    _measure_detail(pooled, grey.size, out)
    if out["variety"] < LEAST_VARIETY:
        return False
    noisy = _measure_grain(grey, out) > 0.3 * CELLS
    figure, shaded, jumps = _shading(grey)
    if figure < 0.35 and jumps > max(0.17, 0.8 * figure):  # many small marks, as on a page of text
        return True
    flat = shaded < (0.01 + 0.1 * figure if jumps < 0.18 else 0.03)
    if flat or (jumps < 0.25 and out["variety"] < SHAPE_VARIETY and _outline_only(pooled)):
        # The shape says nothing, but the noise of its ground still marks an exact copy.
        out["variety"] = 0
        return noisy and figure < 0.25
    return True
