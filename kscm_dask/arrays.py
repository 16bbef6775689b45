"""Array types, and the one place that sets how numba compiles."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray
from threadpoolctl import threadpool_info

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Pixels = NDArray[np.uint8]  # (height, width) grey or (height, width, 3) RGB

Function = TypeVar("Function", bound=Callable[..., Any])

# Serial, as Dask supplies the threads. These fastmath flags keep NaN and infinity.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,  # less to compile
}


class _FirstUse(event.Listener):
    """Says why the first run is slow. numba raises this event only when its cache has no answer."""

    said = False

    def on_start(self, _: object) -> None:
        if not self.said:
            self.said = True
            logging.getLogger("kscm").info("compiling for this processor, which only the first run has to do")

    def on_end(self, _: object) -> None:
        pass


event.register("numba:compile", _FirstUse())


def _watch_imports(kernel: Any) -> None:
    """numba's cache watches only a kernel's own file, and would keep old copies of imported kernels."""
    imported = [each for each in kernel.py_func.__globals__.values() if isinstance(each, type(kernel))]
    others = [each for each in imported if each.__module__ != kernel.__module__]
    stamps = tuple(each._cache._cache_file._source_stamp for each in (kernel, *others))
    kernel._cache._cache_file._source_stamp = stamps


def _compile(function: Function, nogil: bool) -> Function:
    try:
        kernel = numba.njit(cache=True, nogil=nogil, **_OPTIONS)(function)
        _watch_imports(kernel)
    except (RuntimeError, AttributeError):  # nowhere to write a cache, or no way to keep it fresh
        kernel = numba.njit(nogil=nogil, **_OPTIONS)(function)
    return cast(Function, kernel)


def compiled(function: Function) -> Function:
    """Compile with numba. A kernel must import by name those of other files that it calls.

    Every call hands the GIL over, and may have to wait to get it back. So an image should take few calls.
    """
    return _compile(function, nogil=True)


def brief(function: Function) -> Function:
    """For a kernel of microseconds. It keeps the GIL, which would take longer than that to get back."""
    return _compile(function, nogil=False)


@compiled
def aligned(size: int) -> Floats:
    """Starting on a cache line: loads and stores that straddle two take twice as long."""
    room = np.empty(size + 16, np.float32)
    start = np.int64((64 - np.int64(room.ctypes.data) % 64) % 64 // 4)
    return room[start : start + size]


@cache
def small_products_are_fast() -> bool:
    """With AVX-512, OpenBLAS multiplies small matrices without copying them first. Else they are slower."""
    kernels = {library.get("architecture") for library in threadpool_info()}
    return bool(kernels & {"SkylakeX", "Cooperlake", "SapphireRapids"})
