"""Reading TIFF of every kind. Microscopes store channels as pages, so bands are counted through the pages."""

import math
import re
import threading
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from kscm_dask.errors import ImageError
from kscm_dask.images.raster import (
    TRUNCATED,
    Georeference,
    Header,
    Samples,
    Window,
    blames_the_file,
    check_request,
)
from kscm_dask.images.readers import geotiff, tiff_colour, unsupported
from kscm_dask.images.readers.shrinking import level_window, read_shrunk, shrunk_size
from kscm_dask.images.readers.tiff_layouts import Level, PagesAsBands, PagesAsRows
from kscm_dask.images.readers.tiff_page import PageReader

_RAW = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_SENSOR_BITS = {1023: 10, 4095: 12, 16383: 14}
_DESCRIBED_BITS = re.compile(r'(?:SignificantBits="|"BitDepth": ?"?)(\d+)')  # OME and Micro-Manager
_DESCRIBED_SIDE = re.compile(r'(?:\|MPP = |PhysicalSizeX=")(\d+\.?\d*)')  # Aperio and OME
_DESCRIBED_UNIT = re.compile(r'PhysicalSizeXUnit="([^"]*)"')
_METRES = {"nm": 1e-9, "µm": 1e-6, "μm": 1e-6, "um": 1e-6, "mm": 1e-3}
_ROWS = 512  # shrunk at a time, at least


class TiffRaster:
    """A `Raster` that decodes only the tiles and bands of a window, from the smallest level that serves.

    `levels` holds the image under the key 1, and its pyramid by how many times smaller each level is.
    """

    def __init__(self, levels: dict[int, Level], header: Header, georeference: Georeference | None) -> None:
        self.shape, self.header, self.georeference = levels[1].shape, header, georeference
        self._levels = levels

    @blames_the_file
    def read(self, window: Window | None = None, *, bands: Sequence[int] = (), shrink: int = 1) -> Samples:
        """Decode a part of the image, as `Raster.read` describes."""
        window, indices = check_request(self.shape, window, bands, shrink)
        level, part, step = self._level(window, shrink)
        return read_shrunk(
            lambda piece: level.read(piece, indices),
            part,
            step,
            shrunk_size(window, shrink),
            max(level.segment_rows, _ROWS),
            average=self.header.nodata is None,
        )

    @blames_the_file
    def memory(self, window: Window | None = None, *, bands: Sequence[int] = (), shrink: int = 1) -> int:
        """Estimate the most bytes that `read` holds at once."""
        window, indices = check_request(self.shape, window, bands, shrink)
        level, part, step = self._level(window, shrink)
        pixels = math.prod(shrunk_size(window, shrink))
        if shrink > 1:
            pixels += 3 * min(max(level.segment_rows, _ROWS) + step, part.height) * part.width
        return pixels * len(indices) * level.dtype(indices).itemsize + level.memory(indices)

    def _level(self, window: Window, shrink: int) -> tuple[Level, Window, int]:
        """Choose a level, and return the window in it and the factor that is left to shrink by."""
        factor = max(factor for factor in self._levels if shrink % factor == 0)
        level = self._levels[factor]
        return level, level_window(window, factor, *level.shape[:2]), shrink // factor


def open_tiff(file: BinaryIO, head: bytes) -> TiffRaster:
    """Open a TIFF whose first bytes are `head`. Only its directories are read."""
    tiff = TiffFile(file, name="image.tif")  # by other names, tifffile would look for companion files
    stored = [page.aspage() for page in tiff.pages]
    if not stored:
        raise ImageError(TRUNCATED)
    # Camera raw files are TIFFs too, whose thumbnails must not pass for the picture.
    parts = [stored[0], *_children(stored[0])]
    if head[8:11] == b"CR\x02" or stored[0].is_dng or any(part.photometric in _RAW for part in parts):
        raise unsupported("camera raw")
    pages = _without_previews(stored)
    for page in pages:
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if not page.dataoffsets or max(ends, default=0) > tiff.filehandle.size:
            raise ImageError(TRUNCATED)
    first, lock = pages[0], threading.Lock()
    header = Header(nodata=geotiff.nodata(first), bits=_stated_bits(first), slide=_is_slide(stored[0]))
    header = header._replace(pixel_metres=geotiff.pixel_metres(first) or _described_metres(stored[0]))
    described = tiff.is_shaped or tiff.is_imagej or tiff.is_stk
    if described and (stack := _described_stack(tiff, pages, lock)):
        level, planes = stack
        header = header._replace(deep=first.dtype != np.uint8, pages=_unless_channels(tiff, planes))
        return TiffRaster({1: level}, header, geotiff.georeference(first))

    if header.nodata is not None and first.photometric == PHOTOMETRIC.MINISWHITE:
        header = header._replace(nodata=float(tiff_colour.inverted(np.array(header.nodata, first.dtype))))
    orientation = int(first.tags.valueof("Orientation", 1))
    header = header._replace(
        deep=any(map(tiff_colour.is_deep, pages)),
        alpha=tiff_colour.alpha(first),
        orientation=orientation if 1 <= orientation <= 8 else 1,
        profile=b"" if first.photometric == PHOTOMETRIC.SEPARATED else tiff_colour.profile(first),
        pages=_unless_channels(tiff, len(pages)),
    )
    levels: dict[int, Level] = {
        factor: PagesAsBands([PageReader(page, lock) for page in level])
        for factor, level in _pyramid(pages, stored).items()
    }
    return TiffRaster(levels, header, geotiff.georeference(first))


def _unless_channels(tiff: TiffFile, pages: int) -> int:
    """Count pages as one where the file says that they are the channels of one image, or one array."""
    if pages > 1 and (tiff.is_imagej or tiff.is_ome or tiff.is_shaped) and len(tiff.series) == 1:
        return 1 if tiff.series[0].axes in ("CYX", "QYX", "SYX") else pages
    return pages


def _children(page: TiffPage) -> list[TiffPage]:
    return [child.aspage() for child in page.pages or ()]


def _is_slide(page: TiffPage) -> bool:
    return (page.is_tiled and page.is_svs) or page.is_ndpi or page.is_scn or page.is_bif or page.is_philips


def _described_metres(page: TiffPage) -> float:
    """Find the side of a pixel that a microscope states, or return 0."""
    side, unit = _DESCRIBED_SIDE.search(page.description), _DESCRIBED_UNIT.search(page.description)
    return float(side[1]) * _METRES.get(unit[1] if unit else "µm", 0.0) if side else 0.0


def _stated_bits(page: TiffPage) -> int:
    """Find how many of a sample's 16 bits the camera filled, or return 0."""
    if page.dtype != np.uint16 or not tiff_colour.bands_are_samples(page):
        return 0
    if (described := _DESCRIBED_BITS.search(page.description)) and 8 <= int(described[1]) < 16:
        return int(described[1])
    # Some writers put the brightest pixel's value here, so only a sensor's white is believed.
    return _SENSOR_BITS.get(np.max(page.tags.valueof("MaxSampleValue", 0)), 0)


def _without_previews(stored: list[TiffPage]) -> list[TiffPage]:
    pages = [page for page in stored if not (page.is_reduced or page.is_mask)] or stored
    full = max(pages, key=lambda page: page.imagelength * page.imagewidth)

    def is_shrunken(page: TiffPage) -> bool:  # many writers do not mark thumbnails and pyramid levels
        scale = page.imagewidth / max(full.imagewidth, 1)
        return scale <= 0.55 and abs(page.imagelength - scale * full.imagelength) <= 2

    return [page for page in pages if not is_shrunken(page)]


def _pyramid(pages: list[TiffPage], stored: list[TiffPage]) -> dict[int, list[TiffPage]]:
    """Group the smaller copies of the pages by how many times smaller they are."""
    levels = {1: pages}
    for number, page in enumerate(pages):
        for copy in _children(page) + (stored if len(pages) == 1 else []):
            factor = round(page.imagewidth / max(copy.imagewidth, 1))
            sizes = zip(page.shaped[2:4], copy.shaped[2:4], strict=True)
            alike = (
                (copy.dtype, copy.is_tiled) == (page.dtype, page.is_tiled)  # a slide's thumbnail has strips
                and tiff_colour.band_count(copy) == tiff_colour.band_count(page)
                and not copy.is_mask
            )
            fits = factor > 1 and all(abs(whole / factor - small) <= 1 for whole, small in sizes)
            if alike and fits and len(levels.setdefault(factor, [])) == number:
                levels[factor].append(copy)
    return {factor: level for factor, level in levels.items() if len(level) == len(pages)}


def _described_stack(tiff: TiffFile, pages: list[TiffPage], lock: threading.Lock) -> tuple[Level, int] | None:
    """Recognise the layouts that only a file's description reveals, and count their pages."""
    first, series = pages[0], tiff.series[0]
    if tiff.is_shaped and len(pages) > 1 and len(series.shape) == 3:
        height, width, bands = series.shape
        if first.shape == (width, bands) and (bands <= 16 < min(height, width) or height == width != bands):
            if len(pages) < height:
                raise ImageError(TRUNCATED)
            return PagesAsRows([PageReader(page, lock, convert=False) for page in pages[:height]]), 1
    planes = series.size // max(first.size, 1)
    if len(pages) > 1 or planes <= 1:
        return None
    # MetaMorph and ImageJ put further planes behind a single page.
    if series.dataoffset is None:
        raise unsupported("compressed single-page TIFF stack")
    if series.dataoffset + series.nbytes > tiff.filehandle.size:
        raise ImageError(TRUNCATED)
    offsets = range(series.dataoffset, series.dataoffset + series.nbytes, first.nbytes)
    return PagesAsBands([PageReader(first, lock, offset, convert=False) for offset in offsets]), planes
