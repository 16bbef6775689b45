"""JPEG and JPEG 2000."""

import io
import struct

import imagecodecs
import numpy as np

from kscm_dask.errors import ImageError
from kscm_dask.images.raster import TRUNCATED, Alpha, Raster, Samples, exif_orientation, to_8_bits

_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_LOSSLESS_FRAMES = frozenset({0xC3, 0xC7, 0xCB, 0xCF})
_SCAN, _EXIF, _JFIF, _ADOBE = 0xDA, 0xE1, 0xE0, 0xEE
_METADATA = frozenset(range(0xE0, 0xF0)) - {_JFIF, _ADOBE}  # those two say what the colour space is
_END = b"\xff\xd9"

Segment = tuple[int, int, int]  # marker, start, end


def open_jpeg(data: bytes) -> Raster:
    """The first picture of the file: the others in an MPO are previews, depth maps or a second eye."""
    segments = _segments(data)
    # libjpeg would fill the missing part with grey. Phones append videos, so the end need not be last.
    if not data.endswith(_END) and data.find(_END, segments[-1][2]) < 0:
        raise ImageError(TRUNCATED)
    orientation, bits, height, width, components, lossless = 0, 0, 0, 0, 0, False
    for marker, start, end in segments:
        if marker in _FRAMES:
            bits, height, width, components = struct.unpack_from(">BHHB", data, start + 4)
            lossless = marker in _LOSSLESS_FRAMES
        elif marker == _EXIF and not orientation and data.startswith(b"Exif\0", start + 4):
            orientation = exif_orientation(data[start + 10 : end])
    deep = lossless and bits > 8

    def load(shrink: int) -> Samples:
        if components == 4 or (shrink > 1 and bits == 8 and not lossless):
            return _load_with_pillow(data, segments, shrink)
        samples: Samples = imagecodecs.jpeg8_decode(data)
        return samples if bits == 8 or deep else to_8_bits(samples, 2**bits - 1)

    return Raster(height, width, min(components, 3), load, deep, orientation=orientation or 1)


def _segments(data: bytes) -> list[Segment]:
    """Those of the header, ending with the first scan's."""
    segments = []
    at, last = 2, len(data) - 4
    while at <= last:
        marker = data[at + 1]
        if data[at] != 0xFF or marker in (0, 0xFF):  # stray bytes and padding, which decoders skip
            at = data.find(b"\xff", at + 1)
            if at < 0:
                break
            continue
        end = at + 2 + (data[at + 2] << 8 | data[at + 3])
        segments.append((marker, at, end))
        if marker == _SCAN:
            return segments
        at = end
    raise ImageError(TRUNCATED)


def _load_with_pillow(data: bytes, segments: list[Segment], shrink: int) -> Samples:
    """Pillow offers what imagecodecs does not: libjpeg's scaled decoding, and Adobe's inverted CMYK."""
    from PIL.JpegImagePlugin import JpegImageFile

    # Pillow warns of flaws in metadata that we do not need.
    header = [data[start:end] for marker, start, end in segments if marker not in _METADATA]
    image = JpegImageFile(io.BytesIO(b"".join([data[:2], *header, data[segments[-1][2] :]])))
    image.draft(None, (max(image.width // shrink, 1), max(image.height // shrink, 1)))
    return np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)


def open_jpeg2000(data: bytes) -> Raster:
    codestream = data.find(b"\xff\x4f\xff\x51")
    if codestream < 0 or data.rfind(_END) < codestream:
        raise ImageError(TRUNCATED)
    right, bottom, left, top, bands, depth = struct.unpack_from(">4I16xHB", data, codestream + 8)
    bits, signed = (depth & 0x7F) + 1, depth > 0x7F
    deep = bits > 8 or signed

    def load(_shrink: int) -> Samples:
        samples: Samples = imagecodecs.jpeg2k_decode(data, planar=False, numthreads=1)
        return samples if deep or bits == 8 else to_8_bits(samples, 2**bits - 1)

    has_alpha = bands in (2, 4) and b"cdef" in data[:codestream]
    return Raster(bottom - top, right - left, bands, load, deep, Alpha.CLAIMED if has_alpha else Alpha.NONE)
