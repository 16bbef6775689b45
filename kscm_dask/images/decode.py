"""Turning a file or a user's array into upright 8-bit sRGB pixels. docs/inputs.md states the rules."""

import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import BinaryIO

import cv2
import numpy as np

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import ImageError, SettingsError
from kscm_dask.images import depth, memory, profiles, scales, stacks, transparency
from kscm_dask.images.raster import Alpha, Header, Raster, Samples, turn_upright
from kscm_dask.images.readers import open_raster
from kscm_dask.images.readers.whole import array_raster
from kscm_dask.images.resize import resize, working_shape

ImageData = bytes | BinaryIO | np.ndarray
Reduced = tuple[Pixels, int, int]  # and the height and width as decoded

LONGEST_SIDE = 1_000_000  # libpng's limit; it also bounds the memory of one row
_COMPLEX = "its samples are complex numbers; save their magnitude"
_IN_PLACE = 2**22  # pixels; a larger image is converted in the memory of its own samples


@dataclass(frozen=True)
class Reading:
    """How files become pixels."""

    bands: tuple[int, ...] = ()  # 1-based: one for grey, three for red, green and blue, or any other number
    max_megapixels: float = 250.0  # also sets the memory budget
    ranges: tuple[tuple[str, float, float], ...] = ()  # (sample kind, black, white), from `fit_ranges`
    # Each band's black and white, or none for grey and RGB images. None takes any image, on its own scale.
    spans: stacks.Spans | None = ()
    colour_managed: bool = True  # models of format 2 were trained on unconverted colours

    def __post_init__(self) -> None:
        if min(self.bands, default=1) < 1:
            raise SettingsError("`bands` takes band numbers, counted from 1, such as 4,3,2")
        if not self.max_megapixels > 0:
            raise SettingsError("`max_megapixels` must be above 0")

    def profile_of(self, header: Header) -> bytes:
        """Return the profile to apply. Chosen bands are measurements, which a profile does not describe."""
        return header.profile if self.colour_managed and not self.bands else b""


@dataclass(frozen=True)
class ImageInfo:
    """An image's upright size and, if it is not 8-bit, the fields of its `scales.Extent`."""

    height: int
    width: int
    kind: str  # "" for 8-bit
    low: float
    high: float
    stated: float = 0.0
    saturated: float = 0.0
    is_grey: bool = False  # known once the image has been decoded
    pixel_metres: float = 0.0
    spans: stacks.Spans = ()  # of each band, unless it is grey or RGB


def survey(data: ImageData, reading: Reading) -> ImageInfo:
    """Find an image's size and the span of its values.

    Only deep images are decoded, so damage inside an 8-bit file may not show before `decode`.
    """

    def measure(raster: Raster, borrowed: bool) -> ImageInfo:
        height, width = raster.shape[1::-1] if raster.header.orientation >= 5 else raster.shape[:2]
        metres = raster.header.pixel_metres
        if is_stack(raster, reading):
            with memory.reserve(_stack_need(raster, reading), reading.max_megapixels):
                spans = stacks.measure(_read_stack(raster, reading), raster.header)
            return ImageInfo(height, width, "", 0.0, 255.0, pixel_metres=metres, spans=spans)
        if raster.header.deep:
            with memory.reserve(_need(raster, reading, 1, borrowed), reading.max_megapixels):
                colour, _, _ = _read(raster, reading, 1, borrowed)
                if colour.dtype != np.uint8:
                    return ImageInfo(height, width, *depth.extent(colour, raster.header), pixel_metres=metres)
        return ImageInfo(height, width, "", 0.0, 255.0, pixel_metres=metres)

    return _with_raster(data, reading, measure)


def fit_ranges(surveys: Iterable[ImageInfo]) -> scales.Ranges:
    """Fit one scaling rule for each kind of deep sample in a set, whatever the images' order.

    Raises
    ------
    MixedDepthsError
        If the set mixes depths that cannot be told apart. Its `indices` count through `surveys`.
    """
    return scales.fit(
        scales.Extent(seen.kind, float(seen.low), float(seen.high), seen.stated, seen.saturated)
        for seen in surveys
    )


def decode(data: ImageData, reading: Reading, least_area: int | None = None) -> Pixels:
    """Decode an image to upright 8-bit sRGB pixels.

    Parameters
    ----------
    data : bytes, seekable binary file or ndarray
        The image. A file is left open.
    reading : Reading
        The bands to take, the size limit and the scale of deep samples.
    least_area : int, optional
        Lets a JPEG come back smaller, but with at least four times this many pixels.

    Returns
    -------
    ndarray
        (height, width) grey or (height, width, 3) RGB, which may share memory with an array passed in.
        An image of more bands keeps them all.

    Raises
    ------
    ImageError
        If the image is damaged, of an unsupported kind, or too large for the limit or the machine.
    """
    return _decode(data, reading, least_area, None)[0]


def decode_reduced(data: ImageData, reading: Reading, side: int) -> Reduced:
    """Decode an image to at most about side² pixels, and also return its height and width as decoded."""
    return _decode(data, reading, side**2, side)


def _decode(data: ImageData, reading: Reading, least_area: int | None, side: int | None) -> Reduced:
    def convert(raster: Raster, borrowed: bool) -> Reduced:
        shrink, stacked = _shrink_factor(raster, least_area), is_stack(raster, reading)
        need = _stack_need(raster, reading) if stacked else _need(raster, reading, shrink, borrowed)
        with memory.reserve(need, reading.max_megapixels):
            pixels, profile = (
                (_stack_pixels(raster, reading), b"")
                if stacked
                else _upright_pixels(raster, reading, shrink, borrowed)
            )
            height, width = pixels.shape[:2]
            if side is not None and height * width > side**2:
                pixels = resize(pixels, *working_shape(height, width, side))
            return profiles.to_srgb(pixels, profile), height, width

    return _with_raster(data, reading, convert)


def _with_raster[T](data: ImageData, reading: Reading, work: Callable[[Raster, bool], T]) -> T:
    """Open and check an image, and call `work` with it and with whether its samples are the caller's."""
    try:
        if isinstance(data, np.ndarray):
            raster: Raster = array_raster(data)
        else:
            raster = open_raster(io.BytesIO(data) if isinstance(data, bytes) else data)
        check_size(raster, reading.max_megapixels)
        check_bands(raster, reading)
        return work(raster, isinstance(data, np.ndarray))
    except MemoryError:
        pass
    except cv2.error as error:
        if error.code != cv2.Error.StsNoMem:
            raise
    # Raised out here, so that no traceback keeps the samples alive.
    raise memory.OutOfMemoryError("there is not enough free memory to decode it")


def check_size(raster: Raster, max_megapixels: float) -> None:
    """Refuse an image that should not be decoded whole."""
    height, width, _ = raster.shape
    if raster.header.slide:
        raise ImageError(
            "whole-slide files are too large to classify as one image; use kscm map or map_raster"
        )
    if min(raster.shape) < 1:
        raise ImageError("the image has no pixels")
    if (megapixels := height * width / 1e6) > max_megapixels:
        raise ImageError(
            f"{width} x {height} is {megapixels:.4g} megapixels, over the limit of {max_megapixels:g}; "
            "`max_megapixels` raises it, and kscm map reads a TIFF of any size"
        )
    if max(height, width) > LONGEST_SIDE:
        raise ImageError(f"{width} x {height} has a side of over {LONGEST_SIDE:,} pixels; cut it into pieces")


def check_bands(raster: Raster, reading: Reading) -> None:
    """Refuse an image whose bands cannot be used."""
    bands, header, chosen = raster.shape[2], raster.header, reading.bands
    if chosen and max(chosen) > (3 if bands == 1 and len(chosen) in (1, 3) else bands):  # grey stands for RGB
        raise ImageError(f"`bands` asks for band {max(chosen)}, but the image has only {bands}")
    if not chosen and header.pages > 1:
        raise ImageError(
            f"it has {header.pages} pages with {bands} bands in all; choose some with `bands`, "
            "or save each page as a file"
        )
    count = len(chosen) or bands
    if reading.spans and count != len(reading.spans):
        raise ImageError(
            f"it has {count} bands, and the training images {len(reading.spans)}; choose with `bands`"
        )
    if reading.spans == () and _has_odd_bands(raster, chosen):
        raise ImageError(
            f"it has {count} bands, and the training images are grey or RGB; choose with `bands`"
        )


def _has_odd_bands(raster: Raster, chosen: tuple[int, ...]) -> bool:
    return (len(chosen) or raster.shape[2] - (raster.header.alpha is not Alpha.NONE)) not in (1, 3)


def is_stack(raster: Raster, reading: Reading) -> bool:
    """Tell whether an image that has passed `check_bands` is read as bands with a scale each."""
    if reading.spans is not None:
        return bool(reading.spans)
    if _has_odd_bands(raster, reading.bands):
        return True
    if raster.header.alpha is Alpha.CLAIMED and not reading.bands:
        try:
            with memory.reserve(raster.memory(bands=raster.shape[2:]), reading.max_megapixels):
                transparency.opacity(raster.read(bands=raster.shape[2:])[..., 0], Alpha.CLAIMED)
        except transparency.NotAlphaError:
            return True
    return False


def _stack_need(raster: Raster, reading: Reading) -> int:
    height, width, bands = raster.shape
    copies = 2 * height * width * max(3, len(reading.bands) or bands)
    return raster.memory(bands=reading.bands) + copies + depth.measuring_memory(height * width, 1)


def _read_stack(raster: Raster, reading: Reading) -> Samples:
    if (samples := raster.read(bands=reading.bands)).dtype.kind == "c":
        raise ImageError(_COMPLEX)
    return samples


def _stack_pixels(raster: Raster, reading: Reading) -> Pixels:
    samples, header = _read_stack(raster, reading), raster.header
    if reading.spans:
        stacks.check_scale(samples, header, reading.spans)
    pixels = stacks.to_pixels(samples, header, reading.spans or stacks.fit([stacks.measure(samples, header)]))
    return np.ascontiguousarray(turn_upright(pixels, header.orientation))


def _shrink_factor(raster: Raster, least_area: int | None) -> int:
    if least_area is not None and raster.header.scalable:
        for factor in (8, 4, 2):
            if (raster.shape[0] // factor) * (raster.shape[1] // factor) >= 4 * least_area:
                return factor
    return 1


def _need(raster: Raster, reading: Reading, shrink: int, borrowed: bool) -> int:
    """Estimate the most bytes that decoding holds at once."""
    height, width, bands = raster.shape
    pixels, colours = height * width // shrink**2, min(len(reading.bands) or bands, 3)
    need = raster.memory(bands=reading.bands if bands > 1 else (), shrink=shrink)
    if borrowed or pixels <= _IN_PLACE:
        need += 2 * colours * pixels
    elif raster.header.orientation != 1:
        need += colours * pixels
    if raster.header.deep:
        need += depth.measuring_memory(pixels, colours) + pixels * (raster.header.alpha is not Alpha.NONE)
    return need


def _read(
    raster: Raster, reading: Reading, shrink: int, borrowed: bool
) -> tuple[Samples, Pixels | None, Samples | None]:
    """Read the colour, (height, width, 1 or 3), any uneven opacity, and memory free to overwrite."""
    samples = raster.read(bands=reading.bands if raster.shape[2] > 1 else (), shrink=shrink)
    if samples.dtype.kind == "c":
        raise ImageError(_COMPLEX)
    height, width, bands = samples.shape
    in_place = height * width > _IN_PLACE and not borrowed and samples.flags.carray
    colour, opacity = samples, None
    if bands in (2, 4):
        colour, opacity = samples[..., :-1], transparency.opacity(samples[..., -1], raster.header.alpha)
    if opacity is not None and colour.dtype != np.uint8:
        colour = colour if in_place else colour.copy()
        transparency.fill_hidden(colour, opacity)
    return colour, opacity, samples if in_place else None


def _upright_pixels(raster: Raster, reading: Reading, shrink: int, borrowed: bool) -> tuple[Pixels, bytes]:
    """Decode to 8 bits, and also return the profile that is left to apply."""
    colour, opacity, overwrite = _read(raster, reading, shrink, borrowed)
    profile = reading.profile_of(raster.header)
    if colour.dtype != np.uint8:
        rule = depth.choose_rule(colour, raster.header, reading.ranges)
        colour, profile = depth.to_pixels(colour, raster.header, rule, overwrite, profile)
    elif opacity is not None and profiles.is_steep(profile):  # so that it is blended as its sRGB twin is
        colour, profile = depth.to_pixels(colour, raster.header, (0.0, 255.0), overwrite, profile)
    if opacity is not None:
        colour = transparency.flatten(colour, opacity, raster.header.alpha, overwrite)
    kept = colour[..., 0] if _is_grey(colour) else colour
    packed = overwrite is None or kept.flags.c_contiguous
    pixels = kept if packed else memory.join_strips(kept.__getitem__, kept.shape, overwrite)
    pixels = turn_upright(pixels, raster.header.orientation)
    # numba compiles again for read-only arrays.
    return pixels if pixels.flags.carray else pixels.copy(), profile


def _is_grey(colour: Pixels) -> bool:
    if colour.shape[2] == 1:
        return True
    red, green, blue = colour[colour.shape[0] // 2, colour.shape[1] // 2].tolist()
    if not red == green == blue:  # one pixel settles it for most colour pictures, a sample for the rest
        return False
    parts = [colour[::16, ::16], *(colour[rows] for rows in memory.strips(*colour.shape[:2]))]
    return all((part[..., 0] == part[..., i]).all() for part in parts for i in (1, 2))
