"""Rasters of the formats that can only be decoded whole, and of arrays."""

import math
import threading
from collections.abc import Callable, Sequence

import numpy as np

from kscm_dask.errors import ImageError
from kscm_dask.images.raster import (
    Alpha,
    Georeference,
    Header,
    Samples,
    Window,
    blames_the_file,
    check_request,
)
from kscm_dask.images.readers.shrinking import level_window, read_shrunk, shrunk_size

_ROWS = 256  # shrunk at a time


class WholeRaster:
    """A `Raster` whose codec decodes everything at once. Reading a window keeps the samples for the next.

    Parameters
    ----------
    shape : tuple of 3 ints
        Height, width and bands.
    load : callable
        Decodes the image, shrunk by the factor given: 1, or also 2, 4 or 8 if the header says `scalable`.
    header : Header
        What the samples mean.
    sample_bytes : int
        The size of one decoded sample.
    overhead : int
        The bytes that the codec needs beside the samples.
    copies : int
        How many times over `load` holds the samples.
    """

    georeference: Georeference | None = None

    def __init__(
        self,
        shape: tuple[int, int, int],
        load: Callable[[int], Samples],
        header: Header,
        sample_bytes: int = 1,
        overhead: int = 0,
        copies: int = 1,
    ) -> None:
        self.shape, self.header = shape, header
        self._load, self._sample_bytes, self._overhead, self._copies = load, sample_bytes, overhead, copies
        self._kept: dict[int, Samples] = {}
        self._lock = threading.Lock()

    def read(self, window: Window | None = None, *, bands: Sequence[int] = (), shrink: int = 1) -> Samples:
        """Decode a part of the image, as `Raster.read` describes."""
        if window is None and not bands and shrink == 1:
            return self._decode(1)
        wanted, indices = check_request(self.shape, window, bands, shrink)
        factor = self._factor(shrink)
        with self._lock:
            samples = self._kept[factor] if factor in self._kept else self._decode(factor)
            if window is not None:
                self._kept[factor] = samples

        def cut(part: Window) -> Samples:
            view = samples[part.top : part.top + part.height, part.left : part.left + part.width]
            return view.take(indices, axis=2) if bands or factor in self._kept else view

        part = level_window(wanted, factor, *samples.shape[:2])
        return read_shrunk(cut, part, shrink // factor, shrunk_size(wanted, shrink), _ROWS, average=True)

    def memory(self, window: Window | None = None, *, bands: Sequence[int] = (), shrink: int = 1) -> int:
        """Estimate the most bytes that `read` holds at once."""
        height, width, count = self.shape
        factor = self._factor(shrink)
        samples = self._copies * height * width * count // factor**2
        if window or bands or shrink > factor:
            size = shrunk_size(window or Window(0, 0, height, width), shrink)
            samples += math.prod(size) * (len(bands) or count)
        return samples * self._sample_bytes + self._overhead

    def _factor(self, shrink: int) -> int:
        return math.gcd(shrink, 8) if self.header.scalable else 1

    @blames_the_file
    def _decode(self, factor: int) -> Samples:
        samples = self._load(factor)
        if samples.ndim == 2:
            samples = samples[..., None]
        return samples if samples.dtype.isnative else samples.astype(samples.dtype.newbyteorder("="))


def array_raster(array: Samples) -> WholeRaster:
    """Wrap a user's array. What `read` returns may be a view of it."""
    if array.dtype.kind not in "buif":
        raise ImageError(f"the array holds {array.dtype}, not real numbers")
    if array.ndim not in (2, 3):
        raise ImageError(f"the array has shape {array.shape}, not (height, width) or (height, width, bands)")
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and min(array.shape[1:]) > 4:
        raise ImageError(f"the array has shape {array.shape}; put the bands last: numpy.moveaxis(x, 0, -1)")
    samples = np.asarray(array) * np.uint8(255) if array.dtype == np.bool_ else np.asarray(array)
    if isinstance(array, np.ma.MaskedArray) and array.mask.any():
        samples = np.where(array.mask, np.uint8(0) if samples.dtype == np.uint8 else np.nan, samples)
    height, width, bands = np.atleast_3d(samples).shape
    deep = samples.dtype != np.uint8
    alpha = Alpha.NONE if bands != 4 else Alpha.CLAIMED if deep else Alpha.STRAIGHT
    copied = not samples.dtype.isnative or alpha is Alpha.CLAIMED
    return WholeRaster(
        (height, width, bands), lambda _: samples, Header(deep, alpha), samples.itemsize, copies=int(copied)
    )
