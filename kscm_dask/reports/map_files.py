"""Writing a map as GeoTIFF, zarr, GeoJSON or PNG. None of them holds the whole map in memory."""

import json
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import SettingsError
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.images.raster import Window
from kscm_dask.images.readers import geotiff
from kscm_dask.images.windows import inside
from kscm_dask.pipeline.rasters import require_geo
from kscm_dask.reports import overlays
from kscm_dask.reports.raster_map import RasterMap
from kscm_storage import outputs, zarr_rasters

MARK = "written by kscm map"
TILE = 256
_NAMES_FILE = ".aux.xml"  # the only place where GDAL, and so QGIS, looks for the names of values
_GDAL_METADATA, _GDAL_NODATA = 42112, 42113
_CLASSIC_TIFF_CELLS = 3e9


def check_target(typed: str) -> None:
    """Refuse, before any work, a name of an unknown kind or a file that is not an earlier map."""
    if (suffix := _suffix(typed)) not in _WRITERS:
        raise SettingsError(f"{typed} must end in .tif, .png, .zarr or .geojson")
    if suffix == ".zarr":
        return zarr_rasters.check_map_target(typed)
    if suffix == ".geojson":
        require_geo("writing GeoJSON")
    for name in [typed, *[typed + _NAMES_FILE] * (_WRITERS[suffix] is _write_tiff)]:
        outputs.check_writable(name, "map", lambda head: MARK.encode() in head or b"<CategoryNames>" in head)
    return None


def write(result: RasterMap, typed: str) -> None:
    """Write a map in the format that its name ends in."""
    _WRITERS[_suffix(typed)](result, typed)


def _suffix(typed: str) -> str:
    return Path(typed).suffix.lower()


def _write_png(result: RasterMap, typed: str) -> None:
    outputs.write_bytes(typed, overlays.png(result.overview(), MARK))


def _write_tiff(result: RasterMap, typed: str) -> None:
    with outputs.replacing(typed) as draft:
        _fill_tiff(result, draft)
    root = ElementTree.Element("PAMDataset")
    root.append(ElementTree.Comment(MARK))
    names = ElementTree.SubElement(ElementTree.SubElement(root, "PAMRasterBand", band="1"), "CategoryNames")
    for name in result.names:
        ElementTree.SubElement(names, "Category").text = name
    outputs.write_bytes(typed + _NAMES_FILE, ElementTree.tostring(root))


def _fill_tiff(result: RasterMap, path: Path) -> None:
    grid, about = result.grid, ElementTree.Element("GDALMetadata")
    for index in grid.indices.tolist():
        ElementTree.SubElement(about, "Item", name=f"CLASS_{index}", sample="0").text = grid.names[index]
    nodata = _GDAL_NODATA, "s", 0, str(UNLABELLED), False
    tags: list[Any] = [nodata, (_GDAL_METADATA, "s", 0, ElementTree.tostring(about).decode(), False)]
    if grid.raster_georeference:
        tags += geotiff.tags_for(grid.georeference(grid.cell))
    options: dict[str, Any] = {
        "tile": (TILE, TILE),
        "photometric": "palette",
        "colormap": overlays.COLOURS.T.astype(np.uint16) * 257,
        "compression": "zlib",
        "compressionargs": {"level": 1},
        "metadata": None,
        "maxworkers": 1,
    }
    tiles = (
        strip[:, left : left + TILE] for strip in grid.strips(TILE) for left in range(0, grid.size[1], TILE)
    )
    with tifffile.TiffWriter(path, bigtiff=grid.size[0] * grid.size[1] > _CLASSIC_TIFF_CELLS) as tiff:
        tiff.write(tiles, shape=grid.size, dtype=np.uint8, description=MARK, extratags=tags, **options)
        for level in _overviews(result):
            tiff.write(level, subfiletype=1, extratags=[nodata], **options)


def _overviews(result: RasterMap) -> Iterator[Pixels]:
    level = result.labels
    if level.shape != result.grid.size:
        yield level
    while max(level.shape) > TILE:
        yield (level := level[::2, ::2])


def _write_zarr(result: RasterMap, typed: str) -> None:
    grid, states = result.grid, len(result.grid.indices)
    blocks, chunk = grid.stored.shape[:2], grid.stored.chunks[:2]

    def placed(side: float, **more: object) -> dict[str, object]:
        place = grid.georeference(side)
        return {"cell": side, "transform": list(place.transform), "epsg": place.epsg, **more}

    def pieces() -> Iterator[tuple[str, tuple[slice, ...], np.ndarray]]:
        whole = Window(0, 0, *grid.size)
        for piece in grid.pieces():
            yield "labels", inside(piece.cells, whole), piece.labels
            yield "probabilities", (slice(None), *inside(piece.blocks, whole)), piece.probabilities()

    arrays: dict[str, dict[str, Any]] = {
        "labels": {
            "shape": grid.size,
            "chunks": tuple(side * grid.detail for side in chunk),
            "dtype": "uint8",
            "fill_value": UNLABELLED,
            "dimension_names": ("y", "x"),
            "attributes": placed(grid.cell, names=list(grid.names)),
        },
        "probabilities": {
            "shape": (states, *blocks),
            "chunks": (states, *chunk),
            "dtype": "float32",
            "fill_value": np.nan,
            "dimension_names": ("name", "block_y", "block_x"),
            "attributes": placed(grid.block, names=[grid.names[index] for index in grid.indices]),
        },
    }
    zarr_rasters.write_map(typed, {"raster": result.raster.name, "areas": result.areas}, arrays, pieces())


def _write_geojson(result: RasterMap, typed: str) -> None:
    with outputs.replacing(typed) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(f'{{"type": "FeatureCollection", "about": "{MARK}", "features": [')
        for number, (geometry, label) in enumerate(_polygons(result)):
            name = result.names[label]
            classification = {"name": name, "color": overlays.COLOURS[label].tolist()}  # as QuPath reads it
            properties = {"name": name, "objectType": "annotation", "classification": classification}
            feature = {"type": "Feature", "geometry": geometry, "properties": properties}
            file.write(("," if number else "") + "\n" + json.dumps(feature))
        file.write("\n]}\n")


def _polygons(result: RasterMap) -> Iterator[tuple[dict[str, Any], int]]:
    """Trace the areas of one label: in longitude and latitude if the raster has them, else in its pixels."""
    rasterio = require_geo("writing GeoJSON")
    from rasterio import features, warp

    grid = result.grid
    place, limits = np.reshape(grid.georeference(1).transform, (2, 3)), grid.raster_size[::-1]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        _fill_tiff(result, path := Path(folder, "map.tif"))  # which GDAL traces line by line
        with rasterio.open(path, "r+") as dataset:
            crs, dataset.transform = dataset.crs, rasterio.Affine.scale(grid.cell)
            for shape, label in features.shapes(rasterio.band(dataset, 1)):
                if label != UNLABELLED:
                    rings = (np.minimum(ring, limits) for ring in shape["coordinates"])
                    points = [(ring @ place[:, :2].T + place[:, 2]).tolist() for ring in rings]
                    polygon = {"type": "Polygon", "coordinates": points}
                    yield warp.transform_geom(crs, "EPSG:4326", polygon) if crs else polygon, int(label)


_WRITERS: dict[str, Callable[[RasterMap, str], None]] = {
    ".geojson": _write_geojson,
    ".png": _write_png,
    ".tif": _write_tiff,
    ".tiff": _write_tiff,
    ".zarr": _write_zarr,
}
