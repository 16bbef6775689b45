"""Decoding a mask file or array into the values and colours that it holds."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kscm_dask.compute.arrays import Ints
from kscm_dask.errors import ImageError
from kscm_dask.images.raster import Window, exif_orientation, turn_upright

UNLABELLED = 255

# A code is one integer for whatever a pixel holds: a number or grey level as it is, a colour as
# COLOUR + 0xRRGGBB, and HIDDEN for a transparent or missing pixel.
COLOUR = 1 << 40
HIDDEN = -COLOUR

Size = tuple[int, int]  # height, width

_MOST_PIXELS = 250_000_000  # of a mask that is decoded before its image's size is known
_GDAL_NODATA = 42113
_PHOTOGRAPH_LEVELS = 64
_SHADE = 24  # how far compression moves black and white


def colour_code(colour: Sequence[int]) -> int:
    """The code of a red, green and blue. That of a grey is its level."""
    red, green, blue = colour
    return red if red == green == blue else COLOUR + (red << 16 | green << 8 | blue)


def colour_of(codes: Ints) -> Ints:
    """The red, green and blue of each code: (codes, 3)."""
    packed = np.where(codes >= COLOUR, codes, codes * 0x010101)
    return np.stack([packed >> shift & 255 for shift in (16, 8, 0)], axis=-1)


def spell(code: int) -> str:
    """Write a code as the user would: `128` or `#3c1098`."""
    return f"#{code - COLOUR:06x}" if code >= COLOUR else str(code)


@dataclass(frozen=True)
class Contents:
    """The distinct things that a mask's pixels hold."""

    stored: Ints  # (distinct,) codes; with a palette, its indices
    shown: Ints  # (distinct,) codes; with a palette, its colours
    counts: Ints  # (distinct,) pixels
    is_boolean: bool = False

    def codes(self, through_palette: bool) -> Ints:
        return self.shown if through_palette else self.stored

    def share_of_black_and_white(self) -> float:
        """The share of pixels that are black or white, or as near to it as compression leaves them."""
        near = (self.shown >= 0) & (self.shown <= 255) & (np.abs(self.shown - 127.5) > 127.5 - _SHADE)
        return float(self.counts[near].sum() / self.counts.sum())


@dataclass(frozen=True)
class MaskImage:
    """A decoded mask, as runs of equal pixels, so that each value or colour is looked up only once."""

    size: Size
    contents: Contents
    runs: Ints  # (runs,) places in `contents`
    lengths: Ints  # (runs,)

    def paint(self, table: NDArray[Any]) -> NDArray[Any]:
        """Give each pixel its entry of `table`, which has one for each entry of `contents`."""
        return np.repeat(table[self.runs], self.lengths).reshape(self.size)

    def cut(self, windows: Sequence[Window]) -> Iterator["MaskImage"]:
        """Cut out some windows, each as a mask of its own."""
        stored, shown = self.contents.stored, self.contents.shown
        places = self.paint(np.arange(len(stored), dtype=np.min_scalar_type(len(stored))))
        for top, left, height, width in windows:
            part = array_mask(places[top : top + height, left : left + width])
            kept, counts = part.contents.stored, part.contents.counts
            yield replace(
                part, contents=Contents(stored[kept], shown[kept], counts, self.contents.is_boolean)
            )

    def is_flat(self) -> bool:
        """Whether the picture consists of a few even areas, as masks do and photographs do not."""
        shown, counts = self.contents.shown, self.contents.counts
        if len(counts) <= 8 or len(counts) > 256:
            return len(counts) <= 8
        # A dark micrograph is mostly even too, but what shows in it is neither even nor white.
        in_front = self.lengths[self.runs != counts.argmax()]
        white = counts[(shown > 255 - _SHADE) & (shown <= 255)].sum() / counts.sum()
        return bool(in_front.mean() >= 4 or 1 - self.contents.share_of_black_and_white() < min(0.1, white))


def open_mask(data: bytes, size: Size | None = None) -> MaskImage:
    """Decode a mask file. One that is not of `size`, its upright image's, is refused from its header."""
    is_tiff = data.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))
    try:
        return _open_tiff(data, size) if is_tiff else _open_with_pillow(data, size)
    except ImageError, MemoryError:
        raise
    except Exception as error:  # damaged files make the decoders raise errors of every type
        raise ImageError(f"the mask is damaged or cut short ({error})") from error


def array_mask(
    samples: NDArray[Any], size: Size | None = None, palette: Ints | None = None, nodata: float | None = None
) -> MaskImage:
    """Take an array of values, or of RGB colours, as a mask. A second or fourth band is alpha."""
    bands = samples.shape[2] if samples.ndim == 3 else 1
    if samples.ndim not in (2, 3) or not 1 <= bands <= 4 or not samples.size:
        raise ImageError(f"the mask has the shape {samples.shape}; it needs one band of values, or colours")
    if samples.dtype.kind not in "buif":
        raise ImageError(f"the mask holds {samples.dtype}, not numbers")
    check_size(samples.shape[:2], size)
    if np.ma.is_masked(samples):
        samples = np.ma.filled(samples.astype(np.float64), np.nan)
    pixels = np.asarray(samples).reshape(-1, bands)
    changes = np.zeros(len(pixels), bool)
    changes[0] = True
    for band in pixels.T:
        changes[1:] |= band[1:] != band[:-1]
    if pixels.dtype.kind == "f":  # NaN differs from itself
        missing = np.isnan(pixels[:, 0])
        changes[1:] &= ~(missing[1:] & missing[:-1])
    starts = np.flatnonzero(changes)
    # Sorting the millions of runs in a photograph would take seconds.
    if len(starts) > len(pixels) / 2 and len(np.unique(pixels[::97, 0])) > _PHOTOGRAPH_LEVELS:
        raise ImageError("the mask looks like a photograph")
    lengths = np.diff(starts, append=len(pixels))
    stored, runs = np.unique(_codes(pixels[starts], nodata), return_inverse=True)
    shown = (
        stored if palette is None else np.where(stored == HIDDEN, HIDDEN, palette.take(stored, mode="clip"))
    )
    contents = Contents(stored, shown, np.bincount(runs, lengths).astype(np.int64), samples.dtype == np.bool_)
    return MaskImage((samples.shape[0], samples.shape[1]), contents, runs, lengths)


def check_size(found: Sequence[int], size: Size | None) -> None:
    """Refuse a mask that is not of its image's size or, where that is not known, is huge."""
    height, width = found
    if size is None and height * width > _MOST_PIXELS:
        raise ImageError(f"the mask is {width} x {height}, which is over {_MOST_PIXELS // 10**6} megapixels")
    if size is not None and (height, width) != tuple(size):
        raise ImageError(f"the mask is {width} x {height}, and its image {size[1]} x {size[0]}")


def _codes(pixels: NDArray[Any], nodata: float | None = None) -> Ints:
    """Turn (pixels, bands) into the code of each."""
    has_alpha = pixels.shape[1] in (2, 4)
    values = pixels[:, :-1] if has_alpha else pixels
    hidden = ~np.isfinite(values).all(axis=1) | (has_alpha & (pixels[:, -1] == 0))
    if nodata is not None:
        with np.errstate(over="ignore"):
            hidden |= (values == nodata).all(axis=1)
    values = np.where(hidden[:, None], 0, values)
    if values.dtype.kind == "f" and (odd := values[(values % 1 != 0) | (np.abs(values) >= 2**32)]).size:
        raise ImageError(f"the mask holds {odd[0]:g}, which is not a keyword's index")
    values = values.astype(np.int64)
    coloured = (values != values[:, :1]).any(axis=1)
    if coloured.any() and not 0 <= values.min() <= values.max() <= 255:
        raise ImageError("the mask's colours are not 8-bit")
    packed = COLOUR + (values[:, 0] << 16 | values[:, values.shape[1] // 2] << 8 | values[:, -1])
    return np.where(hidden, HIDDEN, np.where(coloured, packed, values[:, 0]))


def _check_stored_size(height: int, width: int, orientation: int, size: Size | None) -> None:
    check_size((width, height) if orientation >= 5 else (height, width), size)


def _open_with_pillow(data: bytes, size: Size | None) -> MaskImage:
    # The plugins are called directly, as `Image.open` has a size limit of its own and warns.
    from PIL import BmpImagePlugin, GifImagePlugin, JpegImagePlugin, PngImagePlugin, PpmImagePlugin
    from PIL.WebPImagePlugin import WebPImageFile

    plugins: dict[bytes, Any] = {
        b"\x89PNG": PngImagePlugin.PngImageFile,
        b"\xff\xd8": JpegImagePlugin.JpegImageFile,
        b"GIF8": GifImagePlugin.GifImageFile,
        b"BM": BmpImagePlugin.BmpImageFile,
        b"RIFF": WebPImageFile,
        b"P": PpmImagePlugin.PpmImageFile,
    }
    if not (plugin := next((each for start, each in plugins.items() if data.startswith(start)), None)):
        raise ImageError("the mask is not a PNG, TIFF, BMP, GIF, WebP, PNM or JPEG file")
    image = plugin(io.BytesIO(data))
    orientation = exif_orientation(image.info.get("exif") or b"")
    _check_stored_size(image.height, image.width, orientation, size)
    samples = np.asarray(image.convert("RGB") if image.mode == "CMYK" else image)
    if image.mode == "1":
        samples = samples.view(np.uint8) != 0  # Pillow's True is the byte 255
    palette = None
    if image.mode == "P":
        image.apply_transparency()
        palette = _codes(np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4))
    return array_mask(turn_upright(samples, orientation), size, palette)


def _open_tiff(data: bytes, size: Size | None) -> MaskImage:
    from tifffile import PHOTOMETRIC, TiffFile

    first, *others = (page.aspage() for page in TiffFile(io.BytesIO(data)).pages)
    pages = 1 + sum(page.shape == first.shape and not (page.is_reduced or page.is_mask) for page in others)
    if (bands := first.samplesperpixel * first.imagedepth) > 4 or pages > 1:
        raise ImageError(
            f"the mask has {pages * bands} bands or pages; it needs one band of values, or colours"
        )
    orientation = int(first.tags.valueof("Orientation", 1))
    _check_stored_size(first.imagelength, first.imagewidth, orientation, size)
    stored = first.asarray(squeeze=False, maxworkers=1)  # (planes, depth, height, width, samples)
    samples = stored.transpose(2, 3, 1, 0, 4).reshape(first.imagelength, first.imagewidth, -1)
    palette = None
    if first.photometric == PHOTOMETRIC.PALETTE and first.colormap is not None:
        palette = _codes(first.colormap.T >> (8 if first.colormap.max() > 255 else 0))
    nodata = first.tags.valueof(_GDAL_NODATA)
    return array_mask(turn_upright(samples, orientation), size, palette, float(nodata) if nodata else None)
