"""Reading GIF, BMP, WebP, AVIF and HEIC. Of an animation we read the first frame.

The plugins are called directly, as `Image.open` has a size limit of its own and warns.
"""

import io
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import ImageError
from kscm_dask.images.memory import join_strips
from kscm_dask.images.raster import TRUNCATED, Alpha, Header, Samples, exif_orientation
from kscm_dask.images.readers.whole import WholeRaster
from kscm_dask.images.stated_colour import profile_of_codes

if TYPE_CHECKING:
    from PIL.Image import Image

# The bytes for each pixel that a codec holds beside the samples that we take from it.
_CODEC_BYTES = {"GIF": 6, "BMP": 5, "WEBP": 17, "AVIF": 20, "still WEBP": 6, "HEIC": 10}


def open_gif(data: bytes) -> WholeRaster:
    """Open a GIF."""
    from PIL.GifImagePlugin import GifImageFile

    return _raster(GifImageFile(io.BytesIO(data)), _CODEC_BYTES["GIF"])


def open_bmp(data: bytes) -> WholeRaster:
    """Open a Windows bitmap."""
    from PIL.BmpImagePlugin import BmpImageFile

    return _raster(BmpImageFile(io.BytesIO(data)), _CODEC_BYTES["BMP"])


def open_webp(data: bytes) -> WholeRaster:
    """Open a WebP. Pillow holds five copies of the pixels, so it decodes only animations."""
    import imagecodecs
    from PIL.WebPImagePlugin import WebPImageFile

    if len(data) < 8 + int.from_bytes(data[4:8], "little"):
        raise ImageError(TRUNCATED)
    image = WebPImageFile(io.BytesIO(data))
    if data[12:16] == b"VP8X" and data[20] & 2:  # the animation flag
        return _raster(image, _CODEC_BYTES["WEBP"])
    has_alpha = image.has_transparency_data
    return _raster(
        image, _CODEC_BYTES["still WEBP"], lambda _: imagecodecs.webp_decode(data, hasalpha=has_alpha)
    )


def open_avif(data: bytes) -> WholeRaster:
    """Open an AVIF. Pillow reports the container's rotation and mirroring as an EXIF orientation."""
    import pi_heif
    from PIL import AvifImagePlugin

    AvifImagePlugin.DEFAULT_MAX_THREADS = 1  # Dask supplies the threads
    image = AvifImagePlugin.AvifImageFile(io.BytesIO(data))
    # Pillow hides the colour codes. libheif reads the same container, though not every animation.
    with suppress(ValueError, RuntimeError, EOFError, SyntaxError):
        image.info.setdefault("icc_profile", _heif_profile(pi_heif.open_heif(io.BytesIO(data)).info))
    return _raster(image, _CODEC_BYTES["AVIF"])


def open_heic(data: bytes) -> WholeRaster:
    """Open a HEIC's primary image. libheif turns it upright; the EXIF orientation only repeats that turn."""
    import pi_heif

    pi_heif.options.DECODE_THREADS = 1
    container = pi_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=True)
    image = container[container.primary_index]
    width, height = image.size
    layout = image.mode.partition(";")[0]
    alpha = {"A": Alpha.STRAIGHT, "a": Alpha.PREMULTIPLIED}.get(layout[-1], Alpha.NONE)

    def load(_shrink: int) -> Samples:
        samples = np.asarray(image)[:, : image.size[0]]  # rows may be padded
        return join_strips(
            lambda rows: np.asarray(samples[rows] >> 8 * (samples.itemsize - 1), np.uint8), samples.shape
        )

    header = Header(alpha=alpha, profile=_heif_profile(image.info))
    overhead = _CODEC_BYTES["HEIC"] * height * width * (2 if image.info["bit_depth"] > 8 else 1)
    return WholeRaster((height, width, len(layout)), load, header, overhead=overhead)


def _heif_profile(info: dict[str, Any]) -> bytes:
    if (profile := info.get("icc_profile")) or not (codes := info.get("nclx_profile")):
        return profile or b""
    return profile_of_codes(codes["color_primaries"], codes["transfer_characteristics"])


def to_array(image: "Image", mode: str) -> Pixels:
    """Copy a Pillow image to (height, width, bands) in `mode`. `numpy.asarray` would hold two more copies."""

    def strip(rows: slice) -> Pixels:
        return np.atleast_3d(np.asarray(image.crop((0, rows.start, image.width, rows.stop)).convert(mode)))

    return join_strips(strip, (image.height, image.width, len(mode)))


def _raster(image: "Image", codec_bytes: int, load: Callable[[int], Samples] | None = None) -> WholeRaster:
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    header = Header(
        alpha=Alpha.STRAIGHT if mode == "RGBA" else Alpha.NONE,
        orientation=exif_orientation(image.info.get("exif") or b""),
        profile=image.info.get("icc_profile") or b"",
    )
    shape, overhead = (image.height, image.width, len(mode)), codec_bytes * image.height * image.width
    return WholeRaster(shape, load or (lambda _: to_array(image, mode)), header, overhead=overhead)
