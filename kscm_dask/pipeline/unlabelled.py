"""Comparing the images of a set without labels, and writing the kernel store."""

from functools import partial

import numpy as np

from kscm_dask.divergence.space import Space
from kscm_dask.learn.radial import width_of_mean
from kscm_dask.model.classifiers import SearchIndex
from kscm_dask.model.file import save_model
from kscm_dask.model.gallery import Gallery, in_strips
from kscm_dask.model.model import Model
from kscm_dask.pipeline import pairwise
from kscm_dask.pipeline.dataset import Dataset, Recipe
from kscm_dask.pipeline.embed import embed
from kscm_dask.pipeline.images import witnesses
from kscm_dask.pipeline.sizes import BASE_MEMORY, vector_bytes
from kscm_dask.pipeline.tune import fit_untuned
from kscm_dask.runtime.graphs import TILES
from kscm_dask.runtime.preflight import check_room, check_workers
from kscm_dask.runtime.runtime import Runtime, work_key
from kscm_dask.runtime.signatures import SignatureStore
from kscm_storage.chunked import ChunkedArray, Index
from kscm_storage.disk import check_disk
from kscm_storage.kernel_store import KernelStore


def signed(
    runtime: Runtime, columns: Dataset, rows: Dataset | None, recipe: Recipe
) -> tuple[SignatureStore, SignatureStore | None, Space]:
    """Fit a space to the columns' images, and give the signatures of the rows and of the columns.

    Without `rows`, the columns' come first and nothing second, as for a symmetric matrix.
    """
    space, plain = fit_untuned(runtime, columns, recipe)
    stored = pairwise.sign(runtime, plain, space)
    if rows is None:
        return stored, None, space
    return (
        pairwise.sign(runtime, embed(runtime, rows.images, recipe.framing, space, recipe.external), space),
        stored,
        space,
    )


def _sum_with_mirror(index: Index, matrix: ChunkedArray) -> float:
    return float(matrix.read(index).sum(dtype=np.float64)) * (1 if index[0] == index[1] else 2)


def write_store(
    runtime: Runtime, data: Dataset, recipe: Recipe, store: KernelStore, top_k: int | None
) -> None:
    """Write the whole matrix, or each image's `top_k` neighbours, and a model file to search them with."""
    count, settings, k = len(data), recipe.settings, top_k or 0
    vectors = count * vector_bytes(settings, len(data.classes()))
    check_workers(runtime, partial(witnesses, data.images), store.url)
    check_disk(store.url, count * (12 * k or 4 * count) + vectors, "`top_k`")
    check_room(
        runtime, BASE_MEMORY + 2 * vectors + 24 * count * k, 2 * vectors + pairwise.shortlist_bytes(count, k)
    )

    space, plain = fit_untuned(runtime, data, recipe)
    signatures, catalogue, width = pairwise.sign(runtime, plain, space), data.catalogue(), None
    arrays = store.prepare(key := work_key(signatures, top_k), catalogue.names, signatures.rows.size, top_k)
    if top_k:
        found = pairwise.nearest_others(runtime, signatures, space, top_k)
        for array, values in zip((arrays["neighbours"], arrays["divergence"]), found, strict=True):
            array.create()
            for index in array.indices():
                array.write(index, values[array.region(index)])
    else:
        matrix = arrays["divergence"]
        runtime.store(TILES, runtime.pairwise(signatures, None, space.unfitted().divergence), matrix)
        upper = [index for index in matrix.indices() if index[0] <= index[1]]
        mean = sum(runtime.map("sum-tiles", _sum_with_mirror, upper, matrix)) / max(1, count * (count - 1))
        width = width_of_mean(mean, settings.gamma or space.divergence.starting_gamma)
    gallery = Gallery(space, in_strips(signatures.read()), np.arange(count), plain.typicality(), None)
    model = Model(settings, (), recipe.framing, catalogue, SearchIndex(gallery), recipe.external.backbone)
    save_model(model, store.gallery)
    store.finish(key, width)
