"""Mapping one large image."""

import os
from collections.abc import Sequence
from typing import Any

from kscm_dask.api.inputs import is_path
from kscm_dask.api.models import LoadedModel, open_model, open_trained
from kscm_dask.api.parameters import in_scope, takes
from kscm_dask.api.request import Request
from kscm_dask.errors import SettingsError
from kscm_dask.pipeline.mapping import make_map
from kscm_dask.pipeline.rasters import RasterRef
from kscm_dask.reports import map_files
from kscm_dask.reports.raster_map import RasterMap
from kscm_storage import locations


@takes(in_scope())
def map_raster(
    model: Any,
    raster: str | os.PathLike[str],
    output: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    *,
    tile: int | None = None,
    stride: int | None = None,
    **options: Any,
) -> RasterMap:
    """Map a scene, a slide or any other large image, a window at a time, as `kscm map` does.

    A model with keywords labels each pixel. Any other classifies tiles of its training images' size.

    Parameters
    ----------
    model : path or fitted estimator
    raster : path or URL
        A GeoTIFF, VRT, whole-slide TIFF or SVS, OME-TIFF, OME-Zarr or ordinary image.
    output : path or sequence of paths, optional
        The files to write, each ending in .tif, .png, .zarr or .geojson.
    tile : int, optional
        The side of a tile, in the raster's pixels. By default it covers what a training image does.
    stride : int, optional
        The pixels between tiles; the tile's side by default.
    {options}

    Returns
    -------
    RasterMap

    Examples
    --------
    >>> from kscm_dask import map_raster
    >>> result = map_raster("demo/model.kscm", "demo/test/lake/lake-test-00.png", "map.tif", tile=64)
    >>> sum(area["pixels"] for area in result.areas.values()) == 96 * 128
    True
    """
    if not is_path(raster):
        raise SettingsError(f"the raster is a {type(raster).__name__}; save it as a TIFF, and pass its path")
    for name, value in (("tile", tile), ("stride", stride)):
        if value is not None and (not isinstance(value, int) or value < 1):
            raise SettingsError(f"`{name}` must be a whole number of pixels, at least 1, not {value!r}")
    typed = os.fspath(raster)
    targets = tuple(
        os.fspath(each) for each in ([output] if isinstance(output, str | os.PathLike) else output)
    )
    for target in targets:
        if locations.identity(locations.locate(target)) == locations.identity(locations.locate(typed)):
            raise SettingsError(f"{target} is the raster itself; choose another name for the map")
        map_files.check_target(target)
    request = Request(options)
    loaded = open_model(model, request) if isinstance(model, LoadedModel) else open_trained(model, request)
    with request.session(("map", typed)) as runtime:
        source = RasterRef.of(typed, loaded.model.framing.reading)

        def run() -> RasterMap:
            grid = make_map(runtime, loaded.model, loaded.external, source, tile, stride)
            with runtime.step("write-map"):
                result = RasterMap.of(grid, source, targets)
                runtime.map_on_driver(lambda target: map_files.write(result, target), dict.fromkeys(targets))
            return result

        return runtime.repair_and_retry(run)
