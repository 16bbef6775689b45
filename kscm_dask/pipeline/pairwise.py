"""The matrix of divergences, as one Dask array: computed, stored, or reduced to each row's nearest.

No task holds more than two strips of signatures.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.batching import batched
from kscm_dask.divergence import top_k, vectors
from kscm_dask.divergence.space import AnyDivergence, Space
from kscm_dask.divergence.tile import Signatures
from kscm_dask.pipeline.embed import VectorStore
from kscm_dask.runtime.graphs import TILES
from kscm_dask.runtime.handles import Handle
from kscm_dask.runtime.runtime import Columns, Runtime, work_key
from kscm_dask.runtime.signatures import SignatureStore, as_columns, columns_like
from kscm_storage.chunked import ChunkedArray

if TYPE_CHECKING:
    from dask.array import Array

LARGEST_TILE = 1024


def tile_size(count: int) -> int:
    """Choose the rows of a tile, so that strips are even and there are tiles for many cores."""
    # 11 strips make 66 tiles. Below 128 rows, reading a strip would cost as much as multiplying it.
    strips = max(-(-count // LARGEST_TILE), min(11, count // 128), 1)
    return -(-count // strips)


def _sign(rows: Sequence[int], plain: VectorStore, divergence: Handle[AnyDivergence]) -> Columns:
    return as_columns(divergence.read().sign(plain.take(np.array(rows))))


def sign(runtime: Runtime, plain: VectorStore, space: Space, rows: Ints | None = None) -> SignatureStore:
    """Weight and project some of the vectors, or all, and store them in strips."""
    chosen = range(len(plain)) if rows is None else rows.tolist()
    blank = [np.zeros((1, length), np.float32) for length in np.diff(plain.edges)]
    columns = columns_like(space.divergence.sign(vectors.pack(blank, space.divergence.levels)))
    strips, divergence = list(batched(chosen, tile_size(len(chosen)))), runtime.share(space.divergence)
    return SignatureStore(
        runtime.rows("project-vectors", columns, _sign, strips, plain, divergence), plain.edges
    )


def store_signatures(runtime: Runtime, strips: Sequence[Signatures]) -> SignatureStore:
    """Copy a gallery's strips to the workspace."""
    count, columns = sum(map(len, strips)), columns_like(strips[0])
    rows = runtime.workspace.rows("shared", work_key(strips), count, len(strips[0]), columns)
    for name, array in rows.arrays.items():
        array.create()
        for index, strip in enumerate(strips):
            array.write((index,), as_columns(strip)[name])
    return SignatureStore(rows, strips[0].vectors.edges)


def _in_workspace(runtime: Runtime, name: str, array: "Array", *depends_on: object) -> ChunkedArray:
    key, chunks = work_key(name, *depends_on), tuple(sizes[0] for sizes in array.chunks)
    stored = runtime.workspace.matrix(TILES, key, name, array.dtype.name, array.shape, chunks)
    runtime.store(TILES, array, stored)
    return stored


def store_matrix(runtime: Runtime, a: SignatureStore, b: SignatureStore | None, space: Space) -> ChunkedArray:
    """Compute the tiles of the matrix that the workspace lacks."""
    return _in_workspace(runtime, "divergence", runtime.pairwise(a, b, space.unfitted().divergence), a, b)


def gather(runtime: Runtime, stored: ChunkedArray) -> Floats:
    """Read a whole stored matrix on the driver."""
    matrix = np.empty(stored.shape, np.float32)
    runtime.map_on_driver(lambda at: np.copyto(matrix[stored.region(at)], stored.read(at)), stored.indices())
    return matrix


def compute_matrix(runtime: Runtime, a: SignatureStore, b: SignatureStore | None, space: Space) -> Floats:
    """Compute the whole matrix, keep it in the workspace, and gather it on the driver."""
    return gather(runtime, store_matrix(runtime, a, b, space))


def _least_of_strip(strip: int, matrix: ChunkedArray, k: int) -> tuple[Ints, Floats]:
    starts = enumerate(range(0, matrix.shape[1], matrix.chunks[1]))
    return top_k.merge((top_k.shortlist(matrix.read((strip, at)), start, k) for at, start in starts), k)


def nearest_columns(runtime: Runtime, matrix: ChunkedArray, k: int) -> tuple[Ints, Floats]:
    """Find each row's k least columns of a stored matrix, and their divergences."""
    strips = range(-(-matrix.shape[0] // matrix.chunks[0]))
    columns, divergences = zip(
        *runtime.map("find-neighbours", _least_of_strip, strips, matrix, k), strict=True
    )
    return np.concatenate(columns), np.concatenate(divergences)


def _shortlist(tile: Floats, size: int, k: int, block_id: tuple[int, int]) -> Ints:
    if block_id[0] == block_id[1]:  # an image is not its own neighbour
        tile = np.where(np.eye(len(tile), dtype=bool), np.float32(np.inf), tile)
    keys = top_k.shortlist(tile, block_id[1] * size, k)
    return np.pad(keys, ((0, 0), (0, k - keys.shape[1])), constant_values=top_k.NO_ENTRY)


def _merge(strip: int, shortlists: ChunkedArray, k: int) -> tuple[Ints, Floats]:
    tiles = range(shortlists.shape[1] // shortlists.chunks[1])
    return top_k.merge((shortlists.read((strip, column)) for column in tiles), k)


def nearest_others(runtime: Runtime, signatures: SignatureStore, space: Space, k: int) -> tuple[Ints, Floats]:
    """Find each row's k nearest other rows and their divergences, without ever holding the matrix."""
    matrix, size = runtime.pairwise(signatures, None, space.unfitted().divergence), signatures.rows.size
    strips, kept = matrix.chunks[0], min(k, size)
    chunks = strips, (kept,) * len(strips)
    best = matrix.map_blocks(_shortlist, size, kept, chunks=chunks, meta=np.empty((0, 0), np.int64))
    shortlists = _in_workspace(runtime, "shortlists", best, signatures, kept)
    rows, divergences = zip(
        *runtime.map("find-neighbours", _merge, range(len(strips)), shortlists, k), strict=True
    )
    return np.concatenate(rows), np.concatenate(divergences)


def shortlist_bytes(count: int, k: int) -> int:
    """Estimate what `nearest_others` stores in the workspace."""
    return 8 * min(k, LARGEST_TILE) * count * (count // LARGEST_TILE + 1)
