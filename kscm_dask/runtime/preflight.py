"""Checks before the work starts: the workers can do their part, and the job fits the machine."""

import logging
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from kscm_dask.errors import KSCMError
from kscm_dask.pipeline.images import Image
from kscm_dask.runtime.runtime import Runtime
from kscm_dask.runtime.threads import code_version
from kscm_storage import faults, locations, outputs, records
from kscm_storage.stores import check_disk

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger("kscm")
WAIT_SECONDS = 600  # an autoscaler may have to start a machine first
TRIED = 20  # images, in search of a readable one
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
        f"worker {worker} {shortfall}; keep the images, --work and any kernel store "
        "where all workers reach them"
    )


@lru_cache(64)
def _admit(needs: Needs) -> None:
    """Before a worker's first task. One that joined late would otherwise blame the images."""
    from distributed import get_worker

    for url in (*dict(needs.files), *needs.marks):
        faults.vouch_for(url)
    if shortfall := _shortfall(needs):
        raise _refusal(get_worker().address, shortfall)


def _witnesses(images: Sequence[Image]) -> tuple[tuple[str, str], ...]:
    """The first and the last readable file, which differ in their store if several are pooled."""
    found = {}
    for end in (images[:TRIED], images[: -TRIED - 1 : -1]):
        hashed = (image.hashed() for image in end if image.content is None)
        if image := next((image for image in hashed if not image.error), None):
            found[image.source.url] = image.key
    return tuple(found.items())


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


def check_workers(runtime: Runtime, images: Sequence[Image], *folders: str) -> None:
    """Every worker runs our code, reads the files that we read, and writes where we can see it: in the
    workspace and in any other `folders`."""
    client = runtime.client
    if client is None or getattr(client.cluster, "processes", True) is False:  # its workers are our threads
        return
    try:
        version = client.run_on_scheduler(code_version)  # it unpacks the graphs, so it needs our classes
    except Exception as error:
        version = error
    _check_version("the scheduler", version)
    _wait_for_a_worker(client)
    for folder in {*folders, *([runtime.workspace.url] if runtime.workspace else [])} - runtime.marks.keys():
        runtime.marks[folder] = outputs.leave_mark(folder)
    needs = Needs(_witnesses(images), tuple(runtime.marks.values()))
    for worker, answer in client.run(_probe, needs, on_error="return").items():
        if not isinstance(answer, OSError):  # else it has left
            version, shortfall = (answer, "") if isinstance(answer, BaseException) else answer
            _check_version(f"worker {worker}", version)
            if shortfall:
                raise _refusal(worker, shortfall)
    runtime.admit = partial(_admit, needs)


def check_room(runtime: Runtime, memory: float, disk: float) -> None:
    """`memory` is the driver's need and `disk` the workspace's, both in bytes."""
    if memory > GB:
        from distributed.system import MEMORY_LIMIT

        if memory > MEMORY_LIMIT:
            raise KSCMError(
                f"this needs about {memory / GB:.1f} GB of memory on the driver, which has "
                f"{MEMORY_LIMIT / GB:.1f} GB; lower --exact-limit or --landmarks, or use a larger machine"
            )
    workspace = runtime.workspace
    if workspace is not None:
        check_disk(workspace.url, disk, "another --work")
