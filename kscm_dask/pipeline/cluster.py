"""Starting or joining a Dask cluster, and running one graph on it."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, as_completed

from kscm_dask.errors import KSCMError
from kscm_dask.pipeline.process import usable_cores

THREADS_A_PROCESS = 4  # about a sixth of a task holds the GIL, so more threads would wait for it
CONNECT_SECONDS = 30

# The profiler samples every thread's stack a hundred times a second, with the GIL held.
_LOCAL = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "1GB",
}


@contextmanager
def connect(scheduler: str | None = None, workers: int | None = None) -> Iterator[Client]:
    """Join the scheduler at an address or, without one, start `workers` threads on loopback.

    Inside the block this is the ambient client, which the estimators use. More than four workers run in
    several processes, so a script then needs its `if __name__ == "__main__":` guard.
    """
    if scheduler is not None:
        try:
            client = Client(scheduler, timeout=CONNECT_SECONDS)
        except (OSError, ValueError, TypeError) as error:
            raise KSCMError(f"cannot reach the scheduler at {scheduler}: {error}") from error
        with client:
            yield client
        return
    with (
        dask.config.set(_LOCAL),
        _local_cluster(workers or usable_cores()) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _local_cluster(threads: int) -> LocalCluster:
    processes = -(-threads // THREADS_A_PROCESS)
    while threads % processes:
        processes += 1
    return LocalCluster(
        n_workers=processes,
        threads_per_worker=threads // processes,
        processes=processes > 1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        memory_limit=None,  # results live in the workspace, so pausing a worker could free nothing
        silence_logs=logging.CRITICAL,
    )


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
            f"a task of the stage {stage} was running on every one of {error.allowed_failures + 1} workers that "
            "died; give the workers more memory, or lower --max-megapixels"
        ) from error
    finally:
        for future in futures:
            future.release()
