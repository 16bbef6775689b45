"""The one place that sets how numba compiles."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable
from threadpoolctl import threadpool_info

from kscm_dask.compute.arrays import Floats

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


_sources: dict[object, frozenset[str]] = {}  # for each kernel, the files whose code it may hold


def _files_of(function: Callable[..., Any]) -> frozenset[str]:
    imported = (_sources.get(each, ()) for each in function.__globals__.values() if callable(each))
    return frozenset({function.__code__.co_filename}).union(*imported)


@cache
def _digest(file: str) -> bytes:
    return hashlib.sha256(Path(file).read_bytes()).digest()


def _compile(function: Function, nogil: bool) -> Function:
    files = _files_of(function)
    try:
        kernel: Any = numba.njit(cache=True, nogil=nogil, **_OPTIONS)(function)
        # numba would watch only the kernel's own file, and keep old copies of those that it imports.
        index = kernel._cache._cache_file
        index._source_stamp = index._source_stamp, sorted(map(_digest, files))
    except (RuntimeError, AttributeError):  # nowhere to write a cache, or no way to keep it fresh
        kernel = numba.njit(nogil=nogil, **_OPTIONS)(function)
    _sources[kernel] = files
    return cast(Function, kernel)


def inner(function: Function) -> Function:
    """For a kernel that only others call, which then compiles faster. From Python it runs uncompiled."""
    _sources[function] = _files_of(function)
    return register_jitable(**_OPTIONS)(function)


def compiled(function: Function) -> Function:
    """Compile with numba. A kernel must import by name those of other files that it calls.

    Every call hands the GIL over, and may have to wait to get it back. So an image should take few calls.
    """
    return _compile(function, nogil=True)


def brief(function: Function) -> Function:
    """For a kernel of microseconds. It keeps the GIL, which would take longer than that to get back."""
    return _compile(function, nogil=False)


@inner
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
