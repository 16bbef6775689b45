"""Folders for what is slow to make and safe to lose, such as compiled code."""

import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import platformdirs

KEPT_SECONDS = 30 * 24 * 3600  # how long compiled code outlives its last use


def cache_folder() -> Path | None:
    """Return kscm's folder in the user's cache, which is made if need be, or None if it cannot be written."""
    try:
        folder = platformdirs.user_cache_path("kscm", appauthor=False)
    except RuntimeError:  # the user has no home
        return None
    return _writable(folder) if folder.is_absolute() else None


def code_folder(version: str, chosen: str = "") -> Path | None:
    """Return the folder for one version of some compiled code, or None if it cannot be written.

    It lies within `chosen`, if that is given and can be written, or else in the user's cache.
    Making a new one deletes those that have long been unused.
    """
    root = (_writable(Path(chosen, "kscm").absolute()) if chosen else None) or cache_folder()
    if root is None:
        return None
    folder = root / "compiled" / version
    try:
        os.utime(folder)  # marks it as used
    except OSError:
        _delete_unused(folder.parent)
    return _writable(folder)


def _writable(folder: Path) -> Path | None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # private, as what it holds is run
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


def _delete_unused(parent: Path) -> None:
    with suppress(OSError):  # there is none yet, or another process is deleting them too
        for folder in parent.iterdir():
            if folder.stat().st_mtime < time.time() - KEPT_SECONDS:
                shutil.rmtree(folder)
