"""From a file's bytes, or a user's array, to upright 8-bit pixels. docs/inputs.md states the rules."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import ImageError, SettingsError
from kscm_dask.images import depth, transparency
from kscm_dask.images.raster import Alpha, Raster, Samples, array_raster, turn_upright
from kscm_dask.images.readers import open_raster

# These are the machine's fault. Anything else that a codec raises, of whatever type, is the file's.
_NOT_THE_FILE = (ImageError, ImportError, MemoryError)


@dataclass(frozen=True)
class Reading:
    """How files become pixels."""

    bands: tuple[int, ...] = ()  # 1-based: one for grey, or three for red, green and blue
    max_megapixels: float = 250.0
    ranges: tuple[tuple[str, float, float], ...] = ()  # (sample kind, black, white), from `fit_ranges`

    def __post_init__(self) -> None:
        if len(self.bands) not in (0, 1, 3) or min(self.bands, default=1) < 1:
            raise SettingsError("--bands takes one or three band numbers, counted from 1, such as 4,3,2")
        if not self.max_megapixels > 0:
            raise SettingsError("--max-megapixels must be above 0")


@dataclass(frozen=True)
class ImageInfo:
    """An image's upright size and, if it is not 8-bit, the span of its values."""

    height: int
    width: int
    kind: str  # "" for 8-bit
    low: float
    high: float


def survey(data: bytes | np.ndarray, reading: Reading) -> ImageInfo:
    """Decodes only deep images, so damage inside an 8-bit file may not show before `decode`."""
    raster = _open(data, reading)
    height, width = (raster.width, raster.height) if raster.orientation >= 5 else raster[:2]
    if raster.deep:
        colour, opacity = _load(raster, reading.bands, shrink=1)
        if colour.dtype != np.uint8:
            return ImageInfo(height, width, *depth.extent(_visible(colour, opacity), raster.nodata))
    return ImageInfo(height, width, "", 0.0, 255.0)


def fit_ranges(surveys: Iterable[ImageInfo]) -> tuple[tuple[str, float, float], ...]:
    """One scaling rule for each kind of deep sample in the set, whatever the images' order."""
    return depth.fit((seen.kind, float(seen.low), float(seen.high)) for seen in surveys if seen.kind)


def decode(data: bytes | np.ndarray, reading: Reading, least_area: int | None = None) -> Pixels:
    """(height, width) grey or (height, width, 3) RGB, which may share memory with an array passed in.

    With `least_area`, a JPEG may come back smaller, but with at least four times that many pixels.
    """
    raster = _open(data, reading)
    colour, opacity = _load(raster, reading.bands, _shrink_factor(raster, least_area))
    if colour.dtype != np.uint8:
        colour = depth.to_pixels(_visible(colour, opacity), raster.nodata, reading.ranges)
    if opacity is not None:
        colour = transparency.flatten(colour, opacity, raster.alpha)
    pixels = turn_upright(colour[..., 0] if _is_grey(colour) else colour, raster.orientation)
    return np.require(pixels, requirements=("C", "W"))  # numba compiles again for read-only arrays


def _open(data: bytes | np.ndarray, reading: Reading) -> Raster:
    try:
        raster = array_raster(data) if isinstance(data, np.ndarray) else open_raster(data)
    except _NOT_THE_FILE:
        raise
    except Exception as error:
        raise _damaged(error) from error
    if min(raster.height, raster.width, raster.bands) < 1:
        raise ImageError("the image has no pixels")
    megapixels = raster.height * raster.width / 1e6
    if megapixels > reading.max_megapixels:
        raise ImageError(
            f"{raster.width} x {raster.height} is {megapixels:.4g} megapixels, over the limit of "
            f"{reading.max_megapixels:g}; --max-megapixels raises it"
        )
    _check_bands(raster, reading.bands)
    return raster


def _check_bands(raster: Raster, chosen: tuple[int, ...]) -> None:
    colours = raster.bands - (raster.alpha is not Alpha.NONE)
    if chosen:
        if max(chosen) > (3 if raster.bands == 1 else raster.bands):  # grey stands for red, green and blue
            raise ImageError(f"--bands asks for band {max(chosen)}, but the image has only {raster.bands}")
    elif raster.pages > 1:
        raise ImageError(
            f"it has {raster.pages} pages with {raster.bands} bands in all; choose one or three with "
            "--bands, or save each page as a file"
        )
    elif colours not in (1, 3):
        raise ImageError(f"it has {raster.bands} bands; choose one or three with --bands")


def _load(raster: Raster, chosen: tuple[int, ...], shrink: int) -> tuple[Samples, Pixels | None]:
    """The colour, (height, width, 1 or 3), and the opacity if any pixel is transparent."""
    indices = [band - 1 for band in chosen] if raster.bands > 1 else []
    try:
        if indices and raster.load_band:
            samples = np.dstack([raster.load_band(index) for index in indices])
        else:
            samples = np.atleast_3d(raster.load(shrink))
            samples = samples[..., indices] if indices else samples
    except _NOT_THE_FILE:
        raise
    except Exception as error:
        raise _damaged(error) from error
    if not samples.dtype.isnative:
        samples = samples.astype(samples.dtype.newbyteorder("="))
    if samples.dtype.kind == "c":
        raise ImageError("its samples are complex numbers; save their magnitude")
    if samples.shape[2] in (2, 4):
        return samples[..., :-1], transparency.opacity(samples[..., -1], raster.alpha)
    return samples, None


def _damaged(error: Exception) -> ImageError:
    cause = " ".join(str(error).split()) or type(error).__name__
    return ImageError(f"the file is truncated, damaged or of an unsupported variant ({cause})")


def _visible(colour: Samples, opacity: Pixels | None) -> Samples:
    """Overwrite hidden samples with a visible one, so that they have no say in the scaling."""
    if opacity is None:
        return colour
    most_opaque = np.unravel_index(opacity.argmax(), opacity.shape)
    return np.where(opacity[..., None] > 0, colour, colour[most_opaque])


def _shrink_factor(raster: Raster, least_area: int | None) -> int:
    if least_area is not None:
        for factor in (8, 4, 2):
            if (raster.height // factor) * (raster.width // factor) >= 4 * least_area:
                return factor
    return 1


def _is_grey(colour: Pixels) -> bool:
    if colour.shape[2] == 1:
        return True
    red, green, blue = colour[colour.shape[0] // 2, colour.shape[1] // 2].tolist()
    if not red == green == blue:  # one pixel settles it for most colour pictures, a sample for the rest
        return False
    return all((part[..., 0] == part[..., i]).all() for part in (colour[::16, ::16], colour) for i in (1, 2))
