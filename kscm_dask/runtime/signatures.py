"""Signatures as the columns of a row store."""

from dataclasses import dataclass

import numpy as np

from kscm_dask.divergence.tile import Signatures
from kscm_dask.divergence.vectors import Vectors
from kscm_storage.row_store import Column, RowStore


@dataclass(frozen=True)
class SignatureStore:
    """The signatures of many images in the workspace, with one chunk for each strip of tiles."""

    rows: RowStore
    edges: tuple[int, ...]  # of the vectors' terms

    def __len__(self) -> int:
        return len(self.rows)

    def strip(self, index: int) -> Signatures:
        """Read one chunk."""
        return self._from_columns({name: self.rows.chunk(name, index) for name in self.rows.columns})

    def read(self) -> Signatures:
        """Read all rows."""
        return self._from_columns({name: self.rows.take(name) for name in self.rows.columns})

    def _from_columns(self, columns: dict[str, np.ndarray]) -> Signatures:
        vectors = Vectors(columns["values"], columns["scales"], self.edges)
        return Signatures(vectors, columns["ignored"], columns["own"])


def as_columns(signatures: Signatures) -> dict[str, np.ndarray]:
    """Split signatures into the arrays that a `SignatureStore` holds."""
    return {
        "values": signatures.vectors.values,
        "scales": signatures.vectors.scales,
        "ignored": signatures.ignored,
        "own": signatures.own,
    }


def columns_like(signatures: Signatures) -> dict[str, Column]:
    """Declare the columns for signatures such as these."""
    return {name: Column(array.dtype.name, array.shape[1:]) for name, array in as_columns(signatures).items()}
