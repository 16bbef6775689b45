"""The Dask collections that stages run as. Keys are new each time: reuse is the workspace's job."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.divergence.interface import Divergence
from kscm_dask.errors import KSCMError
from kscm_dask.runtime.signatures import SignatureStore
from kscm_dask.runtime.threads import one_thread
from kscm_dask.runtime.version import code_version
from kscm_storage.chunked import ChunkedArray, Index

if TYPE_CHECKING:
    from dask.array import Array
    from dask.bag import Bag

TILES = "kernel-tiles"


@dataclass(frozen=True)
class Guard:
    """What a worker must pass before each task, since it may have joined after the checks at the start."""

    version: str
    admit: Callable[[], None] | None = None

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.version != code_version():
            from distributed import get_worker

            raise KSCMError(
                f"worker {get_worker().address} runs kscm {code_version()}, and we run {self.version}"
            )
        if self.admit is not None:
            self.admit()
        with one_thread():
            return function(*arguments)


class _Call:
    """A function with the arguments that all tasks share, which Dask sends to each worker once."""

    def __init__(self, guard: Guard, function: Callable[..., Any], shared: tuple[Any, ...]) -> None:
        self.guard, self.function, self.shared = guard, function, shared


def _on_partition(batches: list[Any], call: _Call) -> list[Any]:
    return [call.guard.run(call.function, batch, *call.shared) for batch in batches]


def shown_as(stage: str) -> str:
    """Spell a stage so that the dashboard keeps all of it. Dask takes words such as "degraded" for hashes."""
    from dask.utils import key_split

    return stage if key_split(stage) == stage else stage.replace("-", "_")


def mapped_bag(
    stage: str, guard: Guard, function: Callable[..., Any], batches: Sequence[Any], shared: tuple[Any, ...]
) -> "Bag":
    """Make the bag of `function(batch, *shared)`, with one partition for each batch."""
    from dask.bag import Bag
    from dask.delayed import delayed
    from dask.task_spec import DataNode

    # `from_sequence` would name the bag by hashing every image in it.
    name = f"batches-{(token := uuid.uuid4().hex)}"
    partitions: Any = {(name, index): DataNode((name, index), [batch]) for index, batch in enumerate(batches)}
    call = delayed(_Call(guard, function, shared), name=f"arguments-{token}", traverse=False)
    mapped: Bag = Bag(partitions, name, len(batches)).map_partitions(
        _on_partition, call, token=shown_as(stage)
    )
    return mapped


def _tile(divergence: Divergence, a: SignatureStore, i: int, b: SignatureStore | None, j: int) -> Floats:
    rows = a.strip(i)
    return divergence.tile(rows, rows if b is None and i == j else (b or a).strip(j))


def divergence_matrix(
    guard: Guard, a: SignatureStore, b: SignatureStore | None, divergence: Divergence
) -> "Array":
    """Make the lazy matrix of divergences between two stores of signatures, with one block for each tile.

    Without `b` it is the symmetric matrix among the rows of `a`. Only its upper triangle is then computed,
    and a block below the diagonal is the transpose of one above.
    """
    from dask.array import Array
    from dask.task_spec import Task, TaskRef

    token, chunks = uuid.uuid4().hex, (a.rows.sizes(), (b or a).rows.sizes())
    name, graph = f"{TILES}-{token}", {}
    for i, j in np.ndindex(*map(len, chunks)):
        if b is None and i > j:
            graph[name, i, j] = Task((name, i, j), np.transpose, TaskRef((name, j, i)))
        else:
            graph[name, i, j] = Task((name, i, j), guard.run, _tile, divergence, a, i, b, j)
    return Array(graph, name, chunks, meta=np.empty((0, 0), np.float32))


def _on_region(region: tuple[slice, ...], call: _Call) -> np.ndarray:
    block: np.ndarray = call.guard.run(call.function, region, *call.shared)
    return block


def by_region(
    stage: str, guard: Guard, like: ChunkedArray, function: Callable[..., np.ndarray], shared: tuple[Any, ...]
) -> "Array":
    """Make the array with the chunks of `like`, each of which is `function(slices, *shared)`."""
    from dask.array import Array
    from dask.array.core import normalize_chunks
    from dask.task_spec import Task

    name, call = f"{shown_as(stage)}-{uuid.uuid4().hex}", _Call(guard, function, shared)
    graph = {(name, *at): Task((name, *at), _on_region, like.region(at), call) for at in like.indices()}
    meta = np.empty((0,) * len(like.shape), like.dtype)
    return Array(graph, name, normalize_chunks(like.chunks, like.shape), meta=meta)


def _write_block(block: np.ndarray, guard: Guard, target: ChunkedArray, block_id: Index) -> np.ndarray:
    guard.run(target.write, block_id, block)
    return np.ones((1,) * block.ndim, bool)


def writing(guard: Guard, array: "Array", target: ChunkedArray) -> "Array":
    """Make the array of one flag a block, which writes that block to the target when it is computed."""
    flags = np.empty((0,) * array.ndim, bool)
    written: Array = array.map_blocks(_write_block, guard, target, chunks=(1,) * array.ndim, meta=flags)
    return written
