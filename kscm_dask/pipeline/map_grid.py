"""A finished map as the workspace holds it, and reading it a piece at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Ints, Pixels
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.images.raster import Georeference, Window
from kscm_dask.images.windows import inside, magnified
from kscm_storage.chunked import ChunkedArray, Index


def as_window(region: tuple[slice, ...]) -> Window:
    """Turn the slices of an array's first two axes into a window."""
    rows, columns = region[:2]
    return Window(rows.start, columns.start, rows.stop - rows.start, columns.stop - columns.start)


def read_window(array: ChunkedArray, window: Window) -> np.ndarray:
    """Read a window of an array's first two axes, from the chunks that it touches."""
    spans = zip(window[:2], window[2:], array.chunks, strict=False)
    rows, columns = (
        range(start // chunk, (start + length - 1) // chunk + 1) for start, length, chunk in spans
    )
    joined = np.vstack([np.hstack([array.read((row, column)) for column in columns]) for row in rows])
    return joined[inside(window, as_window(array.region((rows[0], columns[0]))))]


def pack(posteriors: Floats, labels: Pixels, valid: Bools) -> Pixels:
    """Put each block's probabilities, in 255ths, and then its detail × detail labels along the last axis."""
    rows, columns, _ = posteriors.shape
    detail = len(labels) // rows
    labels = np.where(valid, labels, np.uint8(UNLABELLED))
    by_block = labels.reshape(rows, detail, columns, detail).swapaxes(1, 2).reshape(rows, columns, -1)
    return np.dstack([np.rint(255 * posteriors).astype(np.uint8), by_block])


@dataclass(frozen=True)
class Piece:
    """One window of a map."""

    blocks: Window
    cells: Window
    packed: Pixels  # (rows, columns, states): probabilities in 255ths
    labels: Pixels  # of the cells
    has_data: Bools  # (rows, columns)

    def probabilities(self) -> Floats:
        """Return (states, rows, columns), with NaN for a block without data."""
        return np.where(self.has_data, np.moveaxis(self.packed, 2, 0) / np.float32(255), np.float32("nan"))


@dataclass(frozen=True)
class MapGrid:
    """Probabilities for blocks, and labels for the cells into which the blocks divide."""

    stored: ChunkedArray  # as `pack` lays it out
    names: tuple[str, ...]  # by label
    indices: Ints  # the label of each state
    block: float  # its side, in the raster's pixels
    detail: int  # cells along a block's side
    raster_size: tuple[int, int]
    raster_georeference: Georeference | None

    @property
    def cell(self) -> float:
        """The side of a label's cell, in the raster's pixels."""
        return self.block / self.detail

    @property
    def size(self) -> tuple[int, int]:
        """The rows and columns of cells. The last ones may reach beyond the raster."""
        rows, columns = (math.ceil(length / self.cell - 1e-6) for length in self.raster_size)
        return rows, columns

    def georeference(self, side: float) -> Georeference:
        """Place a grid of squares of `side` pixels on the ground or, failing that, in the raster's pixels."""
        base = self.raster_georeference or Georeference((1, 0, 0, 0, 1, 0), None)
        a, b, c, d, e, f = base.transform
        return replace(base, transform=(a * side, b * side, c, d * side, e * side, f))

    def pieces(self) -> Iterator[Piece]:
        """Read the windows, row by row."""
        return map(self._piece, self.stored.indices())

    def strips(self, height: int) -> Iterator[Pixels]:
        """Read the labels in strips of some height and the full width. The last may be lower."""
        held = np.empty((0, self.size[1]), np.uint8)
        for _, row in groupby(self.pieces(), lambda piece: piece.blocks.top):
            held = np.vstack([held, np.hstack([piece.labels for piece in row])])
            while len(held) >= height:
                yield held[:height]
                held = held[height:]
        if len(held):
            yield held

    def _piece(self, index: Index) -> Piece:
        blocks, chunk, states = (
            as_window(self.stored.region(index)),
            self.stored.read(index),
            len(self.indices),
        )
        top, left, height, width = magnified(blocks, self.detail)
        by_block = chunk[..., states:]
        labels = by_block.reshape(*blocks[2:], self.detail, self.detail).swapaxes(1, 2).reshape(height, width)
        labels = np.ascontiguousarray(labels[: self.size[0] - top, : self.size[1] - left])
        has_data = by_block.min(axis=2) != UNLABELLED
        return Piece(blocks, Window(top, left, *labels.shape), chunk[..., :states], labels, has_data)
