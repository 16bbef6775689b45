"""Runs stages as Dask graphs: on the ambient client if there is one, and on threads otherwise."""

import logging
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from kscm_dask.errors import KSCMError
from kscm_dask.runtime.threads import code_version, one_thread, usable_cores
from kscm_storage.records import fingerprint
from kscm_storage.workspace import DamagedWorkError, Held, Lent, Readable, Workspace

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
Progress = Callable[[str, int], Callable[[], None]]  # (stage, tasks) -> what to call as each task ends

log = logging.getLogger("kscm")
REPAIRS = 5  # one mends all the damage that there is by then


def ambient_client() -> "Client | None":
    if "distributed" not in sys.modules:  # importing it takes most of a second
        return None
    from distributed import get_client

    try:
        return get_client()
    except ValueError:
        return None


def _no_progress(_stage: str, _tasks: int) -> Callable[[], None]:
    return lambda: None


class Runtime:
    """Without a workspace, results stay in memory and nothing is resumed."""

    def __init__(
        self, workspace: Workspace | None, progress: Progress | None = None, threads: int | None = None
    ):
        self.workspace = workspace
        self.progress = progress or _no_progress
        self._threads = threads
        self.client = ambient_client()
        self.admit: Callable[[], None] | None = None  # what a worker must pass before it runs a task
        self.marks: dict[str, str] = {}  # for each folder that workers must share, a file that we left there

    @property
    def threads(self) -> int:
        """Asked for late, since one image needs neither this nor the import of Dask behind it."""
        return self._threads or usable_cores()

    def map(self, name: str, function: Callable[..., T], items: Sequence[Any], *shared: Any) -> list[T]:
        """`function(item, *shared)` for each item, as the partitions of a bag."""
        if self.client is None and len(items) <= 1:
            return [_task(code_version(), None, function, item, shared)[0] for item in items]
        from dask.bag import Bag

        layer, graph = build_graph(name, function, items, shared, admit=self.admit)
        return [result for (result,) in self._compute(name, Bag(graph, layer, len(items)))]

    def stage(
        self, name: str, kind: type[T], function: Callable[..., T], items: Sequence[Any], *shared: Any
    ) -> list[Readable[T]]:
        """Like `map`, but each result is stored under a hash of its arguments, and computed only once."""
        return self.map(
            name, _stored, items, self.workspace, name, kind, function, fingerprint(shared), shared
        )

    def tiles(self, name: str, function: Callable[..., T], items: Sequence[Any], *shared: Any) -> list[T]:
        """Like `map`, as a Dask array with one block for each tile of a matrix."""
        if self.client is None and len(items) <= 1:
            return self.map(name, function, items, *shared)
        from dask.array import Array

        layer, graph = build_graph(name, function, items, shared, _block_task, self.admit)
        array = Array(graph, layer, chunks=((1,) * len(items),), meta=np.empty(0, object))
        return [block[0] for block in self._compute(name, array)]

    def remember(self, name: str, kind: type[T], compute: Callable[[], T], *depends_on: Any) -> T:
        """A result of the driver, stored like those of tasks."""
        return ensure(self.workspace, name, kind, compute, *depends_on).read()

    def share(self, value: T) -> Readable[T]:
        """A handle to a value that is too large for the graph."""
        if self.client is None:
            return Held(value)
        from kscm_dask.runtime.cluster import is_in_process

        if is_in_process(self.client):
            return Lent(value)
        return ensure(self.workspace, "shared", type(value), lambda: value, value)

    def map_on_driver(self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """On the driver's own cores."""
        with self._pool() as pool:
            return list(pool.map(function, items))

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        done = self.progress(name, 1)
        yield
        done()

    def repair_and_retry(self, job: Callable[[], T]) -> T:
        """Run the job again after damage to the workspace. Only the damaged results are computed anew."""
        with one_thread():
            for _ in range(REPAIRS):
                try:
                    return job()
                except DamagedWorkError as error:
                    log.warning("%s; computing it again", error)
            return job()

    def _compute(self, name: str, collection: Any) -> list[Any]:
        graph, keys = dict(collection.__dask_graph__()), collection.__dask_keys__()
        done = self.progress(name, len(keys))
        if self.client is not None:
            from kscm_dask.runtime.cluster import compute_on

            return compute_on(self.client, name, graph, keys, done)
        from dask.threaded import get

        callbacks = [(None, None, None, lambda key, *_: isinstance(key, tuple) and done(), None)]
        with self._pool() as pool:
            return list(get(graph, keys, pool=pool, callbacks=callbacks))

    @contextmanager
    def _pool(self) -> Iterator[ThreadPoolExecutor]:
        """After an error or Ctrl-C, the tasks under way are not waited for."""
        pool = ThreadPoolExecutor(self.threads)
        try:
            yield pool
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def ensure(
    workspace: Workspace | None, stage: str, kind: type[T], compute: Callable[[], T], *depends_on: Any
) -> Readable[T]:
    if workspace is None:
        return Held(compute())
    return workspace.ensure(stage, fingerprint(code_version(), depends_on), kind, compute)


def _stored(
    item: Any,
    workspace: Workspace | None,
    stage: str,
    kind: type[T],
    function: Callable[..., T],
    shared_key: str,
    shared: tuple[Any, ...],
) -> Readable[T]:
    return ensure(workspace, stage, kind, partial(function, item, *shared), item, shared_key)


def _task(
    version: str,
    admit: Callable[[], None] | None,
    function: Callable[..., T],
    item: Any,
    shared: tuple[Any, ...],
) -> list[T]:
    if version != code_version():  # a worker may join after the check at the start
        from distributed import get_worker

        raise KSCMError(f"worker {get_worker().address} runs kscm {code_version()}, and we run {version}")
    if admit is not None:
        admit()
    with one_thread():
        return [function(item, *shared)]


def _block_task(*arguments: Any) -> Any:
    block = np.empty(1, object)
    (block[0],) = _task(*arguments)
    return block


def build_graph(
    name: str,
    function: Callable[..., Any],
    items: Sequence[Any],
    shared: tuple[Any, ...],
    run: Any = _task,
    admit: Callable[[], None] | None = None,
) -> tuple[str, dict[Any, Any]]:
    """The dashboard shows `name`. Keys are new each time: reuse is the workspace's job, which checks it."""
    from dask.task_spec import DataNode, Task, TaskRef
    from dask.utils import key_split

    if key_split(name) != name:  # Dask drops numbers, and words such as "degraded" that it takes for hashes
        name = name.replace("-", "_")
    token = uuid.uuid4().hex
    layer, common = f"{name}-{token}", f"arguments-{token}"
    call = partial(run, code_version(), admit, function)
    tasks = {(layer, i): Task((layer, i), call, item, TaskRef(common)) for i, item in enumerate(items)}
    return layer, {common: DataNode(common, shared), **tasks}
