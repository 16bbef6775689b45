"""What every reader returns: an image's header, and a way to load its samples."""

import struct
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kscm_dask.errors import ImageError

Samples = NDArray[Any]  # (height, width) or (height, width, bands), in the file's own number type

TRUNCATED = "the file is truncated"
_ORIENTATION_TAG = 0x0112


class Alpha(Enum):
    """What the second of two bands, or the fourth of four, is."""

    NONE = auto()
    STRAIGHT = auto()
    PREMULTIPLIED = auto()
    CLAIMED = auto()  # GDAL and tifffile call any fourth band alpha, infrared included


class Raster(NamedTuple):
    height: int  # as stored, before the orientation is applied
    width: int
    bands: int  # alpha included, and counted through all pages
    load: Callable[[int], Samples]  # takes a factor by which the reader may shrink the image
    deep: bool = False  # the samples are not 8-bit
    alpha: Alpha = Alpha.NONE
    orientation: int = 1  # as in EXIF
    nodata: float | None = None
    pages: int = 1
    load_band: Callable[[int], Samples] | None = None  # 0-based; spares decoding the other pages


def array_raster(array: Samples) -> Raster:
    if array.dtype.kind not in "buif":
        raise ImageError(f"the array holds {array.dtype}, not real numbers")
    if array.ndim not in (2, 3):
        raise ImageError(f"the array has shape {array.shape}, not (height, width) or (height, width, bands)")
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and min(array.shape[1:]) > 4:
        raise ImageError(f"the array has shape {array.shape}; put the bands last: numpy.moveaxis(x, 0, -1)")
    samples = np.asarray(array) * np.uint8(255) if array.dtype == np.bool_ else np.asarray(array)
    if isinstance(array, np.ma.MaskedArray) and array.mask.any():
        samples = np.where(array.mask, np.uint8(0) if samples.dtype == np.uint8 else np.nan, samples)
    bands = samples.shape[2] if samples.ndim == 3 else 1
    deep = samples.dtype != np.uint8
    alpha = Alpha.NONE if bands != 4 else Alpha.CLAIMED if deep else Alpha.STRAIGHT
    return Raster(samples.shape[0], samples.shape[1], bands, lambda _: samples, deep, alpha)


def to_8_bits(samples: Samples, white: int) -> Samples:
    """Rescale samples whose file states the value of white."""
    wide = np.minimum(samples.astype(np.uint32), white)
    return np.asarray((wide * 255 + white // 2) // white, np.uint8)


def exif_orientation(exif: bytes) -> int:
    """The orientation, 1 to 8. Pillow's parser is slower than decoding a small JPEG, and it warns."""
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
    if orientation >= 5:
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    if orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    return samples
