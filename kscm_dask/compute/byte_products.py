"""Inner products of rows of bytes.

The processor multiplies unsigned by signed bytes. So the left rows are raised until none is negative, and a
row of ones beside them finds the excess to take off again.
"""

import numpy as np
from numpy.typing import NDArray

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.jit import compiled
from kscm_dask.compute.products import BYTE_STEP, FAST_BYTE, add_dots
from kscm_dask.compute.scratch import clear, scratch

Bytes = NDArray[np.int8]

DEPTH = 7168  # columns at a time: a block of left rows fits the first cache, and the sums fit 32 bits
GROUP = 36  # right rows at a time, which fit the second cache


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

    No value is larger than FAST_BYTE, and `right` has BYTE_STEP columns at least. If `lower`, only the
    entries with j ≤ i are sure to be updated.
    """
    count, columns = len(left), right.shape[1]
    depth = min(DEPTH, columns // BYTE_STEP * BYTE_STEP)
    panel, sums = scratch(count + 1, depth // 4).view(np.int8), np.empty((count + 1, GROUP), np.int32)
    for start in range(0, length, depth):
        width = min(depth, length - start)
        # The right rows are read in place, in whole steps. The panel is 0 beside the columns that count.
        padded = -(-width // BYTE_STEP) * BYTE_STEP
        window = min(starts[1] + start, columns - padded)
        clear(panel)
        for i in range(count + 1):
            source, target = (
                left[min(i, count - 1), starts[0] + start :],
                panel[i, starts[1] + start - window :],
            )
            for k in range(width):
                target[k] = source[k] + FAST_BYTE if i < count else 1
        for first in range(0, len(right), GROUP):
            group, top = min(GROUP, len(right) - first), first if lower else 0
            clear(sums)
            add_dots(sums, panel[top:], right[first:, window:], (0, group), padded, False)
            for i in range(count - top):
                row, scales, scale = cross[top + i, first:], right_scales[first:], left_scales[top + i]
                for j in range(group):
                    row[j] += scale * scales[j] * np.float32(sums[i, j] - FAST_BYTE * sums[count - top, j])


@compiled
def add_row_products(
    cross: Floats, left: Bytes, right: Bytes, terms: Ints, left_scales: Floats, right_scales: Floats
) -> None:
    """Do as `add_products` does for several terms, for any bytes and on any processor.

    A row of `terms` holds the left start, the right start and the length, and each term has a column of
    scales. It suits very few left rows: the right ones are read once from end to end, as memory is fastest.
    """
    last = len(right) - 1
    for j in range(0, len(right), 4):  # memory delivers four rows at once faster than one after another
        for i in range(len(left)):
            for term in range(len(terms)):
                length = terms[term, 2]
                for start in range(0, length, DEPTH):
                    own, at = left[i, terms[term, 0] + start :], terms[term, 1] + start
                    a, b = right[j, at:], right[min(j + 1, last), at:]
                    c, d = right[min(j + 2, last), at:], right[min(j + 3, last), at:]
                    s0 = s1 = s2 = s3 = np.int32(0)
                    for k in range(min(DEPTH, length - start)):
                        s0, s1 = np.int32(s0 + own[k] * a[k]), np.int32(s1 + own[k] * b[k])
                        s2, s3 = np.int32(s2 + own[k] * c[k]), np.int32(s3 + own[k] * d[k])
                    for n in range(min(4, len(right) - j)):
                        scale = left_scales[i, term] * right_scales[j + n, term]
                        cross[i, j + n] += scale * np.float32((s0, s1, s2, s3)[n])
