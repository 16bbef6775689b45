"""Cutting a large raster and its mask into windows for training, so that neither is ever held whole."""

import io
import logging
import threading
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tifffile

from kscm_dask.errors import ImageError
from kscm_dask.images.masks import check_size
from kscm_dask.images.raster import Alpha, Raster, Samples, Window, blames_the_file
from kscm_dask.images.readers.tiff import TiffRaster
from kscm_dask.images.readers.tiff_layouts import PagesAsBands
from kscm_dask.images.readers.tiff_page import PageReader
from kscm_dask.images.windows import tile_windows
from kscm_dask.keywords.samples import most_varied
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.pipeline.rasters import naming, opened_raster
from kscm_storage import locations
from kscm_storage.file_names import printable

log = logging.getLogger("kscm")

LARGE = 16e6  # pixels
SIDE = 1024
MOST_WINDOWS = 64
_GDAL_NODATA = 42113


def cut_raster(image: ImageRef, mask: str, seed: int) -> tuple[list[ImageRef], list[bytes]] | None:
    """Cut out the windows that show the mask's values most evenly, each as a small TIFF file with its mask's.

    Returns None where the raster is better read as one image, or the mask cannot be read by windows.
    """
    if not image.source.url or not mask.lower().endswith((".tif", ".tiff")):
        return None
    with naming(image.source.name), opened_raster(image.source.url) as raster:
        size, is_plain = raster.shape[:2], image.source.url.lower().endswith((".tif", ".tiff"))
        if not isinstance(raster, TiffRaster) or raster.header.orientation != 1:
            return None
        if is_plain and not raster.header.slide and size[0] * size[1] <= LARGE:
            return None
    windows = tile_windows(size, SIDE)
    with naming(printable(mask)), locations.open_binary(locations.locate(mask)) as file:
        masks = blames_the_file(_cut_mask)(file, size, windows, seed)
    if len(masks) < len(windows):
        log.info("using %d of the raster's %d windows of %d pixels", len(masks), len(windows), SIDE)
    with naming(image.source.name), opened_raster(image.source.url) as raster:
        return [_cut_image(image, raster, window) for window in masks], list(masks.values())


def _cut_mask(file: Any, size: tuple[int, int], windows: list[Window], seed: int) -> dict[Window, bytes]:
    page = tifffile.TiffFile(file, name="mask.tif").pages.first
    check_size((page.imagelength, page.imagewidth), size)
    reader = PagesAsBands([PageReader(page, threading.Lock(), convert=False)])
    nodata = page.tags.valueof(_GDAL_NODATA)
    read = partial(reader.read, bands=list(range(reader.shape[2])))
    missing = float(nodata or "nan")
    contents = [_values(read(window), missing) for window in windows]
    if not (chosen := sorted(most_varied(contents, MOST_WINDOWS, np.random.default_rng(seed)))):
        raise ImageError("the mask labels no pixel")
    options = {"photometric": "palette", "colormap": page.colormap} if page.colormap is not None else {}
    return {windows[at]: _as_tiff(read(windows[at]), nodata, **options) for at in chosen}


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
