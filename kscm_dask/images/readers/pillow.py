"""GIF, BMP, WebP, AVIF and HEIC. Of an animation we read the first frame.

The plugins are called directly, as `Image.open` has a size limit of its own and warns.
"""

import io
from typing import TYPE_CHECKING

import numpy as np

from kscm_dask.errors import ImageError
from kscm_dask.images.raster import TRUNCATED, Alpha, Raster, Samples, exif_orientation

if TYPE_CHECKING:
    from PIL.Image import Image


def open_gif(data: bytes) -> Raster:
    from PIL.GifImagePlugin import GifImageFile

    return _raster(GifImageFile(io.BytesIO(data)))


def open_bmp(data: bytes) -> Raster:
    from PIL.BmpImagePlugin import BmpImageFile

    return _raster(BmpImageFile(io.BytesIO(data)))


def open_webp(data: bytes) -> Raster:
    from PIL.WebPImagePlugin import WebPImageFile

    if len(data) < 8 + int.from_bytes(data[4:8], "little"):
        raise ImageError(TRUNCATED)
    return _raster(WebPImageFile(io.BytesIO(data)))


def open_avif(data: bytes) -> Raster:
    """Pillow reports the container's rotation and mirroring as an EXIF orientation."""
    from PIL import AvifImagePlugin

    AvifImagePlugin.DEFAULT_MAX_THREADS = 1  # Dask supplies the threads
    return _raster(AvifImagePlugin.AvifImageFile(io.BytesIO(data)))


def open_heic(data: bytes) -> Raster:
    """The primary image. libheif turns it upright, and the EXIF orientation only repeats that turn."""
    import pillow_heif

    pillow_heif.options.DECODE_THREADS = 1
    container = pillow_heif.open_heif(io.BytesIO(data), convert_hdr_to_8bit=True)
    image = container[container.primary_index]
    width, height = image.size
    layout = image.mode.partition(";")[0]
    alpha = {"A": Alpha.STRAIGHT, "a": Alpha.PREMULTIPLIED}.get(layout[-1], Alpha.NONE)

    def load(_shrink: int) -> Samples:
        samples = np.array(image)[:, : image.size[0]]  # rows may be padded
        return samples if samples.dtype == np.uint8 else (samples >> 8).astype(np.uint8)

    return Raster(height, width, len(layout), load, alpha=alpha)


def _raster(image: "Image") -> Raster:
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    return Raster(
        image.height,
        image.width,
        bands=len(mode),
        load=lambda _: np.asarray(image if image.mode == mode else image.convert(mode)),
        alpha=Alpha.STRAIGHT if mode == "RGBA" else Alpha.NONE,
        orientation=exif_orientation(image.info.get("exif") or b""),
    )
