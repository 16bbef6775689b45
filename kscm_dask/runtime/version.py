"""Which code a process runs."""

from functools import cache
from pathlib import Path

import kscm_dask
import kscm_storage
from kscm_storage.records import fingerprint


@cache
def code_version() -> str:
    """Name the release and hash its source, so that any change to an algorithm sets stored work aside."""
    folders = (Path(package.__path__[0]) for package in (kscm_dask, kscm_storage))
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"), key=Path.as_posix)]
    return f"{kscm_dask.__version__}+{fingerprint([file.read_text('utf-8') for file in files])[:12]}"
