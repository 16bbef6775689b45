"""Telling whole JPEGs from damaged ones, by what the decoder makes of them.

libjpeg fills in whatever it cannot decode, and only warns. simplejpeg passes the warning on.
"""

import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import simplejpeg

from kscm_dask.errors import ImageError
from kscm_dask.images.raster import TRUNCATED, Samples
from kscm_dask.images.readers.jpeg_stream import END, FrameHeader, mend

Decoder = Callable[[bytes], Samples]

_USUAL_SAMPLING = frozenset({b"\x11", b"\x22", b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11"})
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
_FILLER = bytes(range(37, 229, 3))  # arbitrary, and free of markers
_LAST_RUN = 4  # bytes of a final run of one value that may belong to the picture


def reports_warnings(data: bytes, frame: FrameHeader) -> bool:
    """Tell whether simplejpeg can check this JPEG. It takes only the standard kinds of subsampling."""
    if frame.sampling not in _USUAL_SAMPLING:
        try:
            with suppress(KeyError):  # it decodes 4:4:1, but has no name for it
                simplejpeg.decode_jpeg_header(_as_8_bit(data, frame), strict=False)
        except ValueError:
            return False
    return True


def decode_checked(data: bytes, frame: FrameHeader, shrink: int) -> Samples:
    """Decode to grey, RGB or inverted CMYK, and refuse the file if libjpeg finds the picture damaged.

    The samples of a file that is not 8-bit mean nothing, but its damage is found all the same.
    """
    data = _as_8_bit(data, frame)
    decode = partial(_decode, frame, 1 if frame.lossless else shrink)
    try:
        return decode(data)
    except ValueError:
        pass
    mended, closed = mend(data, frame)
    body, (samples, warning) = mended, _attempt(decode, mended)
    if warning:
        body = _without_trailer(body, closed, warning)
        samples, warning = _attempt(decode, body)
        if warning and not _LEFT_OVER.search(warning):
            raise _damaged(warning)
    if frame.arithmetic and (not closed or body is not mended):
        # This coding lets the data end early, so libjpeg does not warn. It may fill in the last rows only.
        _check_end(body, lambda stream: decode(stream, strict=False)[: -(32 // shrink)])
    return decode(body + END, strict=False) if samples is None else samples


def check_by_probing(data: bytes, frame: FrameHeader, decode: Decoder) -> None:
    """Refuse the file unless its picture and its data end together, for a decoder that hides warnings."""
    body, closed = mend(data, frame)
    if frame.arithmetic and closed:
        return
    whole = _check_end(body, decode)
    kept, tail = body[: -len(_FILLER)].rstrip(b"\xff"), body[-2 * len(_FILLER) :]
    if tail.count(b"\xff") > tail.count(b"\xff\0"):  # a marker lies too near the end to replace it
        return
    if _checksum(decode(kept + _FILLER + END)) == whole:  # the end was never read
        run = len(body.rstrip(body[-1:]))
        if run < len(body) - _LAST_RUN:
            _check_end(body[: run + _LAST_RUN], decode)
        elif closed:
            raise _damaged("the picture ends before its data does")


def _as_8_bit(data: bytes, frame: FrameHeader) -> bytes:
    """Relabel a deeper file for simplejpeg. Its data is coded in the same way."""
    return data if frame.bits == 8 else data[: frame.bits_at] + b"\x08" + data[frame.bits_at + 1 :]


def _decode(frame: FrameHeader, shrink: int, stream: bytes, strict: bool = True) -> Samples:
    components = len(frame.sampling)
    colours = "GRAY" if components == 1 else "CMYK" if components == 4 else "RGB"
    height, width = -(-frame.height // shrink), -(-frame.width // shrink)
    try:
        samples: Samples = simplejpeg.decode_jpeg(
            stream, colours, min_height=height, min_width=width, strict=strict
        )
    except ValueError as error:
        if "Insufficient memory" in str(error):
            raise MemoryError from error
        raise
    return samples


def _attempt(decode: Decoder, body: bytes) -> tuple[Samples | None, str]:
    """Return the samples, or else libjpeg's complaint."""
    try:
        return decode(body + END), ""
    except ValueError as warning:
        return None, str(warning)


def _check_end(body: bytes, decode: Decoder) -> int:
    """Refuse a picture that changes when more data follows, and return its checksum."""
    whole = _checksum(decode(body + END))
    if _checksum(decode(body + _FILLER + END)) != whole:
        raise ImageError(TRUNCATED)
    return whole


def _checksum(samples: Samples) -> int:
    return zlib.crc32(np.ascontiguousarray(samples).data)


def _without_trailer(body: bytes, closed: bool, warning: str) -> bytes:
    """Cut off what follows a whole picture. Any other cause of the warning is damage."""
    if not (found := _LEFT_OVER.search(warning)):
        raise _damaged(warning)
    end = len(body) - int(found[1])
    run = len(body.rstrip(body[-1:]))
    if run <= end:
        # This is padding, unless it was decoded too, as in a download that left the rest as zeros.
        return body[: min(run + _LAST_RUN, end)]
    # Damage puts the decoder out of step, so that it finishes with coded data to spare. Without an end
    # marker, that is told from a phone's appended video by the zero that follows each 0xFF in it.
    if closed or body.count(b"\xff\0", end) > 1:
        raise _damaged(warning)
    return body[:end]


def _damaged(warning: str) -> ImageError:
    return ImageError(f"the JPEG is truncated or damaged ({warning})")
