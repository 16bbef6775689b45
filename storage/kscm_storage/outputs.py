"""Writing files: whole or not at all, and never a result over a file that is not ours."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

from kscm_storage import locations, remote
from kscm_storage.errors import KSCMError
from kscm_storage.faults import lasting_cause, minding_space

HEAD_BYTES = 1024
SCRAP = ".partial"  # ends the name of every short-lived file, ours or zarr's


def check_writable(typed: str, what: str, is_ours: Callable[[bytes], bool]) -> None:
    """Refuse, before any work, a target that is a folder, someone else's file or out of our reach."""
    url = locations.locate(typed)
    is_folder = locations.is_folder(url)
    if is_folder or typed.endswith("/"):
        raise KSCMError(f"{typed} is a folder; give a file name for the {what}")
    if is_folder is not None:
        try:
            head = locations.read_bytes(url, HEAD_BYTES)
        except KSCMError as error:
            raise KSCMError(f"{typed}: {error}") from error
        if head and not is_ours(head):
            raise KSCMError(f"{typed} exists and is not a kscm {what}; choose another name or remove it")
    check_reach(typed, locations.split(url)[0])


def check_reach(typed: str, folder: str) -> None:
    """Refuse a folder that we can neither write in nor make."""
    if locations.is_url(folder):
        remove_mark(leave_mark(folder))
        return
    parent = next(path for path in (Path(folder), *Path(folder).parents) if path.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise KSCMError(f"cannot write {typed}: {parent} is not a folder that we may write to")


def leave_mark(folder: str) -> str:
    """Write an empty file under a new name, to prove that we can write there and that workers see it."""
    write_bytes(mark := locations.join(folder, _scrap_name()), b"")
    return mark


def remove_mark(mark: str) -> None:
    """Delete what `leave_mark` wrote, if that is possible."""
    with suppress(Exception):  # an empty file is no reason to fail, or to wait for a store
        if locations.is_url(mark):
            filesystem, path = locations.open_filesystem(mark)
            filesystem.rm_file(path)
        else:
            Path(mark).unlink()


@contextmanager
def replacing(typed: str) -> Iterator[Path]:
    """Give a local file to fill, which becomes the target once the block ends without an error."""
    url = locations.locate(typed)
    if locations.is_url(url):
        with minding_space(tempfile.gettempdir()), tempfile.TemporaryDirectory() as folder:
            yield (draft := Path(folder, "draft"))
            _upload(url, lambda filesystem, path: filesystem.put_file(str(draft), path))
        return
    target = Path(url).resolve()
    draft = target.with_name(_scrap_name())
    with minding_space(typed):
        _make_folder(target.parent)
        try:
            yield draft
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_bytes(typed: str, data: bytes | memoryview) -> None:
    """Write a local or remote file, whole or not at all."""
    if locations.is_url(url := locations.locate(typed)):
        _upload(url, lambda filesystem, path: filesystem.pipe_file(path, bytes(data)))  # for Azure
    else:
        with replacing(typed) as draft:
            draft.write_bytes(data)


@contextmanager
def local_copy(url: str) -> Iterator[Path]:
    """Give the file itself if it is on disk, and otherwise a temporary copy."""
    with remote.downloaded(url) if locations.is_url(url) else nullcontext(Path(url)) as path:
        yield path


def _make_folder(folder: Path) -> None:
    """Make a folder and its parents. `mkdir(parents=True)` recurses, and so fails 1,000 levels down."""
    missing = takewhile(lambda path: not path.is_dir(), chain([folder], folder.parents))
    for path in reversed(list(missing)):
        path.mkdir(exist_ok=True)


def _scrap_name() -> str:
    return f".{uuid.uuid4().hex}{SCRAP}"


def _upload(url: str, put: Callable[[Any, str], object]) -> None:
    def upload(filesystem: Any, path: str) -> None:
        if not filesystem.async_impl:  # object stores have no folders, and would make a mistyped bucket
            filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)
        put(filesystem, path)

    try:
        locations.remotely(url, upload)
    except Exception as error:
        if not (isinstance(error, NotImplementedError) or lasting_cause(error)):
            raise
        cause = str(error) or "such URLs can only be read"
        raise KSCMError(f"cannot write to {locations.split(url)[0]}: {cause}") from None
