"""Extracting each image's features and adapting a model to it. Only its vector leaves the task."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.batching import LARGEST_BATCH, batches
from kscm_dask.divergence.space import Embedded, Space, WorkingImage
from kscm_dask.divergence.vectors import Vectors
from kscm_dask.features.external import ExternalCues
from kscm_dask.features.typicality import MEASURES
from kscm_dask.images.framing import Framing
from kscm_dask.pipeline.degraded import DegradedRef
from kscm_dask.pipeline.external import opened
from kscm_dask.pipeline.images import ImageRef, spreading
from kscm_dask.runtime.runtime import Columns, Runtime
from kscm_storage.row_store import Column, RowStore

UNMIRRORED = "unmirrored_"  # starts the names of the columns that hold the vectors without mirror images
NETWORK_BATCH = 32
LEAST_BATCH = 8  # a task writes up to five files


class VectorStore:
    """Images' unweighted vectors in the workspace: `values`, their `scales`, and the `typicality`."""

    def __init__(self, rows: RowStore, space: Space) -> None:
        self.rows, self.key, self.edges = rows, rows.key, space.edges()
        self.unmirrored_edges = space.unmirrored().edges()
        self.first_parts = (0, *accumulate(len(term.lengths) for term in space.terms()))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints | None = None, term: int | None = None, unmirrored: bool = False) -> Vectors:
        """Copy the vectors of some rows, or of all; whole, or only one term of them."""
        first, last = (0, self.first_parts[-1]) if term is None else self.first_parts[term : term + 2]
        edges = (self.unmirrored_edges if unmirrored else self.edges)[first : last + 1]
        prefix = UNMIRRORED * unmirrored
        return Vectors(
            self.rows.take(f"{prefix}values", rows, slice(edges[0], edges[-1])),
            self.rows.take(f"{prefix}scales", rows, slice(first, last)),
            tuple(edge - edges[0] for edge in edges),
        )

    def typicality(self) -> Floats:
        return self.rows.take("typicality")


def _columns(space: Space, prefix: str = "") -> dict[str, Column]:
    edges = space.edges()
    return {
        f"{prefix}values": Column("int8" if space.divergence.levels else "float32", (edges[-1],)),
        f"{prefix}scales": Column("float32", (len(edges) - 1,)),
    }


def _as_columns(embedded: Embedded) -> Columns:
    columns: dict[str, np.ndarray] = {"typicality": embedded.typicality}
    for prefix, vectors in (("", embedded.vectors), (UNMIRRORED, embedded.unmirrored)):
        if vectors is not None:
            columns |= {f"{prefix}values": vectors.values, f"{prefix}scales": vectors.scales}
    return columns


def _embed(
    batch: list[ImageRef], framing: Framing, space: Space, external: ExternalCues, wanted: Sequence[str]
) -> Columns:
    both_ways = any(name.startswith(UNMIRRORED) for name in wanted)
    space = replace(space, symmetry="auto") if both_ways else space
    return _as_columns(space.embed(opened(batch, framing, external)))


def embed(
    runtime: Runtime,
    images: list[ImageRef],
    framing: Framing,
    space: Space,
    external: ExternalCues,
    also_unmirrored: Iterable[int] = (),
) -> VectorStore:
    """Compute and store every image's vector. Under the mirror, some rows can be `also_unmirrored`."""
    rows = list(also_unmirrored)
    optional = _columns(space.unmirrored(), UNMIRRORED) if rows else {}
    columns = _columns(space) | optional | {"typicality": Column("float64", (MEASURES,))}
    jobs = batches(images, NETWORK_BATCH if external.names else LARGEST_BATCH, LEAST_BATCH)
    shared = framing, space.unfitted(), external
    with spreading(runtime, images, external.names):
        stored = runtime.rows(
            "adapt-images", columns, _embed, jobs, *shared, optional=dict.fromkeys(optional, rows)
        )
    return VectorStore(stored, space)


def _embed_degraded(batch: list[DegradedRef], framing: Framing, space: Space, seed: int) -> Columns:
    return _as_columns(space.embed(WorkingImage(copy.working(framing, seed), {}) for copy in batch))


def embed_degraded(
    runtime: Runtime, copies: list[DegradedRef], framing: Framing, space: Space, seed: int
) -> VectorStore:
    """Compute the vectors of degraded copies, for the built-in cues alone."""
    space = replace(
        space, encoder=replace(space.encoder, references=space.encoder.references[:1], summaries=())
    )
    jobs = batches(copies, least=LEAST_BATCH)
    stored = runtime.rows("adapt-degraded", _columns(space), _embed_degraded, jobs, framing, space, seed)
    return VectorStore(stored, space)
