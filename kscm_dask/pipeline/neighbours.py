"""The nearest rows of a matrix of divergences, which is never held whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.divergence import tile
from kscm_dask.divergence.tile import Signatures
from kscm_dask.divergence.top_k import merge, shortlist
from kscm_dask.pipeline.divergence import LARGEST_TILE, Strips, between
from kscm_dask.runtime.runtime import Runtime, ensure
from kscm_storage.workspace import Readable, Workspace


@dataclass(frozen=True)
class Shortlists:
    """The best keys of one tile."""

    of_rows: Ints
    of_columns: Ints


def nearest(signatures: Signatures, strips: Strips, k: int) -> tuple[Ints, Floats]:
    """The k nearest rows of the strips and their divergences, nearest first."""
    tiles = (tile.divergences(signatures, piece.read()) for piece in strips.pieces)
    return merge((shortlist(each, strip * strips.size, k) for strip, each in enumerate(tiles)), k)


def _shortlists(
    job: tuple[Readable[Signatures], Readable[Signatures], int, int], k: int, workspace: Workspace | None
) -> Readable[Shortlists]:
    rows, columns, first_row, first_column = job

    def compute() -> Shortlists:
        values = between(rows, columns, first_row == first_column)
        if first_row == first_column:
            np.fill_diagonal(values, np.inf)
        return Shortlists(shortlist(values, first_column, k), shortlist(values.T, first_row, k))

    return ensure(workspace, "kernel-tiles", Shortlists, compute, job, k)


def _of_strip(tiles: Sequence[tuple[Readable[Shortlists], bool]], k: int) -> tuple[Ints, Floats]:
    return merge((each.read().of_rows if across else each.read().of_columns for each, across in tiles), k)


def shortlist_bytes(count: int, k: int) -> int:
    """What `nearest_others` stores in the workspace."""
    return 8 * min(k, LARGEST_TILE) * count * (count // LARGEST_TILE + 1)


def nearest_others(runtime: Runtime, strips: Strips, k: int) -> tuple[Ints, Floats]:
    """For every row, among the other rows. A tile of the upper triangle serves its rows and its columns."""
    pairs, count = strips.upper_triangle(), len(strips.pieces)
    jobs = [(strips.pieces[i], strips.pieces[j], i * strips.size, j * strips.size) for i, j in pairs]
    tiles = dict(
        zip(pairs, runtime.tiles("kernel-tiles", _shortlists, jobs, k, runtime.workspace), strict=True)
    )
    by_strip = [[(tiles[min(i, j), max(i, j)], i <= j) for j in range(count)] for i in range(count)]
    rows, divergences = zip(*runtime.map("find-neighbours", _of_strip, by_strip, k), strict=True)
    return np.concatenate(rows), np.concatenate(divergences)
