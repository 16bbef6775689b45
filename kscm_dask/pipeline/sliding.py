"""Sliding a model of whole pictures over one window of a raster."""

from collections.abc import Iterable, Iterator

import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels, normalise
from kscm_dask.compute.batching import batched
from kscm_dask.divergence.space import WorkingImage
from kscm_dask.features.external import ExternalCues
from kscm_dask.images.raster import Window
from kscm_dask.images.resize import BLOCK, to_working_size
from kscm_dask.images.windows import WindowReader, grown, inside, magnified
from kscm_dask.keywords.context import BLOCKS_A_SIDE
from kscm_dask.keywords.windows import Labelled, block_grid, detail_at, painted
from kscm_dask.model.model import Model
from kscm_dask.pipeline.annotate import picture_posteriors
from kscm_dask.pipeline.apply import classify

_HELD = 8  # tiles that are classified together
_LEAST_DATA = 0.5  # the share of a tile's own pixels that must hold data


def _working(crops: Iterable[Pixels], model: Model, external: ExternalCues) -> Iterator[WorkingImage]:
    for group in batched(crops, external.batch):
        decoded = [np.ascontiguousarray(crop) for crop in group]
        images = [to_working_size(crop, model.framing.side) for crop in decoded]
        yield from map(WorkingImage, images, external(images, decoded), strict=True)


def classify_tiles(
    model: Model, external: ExternalCues, reader: WindowReader, tile: int, stride: int, cells: Window
) -> Floats:
    """Classify the tile around each cell of stride × stride pixels: (rows, columns, classes).

    A cell that holds too little data is skipped, and gets zeros.
    """
    shrink = 1
    while tile % (2 * shrink) == stride % (2 * shrink) == 0 and tile // (2 * shrink) >= model.framing.side:
        shrink *= 2
    tile, stride = tile // shrink, stride // shrink
    own, lead = magnified(cells, stride), (tile - stride) // 2
    margin = lead + 1 + BLOCK  # a slide's glass is told by the pixels around it
    outer = Window(own.top - margin, own.left - margin, own.height + 2 * margin, own.width + 2 * margin)
    pixels, valid = reader.read(outer, 1 / shrink)
    pixels = pixels[margin - lead :, margin - lead :]
    height, width = reader.scaled_size(1 / shrink)
    valid = valid[inside(own, outer)][: height - own.top, : width - own.left]
    places = [
        (row, column)
        for row, column in np.ndindex(*cells[2:])
        if valid[row * stride :, column * stride :][:stride, :stride].mean() >= _LEAST_DATA
    ]
    probabilities = np.zeros((*cells[2:], len(model.classes)), np.float32)
    if places:
        crops = (pixels[row * stride :, column * stride :][:tile, :tile] for row, column in places)
        found = classify(_working(crops, model, external), model, model.priors())
        probabilities[tuple(np.transpose(places))] = [each.probabilities for each in found]
    return probabilities


def label_tiles(
    model: Model, external: ExternalCues, reader: WindowReader, scale: float, window: Window
) -> Labelled:
    """Label a window of blocks with keywords that were learned on whole pictures.

    Tiles overlap by half, and their posteriors are blended, so that no tile's border shows.
    """
    assert model.keywords is not None
    side, step = BLOCKS_A_SIDE, BLOCKS_A_SIDE // 2
    near = grown(window, 2, block_grid(reader, scale))  # painting looks at the next blocks too
    tops, lefts = (
        range((start // step - 1) * step, start + length, step)
        for start, length in zip(near[:2], near[2:], strict=True)
    )
    outer = Window(tops[0], lefts[0], tops[-1] + side - tops[0], lefts[-1] + side - lefts[0])
    block = -(-model.framing.side // side)  # pixels, so that a tile is read at its working size at least
    pixels, valid = reader.read(magnified(outer, block), scale * block / BLOCK)
    tiles = [Window(top, left, side, side) for top in tops for left in lefts]
    parts = {tile: inside(magnified(tile, block), magnified(outer, block)) for tile in tiles}
    tiles = [tile for tile in tiles if valid[parts[tile]].any()]
    ramp = 1 - np.abs(np.arange(side) + 0.5 - step) / step
    sums = np.full((*outer[2:], len(model.keywords.annotator.keywords)), 1e-9)
    for group in batched(tiles, _HELD):
        images = list(_working((pixels[parts[tile]] for tile in group), model, external))
        for tile, image, found in zip(group, images, classify(images, model, model.priors()), strict=True):
            posteriors = picture_posteriors(model.keywords, image, found.probabilities)
            sums[inside(tile, outer)] += np.outer(ramp, ramp)[..., None] * posteriors
    detail = detail_at(scale)
    guide, valid = reader.read(magnified(near, detail), scale * detail / BLOCK)
    return painted(normalise(sums[inside(near, outer)]), guide, valid, detail, window, near)
