"""A table of typed zarr arrays with one row for each image, and one chunk for each batch."""

from collections.abc import Mapping
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from kscm_storage import locations
from kscm_storage.chunked import ChunkedArray


class Column(NamedTuple):
    """The type and the shape of one row's entry."""

    dtype: str
    shape: tuple[int, ...] = ()


class RowStore:
    """Arrays of `count` rows each, in chunks of `size` rows, under one folder.

    Its `key` is the hash of all that its content depends on.
    """

    def __init__(self, url: str, key: str, count: int, size: int, columns: Mapping[str, Column]) -> None:
        self.key, self.count, self.size, self.columns = key, count, size, dict(columns)
        self.arrays = {
            name: ChunkedArray(locations.join(url, name), dtype, (count, *shape), (size, *shape))
            for name, (dtype, shape) in columns.items()
            if 0 not in shape  # zarr has no chunks of no size
        }

    def __len__(self) -> int:
        return self.count

    def sizes(self) -> tuple[int, ...]:
        """List the number of rows in each chunk."""
        return tuple(min(self.size, self.count - start) for start in range(0, self.count, self.size))

    def chunk(self, name: str, index: int) -> np.ndarray:
        """Return one chunk of a column, which the caller must not change."""
        if name in self.arrays:
            return self.arrays[name].read((index,))
        dtype, shape = self.columns[name]
        return np.empty((min(self.size, self.count - index * self.size), *shape), dtype)

    def take(self, name: str, rows: np.ndarray | None = None, part: slice | EllipsisType = ...) -> np.ndarray:
        """Copy some rows of a column, or all of them; and of each, a `part` of its entry."""
        rows = np.arange(self.count) if rows is None else rows
        dtype, shape = self.columns[name]
        taken = np.empty((len(rows), *np.empty((0, *shape))[:, part].shape[1:]), dtype)
        chunk_of, inside = np.divmod(rows, self.size)
        for index in np.unique(chunk_of).tolist():
            places = np.flatnonzero(chunk_of == index)
            taken[_run(places)] = self.chunk(name, index)[_run(inside[places]), part]
        return taken


def _run(rows: np.ndarray) -> np.ndarray | slice:
    """Consecutive rows become a slice, which needs no copy."""
    return slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows
