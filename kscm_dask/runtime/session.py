"""A runtime with its cluster and workspace, for the length of one call or command."""

import getpass
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from kscm_dask.config import RunOptions
from kscm_dask.errors import KSCMError
from kscm_dask.runtime.runtime import Progress, Runtime
from kscm_dask.runtime.threads import usable_cores
from kscm_storage import locations, outputs
from kscm_storage.cache import forget_cached
from kscm_storage.workspace import Workspace

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("kscm")


@contextmanager
def session(
    options: RunOptions, *, stores: bool = True, progress: Progress | None = None, job: str | None = None
) -> Iterator[Runtime]:
    """Start a runtime on the scheduler that the options name, on the ambient client, or on threads.

    Without `options.work` the workspace is temporary, and absent if nothing `stores` and no worker needs
    one. A `job` is a name for a command that someone is watching. It gets a dashboard, and its temporary
    workspace outlives a failure, so that the same job resumes.
    """
    with ExitStack() as stack:
        stack.callback(forget_cached)
        runtime = Runtime(None, _client(options, stack), progress, options.n_jobs)
        if options.work is not None:
            runtime.kept = _checked_workspace(options.work)
        elif stores or runtime.is_remote:
            runtime.kept = Workspace(
                stack.enter_context(resumable_folder(job) if job else _temporary_folder())
            )
        stack.callback(runtime.processes.stop)
        if job and runtime.client is not None:
            log.info("dashboard: %s", runtime.client.dashboard_link)
        elif job and stores:
            # A visit imports Dask on another thread. Its modules import each other in circles, so two threads
            # that both came first would each find the other's half loaded.
            import dask.bag  # noqa: F401

            from kscm_dask.runtime.dashboard_link import link_on_demand

            log.info("dashboard: %s", stack.enter_context(link_on_demand(partial(_on_a_cluster, runtime))))
        try:
            yield runtime
        finally:
            for mark in runtime.marks.values():
                outputs.remove_mark(mark)


def _client(options: RunOptions, stack: ExitStack) -> "Client | None":
    if options.scheduler is None and options.scheduler_file is None:
        return ambient_client()
    from kscm_dask.runtime.cluster import connect

    return stack.enter_context(connect(options.scheduler, scheduler_file=options.scheduler_file))


def ambient_client() -> "Client | None":
    """Find the Dask client that the caller has started, if any.

    Inside a task there is none. A worker's thread that waited for more tasks could deadlock a full cluster.
    """
    if "distributed" not in sys.modules:  # importing it takes most of a second
        return None
    from distributed import Client, get_worker

    with suppress(ValueError):
        get_worker()
        return None
    with suppress(ValueError):
        client: Client = Client.current()
        return client
    return None


@contextmanager
def _on_a_cluster(runtime: Runtime, secret: str, port: int) -> Iterator[str]:
    from kscm_dask.runtime.cluster import start_private

    with start_private(usable_cores(runtime.n_jobs), secret, port, ambient=False) as runtime.client:
        yield runtime.client.dashboard_link


def _checked_workspace(work: str) -> Workspace:
    if locations.is_folder(url := locations.locate(work)) is False:
        raise KSCMError(f"{work} is a file; the workspace must be a folder")
    workspace = Workspace(url)
    outputs.check_reach(work, workspace.url)
    return workspace


@contextmanager
def _temporary_folder() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="kscm-", ignore_cleanup_errors=True) as folder:
        yield folder
        _delete(Path(folder))


def _delete(folder: Path) -> None:
    """Remove a workspace, as far as we may. A gigabyte of files takes a core a second, so all cores help."""
    files = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
    with ThreadPoolExecutor(cores := usable_cores()) as pool:
        for share in range(cores):
            pool.submit(list, map(Path.unlink, files[share::cores]))
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def resumable_folder(job: str) -> Iterator[str]:
    """Yield a temporary folder that outlives a failure, so that running the same `job` again resumes it."""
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
        _delete(root / job)
    finally:
        lock.release()
