"""A runtime with its workspace, for the length of one call or command."""

import getpass
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kscm_dask.errors import KSCMError
from kscm_dask.pipeline.images import forget_frames
from kscm_dask.runtime.runtime import Progress, Runtime, ambient_client
from kscm_storage import locations, outputs
from kscm_storage.workspace import Workspace, forget_cached


@contextmanager
def session(
    work: str | None, stores: bool = True, progress: Progress | None = None, threads: int | None = None
) -> Iterator[Runtime]:
    """Without `work` the workspace is temporary, or absent if nothing `stores` and no client needs one."""
    with ExitStack() as stack:
        stack.callback(forget_cached)
        stack.callback(forget_frames)
        workspace = None
        if work is not None:
            if locations.is_folder(url := locations.locate(work)) is False:
                raise KSCMError(f"{work} is a file; the workspace must be a folder")
            workspace = Workspace(url)
            outputs.check_reach(work, workspace.url)
        elif stores or ambient_client() is not None:
            workspace = Workspace(stack.enter_context(_temporary_folder()))
        runtime = Runtime(workspace, progress, threads)
        try:
            yield runtime
        finally:
            for mark in runtime.marks.values():
                outputs.remove_mark(mark)


def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="kscm-", ignore_cleanup_errors=True)


@contextmanager
def resumable_folder(job: str) -> Iterator[str]:
    """A temporary workspace that outlives a failure, so that running the same `job` again resumes it."""
    from filelock import FileLock, Timeout

    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    root = Path(tempfile.gettempdir(), f"kscm-{user}")
    root.mkdir(mode=0o700, exist_ok=True)
    lock = FileLock(root / f"{job}.lock")
    if isinstance(user, str) or root.lstat().st_uid == user:  # anyone can make a folder of that name
        with suppress(Timeout):
            lock.acquire(blocking=False)
    if not lock.is_locked:  # the same job is running, and will delete that folder when it ends
        with _temporary_folder() as folder:
            yield folder
        return
    try:
        yield str(root / job)
        shutil.rmtree(root / job, ignore_errors=True)
    finally:
        lock.release()
