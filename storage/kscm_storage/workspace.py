"""The workspace: every task's result as one zarr array, under a hash of all that it depends on.

An array has a single chunk of bytes: the record, then its digest. The chunk is written last and
atomically, so a whole one marks the task as done. Two tasks that write the same array write the same bytes.

The two files are written directly. zarr's API would send every thread's bytes through one event loop,
and ask an object store several questions about metadata for each.
"""

import json
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakValueDictionary

from cachetools import LRUCache

from kscm_storage import file_names, locations, outputs, records
from kscm_storage.errors import KSCMError
from kscm_storage.stores import file_sizes

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

FOLDER = file_names.WORKSPACE  # all that we write lies below it, whatever else the user's folder holds
CHUNK = "c.0"
CACHE_BYTES = 400 * 2**20
DIGEST_BYTES = len(records.digest(b""))

_recent: LRUCache[str, tuple[Any, int]] = LRUCache(CACHE_BYTES, getsizeof=lambda entry: entry[1])
_lock = threading.Lock()
_lent: WeakValueDictionary[int, "Held[Any]"] = WeakValueDictionary()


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
        self._key = ""

    @property
    def key(self) -> str:
        self._key = self._key or records.fingerprint(self.value)
        return self._key

    def read(self) -> T:
        return self.value


class Lent(Held[T]):
    """For workers that are threads of this process: it pickles as a reference, good while it lives."""

    def __init__(self, value: T) -> None:
        super().__init__(value)
        _lent[id(self)] = self

    def __reduce__(self) -> tuple[object, ...]:
        return _borrow, (id(self),)


def _borrow(identity: int) -> Held[Any]:
    return _lent[identity]


class Piece(Generic[T]):
    """A stored result. Its key is the digest of its content, so what is built on it cannot go stale."""

    def __init__(self, url: str, kind: type[T], key: str) -> None:
        self.url, self.kind, self.key = url, kind, key

    def read(self) -> T:
        with _lock:
            cached = _recent.get(self.key)
        if cached is not None:
            return cached[0]  # type: ignore[no-any-return]
        found = _load(self.url)
        if found is None or found[1] != self.key:
            raise DamagedWorkError(f"{self.url} is missing or damaged")
        value = records.decode(found[0], self.kind)
        _remember(self.key, value, len(found[0]))
        return value


class Workspace:
    def __init__(self, url: str) -> None:
        self.url = locations.join(url, FOLDER)

    def ensure(self, stage: str, key: str, kind: type[T], compute: Callable[[], T]) -> Piece[T]:
        """The stored result if it is whole; otherwise compute and store it."""
        url = locations.join(self.url, f"{stage}/{key}")
        if (found := _load(url)) is not None:
            return Piece(url, kind, found[1])
        value = compute()
        encoded = records.encode(value)
        piece = Piece(url, kind, records.digest(encoded))
        encoded += piece.key.encode()
        _store(url, encoded)
        _remember(piece.key, value, len(encoded))
        return piece

    def exists(self) -> bool:
        return bool(locations.is_folder(self.url))

    def progress(self) -> dict[str, dict[str, int]]:
        """For each stage, the finished tasks and their bytes."""
        tasks: Counter[str] = Counter()
        sizes: Counter[str] = Counter()
        for path, size in file_sizes(self.url).items():
            if path.endswith(f"/{CHUNK}"):
                stage = path.split("/")[-3]
                tasks[stage] += 1
                sizes[stage] += size
        return {stage: {"tasks": tasks[stage], "bytes": sizes[stage]} for stage in sorted(tasks)}


def read_once(result: Readable[T]) -> T:
    """For a result that nothing will ask for again. A stream of them would fill the cache."""
    value = result.read()
    with _lock:
        _recent.pop(result.key, None)
    return value


def forget_cached() -> None:
    with _lock:
        _recent.clear()


def _remember(key: str, value: object, size: int) -> None:
    if size <= CACHE_BYTES:
        with _lock:
            _recent[key] = value, size


def _load(url: str) -> tuple[memoryview, str] | None:
    """The record and its digest, unless the chunk is missing, cut short or altered."""
    try:
        chunk = memoryview(locations.read_bytes(locations.join(url, CHUNK)))
    except KSCMError:
        return None
    record = chunk[:-DIGEST_BYTES]
    digest = records.digest(record)
    return (record, digest) if chunk[-DIGEST_BYTES:] == digest.encode() else None


def _store(url: str, chunk: bytearray) -> None:
    metadata = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [len(chunk)],
        "data_type": "uint8",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [len(chunk)]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": 0,
        "codecs": [{"name": "bytes"}],
    }
    outputs.write_bytes(locations.join(url, "zarr.json"), json.dumps(metadata).encode())
    outputs.write_bytes(locations.join(url, CHUNK), chunk)
