"""Cutting work into batches."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

LARGEST_BATCH = 128
CORES = 64


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield lists of `size` items; the last may be shorter."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def batches(items: Sequence[T], largest: int = LARGEST_BATCH, least: int = 1) -> list[list[T]]:
    """Cut items into even batches: one for each of 64 cores, or for each in every round that they take.

    A task that is slow to start asks for batches of at `least` some size, though a few items still make
    four. The number of workers has no say, so results and stored work do not depend on it.
    """
    count = CORES * -(-len(items) // (CORES * largest))
    count = min(count, 4 * max(1, len(items) // (4 * least)))
    return list(batched(items, max(1, -(-len(items) // max(1, count)))))
