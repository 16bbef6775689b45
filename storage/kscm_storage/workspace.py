"""The workspace: every task's result as one zarr array, under a hash of all that it depends on.

An array has a single chunk, written last and atomically, so its presence marks the task as done. A
checksum guards it. Two tasks that write the same array write the same bytes.
"""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import zarr
from cachetools import LRUCache
from zarr.codecs import Crc32cCodec

from kscm_storage import locations, records
from kscm_storage.errors import KSCMError
from kscm_storage.stores import file_sizes, open_store

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

FOLDER = "kscm-workspace"  # all that we write lies below it, whatever else the user's folder holds
CACHE_BYTES = 400 * 2**20

_recent: LRUCache[str, tuple[Any, int]] = LRUCache(CACHE_BYTES, getsizeof=lambda entry: entry[1])
_lock = threading.Lock()
# What zarr and msgspec raise for metadata or a chunk that is missing, cut short or altered.
_DAMAGE = (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError, OverflowError)


class DamagedWorkError(KSCMError):
    """A result that was there has gone or changed. Running its stage again restores it."""


class Readable(Protocol[T_co]):
    @property
    def key(self) -> str: ...

    def read(self) -> T_co: ...


class Held(Generic[T]):
    """A result that stays in this process."""

    def __init__(self, value: T) -> None:
        self.value = value

    @property
    def key(self) -> str:
        return records.fingerprint(self.value)

    def read(self) -> T:
        return self.value


class Piece(Generic[T]):
    """A stored result. Its key is the digest of its content, so what is built on it cannot go stale."""

    def __init__(self, url: str, kind: type[T], key: str) -> None:
        self.url, self.kind, self.key = url, kind, key

    def read(self) -> T:
        with _lock:
            cached = _recent.get(self.key)
        if cached is not None:
            return cached[0]  # type: ignore[no-any-return]
        data = _load(self.url)
        if data is None or records.digest(data) != self.key:
            raise DamagedWorkError(f"{self.url} is missing or damaged")
        value = records.decode(data, self.kind)
        _remember(self.key, value, len(data))
        return value


class Workspace:
    def __init__(self, url: str) -> None:
        self.url = locations.join(url, FOLDER)

    def ensure(self, stage: str, key: str, kind: type[T], compute: Callable[[], T]) -> Piece[T]:
        """The stored result if it is whole; otherwise compute and store it."""
        url = locations.join(self.url, f"{stage}/{key}")
        if (data := _load(url)) is not None:
            return Piece(url, kind, records.digest(data))
        value = compute()
        encoded = records.encode(value)
        _store(url, np.frombuffer(encoded, np.uint8))
        piece = Piece(url, kind, records.digest(encoded))
        _remember(piece.key, value, len(encoded))
        return piece

    def exists(self) -> bool:
        return bool(locations.is_folder(self.url))

    def progress(self) -> dict[str, dict[str, int]]:
        """For each stage, the finished tasks and their bytes."""
        tasks: Counter[str] = Counter()
        sizes: Counter[str] = Counter()
        for path, size in file_sizes(self.url).items():
            *_, stage, _, name = path.split("/")
            if name == "c.0":
                tasks[stage] += 1
                sizes[stage] += size
        return {stage: {"tasks": tasks[stage], "bytes": sizes[stage]} for stage in sorted(tasks)}


def forget_cached() -> None:
    with _lock:
        _recent.clear()


def _remember(key: str, value: object, size: int) -> None:
    if size <= CACHE_BYTES:
        with _lock:
            _recent[key] = value, size


def _load(url: str) -> np.ndarray | None:
    if not locations.is_url(url) and not locations.is_folder(url):
        return None
    try:
        data = np.asarray(zarr.open_array(open_store(url, read_only=True), mode="r", zarr_format=3)[:])
    except _DAMAGE:
        return None
    return data if data[:1].any() else None  # a missing chunk reads as zeros, and no record starts with one


def _store(url: str, data: np.ndarray) -> None:
    def create(overwrite: bool) -> zarr.Array[Any]:
        return zarr.create_array(
            open_store(url),
            shape=data.shape,
            chunks=data.shape,
            dtype=np.uint8,
            compressors=Crc32cCodec(),
            chunk_key_encoding={"name": "default", "separator": "."},
            overwrite=overwrite,
            config={"write_empty_chunks": True},
        )

    try:
        create(overwrite=False)[:] = data
    except _DAMAGE:
        # Something is there. Another run may be writing it too, so delete it only if writing fails.
        with suppress(*_DAMAGE):
            zarr.open_array(open_store(url), mode="r+", zarr_format=3)[:] = data
        if not np.array_equal(_load(url), data):  # type: ignore[arg-type]
            create(overwrite=True)[:] = data
