"""Child processes that take tasks off the threads of a large local job.

Each image spends about half a millisecond in Python, under the GIL. That caps the threads of one process at
2,000 images a second, however many cores there are.

A task and its result travel through the child's stdin and stdout, so no port is opened, and the child ends
with its parent. `multiprocessing` would run a script without a main guard again, and import modules from
the working folder.
"""

import gc
import os
import pickle
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, cast

import psutil

from kscm_dask.runtime.handles import InMemory
from kscm_dask.runtime.launcher import end, launch
from kscm_storage.cache import forget_cached

MANY_IMAGES = 6000  # fewer do not repay a child's imports
CHILD_BYTES = 10**9  # its libraries, a batch and a model's stored images
# Dask reads these too, but only in `distributed`, whose import takes most of a second.
_MEMORY_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


class _Sender(pickle.Pickler):
    """Pickles a task, with only the keys of the large values that it shares with others."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.shared: dict[str, Any] = {}

    def persistent_id(self, value: Any) -> str | None:
        if not isinstance(value, InMemory):
            return None
        self.shared[value.key] = value.read()
        return value.key


class _Receiver(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.handles: dict[str, InMemory[Any]] = {}

    def persistent_load(self, key: str) -> InMemory[Any]:
        return self.handles.setdefault(key, InMemory(None, key))


class _Child:
    """One process, which runs a task at a time. It keeps the shared values of its last task."""

    def __init__(self) -> None:
        self.process: Any = launch(__name__)
        self.held: set[str] = set()

    def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        (sender := _Sender(self.process.stdin)).dump((function, arguments))
        _send(
            {key: value for key, value in sender.shared.items() if key not in self.held}, self.process.stdin
        )
        self.held = set(sender.shared)
        result: T = pickle.load(self.process.stdout)
        return result

    def stop(self) -> None:
        end(self.process)


class Processes:
    """Runs each call in an idle child. While there is none, as during their start, the caller runs it."""

    def __init__(self) -> None:
        self.children: list[_Child] = []
        self.idle: SimpleQueue[_Child] = SimpleQueue()
        self.stopped = False

    def start(self, count: int) -> None:
        """Start so many children, or as many as half of the free memory holds, unless there are some."""
        if self.children:
            return
        with suppress(OSError):  # the threads do without them
            for _ in range(min(count, _free_memory() // (2 * CHILD_BYTES))):
                self.children.append(child := _Child())
                threading.Thread(target=self._enlist, args=(child,), daemon=True).start()

    def _enlist(self, child: _Child) -> None:
        with suppress(EOFError, OSError, ValueError):  # it could not start, or was stopped
            child.call(_warm_up)
            self.idle.put(child)

    def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Compute `function(*arguments)`, which must be safe to run twice."""
        try:
            child = self.idle.get_nowait()
        except Empty:
            return function(*arguments)
        try:
            result = child.call(function, *arguments)
        except Exception:  # the task failed or the child died; running it here raises any true error
            child.stop()
            if self.stopped:
                raise
        else:
            self.idle.put(child)
            return result
        return function(*arguments)

    def executor(self, threads: int) -> ThreadPoolExecutor:
        """Make a pool of threads that pass their tasks to `call`."""
        pool: Any = ThreadPoolExecutor(threads)
        pool.submit = partial(pool.submit, self.call)
        return cast(ThreadPoolExecutor, pool)

    def stop(self) -> None:
        self.stopped = True
        for child in self.children:
            child.stop()


def _free_memory() -> int:
    """Give the bytes that the machine has free, or a container's limit if that is less."""
    texts = (path.read_text().strip() for path in _MEMORY_LIMITS if path.exists())
    return min([psutil.virtual_memory().available, *(int(text) for text in texts if text.isdecimal())])


def _warm_up() -> None:
    """Import what takes longest, so that no task waits for it."""
    import dask.bag  # noqa: F401

    import kscm_dask.model.model  # noqa: F401


def _send(value: Any, pipe: IO[bytes]) -> None:
    pickle.dump(value, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _serve() -> None:
    """Answer tasks until stdin closes, or one fails."""
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # or a library's chatter would be taken for a result
    gc.set_threshold(200_000)  # imports make many lasting objects
    held: dict[str, Any] = {}
    while True:
        function, arguments = (receiver := _Receiver(sys.stdin.buffer)).load()
        held |= pickle.load(sys.stdin.buffer)
        held = {key: held[key] for key in receiver.handles}
        for key, handle in receiver.handles.items():
            handle.value = held[key]
        _send(function(*arguments), results)
        forget_cached()  # the next stage will give these images to some other process


if __name__ == "__main__":
    _serve()
