"""Laying out a confusion matrix: which classes get a row and a column, and what the headers say."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from kscm_dask.compute.arrays import Ints

WHOLE = 60  # classes; a page and a sheet of A4 hold no more columns
WEAKEST = 40  # the rows of a larger matrix
NAME = 22  # characters of a header
START = 6  # of them are always the name's first


def rows_and_columns(confusion: Ints) -> tuple[list[int], list[int]]:
    """Pick all classes or, of too many, the weakest as rows, and also what they are taken for as columns."""
    tested = np.flatnonzero(confusion.any(axis=1))
    if len(confusion) <= WHOLE:
        return tested.tolist(), list(range(len(confusion)))
    recall = confusion.diagonal()[tested] / confusion.sum(axis=1)[tested]
    rows = np.sort(tested[np.argsort(recall, kind="stable")[:WEAKEST]])
    said = confusion[rows].sum(axis=0)
    said[rows] = 0
    others = np.argsort(-said, kind="stable")[: min(np.count_nonzero(said), WHOLE - len(rows))]
    return rows.tolist(), [*rows.tolist(), *np.sort(others).tolist()]


def _shared_start(a: str, b: str) -> int:
    return len(list(takewhile(bool, map(str.__eq__, a, b, strict=False))))


def short_names(names: Sequence[str]) -> list[str]:
    """Shorten long names around the place where each first differs from all others. No two end up alike."""

    def shortened(name: str) -> str:
        if len(name) <= NAME:
            return name
        shared = max((_shared_start(name, other) for other in names if other != name), default=0)
        if shared < NAME - START:
            return f"{name[: NAME - 1]}…"
        room = NAME - START - 1
        start = min(shared - 4, len(name) - room)
        rest = name[start:] if len(name) - start <= room else f"{name[start : start + room - 1]}…"
        return f"{name[:START]}…{rest}"

    short = [shortened(name) for name in names]
    uses = Counter(short)
    return [each if uses[each] == 1 else name for each, name in zip(short, names, strict=True)]
