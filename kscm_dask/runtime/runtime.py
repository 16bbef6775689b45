"""Running stages as Dask collections, on a cluster or on threads, and keeping their results."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kscm_dask.compute.batching import batches
from kscm_dask.divergence.interface import Divergence
from kscm_dask.runtime import graphs
from kscm_dask.runtime.handles import Handle, InMemory
from kscm_dask.runtime.processes import MANY_IMAGES, Processes
from kscm_dask.runtime.signatures import SignatureStore
from kscm_dask.runtime.threads import one_thread, usable_cores
from kscm_dask.runtime.version import code_version
from kscm_storage.chunked import ChunkedArray, Index
from kscm_storage.errors import DamagedWorkError
from kscm_storage.records import fingerprint
from kscm_storage.row_store import Column, RowStore
from kscm_storage.workspace import Workspace

if TYPE_CHECKING:
    from dask.array import Array
    from distributed import Client


class Load(NamedTuple):
    """The size of a stage."""

    tasks: int
    items: int = 0  # in all its batches, such as images; 0 if they were not counted
    more: bool = False  # the items come from a stream, and the stage may run again on the next ones


Progress = Callable[[str, Load], Callable[[], None]]  # a stage and its size -> what to call as each task ends
Columns = Mapping[str, np.ndarray]

log = logging.getLogger("kscm")

REPAIRS = 5  # one mends all the damage that there is by then


class _ClusterStartedError(Exception):
    """Someone has opened the dashboard, so the stage under way moves to the cluster that it shows."""


class Runtime:
    """Owns the client, the workspace and the progress of one job, and repairs damaged work.

    Without a client, tasks run on Dask's threaded scheduler. Without a workspace only `map`, `share` and
    `map_on_driver` work, which is enough to apply a model.
    """

    def __init__(
        self,
        workspace: Workspace | None = None,
        client: "Client | None" = None,
        progress: Progress | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kept, self.client, self.n_jobs = workspace, client, n_jobs
        self.progress: Progress = progress or (lambda _stage, _load: lambda: None)
        self.admit: Callable[[], None] | None = None  # what a worker must pass before it runs a task
        self.marks: dict[str, str] = {}  # for each folder that workers must share, a file that we left there
        self.processes, self.is_spreading = Processes(), False

    @property
    def workspace(self) -> Workspace:
        assert self.kept is not None, "this job was started without a workspace"
        return self.kept

    @property
    def is_remote(self) -> bool:
        """Whether the workers are other processes."""
        if self.client is None:
            return False
        from kscm_dask.runtime.cluster import is_in_process

        return not is_in_process(self.client)

    def cores(self) -> int:
        """Count the tasks that can run at once."""
        return sum(self.client.nthreads().values()) if self.client else usable_cores(self.n_jobs)

    def map[T](
        self,
        stage: str,
        function: Callable[..., T],
        batches: Sequence[Any],
        *shared: Any,
        load: Load | None = None,
    ) -> list[T]:
        """Compute `function(batch, *shared)` for each batch, as the partitions of a bag."""
        if self.client is None and len(batches) <= 1:  # one image should not wait for Dask's import
            with one_thread():
                return [function(batch, *shared) for batch in batches]
        bag = graphs.mapped_bag(stage, self._guard(), function, batches, shared)
        load = load or Load(len(batches), sum(len(batch) for batch in batches if isinstance(batch, list)))
        return list(chain.from_iterable(self._compute(stage, bag, bag.__dask_keys__(), load)))

    def records[T](
        self, stage: str, kind: type[T], function: Callable[..., T], batches: Sequence[Any], *shared: Any
    ) -> list[Handle[T]]:
        """Map a function like `map`, and store each result under a hash of its arguments."""
        key = fingerprint(shared)
        return self.map(stage, _stored_record, batches, self.workspace, stage, kind, function, key, shared)

    def remember[T](self, stage: str, kind: type[T], compute: Callable[[], T], *depends_on: Any) -> T:
        """Compute a record on the driver, unless it is stored."""
        return self.workspace.record(stage, work_key(*depends_on), kind, compute).read()

    def rows(
        self,
        stage: str,
        columns: Mapping[str, Column],
        function: Callable[..., Columns],
        batches: Sequence[Sequence[Any]],
        *shared: Any,
        optional: Mapping[str, Iterable[int]] | None = None,
    ) -> RowStore:
        """Fill typed arrays with a row for each item, and a chunk for each batch that is not stored yet.

        `function(batch, *shared)` returns the batch's part of each column. All batches but the last have
        one size. An `optional` column is filled only in the chunks of the given rows, and the function is
        then also told which columns are `wanted`.
        """
        size, key = len(batches[0]), work_key(batches, shared)
        store = self.workspace.rows(stage, key, sum(map(len, batches)), size, columns)
        for array in store.arrays.values():
            array.create()
        chunks = {name: {row // size for row in rows} for name, rows in (optional or {}).items()}
        jobs = [
            (index, batch, [name for name in store.arrays if index in chunks.get(name, (index,))])
            for index, batch in enumerate(batches)
        ]
        load = Load(len(jobs), len(store))
        self.map(stage, _fill_chunk, jobs, store, function, shared, optional is not None, load=load)
        return store

    def pairwise(self, a: SignatureStore, b: SignatureStore | None, divergence: Divergence) -> "Array":
        """Make the lazy N × M array of divergences, or without `b`, the symmetric one among `a`."""
        return graphs.divergence_matrix(self._guard(), a, b, divergence)

    def regions(
        self, stage: str, like: ChunkedArray, function: Callable[..., np.ndarray], *shared: Any
    ) -> "Array":
        """Make a lazy array with the chunks of `like`, each of which is `function(slices, *shared)`."""
        return graphs.by_region(stage, self._guard(), like, function, shared)

    def store(self, stage: str, array: "Array", target: ChunkedArray) -> None:
        """Compute the blocks of an array that the target lacks, and write each as its chunk."""
        missing = target.indices()
        if not target.create():
            missing = list(chain.from_iterable(self.map("check-tiles", _lacking, batches(missing), target)))
        if missing:
            written = graphs.writing(self._guard(), array, target)
            self._compute(stage, written, [(written.name, *index) for index in missing], Load(len(missing)))

    def share[T](self, value: T) -> Handle[T]:
        """Make a handle to a value that is too large for the graph."""
        if self.is_remote:
            return self.workspace.record("shared", work_key(value), type(value), lambda: value)
        return InMemory(value)

    @contextmanager
    def spreading(self, images: int, is_portable: Callable[[], bool]) -> Iterator[None]:
        """Let child processes share the stages of this block, if a local run has many `images`.

        Only then is `is_portable` asked whether a child can run their tasks.
        """
        if self.client is None and images >= MANY_IMAGES and is_portable():
            self.processes.start(self.cores() - 1)
            self.is_spreading = True
        try:
            yield
        finally:
            self.is_spreading = False

    def map_on_driver[T](self, function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
        """Map a function on the driver's own cores."""
        with one_thread(), self._pool() as pool:
            return list(pool.map(function, items))

    @contextmanager
    def step(self, stage: str) -> Iterator[None]:
        """Show a block of the driver's work as a stage of one task."""
        done = self.progress(stage, Load(1))
        yield
        done()

    def repair_and_retry[T](self, job: Callable[[], T]) -> T:
        """Run a job, and again after damage to the workspace. Only the damaged results are computed anew."""
        with one_thread():
            for _ in range(REPAIRS):
                try:
                    return job()
                except DamagedWorkError as error:
                    log.warning("%s; computing it again", error)
            return job()

    def _guard(self) -> graphs.Guard:
        return graphs.Guard(code_version(), self.admit)

    def _compute(self, stage: str, collection: Any, keys: list[Any], load: Load) -> list[Any]:
        graph = collection.__dask_graph__().cull(keys)
        done = self.progress(stage, load)
        if self.client is None:
            try:
                return self._on_threads(graph, keys, done)
            except _ClusterStartedError:
                done = self.progress(stage, load)
        from kscm_dask.runtime.cluster import compute_on

        assert self.client is not None
        return compute_on(self.client, stage, graph, keys, done)

    def _on_threads(self, graph: Any, keys: list[Any], done: Callable[[], None]) -> list[Any]:
        from dask.threaded import get

        results = set(keys)

        def after_task(key: Any, *_: Any) -> None:
            if key in results:
                done()
            if self.client is not None:
                raise _ClusterStartedError

        with self._pool(self.processes if self.is_spreading else None) as pool:
            return list(get(graph, keys, pool=pool, callbacks=[(None, None, None, after_task, None)]))

    @contextmanager
    def _pool(self, processes: Processes | None = None) -> Iterator[ThreadPoolExecutor]:
        """Start threads. After an error or Ctrl-C, the tasks under way are not waited for."""
        threads = usable_cores(self.n_jobs)
        pool = processes.executor(threads) if processes else ThreadPoolExecutor(threads)
        try:
            yield pool
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def work_key(*depends_on: Any) -> str:
    """Hash the code and all else that a stored result depends on."""
    return fingerprint(code_version(), depends_on)


def _stored_record[T](
    batch: Any,
    workspace: Workspace,
    stage: str,
    kind: type[T],
    function: Callable[..., T],
    shared_key: str,
    shared: tuple[Any, ...],
) -> Handle[T]:
    return workspace.record(stage, work_key(batch, shared_key), kind, partial(function, batch, *shared))


def _fill_chunk(
    job: tuple[int, Any, list[str]],
    store: RowStore,
    function: Callable[..., Columns],
    shared: tuple[Any, ...],
    tell: bool,
) -> None:
    index, batch, wanted = job
    if lacking := [name for name in wanted if not store.arrays[name].has((index,))]:
        columns = function(batch, *shared, wanted=wanted) if tell else function(batch, *shared)
        for name in lacking:
            store.arrays[name].write((index,), columns[name])


def _lacking(indices: list[Index], target: ChunkedArray) -> list[Index]:
    return [index for index in indices if not target.has(index)]
