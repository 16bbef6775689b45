"""Array types, and the one place that sets how numba compiles."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Pixels = NDArray[np.uint8]  # (height, width) grey or (height, width, 3) RGB

Function = TypeVar("Function", bound=Callable[..., Any])

# Serial and free of the GIL, as Dask supplies the threads. These fastmath flags keep NaN and infinity.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "error_model": "numpy",
}


def compiled(function: Function) -> Function:
    """Compile with numba. Call only kernels of the same file: the cache does not see other files change."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # a read-only install and home leave nowhere to cache
        return cast(Function, numba.njit(**_OPTIONS)(function))
