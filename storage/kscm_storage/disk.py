"""How much a folder holds, and whether its disk has room for more."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from kscm_storage import locations
from kscm_storage.errors import KSCMError


def file_sizes(url: str) -> dict[str, int]:
    """Measure every file below a folder, by its path."""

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
    """Refuse a job that a local disk cannot hold. What a resumed job has written already counts as room."""
    if not locations.is_url(url):
        folder = next(path for path in (Path(url), *Path(url).parents) if path.exists())
        free = shutil.disk_usage(folder).free
        if needed > free and needed > free + sum(file_sizes(url).values()):
            raise KSCMError(
                f"this needs about {needed / 1e9:.2f} GB in {folder}, which has {free / 1e9:.2f} GB free; "
                f"make room, or pass {alternative}"
            )
