"""What a folder holds, and whether its disk has room for more."""

import os
import shutil
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from kscm_storage import locations, remote
from kscm_storage.errors import KSCMError


class Listed(NamedTuple):
    """What a listing says of one file."""

    size: int
    version: Hashable  # changes with its content


def files_below(url: str, follow_links: bool = False) -> dict[str, Listed]:
    """List every file below a folder, by its path; with `follow_links`, also those in linked folders."""

    def ask(filesystem: Any, path: str) -> dict[str, Listed]:
        filesystem.invalidate_cache()
        found = filesystem.find(path, detail=True)
        return {name: Listed(about["size"], remote.version_in(about)) for name, about in found.items()}

    if locations.is_url(url):
        return locations.remotely(url, ask)
    files = {}
    for folder, _, names in os.walk(url, followlinks=follow_links):
        for path in (Path(folder, name) for name in names):
            with suppress(FileNotFoundError):  # a running job has renamed its draft
                about = path.stat()
                files[path.as_posix()] = Listed(about.st_size, locations.version_in_stat(about))
    return files


def check_disk(url: str, needed: float, alternative: str) -> None:
    """Refuse a job that a local disk cannot hold. What a resumed job has written already counts as room."""
    if not locations.is_url(url):
        folder = next(path for path in (Path(url), *Path(url).parents) if path.exists())
        free = shutil.disk_usage(folder).free
        if needed > free and needed > free + sum(file.size for file in files_below(url).values()):
            raise KSCMError(
                f"this needs about {needed / 1e9:.2f} GB in {folder}, which has {free / 1e9:.2f} GB free; "
                f"make room, or pass {alternative}"
            )
