"""The cores that this process may use, and the limit on its libraries' threads."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

import cv2
from threadpoolctl import ThreadpoolController

from kscm_dask.errors import SettingsError
from kscm_dask.runtime.allocator import keeping_freed_memory

_lock = threading.Lock()
_holders = 0
_limits = ExitStack()
_this_thread = threading.local()


def usable_cores(n_jobs: int | None = None) -> int:
    """Count the threads to run. As in scikit-learn, −1 stands for all cores and −2 for all but one.

    All cores are those within the CPU affinity and the container's quota.
    """
    if n_jobs == 0:
        raise SettingsError("`n_jobs` must not be 0")
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    from dask.system import CPU_COUNT

    return max(1, int(CPU_COUNT) + 1 + (n_jobs or -1))


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (it brings a BLAS of its own, which the controller must see)

    return ThreadpoolController()


@cache
def _keeper(process: int) -> ThreadPoolExecutor:
    """Keep a thread for each process, as a fork leaves threads behind. A start would slow each call."""
    return ThreadPoolExecutor(1)


def _limit_the_process() -> None:
    """Set the limits that all threads share.

    Only the thread that limited OpenBLAS may lift that limit, and the first caller need not be the last to
    leave. So a thread of its own does both.
    """
    keeper = _keeper(os.getpid())
    limit = keeper.submit(_libraries().limit, limits=1).result()
    _limits.callback(lambda: keeper.submit(limit.__exit__, None, None, None).result())
    _limits.callback(cv2.setNumThreads, cv2.getNumThreads())
    cv2.setNumThreads(1)
    _limits.enter_context(keeping_freed_memory())


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS and OpenCV to one thread while any caller is inside, then give them their threads back.

    The cores belong to the tasks, and rounding must not depend on how many there are.
    """
    global _holders
    if getattr(_this_thread, "is_inside", False):
        yield
        return
    with _lock:
        if _holders == 0:
            _limit_the_process()
        _holders += 1
    try:
        _this_thread.is_inside = True
        with _libraries().limit(limits=1):  # MKL and OpenMP have a limit for each thread
            yield
    finally:
        _this_thread.is_inside = False
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limits.close()
