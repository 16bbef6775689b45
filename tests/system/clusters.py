"""A scheduler whose workers are separate processes that a test can add, kill and deprive."""

import asyncio
import ctypes
import multiprocessing
import os
import signal
import uuid
from contextlib import suppress

from dask.utils import key_split
from distributed import LocalCluster, Worker, WorkerPlugin

from tests.runs import wait_for
from tests.system.parts import call

CLONE_NEWNS = 0x20000

# Forked from a process that has done the imports, a worker starts in a tenth of the time.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["distributed", "s3fs", "kscm_dask.api.train", "kscm_dask.api.predict"])


class Deaths(WorkerPlugin):
    """In each stage, one worker is killed as it starts a task, and one before it can report a result."""

    def __init__(self, register):
        self.register = register

    def transition(self, key, start, finish, **_):
        is_work = isinstance(key, tuple) and key_split(key) != "batches"  # which only hands over the images
        if is_work and (finish == "executing" or (start, finish) == ("executing", "memory")):
            with suppress(FileExistsError):
                (self.register / f"{key_split(key).replace('_', '-')}.{finish}").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)


def _serve(scheduler, name, folder, env, hidden, plugins):
    os.environ.update(env)
    log = os.open(folder / "workers.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    if hidden:  # as on another machine, where that folder is empty
        assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
        call("mount", "--make-rprivate", "/")
        call("mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", hidden)

    async def work():
        async with Worker(
            scheduler,
            name=name,
            nthreads=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            memory_limit=0,
            local_directory=folder,
            plugins=plugins,
        ) as worker:
            await worker.finished()

    asyncio.run(work())


class Cluster:
    def __init__(self, folder, env):
        self.folder, self.env, self.processes = folder, env, {}
        self.local = LocalCluster(
            n_workers=0,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        )
        self.scheduler, self.address = self.local.scheduler, self.local.scheduler_address

    def workers(self):
        """The addresses of those that are ready, by name."""
        return {
            w.name: w.address for w in list(self.scheduler.workers.values()) if w.status.name == "running"
        }

    def add(self, env=None, hidden=None, plugins=()):
        name = uuid.uuid4().hex
        arguments = self.address, name, self.folder, self.env | (env or {}), hidden, plugins
        process = _forks.Process(target=_serve, args=arguments, daemon=True)
        process.start()
        address = wait_for(lambda: self.workers().get(name) or not process.is_alive(), "a worker")
        assert process.is_alive(), self.log()
        self.processes[address] = process
        return address

    def kill(self, *addresses):
        for address in addresses:
            process = self.processes.pop(address)
            process.kill()
            process.join()
        wait_for(lambda: not self.scheduler.workers.keys() & set(addresses), "the scheduler to notice")

    def log(self):
        return (self.folder / "workers.log").read_text()

    def close(self):
        self.kill(*self.processes)
        self.local.close()
