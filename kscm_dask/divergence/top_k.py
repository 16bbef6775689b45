"""The least entries of each row of a matrix that arrives in pieces.

An entry's key holds the bits of its value, which sort as it does, and then its column. So equal values keep
the order of their columns, and pieces merge by their keys alone.
"""

from collections.abc import Iterable

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints

NO_ENTRY = np.iinfo(np.int64).max  # the key that pads a shortlist


def shortlist(values: Floats, first_column: int, k: int) -> Ints:
    """Find the keys of each row's k least entries, in no order. `values` are float32, and not negative."""
    keys = np.left_shift(values.view(np.int32), 32, dtype=np.int64, order="C")
    keys |= np.arange(first_column, first_column + values.shape[1])
    return _least(keys, k)


def _least(keys: Ints, k: int) -> Ints:
    return np.partition(keys, k - 1, axis=1)[:, :k].copy() if k < keys.shape[1] else keys


def merge(shortlists: Iterable[Ints], k: int) -> tuple[Ints, Floats]:
    """Merge shortlists into the columns and values of each row's k least entries, the least first."""
    remaining = iter(shortlists)
    best = next(remaining)
    for keys in remaining:
        best = _least(np.hstack([best, keys]), k)
    best = np.sort(best, axis=1)
    return best & 0xFFFFFFFF, (best >> 32).astype(np.int32).view(np.float32)
