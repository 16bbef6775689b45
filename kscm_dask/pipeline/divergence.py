"""The matrix of divergences, tile by tile. No task holds more than two strips of signatures."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.divergence import tile
from kscm_dask.divergence.tile import Signatures
from kscm_dask.model.records import Space
from kscm_dask.pipeline.adapt import Rows, Selection, gather
from kscm_dask.runtime.runtime import Runtime, ensure
from kscm_storage.workspace import Readable, Workspace

LARGEST_TILE = 1024


@dataclass(frozen=True)
class Strips:
    """Signatures in consecutive pieces of `size` rows."""

    pieces: list[Readable[Signatures]]
    size: int
    count: int

    def span(self, strip: int) -> slice:
        return slice(strip * self.size, min(self.count, (strip + 1) * self.size))

    def upper_triangle(self) -> list[tuple[int, int]]:
        """The diagonal tiles, which take half the time, come last."""
        strips = range(len(self.pieces))
        return [(i, j) for i in strips for j in strips[i + 1 :]] + [(i, i) for i in strips]

    def joined(self) -> Signatures:
        return tile.stack([piece.read() for piece in self.pieces])


@dataclass(frozen=True)
class Tile:
    values: Floats


def tile_size(count: int, least_strips: int = 4) -> int:
    strips = max(-(-count // LARGEST_TILE), min(least_strips, count // 256), 1)
    return -(-count // strips)


def _sign(selection: Selection, space: Readable[Space]) -> Signatures:
    return tile.sign(gather(selection, space.read().symmetry), space.read().metric)


def sign(runtime: Runtime, adapted: Rows, space: Space, rows: Ints | None = None) -> Strips:
    rows = np.arange(len(adapted)) if rows is None else rows
    size = tile_size(len(rows))
    jobs = [adapted.select(rows[start : start + size]) for start in range(0, len(rows), size)]
    return Strips(
        runtime.stage("project-vectors", Signatures, _sign, jobs, runtime.share(space)), size, len(rows)
    )


def share_strips(runtime: Runtime, signatures: Signatures) -> Strips:
    size = tile_size(len(signatures), least_strips=1)
    parts = [signatures.take(slice(start, start + size)) for start in range(0, len(signatures), size)]
    return Strips([runtime.share(part) for part in parts], size, len(signatures))


def between(a: Readable[Signatures], b: Readable[Signatures], diagonal: bool) -> Floats:
    left = a.read()
    return tile.divergences(left, left if diagonal else b.read())


def against(signatures: Signatures, strips: Strips) -> Floats:
    return np.concatenate([tile.divergences(signatures, piece.read()) for piece in strips.pieces], axis=1)


def _stored_tile(
    job: tuple[Readable[Signatures], Readable[Signatures], bool], workspace: Workspace | None
) -> Readable[Tile]:
    return ensure(workspace, "kernel-tiles", Tile, lambda: Tile(between(*job)), job)


def _assemble(
    runtime: Runtime, rows: Strips, columns: Strips, pairs: list[tuple[int, int]], mirrored: bool
) -> Floats:
    jobs = [(rows.pieces[i], columns.pieces[j], mirrored and i == j) for i, j in pairs]
    tiles = runtime.tiles("kernel-tiles", _stored_tile, jobs, runtime.workspace)
    matrix = np.empty((rows.count, columns.count), np.float32)

    def place(index: int) -> None:
        (i, j), values = pairs[index], tiles[index].read().values
        matrix[rows.span(i), columns.span(j)] = values
        if mirrored and i != j:
            matrix[columns.span(j), rows.span(i)] = values.T

    runtime.map_on_driver(place, range(len(pairs)))
    return matrix


def square(runtime: Runtime, strips: Strips) -> Floats:
    """The whole matrix, on the driver."""
    return _assemble(runtime, strips, strips, strips.upper_triangle(), mirrored=True)


def rectangle(runtime: Runtime, rows: Strips, columns: Strips) -> Floats:
    return _assemble(
        runtime,
        rows,
        columns,
        list(product(range(len(rows.pieces)), range(len(columns.pieces)))),
        mirrored=False,
    )
