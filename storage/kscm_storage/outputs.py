"""Writing result files: whole or not at all, and never over a file that is not ours."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kscm_storage import locations
from kscm_storage.errors import KSCMError

HEAD_BYTES = 1024


def check_writable(typed: str, what: str, is_ours: Callable[[bytes], bool]) -> None:
    """Refuse, before any work, a target that is a folder, someone else's file or out of our reach."""
    url = locations.locate(typed)
    is_folder = locations.is_folder(url)
    if is_folder:
        raise KSCMError(f"{typed} is a folder; give a file name for the {what}")
    if is_folder is not None:
        try:
            head = locations.read_bytes(url, HEAD_BYTES)
        except KSCMError as error:
            raise KSCMError(f"{typed}: {error}") from error
        if head and not is_ours(head):
            raise KSCMError(f"{typed} exists and is not a kscm {what}; choose another name or remove it")
    if not locations.is_url(url):
        parent = next(folder for folder in Path(url).parents if folder.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise KSCMError(f"cannot write {typed}: {parent} is not a folder that we may write to")


@contextmanager
def replacing(typed: str) -> Iterator[Path]:
    """A local file to fill. It becomes the target once the block ends without an error."""
    url = locations.locate(typed)
    if locations.is_url(url):
        with tempfile.TemporaryDirectory() as folder:
            yield (draft := Path(folder, "draft"))
            filesystem, path = locations.open_filesystem(url)
            filesystem.put_file(str(draft), path)
        return
    target = Path(url).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(typed: str, data: bytes) -> None:
    with replacing(typed) as draft:
        draft.write_bytes(data)


@contextmanager
def local_copy(url: str) -> Iterator[Path]:
    if not locations.is_url(url):
        yield Path(url)
        return
    with tempfile.TemporaryDirectory() as folder:
        filesystem, path = locations.open_filesystem(url)
        filesystem.get_file(path, str(copy := Path(folder, "copy")))
        yield copy
