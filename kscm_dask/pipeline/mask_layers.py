"""Reading Shapefiles, and placing a layer's geometries on images by their georeference."""

import io
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import tifffile

from kscm_dask.compute.arrays import Floats
from kscm_dask.errors import ImageError, KSCMError
from kscm_dask.images.layers import Layer, as_layer
from kscm_dask.images.masks import Size
from kscm_dask.images.raster import Georeference, blames_the_file
from kscm_dask.images.readers import geotiff
from kscm_dask.images.shapes import Drawing
from kscm_dask.pipeline.mask_sets import faults_error, read_each
from kscm_dask.pipeline.rasters import naming, opened_raster, require_geo
from kscm_storage import locations
from kscm_storage.sources import Source

_LONGITUDE_LATITUDE = "OGC:CRS84"  # of GeoJSON that states no other system
_ANY_SIZE = 2**30, 2**30


def read_shapefile(url: str, label_property: str | None) -> Layer:
    """Read a .shp file, with the labels in the .dbf and the coordinate system in the .prj beside it."""
    shapefile, beside = require_geo("a Shapefile", "shapefile"), {}
    for ending in ("dbf", "prj", "cpg"):
        if (
            locations.is_folder(other := url[:-3] + (ending.upper() if url[-3:].isupper() else ending))
            is False
        ):
            beside[ending] = locations.read_bytes(other)
    if "dbf" not in beside:
        raise ImageError("the .dbf file, which holds the labels, is not beside it")

    @blames_the_file
    def read(shapes: bytes) -> Layer:
        files = {name: io.BytesIO(content) for name, content in {"shp": shapes, **beside}.items()}
        features = shapefile.Reader(**files).__geo_interface__["features"]
        return as_layer(features, beside.get("prj", b"").decode() or None, label_property)

    return read(locations.read_bytes(url))


def place_layers(
    found: Mapping[int, tuple[str, Drawing | Layer]], images: Mapping[int, Source]
) -> dict[int, tuple[str, Drawing]]:
    """Turn each image's layer into shapes in its pixels. Drawings are in pixels already."""
    places = [at for at, (_, each) in found.items() if isinstance(each, Layer)]
    frames = dict(zip(places, read_each(_frame, [images[at] for at in places]), strict=True))
    if faults := {images[at].name: each for at, each in frames.items() if isinstance(each, KSCMError)}:
        raise faults_error(faults, "images")
    drawn, projected = {}, dict[object, Layer]()
    for at, (name, each) in found.items():
        if isinstance(each, Layer):
            frame = frames[at]
            assert not isinstance(frame, KSCMError)
            size, place = frame
            with naming(name):
                if place is None and each.crs:
                    raise ImageError(
                        f"its shapes lie on the ground, and {images[at].name} has no georeference"
                    )
                if place is not None and (key := (name, repr(place.keys))) not in projected:
                    projected[key] = _in_system_of(place, each)
                each = each.drawing(size) if place is None else projected[key].drawing(size, place.transform)
        drawn[at] = name, each
    if places and not any(drawing.shapes for _, drawing in drawn.values()):
        raise KSCMError(
            f"{drawn[places[0]][0]}: no labelled shape lies on {images[places[0]].name}; shapes are placed "
            "by the image's georeference or, if it has none, by its pixels"
        )
    return drawn


def georeferenced(images: Mapping[int, Source]) -> list[int]:
    """List the places of the images that have a georeference."""
    frames = read_each(_frame, list(images.values()))
    return [at for at, each in zip(images, frames, strict=True) if isinstance(each, tuple) and each[1]]


def _frame(image: Source) -> tuple[Size, Georeference | None]:
    """Find an image's size and georeference. Without a georeference, the size does not matter."""
    if image.url:
        with opened_raster(image.url) as raster:
            if raster.georeference:
                return raster.shape[:2], raster.georeference
    return _ANY_SIZE, None


def _in_system_of(place: Georeference, layer: Layer) -> Layer:
    """Project a layer to a raster's coordinate system.

    One that states no system is in longitude and latitude if its numbers allow, or else in the raster's.
    """
    is_in_degrees = np.all(np.abs(layer.bounds) <= (360, 90))
    if not layer.parts or not place.keys or not (layer.crs or is_in_degrees):
        return layer
    rasterio = require_geo("placing shapes on a georeferenced image")
    # GDAL turns the GeoTIFF keys into a coordinate system, in a file of one pixel.
    tifffile.imwrite(file := io.BytesIO(), np.zeros((1, 1), np.uint8), extratags=geotiff.tags_for(place))
    with rasterio.MemoryFile(file.getvalue()) as memory, memory.open() as dataset:
        target = dataset.crs
    return layer.moved(partial(_project, layer.crs or _LONGITUDE_LATITUDE, target)) if target else layer


def _project(source: str, target: Any, points: Floats) -> Floats:
    from rasterio import CRS, Env, warp

    try:
        with Env():  # or GDAL would print its errors too
            # GDAL would take a URL or a path as the place of a system's definition.
            is_text = "[" in source
            system = CRS.from_wkt(source) if is_text else CRS.from_authority(*_code(source))
            return np.array(warp.transform(system, target, *points.T)).T
    except Exception as error:  # rasterio does not publish the types of GDAL's errors
        raise ImageError(f"its coordinates cannot be turned into the image's ({error})") from error


def _code(name: str) -> tuple[str, str]:
    """Split `EPSG:3857` or `urn:ogc:def:crs:EPSG::3857` into the authority and the code."""
    words = name.removeprefix("urn:ogc:def:crs:").split(":")
    return words[0], words[-1]
