"""Checks before the work starts: the workers can do their part, and the job fits the machine."""

import logging
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import psutil

from kscm_dask.errors import KSCMError
from kscm_dask.runtime.runtime import Runtime
from kscm_dask.runtime.version import code_version
from kscm_storage import faults, locations, outputs, records
from kscm_storage.disk import check_disk

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("kscm")
WAIT_SECONDS = 600  # an autoscaler may have to start a machine first
GB = 1e9


@dataclass(frozen=True)
class Needs:
    """What the driver sees, and so each worker must."""

    files: tuple[tuple[str, str], ...]  # URL and digest
    marks: tuple[str, ...]  # empty files in the folders that the worker will write to


def _shortfall(needs: Needs) -> str:
    doing = ""
    try:
        for url, digest in needs.files:
            doing = f"read {url}"
            if records.digest(locations.read_bytes(url)) != digest:
                return f"sees another file at {url}"
        for mark in needs.marks:
            folder = locations.split(mark)[0]
            doing = f"write to {folder}"
            if locations.is_folder(mark) is None:
                return f"does not share {folder} with us"
            outputs.remove_mark(outputs.leave_mark(folder))
    except Exception as error:
        return f"cannot {doing} ({error})"
    return ""


def _probe(needs: Needs) -> tuple[str, str]:
    return code_version(), _shortfall(needs)


def _refusal(worker: str, shortfall: str) -> KSCMError:
    return KSCMError(
        f"worker {worker} {shortfall}; keep the images, `work` and any kernel store "
        "where all workers reach them"
    )


@lru_cache(64)
def _admit(needs: Needs) -> None:
    """Check a worker before its first task. One that joined late would otherwise blame the images."""
    from distributed import get_worker

    for url in (*dict(needs.files), *needs.marks):
        faults.vouch_for(url)
    if shortfall := _shortfall(needs):
        raise _refusal(get_worker().address, shortfall)


def _wait_for_a_worker(client: "Client") -> None:
    if not client.nthreads():
        log.warning("waiting for a worker to join")
        try:  # a pending task is what makes an autoscaler start one
            client.submit(int, key=f"wake-workers-{uuid.uuid4().hex}").result(timeout=WAIT_SECONDS)
        except TimeoutError as error:
            raise KSCMError(f"no worker joined the scheduler in {WAIT_SECONDS} s") from error


def _check_version(who: str, version: str | BaseException) -> None:
    if isinstance(version, BaseException):
        raise KSCMError(f"{who} cannot run kscm {code_version()}: {version}")
    if version != code_version():
        raise KSCMError(f"{who} runs kscm {version}, and we run {code_version()}")


def check_workers(runtime: Runtime, witnesses: Callable[[], dict[str, str]], *folders: str) -> None:
    """Check that every worker runs our code, reads the files that we read, and writes where we can see it.

    `witnesses` gives some files' digests by URL. Workers write to the workspace, and to any `folders`.
    """
    if (client := runtime.client) is None or not runtime.is_remote:
        return
    try:
        version = client.run_on_scheduler(code_version)  # it unpacks the graphs, so it needs our classes
    except Exception as error:
        version = error
    _check_version("the scheduler", version)
    _wait_for_a_worker(client)
    for folder in {*folders, runtime.workspace.url} - runtime.marks.keys():
        runtime.marks[folder] = outputs.leave_mark(folder)
    needs = Needs(tuple(witnesses().items()), tuple(runtime.marks.values()))
    for worker, answer in client.run(_probe, needs, on_error="return").items():
        if not isinstance(answer, OSError):  # else it has left
            version, shortfall = (answer, "") if isinstance(answer, BaseException) else answer
            _check_version(f"worker {worker}", version)
            if shortfall:
                raise _refusal(worker, shortfall)
    runtime.admit = partial(_admit, needs)


def check_room(runtime: Runtime, memory: float, disk: float) -> None:
    """Refuse a job that needs more bytes than the driver's `memory` or the workspace's `disk` has."""
    if memory > min(4 * GB, psutil.virtual_memory().total):  # else the slow import is not worth it
        from distributed import system  # the package first, as a visit to the dashboard may be importing it

        if memory > system.MEMORY_LIMIT:
            raise KSCMError(
                f"this needs about {memory / GB:.1f} GB of memory on the driver, which has "
                f"{system.MEMORY_LIMIT / GB:.1f} GB; lower `exact_limit` or `landmarks`, "
                "or use a larger machine"
            )
    check_disk(runtime.workspace.url, disk, "another `work`")
