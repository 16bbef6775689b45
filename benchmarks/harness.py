"""What the benchmarks share: running whole processes, and printing a figure beside its target."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

KSCM = [sys.executable, "-m", "kscm_cli"]


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int  # resident, of the process and its children together
    stdout: str
    stderr: str
    cpu_seconds: float

    def json(self) -> Any:
        return json.loads(self.stdout)


@dataclass(frozen=True)
class Bench:
    data: Path
    peers: Path
    scratch: Path
    seed: int
    tiny: bool = False

    def size[T](self, full: T, tiny: T) -> T:
        """Choose between a row's real size and the one that only shows that it still runs."""
        return tiny if self.tiny else full

    @property
    def scenes(self) -> tuple[Path, Path]:
        return self.data / "scene15/train", self.data / "scene15/test"

    def splits(self, per_class: int, repeats: int = 1) -> tuple[object, ...]:
        """Give the options of `evaluate` for random splits."""
        return "--train-per-class", self.size(per_class, 4), "--repeats", self.size(repeats, 1)

    def evaluate(self, *arguments: object) -> Any:
        return kscm("evaluate", *arguments, "--seed", self.seed, "--json").json()

    def peer(self, name: str, train: Path, test: Path) -> Run:
        """Run a peer in its fastest way. DINOv2's bfloat16 is slow without instructions for it."""
        options = []
        if name == "dinov2_probe" and not self.tiny:
            from kscm_dask.features.backbones.torch_network import cpu_has_bfloat16

            options = [] if cpu_has_bfloat16() else ["--float32"]
        return run([sys.executable, self.peers / f"{name}.py", *options, train, test])


def run(command: Iterable[object], **environment: str) -> Run:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        before = os.times()
        start, peak, seen = time.perf_counter(), 0, set()
        process = psutil.Popen(list(map(str, command)), stdout=out, stderr=err, env=os.environ | environment)
        while process.poll() is None:
            with suppress(psutil.Error):
                # A child that has only just been forked still shows all of its parent's memory as its own.
                children = [child for child in process.children(True) if child.pid in seen]
                seen = {child.pid for child in process.children(True)}
                peak = max(peak, sum(each.memory_info().rss for each in [process, *children]))
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(0.1 if time.perf_counter() - start > 2 else 0.005)
        seconds = time.perf_counter() - start
        after = os.times()
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        out.seek(0)
        err.seek(0)
        if process.returncode:
            sys.exit(f"{process.args} failed:\n{err.read()}")
        return Run(seconds, peak, out.read(), err.read(), cpu)


def kscm(*arguments: object, **environment: str) -> Run:
    return run([*KSCM, *arguments], **environment)


@contextmanager
def standing_cluster(scratch: Path, workers: int) -> Iterator[str]:
    """The address of a scheduler whose workers are separate processes, with one thread each."""
    contact, dask = scratch / f"scheduler{workers}.json", [sys.executable, "-m", "dask"]
    shared = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", contact
    commands = [[*dask, "scheduler", "--port", "0", *shared]] + [
        [*dask, "worker", "--nthreads", "1", *shared]
    ] * workers
    processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for command in commands]
    try:
        time.sleep(5)
        yield json.loads(contact.read_text())["address"]
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


def report(what: str, figure: object, target: str = "") -> None:
    print(f"{what:62}{figure:>20}  {target}".rstrip(), flush=True)


def main(about: str | None, *rows: Callable[[Bench], None]) -> None:
    by_name = {row.__name__: row for row in rows}
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("data", type=Path, help="the folder that holds scene15, corel50 and the others")
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(by_name)}; all by default")
    parser.add_argument(
        "--peers", type=Path, help="the folder of the peers' scripts; DATA/../peers by default"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--tiny", action="store_true", help="run at the tests' size; the figures mean nothing"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(by_name):
        parser.error(f"there is no row {min(unknown)}")
    data = arguments.data.resolve()
    peers = arguments.peers or data.parent / "peers"
    for name in arguments.rows or by_name:
        with tempfile.TemporaryDirectory() as scratch:
            by_name[name](Bench(data, peers, Path(scratch), arguments.seed, arguments.tiny))
