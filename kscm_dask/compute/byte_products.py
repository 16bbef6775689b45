"""Inner products of 8-bit rows, on processors that multiply integers faster than floats.

VNNI multiplies unsigned by signed bytes: the left rows are raised by 128, and the excess is taken off again.
Without it the rows are widened to 16 bits.
"""

import numpy as np
from numpy.typing import NDArray

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.jit import compiled, inner
from kscm_dask.compute.products import FAST_INTEGER, add_dots
from kscm_dask.compute.scratch import clear, scratch

Bytes = NDArray[np.int8]

RAISED = 128 if FAST_INTEGER is np.int8 else 0
PANEL_FLOATS = 1056  # the room of a row: a block of left rows fits the first cache, and the sums fit 32 bits
DEPTH = 4 * PANEL_FLOATS // np.dtype(FAST_INTEGER).itemsize  # columns at a time
GROUP = 72  # right rows at a time, which fit the second cache
LINE = 64  # columns; panels are padded to whole registers


@inner
def _fill(panel: Ints, values: Bytes, first: int, count: int, start: int, width: int, flip: int) -> None:
    """Copy `width` columns of `count` rows, with some bits flipped, and pad them with zeros."""
    for i in range(count):
        source, target = values[first + i, start:], panel[i]
        for k in range(width):
            target[k] = source[k] ^ flip
        for k in range(width, -(-width // LINE) * LINE):
            target[k] = 0


@compiled
def add_products(
    cross: Floats,
    left: Bytes,
    right: Bytes,
    starts: tuple[int, int],
    length: int,
    left_scales: Floats,
    right_scales: Floats,
    lower: bool,
) -> None:
    """Add to cross[i, j] the scaled product of `length` values of left row i and right row j.

    If `lower`, only the entries with j ≤ i are sure to be updated.
    """
    left_panel = scratch(len(left), PANEL_FLOATS).view(FAST_INTEGER)
    right_panel = scratch(GROUP, PANEL_FLOATS).view(FAST_INTEGER)
    sums, excess = np.empty((len(left), GROUP), np.int32), np.empty(GROUP, np.int32)
    for start in range(0, length, DEPTH):
        width = min(DEPTH, length - start)
        _fill(left_panel, left, 0, len(left), starts[0] + start, width, -RAISED)
        for first in range(0, len(right), GROUP):
            count, top = min(GROUP, len(right) - first), first if lower else 0
            _fill(right_panel, right, first, count, starts[1] + start, width, 0)
            for j in range(count):
                total = np.int32(0)
                for k in range(width if RAISED else 0):
                    total = np.int32(total + right_panel[j, k])
                excess[j] = RAISED * total
            clear(sums)
            add_dots(sums, left_panel[top:], right_panel, (0, count), -(-width // LINE) * LINE, False)
            for i in range(len(left) - top):
                row, scales, scale = cross[top + i, first:], right_scales[first:], left_scales[top + i]
                for j in range(count):
                    row[j] += scale * scales[j] * np.float32(np.int32(sums[i, j] - excess[j]))


@compiled
def add_row_products(
    cross: Floats,
    left: Bytes,
    right: Bytes,
    starts: tuple[int, int],
    length: int,
    left_scales: Floats,
    right_scales: Floats,
) -> None:
    """Do as `add_products` does on any processor, without copies. That is quicker for very few left rows."""
    last = len(right) - 1
    for i in range(len(left)):
        for j in range(0, len(right), 4):  # memory delivers four rows at once faster than one after another
            for start in range(0, length, DEPTH):
                own, at = left[i, starts[0] + start :], starts[1] + start
                a, b = right[j, at:], right[min(j + 1, last), at:]
                c, d = right[min(j + 2, last), at:], right[min(j + 3, last), at:]
                s0 = s1 = s2 = s3 = np.int32(0)
                for k in range(min(DEPTH, length - start)):
                    s0, s1 = np.int32(s0 + own[k] * a[k]), np.int32(s1 + own[k] * b[k])
                    s2, s3 = np.int32(s2 + own[k] * c[k]), np.int32(s3 + own[k] * d[k])
                for n in range(min(4, len(right) - j)):
                    cross[i, j + n] += left_scales[i] * right_scales[j + n] * np.float32((s0, s1, s2, s3)[n])
