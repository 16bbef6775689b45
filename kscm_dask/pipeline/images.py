"""An image as tasks pass it around: where it is, and once it has been read, what it holds."""

import copy
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeVar

import numpy as np
from cachetools import LRUCache

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.errors import ImageError, KSCMError
from kscm_dask.images.framing import Frame, Framing, open_frame
from kscm_storage import records
from kscm_storage.sources import Source, read_bytes
from kscm_storage.workspace import Readable

T = TypeVar("T")

SMALL_FILE = 2**18  # bytes; a task holds such files between hashing and decoding, and reads others twice
LARGEST_BATCH = 128

# Training opens an image in up to five stages, and decoding a large photo costs more than all of them.
_frames: LRUCache[tuple[str, object, int], Frame] = LRUCache(150 * 2**20, lambda frame: frame.pixels.nbytes)
_lock = threading.Lock()


class Image:
    """Not a dataclass: fingerprints see `key` alone, so moving or relabelling a file keeps its work."""

    __slots__ = ("content", "described", "error", "key", "look", "source")

    def __init__(self, source: Source, content: bytes | np.ndarray | None = None) -> None:
        self.source = source
        self.content = content
        self.key = ""  # the digest of the file
        self.look = ""  # the digest of its pixels
        self.error = ""
        self.described: tuple[Readable[tuple[dict[str, Floats], ...]], int] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        # Four times faster than the default, which counts in a graph of a million images.
        source = self.source
        fields = source.url, source.name, source.relative, source.label, source.group
        return _restore, (fields, self.content, self.key, self.look, self.error, self.described)

    def but(self, **changes: object) -> "Image":
        changed = copy.copy(self)
        for name, value in changes.items():
            setattr(changed, name, value)
        return changed

    def hashed(self) -> "Image":
        """With its key, or with the error that reading it gave."""
        try:
            data = self._fetch()
        except KSCMError as error:
            return self.but(key=str(error), error=str(error))
        small = isinstance(data, np.ndarray) or len(data) <= SMALL_FILE
        return self.but(key=_digest(data), content=data if small else None)

    def data(self) -> bytes | np.ndarray:
        if self.error:
            raise ImageError(self.error)
        if self.content is not None:
            return self.content
        try:
            data = self._fetch()
        except KSCMError as error:
            raise KSCMError(f"{self.source.name}: {error}") from error
        if self.key and _digest(data) != self.key:
            raise KSCMError(f"{self.source.name} changed during the run; run the command again")
        return data

    def frame(self, framing: Framing, keep: bool = True) -> Frame:
        entry = self.key, framing.reading, framing.cap
        with _lock:
            frame = _frames.get(entry)
        if frame is None:
            frame = open_frame(self.data(), framing)
            if keep and self.key and self.source.url:  # an array's frame may share the user's memory
                with _lock:
                    _frames[entry] = frame
        return frame

    def working(self, framing: Framing) -> Pixels:
        """For an image that has passed the check, so a failure ends the run and must name it."""
        try:
            return self.frame(framing).working(framing.side)
        except ImageError as error:
            raise KSCMError(f"{self.source.name}: {error}") from error

    def look_under(self, framing: Framing, frame: Frame) -> str:
        """The same whatever scale a set has given to deep samples. `frame` is that of `framing`."""
        if framing.reading.ranges:
            frame = self.frame(replace(framing, reading=replace(framing.reading, ranges=())), keep=False)
        return records.fingerprint(frame.pixels)

    def rng(self, seed: int, purpose: int) -> np.random.Generator:
        return np.random.default_rng([seed, purpose, int(self.look, 16)])

    def _fetch(self) -> bytes | np.ndarray:
        return read_bytes(self.source.url) if self.content is None else self.content


def _restore(fields: tuple[str, str, str, str | None, str | None], *state: object) -> Image:
    image = Image(Source(*fields))
    for name, value in zip(("content", "key", "look", "error", "described"), state, strict=True):
        setattr(image, name, value)
    return image


def _digest(data: bytes | np.ndarray) -> str:
    return records.fingerprint(data) if isinstance(data, np.ndarray) else records.digest(data)


def forget_frames() -> None:
    with _lock:
        _frames.clear()


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def batches(items: Sequence[T], largest: int = LARGEST_BATCH) -> list[list[T]]:
    """Evenly sized, and enough to keep a few cores busy. The number of workers has no say."""
    count = 4 * -(-len(items) // (4 * largest)) if len(items) > 64 else 4
    return list(batched(items, max(1, -(-len(items) // count))))
