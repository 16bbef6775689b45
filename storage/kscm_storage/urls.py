"""Joining and splitting local paths and fsspec URLs, as text.

Local names never pass through fsspec, which gives `[1]`, `*` and `::` meanings of its own.
"""

import os
import posixpath
import re
from pathlib import Path
from urllib.parse import quote, unquote

from kscm_storage.errors import KSCMError

_URL = re.compile(r"(?:[a-zA-Z][\w+.-]+::)*[a-zA-Z][\w+.-]+://")
_PASSWORD = re.compile(r"://[^/@]*:[^/]*@")
_SIGNATURE = re.compile(r"[?&](?:[\w-]*(?:signature|token|credential|secret|key)|sig)=", re.IGNORECASE)


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def is_absolute(path: str) -> bool:
    """Whether a path or URL leads to the same place from any folder, here or on Windows."""
    return is_url(path) or path.startswith(("/", "~/")) or path[1:3] in (":/", ":\\")


def is_web(location: str) -> bool:
    """Whether this is an HTTP URL. Only those write names percent-encoded."""
    return location.startswith(("http://", "https://"))


def is_chain(location: str) -> bool:
    """Whether this is a chain of URLs, such as `zip://cats::s3://bucket/all.zip`."""
    head, chain, rest = location.partition("::")
    return bool(chain) and is_url(head) and (is_url(rest) or head.startswith(("zip://", "tar://")))


def locate(typed: str) -> str:
    """Turn what the user typed into an absolute path or full URL that a worker can open."""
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
    """Append a relative path to a folder. In a chain, the folder is that of the first link."""
    head, chain, rest = location.partition("::") if is_chain(location) else (location, "", "")
    if is_web(head):
        below = quote(below, errors="surrogateescape")
    return f"{head}{'' if head.endswith('/') else '/'}{below}{chain}{rest}"


def split(location: str) -> tuple[str, str]:
    """Split a location into its parent folder and its last part."""
    if not is_url(location):
        return os.path.split(location)
    head, chain, rest = location.partition("::") if is_chain(location) else (location, "", "")
    scheme, _, path = head.partition("://")
    parent, name = posixpath.split(path.rstrip("/"))
    return f"{scheme}://{parent}{chain}{rest}", name


def decoded(location: str, part: str) -> str:
    """Spell a part of a location as a file system would: only HTTP's differ."""
    return unquote(part, errors="surrogateescape") if is_web(location) else part


def file_name(location: str) -> str:
    """The name of the file at a location, without an HTTP URL's query and encoding."""
    return decoded(location, split(location.partition("?")[0] if is_web(location) else location)[1])


def resolve(folder: str, path: str) -> str:
    """Find where a path written in a list leads, if the list lies in `folder`."""
    if is_url(path) or not is_url(folder):
        return locate(path if is_url(path) or path.startswith("~/") else str(Path(folder, path)))
    if path.startswith("/"):
        return path
    for part in posixpath.normpath(path).split("/"):  # object stores take `..` for a name
        folder = split(folder)[0] if part == ".." else join(folder, decoded(folder, part))
    return folder
