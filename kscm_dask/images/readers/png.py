"""PNG, through libpng: Pillow drops the low byte of 16-bit colour, where 12-bit data lives."""

import struct

import imagecodecs

from kscm_dask.errors import ImageError
from kscm_dask.images.raster import TRUNCATED, Alpha, Raster, exif_orientation

_HAS_COLOUR, _HAS_ALPHA = 2, 4  # bits of the colour type


def open_png(data: bytes) -> Raster:
    chunks = _chunks(data)
    width, height, bits, colour_type = struct.unpack_from(">IIBB", data, 16)
    has_alpha = bool(colour_type & _HAS_ALPHA) or b"tRNS" in chunks
    return Raster(
        height,
        width,
        bands=(3 if colour_type & _HAS_COLOUR else 1) + has_alpha,
        load=lambda _: imagecodecs.png_decode(data),
        deep=bits == 16,
        alpha=Alpha.STRAIGHT if has_alpha else Alpha.NONE,
        orientation=exif_orientation(data[chunks[b"eXIf"]]) if b"eXIf" in chunks else 1,
    )


def _chunks(data: bytes) -> dict[bytes, slice]:
    chunks: dict[bytes, slice] = {}
    at = 8
    while at + 8 <= len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        if name == b"IEND":
            return chunks
        chunks[name] = slice(at + 8, at + 8 + length)
        at += length + 12
    raise ImageError(TRUNCATED)
