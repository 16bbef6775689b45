"""Keeping glibc from giving each image's work arrays back to the system.

Else every image faults its arrays in again, which nearly doubles its time. glibc keeps free memory up to
twice the largest block that it has been given back. But Dask's nanny starts workers with
MALLOC_TRIM_THRESHOLD_ set, and glibc then stops adapting.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import psutil

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # the parameters of mallopt
_DURING = {_M_TRIM_THRESHOLD: 64 * 2**20, _M_MMAP_THRESHOLD: 32 * 2**20}  # the most that glibc adapts to
_DEFAULT_MMAP_THRESHOLD = 128 * 2**10
_LARGE_BLOCK = 8 * 2**20  # more than an image needs


@cache
def _fixed_thresholds() -> dict[int, int]:
    """Give the thresholds with which this process was started, or none if glibc adapts them."""
    if sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "mallopt"):
        return {}
    started = psutil.Process().environ()  # a LocalCluster adds to os.environ later, without effect on us
    trim = started.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdecimal() or "MALLOC_MMAP_THRESHOLD_" in started:
        return {}
    return {_M_TRIM_THRESHOLD: int(trim), _M_MMAP_THRESHOLD: _DEFAULT_MMAP_THRESHOLD}


def _set(thresholds: dict[int, int]) -> None:
    for parameter, size in thresholds.items():
        ctypes.CDLL(None).mallopt(parameter, size)


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Raise glibc's thresholds. If they are fixed, put them back after the block."""
    before = _fixed_thresholds()
    np.empty(_LARGE_BLOCK, np.uint8)  # given back at once
    _set(_DURING if before else {})
    try:
        yield
    finally:
        _set(before)
