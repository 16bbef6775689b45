"""Cutting work into batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from queue import Queue
from threading import Thread
from typing import Any

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]  # as `map`, perhaps on many cores

LARGEST_BATCH = 128
CORES = 64


def batched[T](items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield lists of `size` items; the last may be shorter."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def batches[T](items: Sequence[T], largest: int = LARGEST_BATCH, least: int = 1) -> list[list[T]]:
    """Cut items into even batches: one for each of 64 cores, or for each in every round that they take.

    A task that is slow to start asks for batches of at `least` some size, though a few items still make
    four. The number of workers has no say, so results and stored work do not depend on it.
    """
    count = CORES * -(-len(items) // (CORES * largest))
    count = min(count, 4 * max(1, len(items) // (4 * least)))
    return list(batched(items, max(1, -(-len(items) // max(1, count)))))


def as_they_come[T](items: Iterable[T], most: int) -> Iterator[list[T]]:
    """Yield lists of the items that a slow source has given so far, without waiting to fill a list."""
    waiting: Queue[T | BaseException] = Queue(most)

    def read() -> None:
        try:
            for item in items:
                waiting.put(item)
            waiting.put(StopIteration())
        except Exception as error:
            waiting.put(error)

    Thread(target=read, daemon=True).start()  # it may never end, if the source is a pipe
    while True:
        taken = [waiting.get(), *(waiting.get() for _ in range(waiting.qsize()))]
        if ready := [item for item in taken if not isinstance(item, BaseException)]:
            yield ready
        if isinstance(end := taken[-1], StopIteration):
            return
        if isinstance(end, BaseException):
            raise end
