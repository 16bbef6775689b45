"""Cutting large rasters and their masks into windows, so that no raster is ever held whole."""

import io
import logging
import math
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tifffile

from kscm_dask.errors import ImageError
from kscm_dask.images.masks import MaskImage, Size, check_size
from kscm_dask.images.raster import Alpha, Raster, Samples, Window, blames_the_file
from kscm_dask.images.readers.tiff import TiffRaster
from kscm_dask.images.readers.tiff_layouts import PagesAsBands
from kscm_dask.images.readers.tiff_page import PageReader
from kscm_dask.images.shapes import Drawing, Polygon
from kscm_dask.images.windows import tile_windows
from kscm_dask.keywords.samples import most_varied
from kscm_dask.pipeline.dataset import Dataset
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.pipeline.mask_pictures import Picture, open_part
from kscm_dask.pipeline.mask_sets import read_each
from kscm_dask.pipeline.masks import Matched
from kscm_dask.pipeline.rasters import is_composite, naming, opened_raster
from kscm_storage import locations
from kscm_storage.mask_names import suffix

log = logging.getLogger("kscm")

LARGE = 16e6  # pixels, above which a training image is cut
SIDE = 1024
MOST_WINDOWS = 64  # of one raster
_ALL_WINDOWS, _LEAST_WINDOWS = 128, 4  # of all rasters together, and of each
_LEAST_PARTS = 16
_LOOKS = 16  # images, one of which must be large before the others' headers are read
_TIFF = (".tif", ".tiff")
_SLIDES = (".svs", ".ndpi", ".scn", ".bif", ".qptiff", ".btf", ".tf8")
_GDAL_NODATA = 42113

_Choose = Callable[[Sequence[Collection[int]]], list[Window]]  # picks windows, given the values in each


def cut_rasters(
    sets: Sequence[Dataset], masks: Matched, limits: Sequence[float], seed: int
) -> tuple[list[Dataset], Matched]:
    """Replace each large raster that has a mask by the windows that show the mask's values most evenly.

    `masks` counts through all sets, and `limits` gives the pixels above which a set's images are large.
    A limit of 0 cuts an image of any size and format into about `_LEAST_PARTS` windows or more.
    Where there are several images, the windows of one raster form a group.
    """
    images = [image for data in sets for image in data.images]
    limit_of = [limit for data, limit in zip(sets, limits, strict=True) for _ in data.images]
    places = [at for at, image in enumerate(images) if _may_be_cut(image, masks, at, limit_of[at])]

    def large(some: list[int]) -> dict[int, Size]:
        sizes = read_each(lambda at: _size_if_large(images[at].source.url, limit_of[at]), some)
        return {at: size for at, size in zip(some, sizes, strict=True) if isinstance(size, tuple)}

    if not large(places[:: len(places) // _LOOKS + 1]):
        return list(sets), masks
    sizes, cut, first = large(places), Matched({}, {}, masks.urls), 0
    most = min(MOST_WINDOWS, max(_LEAST_WINDOWS, _ALL_WINDOWS // len(sizes)))
    results, count = [], 0
    for data in sets:
        kept: list[ImageRef] = []
        for at, image in enumerate(data.images, first):
            pieces = [(image, masks.drawn[at][1] if at in masks.drawn else masks.pictures.get(at))]
            if at in sizes:
                group = image.source.group or (image.source.name if len(data) > 1 else None)
                grouped = image.but(source=replace(image.source, group=group))
                side = (
                    SIDE
                    if limit_of[at]
                    else min(SIDE, math.ceil((math.prod(sizes[at]) / _LEAST_PARTS) ** 0.5))
                )
                pieces = _cut(grouped, sizes[at], side, masks, at, most, seed)
            for piece, mask in pieces:
                if isinstance(mask, Picture):
                    cut.pictures[count] = mask
                elif mask is not None:
                    cut.drawn[count] = masks.drawn[at][0], mask
                kept.append(piece)
                count += 1
        results.append(replace(data, images=kept))
        first += len(data)
    return results, cut


def _may_be_cut(image: ImageRef, masks: Matched, at: int, limit: float) -> bool:
    if not (url := image.source.url) or (
        limit and suffix(url) not in _TIFF + _SLIDES and not is_composite(url)
    ):
        return False
    if at in masks.drawn:
        return all(isinstance(shape.region, Polygon) for shape in masks.drawn[at][1].shapes)
    return at in masks.pictures and len(masks.pictures[at].parts) == 1


def _size_if_large(url: str, limit: float) -> Size | None:
    """Return the size of a raster that can be read by windows, unless it is better read as one image."""
    with opened_raster(url) as raster:
        height, width, _ = raster.shape
        is_large = height * width > limit or raster.header.slide or suffix(url) not in _TIFF
        can_be_cut = (isinstance(raster, TiffRaster) or not limit) and raster.header.orientation == 1
        return (height, width) if is_large and can_be_cut else None


def _cut(
    image: ImageRef, size: Size, side: int, masks: Matched, at: int, most: int, seed: int
) -> list[tuple[ImageRef, Drawing | Picture | None]]:
    windows, cut = tile_windows(size, side), dict[Window, Drawing | Picture]()

    def choose(contents: Sequence[Collection[int]]) -> list[Window]:
        return [windows[each] for each in sorted(most_varied(contents, most, np.random.default_rng(seed)))]

    if at in masks.drawn:
        name, drawing = masks.drawn[at]
        with naming(name):
            drawings = dict(zip(windows, drawing.cut(size, side), strict=True))
        codes = {label: code for code, label in enumerate(sorted({each.label for each in drawing.shapes}))}
        outside = {-1} if len(codes) < 2 or not drawing.is_partial else set()  # it may be the background
        contents = [sorted({codes[s.label] for s in each.shapes} or outside) for each in drawings.values()]
        cut |= {window: drawings[window] for window in choose(contents)}
    else:
        name, (part,) = masks.pictures[at]
        with naming(name):
            cut |= {window: Picture(name, (each,)) for window, each in _cut_mask(part, size, windows, choose)}
    if len(cut) < len(windows):
        log.info("using %d of the %d windows of %s", len(cut), len(windows), image.source.name)
    with naming(image.source.name), opened_raster(image.source.url) as raster:
        return [(_cut_image(image, raster, window), mask) for window, mask in cut.items()]


def _cut_mask(
    part: Any, size: Size, windows: list[Window], choose: _Choose
) -> Sequence[tuple[Window, bytes | MaskImage]]:
    """Cut the chosen windows out of a mask. Only a TIFF file can be read by windows itself."""
    if isinstance(part, str) and suffix(part) in _TIFF:
        with locations.open_binary(part) as file:
            return blames_the_file(_cut_tiff)(file, size, windows, choose)
    masks: dict[Window, MaskImage] = dict(zip(windows, open_part(part, size).cut(windows), strict=True))
    return [
        (each, masks[each]) for each in choose([mask.contents.stored.tolist() for mask in masks.values()])
    ]


def _cut_tiff(file: Any, size: Size, windows: list[Window], choose: _Choose) -> list[tuple[Window, bytes]]:
    page = tifffile.TiffFile(file, name="mask.tif").pages.first
    check_size((page.imagelength, page.imagewidth), size)
    reader = PagesAsBands([PageReader(page, threading.Lock(), convert=False)])
    nodata = page.tags.valueof(_GDAL_NODATA)
    read = partial(reader.read, bands=list(range(reader.shape[2])))
    if not (chosen := choose([_values(read(window), float(nodata or "nan")) for window in windows])):
        raise ImageError("the mask labels no pixel")
    options = {"photometric": "palette", "colormap": page.colormap} if page.colormap is not None else {}
    return [(window, _as_tiff(read(window), nodata, **options)) for window in chosen]


def _values(samples: Samples, nodata: float) -> set[int]:
    """Find the values or colours in a part of a mask, each as a hash."""
    pixels = samples.reshape(-1, samples.shape[2])
    changes = pixels[np.flatnonzero(np.concatenate([[True], (pixels[1:] != pixels[:-1]).any(axis=1)]))]
    known = changes[(np.isfinite(changes) & (changes != nodata)).any(axis=1)]
    return {hash(tuple(value)) for value in np.unique(known, axis=0).tolist()}


def _cut_image(image: ImageRef, raster: Raster, window: Window) -> ImageRef:
    header, options = raster.header, dict[str, Any]()
    if header.alpha is not Alpha.NONE:
        options["extrasamples"] = ["unassalpha"]
    if header.pixel_metres:  # as slide scanners state it
        options["description"] = f"|MPP = {header.pixel_metres * 1e6:.9f}"
    content = _as_tiff(raster.read(window), header.nodata, iccprofile=header.profile or None, **options)
    name = f"{image.source.name} (at {window.left}, {window.top})"
    return ImageRef(replace(image.source, url="", name=name), content)


def _as_tiff(samples: Samples, nodata: object, **options: Any) -> bytes:
    bands, file = samples.shape[2], io.BytesIO()
    is_rgb = bands - len(options.get("extrasamples", ())) == 3
    options.setdefault("photometric", "rgb" if is_rgb else "minisblack")
    tifffile.imwrite(
        file,
        samples if bands > 1 else samples[..., 0],
        planarconfig="contig" if bands > 1 else None,
        compression="zstd",
        metadata=None,
        extratags=[] if nodata is None else [(_GDAL_NODATA, "s", 0, str(nodata), True)],
        **options,
    )
    return file.getvalue()
