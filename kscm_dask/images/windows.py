"""Reading any rectangle of an image of any size as 8-bit pixels, at any scale."""

import io
import math
from functools import partial
from typing import cast

import cv2
import numpy as np

from kscm_dask.compute.arrays import Bools, Pixels
from kscm_dask.images import depth, profiles, stacks
from kscm_dask.images.decode import Reading, check_bands, check_size
from kscm_dask.images.raster import Alpha, Header, Raster, Samples, Window, turn_upright
from kscm_dask.images.readers import open_raster
from kscm_dask.images.readers.whole import WholeRaster
from kscm_dask.images.resize import as_rgb, by_threes
from kscm_dask.images.scales import Span

_PATCHES, _PATCH = 8, 128  # a deep raster's values are judged from 8 × 8 patches of this side
_GLASS, _STAIN, _NEAR = 205, 20, 15  # the least level of glass, its most colour, and pixels around tissue
_OVERVIEW = 4096  # the side of the overview from which they are judged if all patches are nodata


class WindowReader:
    """Turns windows of a raster into upright 8-bit pixels, all by one rule, so that they join without a seam.

    Attributes
    ----------
    size : (height, width)
        Of the upright raster.
    rule : (black, white)
        Of deep samples. It is chosen from all over the raster, unless it is given.
    """

    def __init__(self, raster: Raster, reading: Reading, rule: Span | None = None) -> None:
        check_bands(raster, reading)
        if isinstance(raster, WholeRaster) or raster.header.orientation != 1:
            check_size(raster, reading.max_megapixels)  # these are decoded whole
        if raster.header.orientation != 1:
            upright = turn_upright(raster.read(), raster.header.orientation)
            height, width, bands = upright.shape
            raster = WholeRaster((height, width, bands), lambda _: upright, raster.header)
        self.raster, self.size = raster, raster.shape[:2]
        self._bands = reading.bands if raster.shape[2] > 1 else ()
        self._spans, self._profile = reading.spans, reading.profile_of(raster.header)
        self._has_alpha = not self._bands and not self._spans and raster.header.alpha is not Alpha.NONE
        self.rule = rule or (0.0, 255.0)
        if rule is None and self._spans:
            stacks.check_scale(self.typical_samples(), raster.header, self._spans)
        elif rule is None and raster.header.deep:
            self.rule = depth.choose_rule(self.typical_samples(), raster.header, reading.ranges)

    @staticmethod
    def of_pixels(pixels: Pixels) -> "WindowReader":
        """Read from an image that has been decoded already."""
        height, width, bands = (samples := np.atleast_3d(pixels)).shape
        raster = WholeRaster((height, width, bands), lambda _: samples, Header())
        spans = ((0.0, 255.0),) * bands if bands > 3 else ()
        return WindowReader(raster, Reading(max_megapixels=math.inf, spans=spans), (0.0, 255.0))

    def scaled_size(self, scale: float) -> tuple[int, int]:
        """Return the height and width of the raster, multiplied by `scale`."""
        height, width = (math.ceil(side * scale - 1e-6) for side in self.size)
        return height, width

    def read(self, window: Window, scale: float = 1.0) -> tuple[Pixels, Bools]:
        """Read a window of the raster as multiplied by `scale`, and tell which of its pixels hold data.

        The window must overlap the raster. Beyond its border, the raster is mirrored.
        """
        height, width = self.scaled_size(scale)
        top, left = max(window.top, 0), max(window.left, 0)
        bottom, right = min(window.top + window.height, height), min(window.left + window.width, width)
        pixels, valid = self._resampled(Window(top, left, bottom - top, right - left), scale)
        if self.raster.header.slide:
            valid &= _is_tissue(pixels)
        below, beside = window.top + window.height - bottom, window.left + window.width - right
        borders = top - window.top, below, left - window.left, beside
        pixels = by_threes(
            lambda some: cast(Pixels, cv2.copyMakeBorder(some, *borders, cv2.BORDER_REFLECT)), pixels
        )
        return pixels, np.pad(valid, (borders[:2], borders[2:]))

    def _resampled(self, window: Window, scale: float) -> tuple[Pixels, Bools]:
        shrink = 2 ** max(0, math.floor(1e-6 - math.log2(scale)))  # which a pyramid may hold
        zoom, is_exact = scale * shrink, math.isclose(scale * shrink, 1)
        spans, places = [], []
        for start, length, side in zip(window[:2], window[2:], self.size, strict=True):
            # The centres of the wanted pixels, in pixels of the shrunk raster
            centres = (np.arange(start, start + length) + 0.5) / zoom - 0.5
            first = start if is_exact else max(0, math.floor(centres[0]))
            end = start + length if is_exact else math.floor(centres[-1]) + 2
            spans.append((first * shrink, min(end * shrink, side) - first * shrink))
            places.append(centres - first)
        (top, height), (left, width) = spans
        samples = self.raster.read(Window(top, left, height, width), bands=self._bands, shrink=shrink)
        pixels, valid = self._convert(samples)
        if is_exact:
            return pixels, valid
        down, across = (np.rint(32 * each) / 32 for each in places)  # so that rounding is alike in any window
        columns, rows = np.meshgrid(across.astype(np.float32), down.astype(np.float32))
        remap = partial(
            cv2.remap,
            map1=columns,
            map2=rows,
            interpolation=cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        pixels = by_threes(lambda some: cast(Pixels, remap(some)), pixels)
        nearest_row, nearest_column = (np.floor(each + 0.5).astype(np.intp) for each in (down, across))
        return pixels, valid.take(nearest_row, 0, mode="clip").take(nearest_column, 1, mode="clip")

    def _convert(self, samples: Samples) -> tuple[Pixels, Bools]:
        header, valid = self.raster.header, np.ones(samples.shape[:2], bool)
        if self._has_alpha:
            samples, valid = samples[..., :-1], samples[..., -1] > 0
        valid &= ~depth.is_missing(samples, header.nodata)
        if self._spans:
            return stacks.to_pixels(samples, header, self._spans), valid
        profile = self._profile
        if samples.dtype != np.uint8:
            samples, profile = depth.to_pixels(samples, header, self.rule, None, profile)
        pixels = np.ascontiguousarray(samples[..., 0] if samples.shape[2] == 1 else samples)
        return profiles.to_srgb(pixels, profile), valid

    def typical_samples(self) -> Samples:
        """Gather samples from all over the raster, without reading much of it."""
        height, width = self.size
        rows, columns = min(_PATCH, height), min(_PATCH, width)
        tops, lefts = (np.linspace(0, room, _PATCHES, dtype=int) for room in (height - rows, width - columns))
        patches = dict.fromkeys(Window(top, left, rows, columns) for top in tops for left in lefts)
        samples = np.concatenate([self.raster.read(patch, bands=self._bands) for patch in patches])
        if depth.is_missing(samples, self.raster.header.nodata).all():
            samples = self.raster.read(bands=self._bands, shrink=-(-max(self.size) // _OVERVIEW))
        return samples[..., :-1] if self._has_alpha else samples


def holds_data(data: bytes | np.ndarray, reading: Reading) -> Bools:
    """Tell which pixels of an image are not nodata, in an array that broadcasts to its size."""
    if isinstance(data, np.ndarray) or (raster := open_raster(io.BytesIO(data))).header.nodata is None:
        return np.ones((1, 1), bool)
    reader = WindowReader(raster, reading)
    return reader.read(Window(0, 0, *reader.size))[1]


def _is_tissue(pixels: Pixels) -> Bools:
    """Find the pixels of a slide that are near something other than bright, colourless glass."""
    red, green, blue = cv2.split(as_rgb(pixels))
    darkest, brightest = np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)
    stained = (darkest < _GLASS) | (brightest - darkest > _STAIN)
    return np.asarray(cv2.blur(stained.astype(np.float32), (_NEAR, _NEAR)) > 0.1)


def tile_windows(size: tuple[int, int], side: int) -> list[Window]:
    """Cut a (height, width) into windows of at most side × side, row by row."""
    height, width = size
    return [
        Window(top, left, min(side, height - top), min(side, width - left))
        for top in range(0, height, side)
        for left in range(0, width, side)
    ]


def grown(window: Window, margin: int, size: tuple[int, int]) -> Window:
    """Add a margin to a window, as far as a (height, width) reaches."""
    top, left = max(0, window.top - margin), max(0, window.left - margin)
    bottom, right = window.top + window.height + margin, window.left + window.width + margin
    return Window(top, left, min(bottom, size[0]) - top, min(right, size[1]) - left)


def magnified(window: Window, factor: int) -> Window:
    """Count a window in units that are `factor` times smaller."""
    return Window(*(factor * each for each in window))


def inside(window: Window, outer: Window) -> tuple[slice, slice]:
    """Return the index of a window in the array of an outer one."""
    top, left = window.top - outer.top, window.left - outer.left
    return slice(top, top + window.height), slice(left, left + window.width)
