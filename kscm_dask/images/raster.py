"""The interface that every reader offers: an image's header, and its samples by window."""

import functools
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from kscm_dask.errors import ImageError

Samples = NDArray[Any]  # (height, width, bands), in the file's own number type

TRUNCATED = "the file is truncated"
_ORIENTATION_TAG = 0x0112


class Alpha(Enum):
    """What the second of two bands, or the fourth of four, is."""

    NONE = auto()
    STRAIGHT = auto()
    PREMULTIPLIED = auto()
    CLAIMED = auto()  # GDAL and tifffile call any fourth band alpha, infrared included


class Window(NamedTuple):
    """A rectangle of an image, in stored pixels at full resolution."""

    top: int
    left: int
    height: int
    width: int


@dataclass(frozen=True)
class Georeference:
    """Where a raster lies on the ground.

    Attributes
    ----------
    transform : tuple of 6 floats
        (a, b, c, d, e, f) with x = a·column + b·row + c and y = d·column + e·row + f, where column 0,
        row 0 is the outer corner of the first pixel. This is the order of rasterio's `Affine`.
    epsg : int or None
        The code of the coordinate system, or None if the file has none or defines its own.
    keys : tuple of (tag, value)
        The GeoTIFF tags that spell out the coordinate system.
    """

    transform: tuple[float, float, float, float, float, float]
    epsg: int | None
    keys: tuple[tuple[int, Any], ...] = field(default=(), compare=False)


class Header(NamedTuple):
    """What a file says about the meaning of its samples."""

    deep: bool = False  # the samples are not 8-bit
    alpha: Alpha = Alpha.NONE
    orientation: int = 1  # as in EXIF
    profile: bytes = b""  # ICC
    nodata: float | None = None  # exactly as the samples hold it
    bits: int = 0  # how many bits of a deep sample are in use, if the file says so
    pages: int = 1
    slide: bool = False  # a whole-slide image
    scalable: bool = False  # the codec can shrink the image while it decodes
    pixel_metres: float = 0.0  # the side of a pixel on the ground or the slide, if the file states it


class Raster(Protocol):
    """An open image. No sample is decoded before `read`, which several threads may call at once.

    Samples come as they are stored: not yet upright, scaled to 8 bits or converted by the header's
    profile. Only palettes, CMYK, YCbCr and Lab have become RGB.
    """

    shape: tuple[int, int, int]  # height, width, bands; alpha is a band, and pages add theirs
    georeference: Georeference | None
    header: Header

    def read(self, window: Window | None = None, *, bands: Sequence[int] = (), shrink: int = 1) -> Samples:
        """Decode a part of the image.

        Parameters
        ----------
        window : Window, optional
            The part to read, which must lie inside the image. By default, all of it.
        bands : sequence of int
            Band numbers, counted from 1. By default, all of them.
        shrink : int
            Each pixel of the result stands for shrink × shrink stored ones. Windows whose edges are
            multiples of it join without a seam.

        Returns
        -------
        ndarray
            (⌈height / shrink⌉, ⌈width / shrink⌉, bands), in the machine's byte order.
        """

    def memory(self, window: Window | None = None, *, bands: Sequence[int] = (), shrink: int = 1) -> int:
        """Estimate from the header the most bytes that `read` holds at once, its result included."""


def check_request(
    shape: tuple[int, int, int], window: Window | None, bands: Sequence[int], shrink: int
) -> tuple[Window, list[int]]:
    """Check the arguments of `Raster.read`, and return the window and the band indices, counted from 0."""
    height, width, count = shape
    if window is None:
        window = Window(0, 0, height, width)
    elif min(window) < 0 or not (
        0 < window.height <= height - window.top and 0 < window.width <= width - window.left
    ):
        raise ImageError(f"{window} is empty or reaches outside the image of {width} x {height}")
    if bands and not 1 <= min(bands) <= max(bands) <= count:
        raise ImageError(f"`bands` asks for {tuple(bands)}, but the image has bands 1 to {count}")
    if shrink < 1:
        raise ImageError("`shrink` must be at least 1")
    return Window(*map(int, window)), [int(band) - 1 for band in bands] or list(range(count))


def blames_the_file[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Turn whatever a codec raises into an ImageError, unless the machine is at fault."""

    @functools.wraps(function)
    def guarded(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return function(*arguments, **options)
        except ImageError, ImportError, MemoryError:
            raise
        except Exception as error:
            cause = " ".join(str(error).split()) or type(error).__name__
            raise ImageError(
                f"the file is truncated, damaged or of an unsupported variant ({cause})"
            ) from error

    return guarded


def to_8_bits(samples: Samples, white: int) -> Samples:
    """Rescale samples whose file states the value of white."""
    wide = np.minimum(samples.astype(np.uint32), white)
    return np.asarray((wide * 255 + white // 2) // white, np.uint8)


def exif_orientation(exif: bytes) -> int:
    """Read the orientation, 1 to 8. Pillow's parser is slower than decoding a small JPEG, and it warns."""
    exif = exif.removeprefix(b"Exif\0\0")
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(order + "I", exif, 4)
        (entries,) = struct.unpack_from(order + "H", exif, directory)
        for entry in range(directory + 2, directory + 2 + 12 * entries, 12):
            tag, number_type = struct.unpack_from(order + "HH", exif, entry)
            if tag == _ORIENTATION_TAG:
                (value,) = struct.unpack_from(order + ("I" if number_type == 4 else "H"), exif, entry + 8)
                return int(value) if 1 <= value <= 8 else 1
    except struct.error:  # viewers show a picture with damaged metadata as it is stored
        pass
    return 1


def turn_upright(samples: Samples, orientation: int) -> Samples:
    """Return a view of the samples as a viewer would show them."""
    if orientation >= 5:
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    if orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    return samples
