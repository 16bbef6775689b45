"""Mapping a raster of any size: a Dask array of blocks, whose tasks each read a window and its overlap."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.errors import KSCMError, SettingsError
from kscm_dask.features.external import ExternalCues
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.images.raster import Georeference, Window
from kscm_dask.images.resize import BLOCK
from kscm_dask.images.windows import grown, inside, tile_windows
from kscm_dask.keywords import windows
from kscm_dask.keywords.context import BLOCKS_A_SIDE
from kscm_dask.model.model import Model
from kscm_dask.pipeline.apply import Shipped
from kscm_dask.pipeline.map_grid import MapGrid, as_window, pack, read_window
from kscm_dask.pipeline.rasters import RasterRef
from kscm_dask.pipeline.sliding import classify_tiles, label_tiles
from kscm_dask.runtime.preflight import check_room, check_workers
from kscm_dask.runtime.runtime import Runtime, work_key
from kscm_dask.shmm.smoothing import Smoother, fit_smoother
from kscm_storage.chunked import ChunkedArray

log = logging.getLogger("kscm")

WINDOW_PIXELS = 4096  # along the side of a task's window of tiles, at most
WINDOW_TILES = 16  # likewise
SMOOTHED_SIDE = 256  # tiles along the side of a window that is smoothed at once
_CHAIN_MARGIN = 24  # tiles
_CHAIN_PATCH, _CHAIN_PATCHES = 96, 9  # the transitions are fitted to so many patches of this side
_LEAST_TILE = 4


@dataclass(frozen=True)
class _Job:
    raster: RasterRef
    shipped: Shipped
    scale: float = 1.0  # for keywords: what the raster's pixels are multiplied by
    tile: int = 0
    stride: int = 0


def make_map(
    runtime: Runtime,
    model: Model,
    external: ExternalCues,
    raster: RasterRef,
    tile: int | None,
    stride: int | None,
) -> MapGrid:
    """Compute the windows of a map that the workspace lacks."""
    with raster.opened() as reader:
        size, georeference = reader.size, reader.raster.georeference
        zoom = _zoom(model, reader.raster.header.pixel_metres)
    check_workers(runtime, dict)
    shipped = Shipped.of(runtime, model, external)
    if (keywords := model.keywords) is None:
        tile = tile or _tile(model, zoom)
        if (stride := stride or tile) > tile:
            raise SettingsError(
                f"`stride` cannot be above the tile's side of {tile}, or pixels would be missed"
            )
        return _map_classes(
            runtime, model, _Job(raster, shipped, tile=tile, stride=stride), size, georeference
        )
    if stride is not None or (tile is not None and keywords.annotator.scale is not None):
        raise SettingsError(
            f"this model labels its own blocks, so it takes no `{'stride' if stride else 'tile'}`"
        )
    if keywords.annotator.scale is None:
        function, scale = _slide_keywords, BLOCK * BLOCKS_A_SIDE / (tile or _tile(model, zoom))
        side = WINDOW_TILES * BLOCKS_A_SIDE // 4
    else:
        function, scale, side = _label_keywords, keywords.annotator.scale * zoom, windows.SIDE
    detail, indices = windows.detail_at(scale), keywords.annotator.keywords
    rows, columns = (math.ceil(length * scale / BLOCK - 1e-6) for length in size)
    shape = rows, columns, len(indices) + detail**2
    stored = _fill(runtime, "map-windows", function, shape, side, "uint8", _Job(raster, shipped, scale))
    return MapGrid(stored, keywords.names, indices, BLOCK / scale, detail, size, georeference)


def _zoom(model: Model, pixel_metres: float) -> float:
    """Return the factor that takes the raster to the ground resolution of the training images."""
    trained = model.footprint.pixel_metres if model.footprint else 0.0
    if not trained or not pixel_metres or math.isclose(trained, pixel_metres, rel_tol=0.05):
        return 1.0
    log.info(
        "the raster's pixels are %.3g m wide, and are resampled to the model's %.3g m", pixel_metres, trained
    )
    return pixel_metres / trained


def _tile(model: Model, zoom: float) -> int:
    """Return the side of a training image, in the raster's pixels."""
    if model.footprint is None:
        raise SettingsError("the model does not record the size of its training images; give it as `tile`")
    if (tile := round(model.footprint.side / zoom)) < _LEAST_TILE:
        raise KSCMError("a training image covers only a few of the raster's pixels; give a `tile` to go on")
    return tile


def _fill(
    runtime: Runtime,
    stage: str,
    function: Callable[..., np.ndarray],
    shape: tuple[int, int, int],
    side: int,
    dtype: str,
    *shared: object,
) -> ChunkedArray:
    """Store the array whose windows, of side × side blocks, `function(region, *shared)` computes."""
    chunks = min(side, shape[0]), min(side, shape[1]), shape[2]
    url = runtime.workspace.matrix(stage, work_key(shared, shape, chunks), "blocks", dtype, shape, chunks).url
    target = ChunkedArray(url, dtype, shape, chunks, cached=False)
    if not target.has((0,)):
        check_room(runtime, 0, math.prod(shape) * np.dtype(dtype).itemsize)
    runtime.store(stage, runtime.regions(stage, target, function, *shared), target)
    return target


def _label_keywords(region: tuple[slice, ...], job: _Job) -> Pixels:
    model = job.shipped.model()
    assert model.keywords is not None
    annotator = model.keywords.annotator
    # A window has no class of its own, so it takes the average of the classes' chains.
    with job.raster.opened() as reader:
        found = windows.label_window(annotator.pooled(), reader, job.scale, as_window(region), np.ones(1))
    return pack(found.posteriors, annotator.keywords.astype(np.uint8)[found.states], found.valid)


def _slide_keywords(region: tuple[slice, ...], job: _Job) -> Pixels:
    model = job.shipped.model()
    assert model.keywords is not None
    with job.raster.opened() as reader:
        found = label_tiles(model, job.shipped.external, reader, job.scale, as_window(region))
    return pack(
        found.posteriors, model.keywords.annotator.keywords.astype(np.uint8)[found.states], found.valid
    )


def _classify(region: tuple[slice, ...], job: _Job) -> Floats:
    model = job.shipped.model()
    with job.raster.opened() as reader:
        return classify_tiles(model, job.shipped.external, reader, job.tile, job.stride, as_window(region))


def _smooth(region: tuple[slice, ...], raw: ChunkedArray, smoother: Smoother) -> Pixels:
    outer = grown(window := as_window(region), _CHAIN_MARGIN, (raw.shape[0], raw.shape[1]))
    posteriors = smoother.apply(read_window(raw, outer))[inside(window, outer)]
    return pack(posteriors, posteriors.argmax(axis=2).astype(np.uint8), posteriors.sum(axis=2) > 0)


def _map_classes(
    runtime: Runtime, model: Model, job: _Job, size: tuple[int, int], georeference: Georeference | None
) -> MapGrid:
    """Classify each tile, then smooth the grid of tiles under a chain that is fitted to the grid itself."""
    if not 2 <= (classes := len(model.classes)) <= UNLABELLED:
        raise KSCMError(
            f"a map needs a model with keywords, or with 2 to {UNLABELLED} classes, not {classes}"
        )
    rows, columns = (-(-length // job.stride) for length in size)
    side = max(2, min(WINDOW_TILES, WINDOW_PIXELS // job.stride))
    raw = _fill(runtime, "map-tiles", _classify, (rows, columns, classes), side, "float32", job)
    patches: list[Window] = tile_windows((rows, columns), _CHAIN_PATCH)
    chosen: Ints = np.unique(np.linspace(0, len(patches) - 1, _CHAIN_PATCHES).round().astype(int))
    smoother = fit_smoother([read_window(raw, patches[at]) for at in chosen], job.stride / job.tile)
    stored = _fill(
        runtime, "smooth-tiles", _smooth, (rows, columns, classes + 1), SMOOTHED_SIDE, "uint8", raw, smoother
    )
    return MapGrid(stored, model.classes, np.arange(classes), job.stride, 1, size, georeference)
