"""Keeping decoding within a memory budget, by working on strips of rows and taking turns."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import ImageError
from kscm_dask.images.raster import Samples

BYTES_PER_PIXEL = 8  # of the megapixel limit
LEAST_BUDGET = 500_000_000
_SMALL = 32_000_000  # bytes; images that need less wait for no other
_STRIP_PIXELS = 2**16
_STRIP_BYTES = 128 * _STRIP_PIXELS  # allowed for one strip's temporary arrays

_turns = threading.Condition()
_reserved: list[int] = []


class OutOfMemoryError(ImageError):
    """The machine lacked the memory for one image. The file may be sound, so a later run should try again."""


def reserve(need: int, max_megapixels: float) -> AbstractContextManager[None]:
    """Refuse an image that needs more bytes than the budget, or wait until other threads leave it room."""
    need += _STRIP_BYTES
    if need <= _SMALL:
        return nullcontext()
    import psutil

    budget = max(BYTES_PER_PIXEL * 1e6 * max_megapixels, LEAST_BUDGET)
    if need > budget:
        raise ImageError(
            f"decoding it takes about {need / 1e9:.2f} GB of memory, over the budget of "
            f"{budget / 1e9:.2f} GB; `max_megapixels` raises that by {BYTES_PER_PIXEL} MB a megapixel"
        )
    if need > (installed := psutil.virtual_memory().total):
        raise OutOfMemoryError(
            f"decoding it takes about {need / 1e9:.1f} GB, and the machine has {installed / 1e9:.1f} GB"
        )
    return _turn(need, min(budget, installed))


@contextmanager
def _turn(need: int, budget: float) -> Iterator[None]:
    with _turns:
        _turns.wait_for(lambda: sum(_reserved) + need <= budget)
        _reserved.append(need)
    try:
        yield
    finally:
        with _turns:
            _reserved.remove(need)
            _turns.notify_all()


def strips(height: int, width: int) -> list[slice]:
    """Split an image's rows into runs that are small enough to copy freely."""
    rows = max(_STRIP_PIXELS // width, 1)
    return [slice(top, min(top + rows, height)) for top in range(0, height, rows)]


def join_strips(
    make: Callable[[slice], Pixels], shape: tuple[int, ...], overwrite: Samples | None = None
) -> Pixels:
    """Build 8-bit pixels of `shape` from the strips that `make` returns for runs of rows.

    The result takes the place of `overwrite`, a contiguous array. `make` may read the same rows of that
    array, because they are at least as long as the result's: only rows already read are overwritten.
    """
    pixels = np.ndarray(shape, np.uint8, buffer=overwrite)
    for rows in strips(*shape[:2]):
        pixels[rows] = make(rows)
    return pixels
