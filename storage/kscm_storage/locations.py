"""Local paths and fsspec URLs behind the same few operations.

Local names never pass through fsspec, which gives `[1]`, `*` and `::` meanings of its own.
"""

import errno
import os
import posixpath
import re
import stat
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from kscm_storage.errors import KSCMError
from kscm_storage.faults import patiently

T = TypeVar("T")

_URL = re.compile(r"(?:[a-zA-Z][\w+.-]+::)*[a-zA-Z][\w+.-]+://")
_PASSWORD = re.compile(r"://[^/@]*:[^/]*@")
_SIGNATURE = re.compile(r"[?&](?:[\w-]*(?:signature|token|credential|secret|key)|sig)=", re.IGNORECASE)
# Faults that another try will not mend. Any other error is the network's or the disk's, and propagates.
_CAUSES: dict[type[OSError], str] = {
    FileNotFoundError: "no such file or folder",
    NotADirectoryError: "no such file or folder",
    IsADirectoryError: "a folder, not a file",
    PermissionError: "permission denied",
}
_LOCAL_CAUSES = {
    errno.ELOOP: "a loop of symbolic links",
    errno.ENAMETOOLONG: "the name is too long",
    errno.ENXIO: "not a regular file",
}
# Opening a named pipe would otherwise wait for a writer.
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class Entry(NamedTuple):
    name: str
    is_folder: bool


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def locate(typed: str) -> str:
    """The absolute path or full URL that a worker can open."""
    if typed.startswith("file://"):
        typed = typed.removeprefix("file://")
    if not is_url(typed):
        path = Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111 (Path's raises on `~lock.jpg`)
        return str(path.parent.resolve() / path.name if ".." in path.parts[:-1] else path)
    if _PASSWORD.search(typed) or _SIGNATURE.search(typed):
        raise KSCMError(
            f"a {typed.partition(':')[0]} URL holds a password or token, which would be written to models "
            "and reports; set it in the environment or in fsspec's configuration"
        )
    return typed


def join(location: str, below: str) -> str:
    """In a chain such as `zip://cats::s3://bucket/all.zip`, the path is that of the first link."""
    head, chain, rest = location.partition("::") if _is_chain(location) else (location, "", "")
    return f"{head}{'' if head.endswith('/') else '/'}{below}{chain}{rest}"


def split(location: str) -> tuple[str, str]:
    """The parent folder and the name."""
    if not is_url(location):
        return os.path.split(location)
    head, chain, rest = location.partition("::") if _is_chain(location) else (location, "", "")
    scheme, _, path = head.partition("://")
    parent, name = posixpath.split(path.rstrip("/"))
    return f"{scheme}://{parent}{chain}{rest}", name


def resolve(folder: str, path: str) -> str:
    """Where a path written in a list leads, if the list lies in `folder`."""
    if is_url(path) or not is_url(folder):
        return locate(path if is_url(path) or path.startswith("~/") else str(Path(folder, path)))
    if path.startswith("/"):
        return path
    for part in posixpath.normpath(path).split("/"):  # object stores take `..` for a name
        folder = split(folder)[0] if part == ".." else join(folder, part)
    return folder


def is_folder(location: str) -> bool | None:
    """None if nothing is there, or it lies in a local folder that we may not enter."""
    try:
        if not is_url(location):
            return stat.S_ISDIR(Path(location).stat().st_mode)
        if location.startswith(("http://", "https://")):  # HTTP has no way to ask
            return location.endswith("/")
        return remotely(location, _is_remote_folder)
    except OSError as error:
        if isinstance(error, PermissionError) and is_url(location):
            raise KSCMError(f"{location}: permission denied; check the credentials") from None
        _cause(error)
        return None


def entries(folder: str) -> list[Entry]:
    """In sorted order. Links count as what they lead to, and a broken one as a file."""
    try:
        if not is_url(folder):
            with os.scandir(folder) as found:
                return sorted(Entry(entry.name, _leads_to_folder(entry)) for entry in found)
        return remotely(folder, _remote_entries)
    except OSError as error:
        raise KSCMError(f"{folder}: {_cause(error)}") from error


def identity(folder: str) -> Hashable:
    """Equal for two routes to one folder."""
    return folder.rstrip("/") if is_url(folder) else os.path.realpath(folder)


def read_bytes(url: str, limit: int = -1) -> bytes:
    """The file's content, or its first `limit` bytes. A KSCMError gives the cause without the name."""
    try:
        if is_url(url):
            return remotely(url, lambda filesystem, path: _remote_bytes(filesystem, path, limit))
        if "\0" in url:
            raise FileNotFoundError
        with open(url, "rb", buffering=0, opener=lambda path, _: os.open(path, _READ_FLAGS)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise KSCMError("not a regular file")
            return file.read(limit)
    except OSError as error:
        raise KSCMError(_cause(error)) from error
    except Exception as error:
        if getattr(error, "status", None) in (401, 403):  # as fsspec's HTTP client reports it
            raise KSCMError(_CAUSES[PermissionError]) from error
        raise


def remotely(url: str, operation: Callable[[Any, str], T]) -> T:
    """`operation(filesystem, path)`, again and again during an outage."""
    return patiently(url, lambda: operation(*open_filesystem(url)))


def _is_remote_folder(filesystem: Any, path: str) -> bool:
    filesystem.invalidate_cache(path)  # other processes write there too
    return bool(filesystem.info(path)["type"] == "directory")


def _remote_entries(filesystem: Any, path: str) -> list[Entry]:
    filesystem.invalidate_cache(path)
    listed = {item["name"].rstrip("/"): item["type"] for item in filesystem.ls(path, detail=True)}
    listed.pop(path.rstrip("/"), None)  # the empty object that marks a folder in S3
    return sorted(Entry(posixpath.basename(name), kind == "directory") for name, kind in listed.items())


def _remote_bytes(filesystem: Any, path: str, limit: int) -> bytes:
    try:
        return bytes(filesystem.cat_file(path, **({} if limit < 0 else {"start": 0, "end": limit})))
    except OSError as error:
        if error.errno == errno.EINVAL and not filesystem.size(path):  # S3 gives no range of an empty file
            return b""
        raise


def _cause(error: OSError) -> str:
    """Raises the error again if it may pass."""
    if cause := _CAUSES.get(type(error)) or _LOCAL_CAUSES.get(error.errno or 0):
        return cause
    raise error


def _leads_to_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself, or into a forbidden folder
        return False


def _is_chain(location: str) -> bool:
    head, chain, rest = location.partition("::")
    return bool(chain) and is_url(head) and (is_url(rest) or head.startswith(("zip://", "tar://")))


def open_filesystem(url: str) -> tuple[Any, str]:
    import fsspec

    head, colons, tail = url.partition("::")
    if _is_chain(url) or "://" not in head:  # otherwise the colons are part of a name
        head, colons, tail = url, "", ""
    try:
        filesystem, path = fsspec.url_to_fs(head)
    except (ImportError, ValueError) as error:
        raise KSCMError(f"cannot open {url.partition(':')[0]} URLs: {error}") from error
    return filesystem, path + colons + tail
