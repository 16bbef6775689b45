"""Reading from web servers and object stores through fsspec, and waiting out their outages."""

import errno
import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from kscm_storage import urls
from kscm_storage.errors import KSCMError
from kscm_storage.faults import http_status, is_remote, minding_space, patiently

_FIRST_BLOCK = 2**22  # bytes; most images come whole with the first request
_BLOCK = 2**18


def storage_options(url: str) -> dict[str, Any]:
    """The options with which to open a URL's file system."""
    # Otherwise s3fs asks for a file's size before each read, and may take it from a stale listing.
    return {"max_concurrency": 1} if url.startswith(("s3://", "s3a://")) and not urls.is_chain(url) else {}


def open_filesystem(url: str) -> tuple[Any, str]:
    """Give a URL's fsspec file system, and its path there."""
    import fsspec

    head, colons, tail = url.partition("::")
    if urls.is_chain(url) or "://" not in head:  # otherwise the colons are part of a name
        head, colons, tail = url, "", ""
    own_retries = {"retries": 0} if urls.is_web(url) and not urls.is_chain(url) else {}  # `patiently` waits
    try:
        filesystem, path = fsspec.url_to_fs(head, **storage_options(url), **own_retries)
    except (ImportError, ValueError) as error:
        raise KSCMError(f"cannot open {url.partition(':')[0]} URLs: {error}") from error
    return filesystem, path + colons + tail


def remotely[T](url: str, operation: Callable[[Any, str], T]) -> T:
    """Call `operation(filesystem, path)`, again and again during an outage."""
    return patiently(url, lambda: operation(*open_filesystem(url)))


def info(url: str) -> dict[str, Any]:
    """Ask the store for a file's or folder's present type and size."""

    def ask(filesystem: Any, path: str) -> dict[str, Any]:
        filesystem.invalidate_cache(path)  # other processes write there too
        try:
            return dict(filesystem.info(path))
        except FileNotFoundError as error:
            if urls.is_web(url) and error.__cause__ and is_remote(error.__cause__):
                raise error.__cause__ from None  # fsspec calls every HTTP fault a missing file here
            raise

    return remotely(url, ask)


def version_in(about: dict[str, Any]) -> tuple[str, ...]:
    """Pick, from what a store says of a file, all that changes with its content."""
    return tuple(str(about.get(key)) for key in ("size", "ETag", "etag", "mtime", "Last-Modified", "created"))


def entries(url: str) -> dict[str, bool]:
    """List a folder: for each name in it, whether that is a folder."""

    def ask(filesystem: Any, path: str) -> dict[str, bool]:
        filesystem.invalidate_cache(path)
        inside, found = f"{path.strip('/')}/".lstrip("/"), {}
        for item in filesystem.ls(path, detail=True):
            name = f"{item['name'].strip('/')}/".removeprefix(inside).removeprefix("./").rstrip("/")
            # A web page also links to other pages, and to itself in another order.
            is_link = urls.is_web(url) and (name in (".", "..") or any(mark in name for mark in "/?#"))
            if name and not is_link:  # S3 marks a folder with an empty object of its name
                found[urls.decoded(url, name.rpartition("/")[2])] = item["type"] == "directory"
        return found

    return remotely(url, ask)


def read(url: str, start: int | None = None, end: int | None = None) -> bytes:
    """Read a file, or a range of it. From 0, a web server that knows no ranges sends the whole file."""

    def ask(filesystem: Any, path: str) -> bytes:
        try:
            if start == 0 and end and urls.is_web(url):  # fsspec would throw the rest of that file away
                headers = {**filesystem.kwargs.get("headers", {}), "Range": f"bytes=0-{end - 1}"}
                return bytes(filesystem.cat_file(path, headers=headers))
            return bytes(filesystem.cat_file(path, start=start, end=end))
        except Exception as error:
            no_such_range = http_status(error) == 416 or getattr(error, "errno", None) == errno.EINVAL
            if end is not None and no_such_range and not filesystem.size(path):  # an empty file has none
                return b""
            raise

    return remotely(url, ask)


def open_seekable(url: str, read_range: Callable[[int, int], bytes]) -> BinaryIO:
    """Open a file that fetches what is read from it with `read_range(start, end)`."""
    first = read(url, 0, _FIRST_BLOCK)
    if len(first) != _FIRST_BLOCK:
        return io.BytesIO(first)
    size = info(url)["size"]
    if not size or size == len(first):
        return io.BytesIO(first if size else read(url))
    return io.BufferedReader(_RangedFile(first, size, read_range), _BLOCK)


@contextmanager
def downloaded(url: str) -> Iterator[Path]:
    """Give a temporary local copy of a file."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, "copy")
        with minding_space(folder):
            remotely(url, lambda filesystem, path: filesystem.get_file(path, str(copy)))
        yield copy


class _RangedFile(io.RawIOBase):
    """A remote file read by ranges. Unlike fsspec's own files, it outlasts an outage."""

    def __init__(self, first: bytes, size: int, read_range: Callable[[int, int], bytes]) -> None:
        self.first, self.size, self.read_range = first, size, read_range
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self.position, self.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "cannot seek before the start of a file")
        self.position = position
        return position

    def readinto(self, buffer: Any) -> int:
        content = self._take(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return self._take(self.size)

    def _take(self, count: int) -> bytes:
        end = min(self.position + count, self.size)
        content = self.first[self.position : end]
        if (start := self.position + len(content)) < end:
            content += self.read_range(start, end)
        self.position += len(content)
        return content
