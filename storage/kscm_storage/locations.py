"""The same few operations on local paths, fsspec URLs and the members of archives.

An archive's members are named as if it were a folder: `photos.zip/beach/001.jpg`.
"""

import io
import os
import stat
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, NamedTuple

from cachetools import LRUCache, TTLCache, cached

from kscm_storage import archives, remote
from kscm_storage.errors import KSCMError
from kscm_storage.faults import DENIED, blaming_the_file, lasting_cause
from kscm_storage.remote import open_filesystem, remotely, storage_options
from kscm_storage.urls import decoded, file_name, is_absolute, is_url, is_web, join, locate, resolve, split

__all__ = [
    "Entry",
    "entries",
    "file_name",
    "holds_files",
    "identity",
    "is_absolute",
    "is_folder",
    "is_plain_file",
    "is_url",
    "is_web",
    "join",
    "locate",
    "open_binary",
    "open_filesystem",
    "read_bytes",
    "remotely",
    "resolve",
    "split",
    "storage_options",
    "version",
    "version_in_stat",
]

# Opening a named pipe would otherwise wait for a writer.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_opening = threading.Lock()  # so that threads which want the same archive index it once


class Entry(NamedTuple):
    name: str
    is_folder: bool


def is_folder(location: str) -> bool | None:
    """Whether a location is a folder. None if nothing is there, or a local folder above it is closed."""
    try:
        if inside := _in_archive(location):
            return inside[0].is_folder(inside[1])
        if not is_url(location):
            return None if "\0" in location else stat.S_ISDIR(os.stat(location).st_mode)  # noqa: PTH116
        if is_web(location):  # HTTP has no way to ask
            return location.endswith("/")
        return bool(remote.info(location)["type"] == "directory")
    except Exception as error:
        if (cause := lasting_cause(error)) is None:
            raise
        if cause == DENIED and is_url(location):
            raise KSCMError(f"{location}: permission denied; check the credentials") from None
        return None


def is_plain_file(location: str) -> bool:
    """Whether a file's name shows it to be local and in no archive, so that any process reads it alike."""
    return not is_url(location) and archives.SUFFIX.search(location) is None


def holds_files(location: str) -> bool:
    """Whether a location is a folder or an archive, so that `entries` can list it."""
    found = is_folder(location)
    return found is not None and (found or archives.SUFFIX.search(file_name(location)) is not None)


def entries(folder: str) -> list[Entry]:
    """List a folder or an archive, sorted. Links count as what they lead to, and a broken one as a file."""
    with blaming_the_file(f"{folder}: "):
        if inside := _in_archive(join(folder, "")):
            found = inside[0].entries(inside[1])
        elif is_url(folder):
            found = remote.entries(folder)
        else:
            with os.scandir(folder) as listed:
                found = {entry.name: _leads_to_folder(entry) for entry in listed}
    return sorted(map(Entry._make, found.items()))


def identity(folder: str) -> Hashable:
    """Give a value that is equal for two routes to one folder."""
    return folder.rstrip("/") if is_url(folder) else os.path.realpath(folder)


def version(url: str) -> Hashable:
    """Give a value that changes with a file's content, without reading it, or None if this is no file."""
    return _remote_version(url) if is_url(url) else _local_version(url)


def read_bytes(url: str, limit: int = -1) -> bytes:
    """Read a file, or its first `limit` bytes. A KSCMError gives the cause without the file's name."""
    with blaming_the_file():
        if inside := _in_archive(url):
            return inside[0].read(inside[1], limit)
        if is_url(url):
            return remote.read(url) if limit < 0 else remote.read(url, 0, limit)[:limit]
        with _open_local(url) as file:
            return file.read(limit)


@contextmanager
def open_binary(url: str) -> Iterator[BinaryIO]:
    """Open a file for reading and seeking, with the errors of `read_bytes`.

    A large remote file is fetched in ranges as it is read. An archive's member is held in memory.
    """

    def read_range(start: int, end: int) -> bytes:
        with blaming_the_file():
            return remote.read(url, start, end)

    file: BinaryIO
    with blaming_the_file():
        if inside := _in_archive(url):
            file = io.BytesIO(inside[0].read(inside[1]))
        else:
            file = remote.open_seekable(url, read_range) if is_url(url) else _open_local(url)
    with file:
        yield file


def _open_local(path: str) -> BinaryIO:
    if "\0" in path:
        raise FileNotFoundError
    file = open(path, "rb", opener=lambda name, _: os.open(name, _READ_FLAGS))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise KSCMError("not a regular file")
    return file


def _leads_to_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself, or into a forbidden folder
        return False


def _in_archive(location: str) -> tuple[archives.Archive, str] | None:
    """Find the archive that a location lies in, if any, and the member's name."""
    for suffix in archives.SUFFIX.finditer(location):
        url, member = location[: suffix.end()], location[suffix.end() :]
        if member and (found := version(url)):
            with _opening:
                archive = _open_archive(url, found, os.getpid())
            if isinstance(archive, str):
                raise KSCMError(f"{url}: {archive}")
            return archive, decoded(url, member.strip("/"))
    return None


def _local_version(path: str) -> Hashable:
    """Give a value that changes with a file's content, or None if this is no file."""
    try:
        return version_in_stat(os.stat(path))  # noqa: PTH116
    except OSError, ValueError:
        return None


def version_in_stat(about: os.stat_result) -> Hashable:
    """Pick, from what the system says of a file, all that changes with its content."""
    return (about.st_ino, about.st_size, about.st_mtime_ns) if stat.S_ISREG(about.st_mode) else None


@cached(TTLCache(64, ttl=5), lock=threading.Lock())
def _remote_version(url: str) -> Hashable:
    """Do as `_local_version`, without a request for every member."""
    try:
        about = remote.info(url)
    except Exception as error:
        if lasting_cause(error) is None:
            raise
        return None
    if about["type"] != "file" or about.get("mimetype") == "text/html":
        return None
    return remote.version_in(about)


@cached(LRUCache(64))
def _open_archive(url: str, version: Hashable, process: int) -> archives.Archive | str:
    """Open an archive once for each version and process, or say why it cannot be read."""
    with remote.downloaded(url) if is_url(url) else nullcontext(Path(url)) as path:
        try:
            return archives.Archive(path)
        except KSCMError as error:
            return str(error)  # kept too, or each member would decompress the archive again
