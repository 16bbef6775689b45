"""The divergences between all images of a set, which needs no labels."""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.images.framing import Framing
from kscm_dask.learn.tuning import STARTING_GAMMA
from kscm_dask.model.records import Gallery, Model, Space
from kscm_dask.pipeline import divergence
from kscm_dask.pipeline.adapt import adapt
from kscm_dask.pipeline.divergence import Strips
from kscm_dask.pipeline.kernel_method import BASE_MEMORY, vector_bytes
from kscm_dask.pipeline.neighbours import nearest_others, shortlist_bytes
from kscm_dask.pipeline.space import fit_untuned
from kscm_dask.pipeline.survey import Pool
from kscm_dask.pipeline.train import Plan
from kscm_dask.runtime.preflight import check_room, check_workers
from kscm_dask.runtime.runtime import Runtime
from kscm_storage import model_file
from kscm_storage.matrix_store import MatrixStore
from kscm_storage.records import fingerprint
from kscm_storage.stores import check_disk


@dataclass(frozen=True)
class Embedded:
    framing: Framing
    space: Space
    strips: Strips
    typicality: Floats


def embed_all(runtime: Runtime, pool: Pool, plan: Plan) -> Embedded:
    """Rows are in the pool's own order. The space, fitted in content order, does not depend on that."""
    check_room(runtime, BASE_MEMORY, 2 * len(pool.images) * vector_bytes(plan.settings))
    job = plan.job(runtime, pool.in_content_order(plan.settings.seed))
    space, adapted = fit_untuned(job, pool.images)
    return Embedded(job.framing, space, divergence.sign(runtime, adapted, space), adapted.typicality)


def pairwise(runtime: Runtime, rows: Pool | None, columns: Pool, plan: Plan) -> Floats:
    """In memory. Without `rows`, among the columns."""
    check_room(runtime, BASE_MEMORY + 4 * len(columns.images) * len((rows or columns).images), 0)
    embedded = embed_all(runtime, columns, plan)
    if rows is None:
        return divergence.square(runtime, embedded.strips)
    space = embedded.space
    adapted = adapt(runtime, rows.images, embedded.framing, space.encoder, space.symmetry, plan.outside)
    return divergence.rectangle(runtime, divergence.sign(runtime, adapted, space), embedded.strips)


def _write_tile(pair: tuple[int, int], strips: Strips, store: MatrixStore) -> float:
    """Returns the sum of the tile and its mirror image."""
    i, j = pair
    rows, columns = strips.span(i), strips.span(j)
    values = store.read("divergence", rows, columns)
    if values is None or store.read("divergence", columns, rows) is None:
        values = divergence.between(strips.pieces[i], strips.pieces[j], i == j)
        store.write("divergence", rows, columns, values)
        if i != j:
            store.write("divergence", columns, rows, values.T)
    return float(values.sum(dtype=np.float64)) * (1 if i == j else 2)


def write_store(runtime: Runtime, pool: Pool, plan: Plan, store: MatrixStore, top_k: int | None) -> None:
    check_workers(runtime, pool.images, store.url)
    count = len(pool.images)
    top_k = top_k and max(1, min(top_k, count - 1))
    check_disk(
        store.url, count * ((12 * top_k if top_k else 4 * count) + vector_bytes(plan.settings)), "--top-k"
    )
    vectors = 2 * count * vector_bytes(plan.settings)  # the gallery is joined on the driver
    check_room(
        runtime,
        BASE_MEMORY + vectors + 24 * count * (top_k or 0),
        vectors + shortlist_bytes(count, top_k or 0),
    )
    embedded, catalogue = embed_all(runtime, pool, plan), pool.catalogue(())
    strips = embedded.strips
    store.prepare(fingerprint(strips, top_k), catalogue.names, strips.size, top_k)
    about = {}
    if top_k:
        for name, found in zip(
            ("neighbours", "divergence"), nearest_others(runtime, strips, top_k), strict=True
        ):
            store.write(name, slice(None), slice(None), found)
    else:
        total = sum(runtime.tiles("kernel-tiles", _write_tile, strips.upper_triangle(), strips, store))
        about = {"width": total / max(1, count * (count - 1)) / (plan.settings.gamma or STARTING_GAMMA)}
    gallery = Gallery(embedded.space, strips.joined(), np.arange(count), embedded.typicality, None)
    model_file.save(
        Model(plan.settings, (), embedded.framing, catalogue, plan.outside.backbone, gallery), store.gallery
    )
    store.finish(**about)
