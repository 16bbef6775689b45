"""Starting or joining a Dask cluster, and running one graph on it."""

import logging
import signal
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import resource_tracker
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, as_completed
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError

from kscm_dask.errors import KSCMError
from kscm_dask.runtime.dashboard import serve_on_first_visit
from kscm_dask.runtime.threads import usable_cores

THREADS_A_PROCESS = 4  # part of a task holds the GIL, so more threads would wait for it
MESSAGE_SECONDS = 0.001  # Dask gathers messages for up to 10 ms, which adds up over many short stages

# The profiler samples every thread's stack a hundred times a second, with the GIL held.
_LOCAL = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "1GB",
    "distributed.admin.low-level-log-length": 0,  # the log of messages would keep each task's images
}


@contextmanager
def connect(scheduler: str | None = None, workers: int | None = None) -> Iterator[Client]:
    """Join the scheduler at an address or, without one, start `workers` threads on loopback.

    Inside the block this is the ambient client, which the estimators use. More than four workers run in
    several processes, so a script then needs its `if __name__ == "__main__":` guard.
    """
    if scheduler is not None:
        try:
            client = Client(scheduler)
        except (OSError, ValueError, TypeError) as error:
            raise KSCMError(
                f"cannot reach the scheduler at {scheduler}: {error.__cause__ or error}"
            ) from error
        with client:
            try:
                yield client
            except (CancelledError, CommClosedError, ClosedClientError) as error:
                raise KSCMError("the scheduler stopped or restarted; run the same command again") from error
        return
    with (
        dask.config.set(_LOCAL),
        _local_cluster(workers or usable_cores()) as cluster,
        Client(cluster) as client,
    ):
        serve_on_first_visit(cluster.scheduler)
        for stream in (client.scheduler_comm, *cluster.scheduler.stream_comms.values()):
            stream.interval = MESSAGE_SECONDS
        yield client


def is_in_process(client: Client) -> bool:
    """Whether this is a local cluster of threads, which see the driver's memory."""
    return isinstance(client.cluster, LocalCluster) and not client.cluster.processes


def _local_cluster(threads: int) -> LocalCluster:
    processes = -(-threads // THREADS_A_PROCESS)
    while threads % processes:
        processes += 1
    start: Callable[[], LocalCluster] = partial(
        LocalCluster,
        n_workers=processes,
        threads_per_worker=threads // processes,
        processes=processes > 1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        memory_limit=None,  # results live in the workspace, so pausing a worker could free nothing
        silence_logs=logging.CRITICAL,
        scheduler_kwargs={"dashboard": False},
    )
    if processes == 1 or not hasattr(signal, "pthread_sigmask"):
        return start()
    # A terminal sends Ctrl-C to the workers too. They inherit this thread's mask, and leave it to us.
    resource_tracker.ensure_running()  # starting it would lift the mask
    with ThreadPoolExecutor(1, "start", signal.pthread_sigmask, (signal.SIG_BLOCK, {signal.SIGINT})) as pool:
        return pool.submit(start).result()


def compute_on(
    client: Client, stage: str, graph: dict[Any, Any], keys: list[Any], done: Callable[[], None]
) -> list[Any]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # a long list of files, which is no mistake
        futures = client.get(graph, keys, sync=False)
    try:
        for future in as_completed(futures):
            if future.status in ("error", "cancelled"):
                future.result()
            done()
        return list(client.gather(futures))
    except KilledWorker as error:
        raise KSCMError(
            f"a task of the stage {stage} was running on every one of {error.allowed_failures + 1} workers "
            "that died; give the workers more memory, or lower --max-megapixels"
        ) from error
    finally:
        for future in futures:
            future.release()
