"""zarr stores for paths and URLs. Credentials come from each process's environment, never from us."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore

from kscm_storage import locations
from kscm_storage.errors import KSCMError


def open_store(url: str, read_only: bool = False) -> Store:
    if not locations.is_url(url):
        return LocalStore(Path(url), read_only=read_only)
    locations.open_filesystem(url)  # for its message, where the package that serves the scheme is missing
    return FsspecStore.from_url(url, read_only=read_only)


def file_sizes(url: str) -> dict[str, int]:
    """Of every file below a folder, by its path."""

    def remote(filesystem: Any, path: str) -> dict[str, int]:
        filesystem.invalidate_cache()
        return {name: about["size"] for name, about in filesystem.find(path, detail=True).items()}

    if locations.is_url(url):
        return locations.remotely(url, remote)
    sizes = {}
    for folder, _, names in os.walk(url):
        for path in (Path(folder, name) for name in names):
            with suppress(FileNotFoundError):  # a running job has renamed its draft
                sizes[path.as_posix()] = path.stat().st_size
    return sizes


def check_disk(url: str, needed: float, alternative: str) -> None:
    """What the store already holds counts as room, as a resumed run will not write it again."""
    if not locations.is_url(url):
        folder = next(path for path in (Path(url), *Path(url).parents) if path.exists())
        free = shutil.disk_usage(folder).free
        if needed > free and needed > free + sum(file_sizes(url).values()):
            raise KSCMError(
                f"this needs about {needed / 1e9:.2f} GB in {folder}, which has {free / 1e9:.2f} GB free; "
                f"make room, or pass {alternative}"
            )
