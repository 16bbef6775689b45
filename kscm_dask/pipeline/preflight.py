"""Checks before the work starts: the workers can do their part, and the job fits the machine."""

import logging
import uuid
from collections.abc import Sequence

from kscm_dask.errors import KSCMError
from kscm_dask.pipeline.images import Image
from kscm_dask.pipeline.process import code_version
from kscm_dask.pipeline.runner import Runner
from kscm_storage import locations
from kscm_storage.stores import check_disk
from kscm_storage.workspace import Piece, Workspace

log = logging.getLogger("kscm")
WAIT_SECONDS = 600  # an autoscaler may have to start a machine first
GB = 1e9


def _probe(url: str, workspace: Workspace | None, token: str) -> tuple[str, str, Piece[str] | None]:
    """On a worker: its version, what went wrong, and the mark that it left in the workspace."""
    try:
        doing = f"read {url}"
        if url:
            locations.read_bytes(url, 1)
        doing = f"write to {workspace and workspace.url}"
        mark = workspace.ensure("checks", uuid.uuid4().hex, str, lambda: token) if workspace else None
    except Exception as error:
        return code_version(), f"cannot {doing}: {error}", None
    return code_version(), "", mark


def check_workers(runner: Runner, images: Sequence[Image]) -> None:
    """Every worker runs our code, reads a file that we can read, and writes where we can see it."""
    client = runner.client
    if client is None or runner.checked:
        return
    if not client.nthreads():
        log.warning("waiting for a worker to join")
        try:  # a pending task is what makes an autoscaler start one
            client.submit(int, key=f"wake-workers-{uuid.uuid4().hex}").result(timeout=WAIT_SECONDS)
        except TimeoutError as error:
            raise KSCMError(f"no worker joined the scheduler in {WAIT_SECONDS} s") from error
    url = next((image.source.url for image in images[:100] if not image.hashed().error), "")
    token = uuid.uuid4().hex
    for worker, answer in client.run(_probe, url, runner.workspace, token, on_error="return").items():
        if isinstance(answer, OSError):  # it has left
            continue
        if isinstance(answer, BaseException):
            raise KSCMError(f"worker {worker} cannot run kscm {code_version()}: {answer}")
        version, problem, mark = answer
        if version != code_version():
            raise KSCMError(f"worker {worker} runs kscm {version}, and we run {code_version()}")
        if not problem and mark is not None and not locations.is_folder(mark.url):
            problem = f"does not share {runner.workspace and runner.workspace.url} with us"
        if problem:
            raise KSCMError(
                f"worker {worker} {problem}; keep the images and --work where all workers reach them"
            )
    runner.checked = True


def check_room(runner: Runner, memory: float, disk: float) -> None:
    """`memory` is the driver's need and `disk` the workspace's, both in bytes."""
    if memory > GB:
        from distributed.system import MEMORY_LIMIT

        if memory > MEMORY_LIMIT:
            raise KSCMError(
                f"this needs about {memory / GB:.1f} GB of memory on the driver, which has {MEMORY_LIMIT / GB:.1f} "
                "GB; lower --exact-limit or --landmarks, or use a larger machine"
            )
    workspace = runner.workspace
    if workspace is not None:
        check_disk(workspace.url, disk, "another --work")
