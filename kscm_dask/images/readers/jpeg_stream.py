"""Finding the segments of a JPEG file, and mending the harmless quirks that libjpeg warns of."""

import re
import struct
from typing import NamedTuple

from kscm_dask.errors import ImageError
from kscm_dask.images.raster import TRUNCATED

END = b"\xff\xd9"
EXIF, ICC = 0xE1, 0xE2
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_RESTART, _END, _SCAN, _RESTART_INTERVAL, _JFIF, _ADOBE = 0xD0, 0xD9, 0xDA, 0xDD, 0xE0, 0xEE
_BARE = frozenset({0, 1, 0xFF, *range(0xD0, 0xD9)})  # what may follow 0xFF and has no length
_METADATA = frozenset({*range(0xE0, 0xF0), 0xFE}) - {_JFIF, _ADOBE}  # those two say what the colour space is
_MARKER = re.compile(rb"\xff[^\x00\xff]")

Segment = tuple[int, int, int]  # marker, start, end


class FrameHeader(NamedTuple):
    """The size and coding of a JPEG picture."""

    bits: int
    bits_at: int  # where the file states them
    height: int
    width: int
    sampling: bytes  # for each component, the horizontal and vertical factors as two hexadecimal digits
    progressive: bool
    lossless: bool
    arithmetic: bool
    one_scan: bool


def segments(data: bytes, at: int = 2) -> list[Segment]:
    """List the segments from `at` up to the next scan's header, or to the end marker."""
    found = []
    last = len(data) - 2
    while 0 <= at <= last:
        marker = data[at + 1]
        if data[at] != 0xFF or marker in _BARE:  # stray bytes and padding, which decoders skip
            at = data.find(b"\xff", at + 1)
            continue
        end = at + 2 + (marker != _END and int.from_bytes(data[at + 2 : at + 4]))
        found.append((marker, at, end))
        if marker in (_SCAN, _END) and end <= len(data):
            return found
        at = end
    raise ImageError(TRUNCATED)


def frame_header(data: bytes, header: list[Segment]) -> FrameHeader:
    """Read the frame's description from the segments before the first scan."""
    last, scan, _ = header[-1]
    for marker, start, end in header:
        if marker in _FRAMES and last == _SCAN:
            bits, height, width = struct.unpack_from(">BHH", data, start + 4)
            sampling, progressive = data[start + 11 : end : 3], marker & 3 == 2
            one_scan = not progressive and data[scan + 4] == len(sampling)
            lossless, arithmetic = marker & 3 == 3, marker > 0xC8
            return FrameHeader(
                bits, start + 4, height, width, sampling, progressive, lossless, arithmetic, one_scan
            )
    raise ImageError("the JPEG holds no picture")


def restart_interval(data: bytes, found: list[Segment], before: int = 0) -> int:
    """Read how many units of blocks lie between restart markers, or 0 for none. It stays until it is set."""
    stated = [data[start + 4 : end] for marker, start, end in found if marker == _RESTART_INTERVAL]
    return int.from_bytes(stated[-1]) if stated else before


def mend(data: bytes, frame: FrameHeader) -> tuple[bytes, bool]:
    """Rebuild the file up to the end of its last scan, and tell whether an end marker followed.

    libjpeg reports only its first warning, so a quirk in the header would hide damage behind it.
    """
    parts = [data[:2]]
    interval, at = 0, 2
    missing = 64 * len(frame.sampling)  # coefficients that no scan has yet given in full
    while missing > 0:
        following = segments(data, at)
        for marker, start, end in following:
            if marker == _END:
                return b"".join(parts), True
            if marker not in _METADATA:
                parts.append(_without_quirks(marker, data[start:end], frame))
        components, (first, last, precision) = parts[-1][4], parts[-1][-3:]
        if not frame.progressive:
            missing -= 64 * components
        elif precision & 15 == 0:
            missing -= (last - first + 1) * components
        start = following[-1][2]
        interval = restart_interval(data, following, interval)
        at = _end_of_scan(data, start, restarts=interval > 0)
        parts.append(data[start:at].rstrip(b"\xff"))
    return b"".join(parts), data.startswith(END, at)


def _end_of_scan(data: bytes, at: int, restarts: bool) -> int:
    for count, marker in enumerate(_MARKER.finditer(data, at)):
        if not restarts or marker[0][1] != _RESTART + count % 8:
            return marker.start()
    return len(data)


def _without_quirks(marker: int, segment: bytes, frame: FrameHeader) -> bytes:
    """Replace a value that libjpeg would warn of by the one that it then assumes."""
    if marker == _JFIF and segment.startswith(b"JFIF\0", 4) and len(segment) > 9:
        return segment[:9] + b"\1" + segment[10:]  # the version
    if marker == _ADOBE and segment.startswith(b"Adobe", 4) and any(segment[15:16]):
        return segment[:15] + (b"\2" if len(frame.sampling) == 4 else b"\1") + segment[16:]  # the transform
    if marker == _SCAN and not (frame.progressive or frame.lossless):
        return segment[:-3] + b"\0\x3f\0"  # the range of coefficients, which some phones leave at zero
    return segment
