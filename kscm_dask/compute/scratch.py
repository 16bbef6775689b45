"""Work arrays for kernels."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import inner, primitive
from kscm_dask.compute.lanes import WIDTH

LINE = 16  # floats in a cache line


@inner
def scratch(rows: int, columns: int) -> Floats:
    """Allocate a matrix of floats whose rows hold at least `columns`, in whole lanes.

    Rows start on a cache line, as loads that straddle two take twice as long. They hold an odd number of
    lanes, or the same column of all rows would compete for a few places in the cache.
    """
    pitch = WIDTH * ((columns + WIDTH - 1) // WIDTH | 1)
    room = np.empty(rows * pitch + LINE, np.float32)
    start = -(np.int64(room.ctypes.data) // 4) % LINE
    return room[start : start + rows * pitch].reshape(rows, pitch)


@primitive
def clear(_: Any, array: Any) -> Any:
    """Fill a C-contiguous array with zeros. Slice assignment would take far longer to compile."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        fields = context.make_array(array)(context, builder, values[0])
        cgutils.memset(builder, fields.data, builder.mul(fields.nitems, fields.itemsize), 0)

    return types.void(array) if array.layout == "C" else None, generate
