"""Reading JPEG."""

import io

import imagecodecs
import numpy as np

from kscm_dask.compute.arrays import Pixels
from kscm_dask.images.memory import join_strips
from kscm_dask.images.profiles import inks_to_srgb
from kscm_dask.images.raster import Header, Samples, exif_orientation, to_8_bits
from kscm_dask.images.readers.jpeg_damage import check_by_probing, decode_checked, reports_warnings
from kscm_dask.images.readers.jpeg_stream import END, EXIF, ICC, FrameHeader, frame_header, mend, segments
from kscm_dask.images.readers.pillow import to_array
from kscm_dask.images.readers.whole import WholeRaster


def open_jpeg(data: bytes) -> WholeRaster:
    """Open the file's first picture. The others in an MPO are previews, depth maps or a second eye."""
    found = segments(data)
    frame = frame_header(data, found)
    orientation, pieces = 0, []
    for marker, start, end in found:
        if marker == EXIF and not orientation and data.startswith(b"Exif\0", start + 4):
            orientation = exif_orientation(data[start + 10 : end])
        elif marker == ICC and data.startswith(b"ICC_PROFILE\0", start + 4):
            pieces.append(data[start + 16 : end])  # its number, their count, and a part of the profile
    profile = b"".join(piece[2:] for piece in sorted(pieces)) if pieces else b""
    components, deep = len(frame.sampling), frame.lossless and frame.bits > 8
    scalable = frame.bits == 8 and not frame.lossless
    usual = scalable and reports_warnings(data, frame)

    def load(shrink: int) -> Samples:
        samples = decode_checked(data, frame, shrink) if usual else _load_rare(data, frame, shrink)
        if components == 4:
            shape = *samples.shape[:2], 3
            return join_strips(lambda rows: _inks_to_rgb(~samples[rows], profile), shape, samples)
        return samples

    bits = frame.bits % 16 if deep else 0
    header = Header(
        deep,
        orientation=orientation or 1,
        profile=b"" if components == 4 else profile,
        bits=bits,
        scalable=scalable,
    )
    overhead = 3 * len(data) + (0 if frame.one_scan else _coefficient_bytes(frame))  # mending copies the file
    if not usual:
        overhead += (4 + 3 * components) * frame.height * frame.width
    copies = 2 if components == 4 else 1
    shape = frame.height, frame.width, min(components, 3)
    return WholeRaster(shape, load, header, 1 + deep, overhead, copies)


def _coefficient_bytes(frame: FrameHeader) -> int:
    """Count what libjpeg keeps between scans, however small the result is to be."""
    blocks = [(factors >> 4) * (factors & 15) for factors in frame.sampling]
    return 2 * frame.height * frame.width * sum(blocks) // max(blocks)


def check_jpeg(data: bytes, frame: FrameHeader) -> None:
    """Refuse a damaged JPEG that is to be decoded by a codec which hides warnings."""
    if reports_warnings(data, frame):
        decode_checked(data, frame, shrink=8)
    else:
        # At full size, because a smaller picture does not depend on all of the data.
        check_by_probing(data, frame, lambda stream: _decode_unchecked(stream, frame, 1))


def _load_rare(data: bytes, frame: FrameHeader, shrink: int) -> Samples:
    """Decode what simplejpeg does not: 12-bit and lossless pictures, and unusual subsampling."""
    check_jpeg(data, frame)
    samples = _decode_unchecked(mend(data, frame)[0] + END, frame, shrink)
    if frame.bits == 8 or (frame.lossless and frame.bits > 8):
        return samples
    return join_strips(lambda rows: to_8_bits(samples[rows], 2**frame.bits - 1), samples.shape, samples)


def _decode_unchecked(stream: bytes, frame: FrameHeader, shrink: int) -> Samples:
    if frame.bits != 8 or frame.lossless:
        return np.asarray(imagecodecs.jpeg8_decode(stream))
    from PIL.JpegImagePlugin import JpegImageFile

    image = JpegImageFile(io.BytesIO(stream))
    image.decodermaxblock = len(stream)  # libjpeg cannot pause in arithmetic coding
    image.draft(None, (max(image.width // shrink, 1), max(image.height // shrink, 1)))
    samples = to_array(image, image.mode)
    return np.invert(samples, out=samples) if image.mode == "CMYK" else samples


def _inks_to_rgb(inks: Pixels, profile: bytes) -> Pixels:
    from PIL import Image

    if (converted := inks_to_srgb(inks, profile)) is not None:
        return converted
    return np.asarray(Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes()).convert("RGB"))
