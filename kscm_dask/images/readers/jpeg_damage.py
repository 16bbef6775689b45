"""Telling whole JPEGs from damaged ones, by what the decoder makes of them.

libjpeg fills in whatever it cannot decode, and only warns. simplejpeg passes the warning on.
"""

import re
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import simplejpeg

from kscm_dask.errors import ImageError
from kscm_dask.images.raster import TRUNCATED, Samples
from kscm_dask.images.readers.jpeg_stream import (
    END,
    FrameHeader,
    frame_header,
    mend,
    restart_interval,
    segments,
)

Decoder = Callable[[bytes], Samples]

_USUAL_SAMPLING = frozenset({b"\x11", b"\x22", b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11"})
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
_FILLER = bytes(range(37, 229, 3))  # arbitrary, and free of markers
_LAST_RUN = 4  # bytes of a final run of one value that may belong to the picture
_RESTART = re.compile(rb"(\xff[\xd0-\xd7])")
_TAIL = 8  # bytes at the end of a sequential picture's data, which cannot change without changing it
_FLAT = bytes(2)  # flat blocks may have the only code of their table, for which any bits will do
_LEFT_OUT = bytes(64)  # more zeros than an arithmetic encoder leaves out at the end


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
    if not frame.arithmetic:
        with suppress(ValueError):
            return decode(data)
    mended, closed = mend(data, frame)
    body, (samples, warning) = mended, _attempt(decode, mended)
    if warning:
        body = _without_trailer(body, closed, warning)
        samples, warning = _attempt(decode, body)
        if warning and not _LEFT_OVER.search(warning):
            raise _damaged(warning)
    if frame.arithmetic:
        # This coding lets the data end early, so libjpeg does not warn. It may fill in the last rows only.
        zeros = _LEFT_OUT if closed and body is mended else b""
        _check_end(body + zeros, lambda stream: decode(stream, strict=False)[: -(32 // shrink)])
    return decode(body + END, strict=False) if samples is None else samples


def check_by_probing(data: bytes, frame: FrameHeader, decode: Decoder) -> None:
    """Refuse the file unless its picture and its data end together, for a decoder that hides warnings."""
    body, closed = mend(data, frame)
    if frame.arithmetic and closed:
        _check_end(body + _LEFT_OUT, decode)
        return
    length = len(_FILLER)
    if frame.one_scan and not (frame.arithmetic or frame.lossless):
        body = _with_padding_shown(body, frame)
        _check_restarts(body, frame, decode)
        length = length if _FLAT in body[-_TAIL:] else _TAIL
    whole = _check_end(body, decode)
    kept, tail = body[:-length].rstrip(b"\xff"), body[-length - len(_FILLER) :]
    if tail.count(b"\xff") > tail.count(b"\xff\0"):  # a marker lies too near the end to replace it
        return
    if _checksum(decode(kept + _FILLER + END)) == whole:  # the end was never read
        run = len(body.rstrip(body[-1:]))
        if run < len(body) - _LAST_RUN:
            _check_end(body[: run + _LAST_RUN], decode)
        elif closed:
            raise _damaged("the picture ends before its data does")


def _unit(frame: FrameHeader) -> tuple[int, int]:
    """Return the height and width of the group of blocks that a scan codes at a time."""
    return 8 * max(each & 15 for each in frame.sampling), 8 * max(each >> 4 for each in frame.sampling)


def _with_padding_shown(body: bytes, frame: FrameHeader) -> bytes:
    """Round the picture's size up to whole units, so that no block is hidden beyond its edge."""
    at, (tall, wide) = frame_header(body, segments(body)).bits_at + 1, _unit(frame)
    size = struct.pack(">HH", frame.height + -frame.height % tall, frame.width + -frame.width % wide)
    return body[:at] + size + body[at + len(size) :]


def _check_restarts(body: bytes, frame: FrameHeader, decode: Decoder) -> None:
    """Refuse a picture of one scan unless its blocks and its data end together at each restart marker."""
    header = segments(body)
    if not (interval := restart_interval(body, header)):
        return
    start, (tall, wide) = header[-1][2], _unit(frame)
    pieces = _RESTART.split(body[start:])
    parts = [part.rstrip(b"\xff") for part in pieces[:-1:2]]

    def decoded(changed: list[bytes]) -> Samples:
        pieces[:-1:2] = changed
        samples = decode(body[:start] + b"".join(pieces) + END)
        units = samples.reshape(-1, tall, samples.shape[1] // wide, wide, samples.shape[2])
        return units[:, 1:-1, :, 1:-1]  # their rims are blended with their neighbours

    whole = decoded(parts)
    lacks_parts = interval * (len(parts) + 1) < whole.shape[0] * whole.shape[2]
    if lacks_parts or _checksum(decoded([part + _FILLER for part in parts])) != _checksum(whole):
        raise _damaged("a part of its data ends early")
    differs = (decoded([part[:-_TAIL].rstrip(b"\xff") + _FILLER for part in parts]) != whole).any(
        axis=(1, 3, 4)
    )
    ends_read = np.logical_or.reduceat(differs.ravel(), range(0, differs.size, interval))
    if not all(is_read or _FLAT in part[-_TAIL:] for is_read, part in zip(ends_read, parts, strict=False)):
        raise _damaged("a part of the picture ends before its data does")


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
