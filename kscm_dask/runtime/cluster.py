"""Starting or joining a Dask cluster, and running one graph on it."""

import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, Security, Worker, as_completed
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError

from kscm_dask.errors import KSCMError
from kscm_dask.runtime.dashboard import serve_behind
from kscm_dask.runtime.dashboard_link import link_to, new_secret
from kscm_dask.runtime.threads import usable_cores

_LOCAL = {
    # The profiler samples every thread's stack a hundred times a second, with the GIL held.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "1GB",
    "distributed.admin.low-level-log-length": 0,  # the log of messages would keep each task's images
    "distributed.scheduler.dashboard.tls.cert": None,  # its link is plain HTTP, on loopback
}


class _SilentWorker(Worker):
    """A worker without the HTTP server that Dask would open on the machine's network address."""

    def start_http_server(self, *_: Any, **__: Any) -> None:
        pass


class PrivateCluster(LocalCluster):
    """Threads of this process, which take tasks from this process alone.

    Whoever reaches a Dask port can run code as its owner, and every local user reaches loopback. So the
    scheduler and the worker open none. The only port is the dashboard's, which needs the `secret`.
    """

    scheduler: Any

    def __init__(self, threads: int, secret: str, port: int = 0) -> None:
        self.secret = secret
        with dask.config.set({"distributed.scheduler.http.routes": []}):
            super().__init__(  # type: ignore[no-untyped-call]
                n_workers=1,
                threads_per_worker=threads,
                processes=False,
                worker_class=_SilentWorker,
                protocol="inproc://",
                security=Security(require_encryption=False),  # no message leaves the process
                dashboard_address=f"127.0.0.1:{port}",
                memory_limit=None,  # results live in the workspace, so pausing a worker could free nothing
                silence_logs=logging.CRITICAL,
                scheduler_kwargs={"dashboard": False},
            )
        serve_behind(secret, self.scheduler)

    @property
    def dashboard_link(self) -> str:
        return link_to(self.scheduler.http_server.port, self.secret)


@contextmanager
def connect(
    scheduler: str | None = None, workers: int | None = None, *, scheduler_file: str | None = None
) -> Iterator[Client]:
    """Join a Dask cluster, or start a private one in this process, for the length of a `with` block.

    Inside the block it is the ambient client, on which the estimators and all functions run. A private
    cluster takes no task from any other process, and its dashboard's link cannot be guessed.

    Parameters
    ----------
    scheduler : str, optional
        The address of a scheduler, such as "tcp://scheduler:8786".
    workers : int, optional
        The threads of a private cluster; all cores by default.
    scheduler_file : str, optional
        The file that `dask scheduler --scheduler-file` wrote, in place of an address.

    Yields
    ------
    distributed.Client

    Examples
    --------
    >>> from kscm_dask import KSCMClassifier, connect
    >>> with connect(workers=2) as client:
    ...     model = KSCMClassifier().fit("demo/train")
    ...     client.dashboard_link.startswith("http://127.0.0.1:")
    True
    """
    if scheduler is None and scheduler_file is None:
        with start_private(usable_cores(workers), new_secret()) as client:
            yield client
        return
    if scheduler_file is not None and not Path(scheduler_file).parent.is_dir():
        raise KSCMError(f"{scheduler_file}: no such folder")
    if scheduler_file is not None and not Path(scheduler_file).exists():
        logging.getLogger("kscm").warning("waiting for a scheduler to write %s", scheduler_file)
    try:
        client = Client(None if scheduler_file else scheduler, scheduler_file=scheduler_file)
    except (OSError, ValueError, TypeError) as error:
        where = scheduler_file or scheduler
        raise KSCMError(f"cannot reach the scheduler at {where}: {error.__cause__ or error}") from error
    with client:
        try:
            yield client
        except (CancelledError, CommClosedError, ClosedClientError) as error:
            raise KSCMError("the scheduler stopped or restarted; run the same command again") from error


@contextmanager
def start_private(threads: int, secret: str, port: int = 0, ambient: bool = True) -> Iterator[Client]:
    """Start a `PrivateCluster`, and yield its client."""
    with (
        dask.config.set(_LOCAL),
        PrivateCluster(threads, secret, port) as cluster,
        Client(cluster, set_as_default=ambient) as client,
    ):
        yield client


def is_in_process(client: Client) -> bool:
    """Tell whether the workers are threads of this process, which see its memory."""
    return isinstance(client.cluster, LocalCluster) and not client.cluster.processes


def compute_on(
    client: Client, stage: str, graph: Any, keys: list[Any], done: Callable[[], None]
) -> list[Any]:
    """Compute some keys of a graph, and call `done` as each one ends."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # a long list of files, which is no mistake
        futures = client.get(graph, keys, sync=False)
    try:
        for future in as_completed(futures, loop=client.loop):
            if future.status in ("error", "cancelled"):
                future.result()
            done()
        return list(client.gather(futures))
    except KilledWorker as error:
        raise KSCMError(
            f"a task of the stage {stage} was running on every one of {error.allowed_failures + 1} workers "
            "that died; give the workers more memory, or lower `max_megapixels`"
        ) from error
    finally:
        for future in futures:
            future.release()
