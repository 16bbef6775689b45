"""Facts about this process, and the limit on its libraries' threads."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import cv2
from threadpoolctl import ThreadpoolController

import kscm_dask
import kscm_storage
from kscm_dask.compute.jit import small_products_are_fast
from kscm_storage.records import fingerprint

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h

_lock = threading.Lock()
_holders = 0
_limits = ExitStack()


@cache
def code_version() -> str:
    """The release and a hash of its source: any change to an algorithm sets aside the stored work."""
    files = [file for package in (kscm_dask, kscm_storage) for file in _source_files(package.__path__[0])]
    return f"{kscm_dask.__version__}+{fingerprint([file.read_text('utf-8') for file in files])[:12]}"


def _source_files(folder: str) -> list[Path]:
    return sorted(Path(folder).rglob("*.py"), key=Path.as_posix)


def usable_cores() -> int:
    """Within the CPU affinity and the container's quota."""
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


def _keep_freed_memory() -> None:
    """Or glibc hands every image's work arrays back to the system, and faulting them in again doubles the
    time. Dask's nanny tells its workers to do just that. These are the limits that glibc would grow to."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (it brings a BLAS of its own, which the controller must see)

    _keep_freed_memory()
    small_products_are_fast()  # listing libraries can deadlock with a task that imports one, so do it now
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """BLAS and OpenCV use one thread while any caller is inside: the cores belong to the tasks, and
    rounding must not depend on their number."""
    global _holders
    with _lock:
        if _holders == 0:
            _limits.enter_context(_libraries().limit(limits=1))
            _limits.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limits.close()
