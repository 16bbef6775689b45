"""Cutting work into batches."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

LARGEST_BATCH = 128


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield lists of `size` items; the last may be shorter."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def batches(items: Sequence[T], largest: int = LARGEST_BATCH) -> list[list[T]]:
    """Cut items into even batches, enough to keep a few cores busy. The number of workers has no say."""
    count = 4 * -(-len(items) // (4 * largest)) if len(items) > 64 else 4
    return list(batched(items, max(1, -(-len(items) // count))))
