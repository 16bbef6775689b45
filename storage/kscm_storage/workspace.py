"""The workspace: every stage's results, under a hash of all that they depend on.

Rows and matrices are typed zarr arrays. A fitted model or other record is one file: its encoding, then its
digest. Files are written atomically, so a whole one marks its task as done.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

from kscm_storage import cache, file_names, locations, outputs, records
from kscm_storage.chunked import ChunkedArray
from kscm_storage.disk import files_below
from kscm_storage.errors import DamagedWorkError, KSCMError
from kscm_storage.row_store import Column, RowStore

FOLDER = file_names.WORKSPACE  # all that we write lies below it, whatever else the user's folder holds
RECORD = ".record"
DIGEST_BYTES = len(records.digest(b""))


class StoredRecord[T]:
    """A handle to a record. Its key is the digest of its content, so what is built on it cannot go stale."""

    def __init__(self, url: str, kind: type[T], key: str) -> None:
        self.url, self.kind, self.key = url, kind, key

    def read(self) -> T:
        """Fetch the record, which the caller must not change."""
        value: T | None = cache.recall(self.key)
        if value is None:
            found = _load(self.url)
            if found is None or found[1] != self.key:
                raise DamagedWorkError(f"{self.url} is missing or damaged")
            value = records.decode(found[0], self.kind)
            cache.keep(self.key, value, len(found[0]))
        return value


class Workspace:
    """The folder in which a run keeps its work."""

    def __init__(self, url: str) -> None:
        self.url = locations.join(url, FOLDER)

    def record[T](self, stage: str, key: str, kind: type[T], compute: Callable[[], T]) -> StoredRecord[T]:
        """Find a whole stored record, or else compute and store it."""
        url = self._record_url(stage, key)
        if (found := _load(url)) is not None:
            return StoredRecord(url, kind, found[1])
        digest, size = _store(url, value := compute())
        cache.keep(digest, value, size)
        return StoredRecord(url, kind, digest)

    def once[T](
        self, stage: str, key: str, kind: type[T], compute: Callable[[], T], is_final: Callable[[T], bool]
    ) -> T:
        """Find or compute a record that this run will not need again. Only a final one is stored."""
        url = self._record_url(stage, key)
        if (found := _load(url)) is not None:
            return records.decode(found[0], kind)
        if is_final(value := compute()):
            _store(url, value)
        return value

    def _record_url(self, stage: str, key: str) -> str:
        return locations.join(self.url, f"{stage}/{key}{RECORD}")

    def rows(self, stage: str, key: str, count: int, size: int, columns: Mapping[str, Column]) -> RowStore:
        """Name a table of `count` rows, in chunks of `size`. Nothing is written yet."""
        return RowStore(locations.join(self.url, f"{stage}/{key}"), key, count, size, columns)

    def matrix(
        self, stage: str, key: str, name: str, dtype: str, shape: tuple[int, ...], chunks: tuple[int, ...]
    ) -> ChunkedArray:
        """Name an array. Nothing is written yet."""
        return ChunkedArray(locations.join(self.url, f"{stage}/{key}/{name}"), dtype, shape, chunks)

    def exists(self) -> bool:
        return bool(locations.is_folder(self.url))

    def progress(self) -> dict[str, dict[str, int]]:
        """Count, for each stage, the finished tasks and their bytes."""
        tasks: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        sizes: Counter[str] = Counter()
        for path, (size, _) in files_below(self.url).items():
            stage, *below = path.rpartition(f"/{FOLDER}/")[2].split("/")  # KEY.record, or KEY/NAME/c.INDEX
            if not path.endswith(("zarr.json", outputs.SCRAP)) and below:
                index = below[-1].split(".")[1:] if len(below) > 1 else []
                tasks[stage].add((below[0], *(*index, "0")[:2]))  # a task writes a chunk of each column
                sizes[stage] += size
        return {stage: {"tasks": len(tasks[stage]), "bytes": sizes[stage]} for stage in sorted(tasks)}


def _store(url: str, record: object) -> tuple[str, int]:
    """Write a record, and return its digest and size."""
    encoded = records.encode(record, spare=DIGEST_BYTES).data
    encoded[-DIGEST_BYTES:] = (digest := records.digest(encoded[:-DIGEST_BYTES])).encode()
    outputs.write_bytes(url, encoded)
    return digest, len(encoded)


def _load(url: str) -> tuple[memoryview, str] | None:
    """Read a record and its digest, unless the file is missing, cut short or altered."""
    try:
        content = memoryview(locations.read_bytes(url))
    except KSCMError:
        return None
    record = content[:-DIGEST_BYTES]
    digest = records.digest(record)
    return (record, digest) if content[-DIGEST_BYTES:] == digest.encode() else None
