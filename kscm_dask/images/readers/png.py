"""Reading PNG through libpng. Pillow drops the low byte of 16-bit colour, where 12-bit data lives."""

import struct
import zlib

import imagecodecs

from kscm_dask.errors import ImageError
from kscm_dask.images.raster import TRUNCATED, Alpha, Header, exif_orientation
from kscm_dask.images.readers.whole import WholeRaster
from kscm_dask.images.stated_colour import profile_of_codes, profile_of_gamma

_HAS_COLOUR, _HAS_ALPHA = 2, 4  # bits of the colour type
_LARGEST_CHUNK = 8_000_000  # bytes to which libpng inflates a profile or a text
_MOST_INFLATION = 1032  # of zlib


def open_png(data: bytes) -> WholeRaster:
    """Open a PNG, or the first frame of an animated one."""
    chunks, text_bytes = _chunks(data)
    width, height, bits, colour_type = struct.unpack_from(">IIBB", data, 16)
    has_alpha = bool(colour_type & _HAS_ALPHA) or b"tRNS" in chunks
    colours = 3 if colour_type & _HAS_COLOUR else 1
    header = Header(
        deep=bits == 16,
        alpha=Alpha.STRAIGHT if has_alpha else Alpha.NONE,
        orientation=exif_orientation(data[chunks[b"eXIf"]]) if b"eXIf" in chunks else 1,
        profile=_profile(data, chunks, is_measured=bits == 16 and colours == 1),
        bits=max(data[chunks[b"sBIT"]][:colours], default=0) % 16 if b"sBIT" in chunks else 0,
    )
    shape = height, width, colours + has_alpha
    return WholeRaster(shape, lambda _: imagecodecs.png_decode(data), header, 1 + header.deep, text_bytes)


def _chunks(data: bytes) -> tuple[dict[bytes, slice], int]:
    """Find the last chunk of each name, and the most bytes that the compressed texts may inflate to."""
    chunks: dict[bytes, slice] = {}
    at, text_bytes = 8, 0
    while at + 8 <= len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        if name == b"IEND":
            return chunks, text_bytes
        if name in (b"zTXt", b"iTXt"):
            text_bytes += min(_MOST_INFLATION * length, _LARGEST_CHUNK)
        chunks[name] = slice(at + 8, at + 8 + length)
        at += length + 12
    raise ImageError(TRUNCATED)


def _profile(data: bytes, chunks: dict[bytes, slice], is_measured: bool) -> bytes:
    """Find the profile in the chunk that the standard ranks highest.

    Programs label depth maps, radiographs and micrographs as linear, so measurements ignore a gamma.
    """
    if b"cICP" in chunks and len(codes := data[chunks[b"cICP"]]) == 4:
        return profile_of_codes(codes[0], codes[1], full_range=bool(codes[3]))
    if b"iCCP" in chunks:
        return _inflated(data[chunks[b"iCCP"]])
    if b"sRGB" in chunks or is_measured or not (b"gAMA" in chunks or b"cHRM" in chunks):
        return b""

    def numbers(name: bytes, count: int) -> tuple[float, ...]:
        chunk = data[chunks.get(name, slice(0))]
        return tuple(n / 1e5 for n in struct.unpack(f">{count}I", chunk)) if len(chunk) == 4 * count else ()

    return profile_of_gamma(max(numbers(b"gAMA", 1), default=0), numbers(b"cHRM", 8))


def _inflated(chunk: bytes) -> bytes:
    try:
        return zlib.decompressobj().decompress(chunk.partition(b"\0")[2][1:], _LARGEST_CHUNK)
    except zlib.error:  # viewers show a picture with a damaged profile as it is stored
        return b""
