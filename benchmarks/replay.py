"""Estimating a run's time on many cores from a recording of it on one.

The run is a chain of phases, and all that lies between them is serial. A phase's tasks go, in order, to
the first free core. Only one thread holds the GIL at a time, so tasks that run at once queue for it, unless
child processes share the phase. Those cost their start, during which nothing else is taken to happen. The
estimate knows nothing of memory bandwidth, shared caches or hyperthreads, nor of the pipes to the children.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

RATE = 200  # samples a second


@dataclass(frozen=True)
class Phase:
    stage: str
    tasks: list[float]  # CPU seconds
    gil: float  # the share of them that is under the GIL
    spread: bool  # over child processes

    def seconds(self, cores: int) -> float:
        waiting, running, clock = self.tasks[::-1], [], 0.0
        while waiting or running:
            while waiting and len(running) < cores:
                running.append(waiting.pop())
            done = min(running)
            clock += done * _slowdown(1 if self.spread else len(running), self.gil)
            running = [left - done for left in running if left > done]
        return clock


def _slowdown(threads: int, gil: float) -> float:
    """How much longer a task takes among so many, by mean value analysis of the queue for the GIL."""
    queue = cycle = 0.0
    for count in range(1, threads + 1):
        holding = gil * (1 + queue)
        cycle = 1 - gil + holding
        queue = count * holding / cycle
    return cycle


@dataclass(frozen=True)
class Recording:
    phases: list[Phase]
    outside: float  # CPU seconds outside all tasks: imports, the driver and the scheduler
    child_start: float  # seconds

    def seconds(self, cores: int) -> float:
        starting = self.child_start * (cores > 1 and any(phase.spread for phase in self.phases))
        return self.outside + starting + sum(phase.seconds(cores) for phase in self.phases)

    def table(self, cores: Sequence[int]) -> str:
        heads = "".join(f"{f'on {count}':>8}" for count in cores)
        lines = [f"{'stage':24}{'tasks':>6}{'CPU s':>8}{'GIL':>6}{heads}"]
        for stage in dict.fromkeys(phase.stage for phase in self.phases):
            own = [phase for phase in self.phases if phase.stage == stage]
            cpu = sum(sum(phase.tasks) for phase in own)
            gil = sum(sum(phase.tasks) * phase.gil for phase in own) / max(cpu, 1e-9)
            times = "".join(f"{sum(phase.seconds(count) for phase in own):8.2f}" for count in cores)
            if cpu > 0.005 * self.seconds(1):
                lines.append(f"{stage:24}{sum(len(p.tasks) for p in own):6}{cpu:8.2f}{gil:6.0%}{times}")
        lines.append(f"{'outside tasks':30}{self.outside:8.2f}{'':6}" + f"{self.outside:8.2f}" * len(cores))
        totals = "".join(f"{self.seconds(count):8.2f}" for count in cores)
        return "\n".join([*lines, f"{'estimated in all':30}{self.seconds(1):8.2f}{'':6}{totals}"])


def record(command: Sequence[object], scratch: Path, child_start: float = 0.0) -> Recording:
    """Run a script or module, which must use one thread, while py-spy samples who holds the GIL."""
    times, samples = scratch / "times.json", scratch / "samples.txt"
    spy = [Path(sys.executable).with_name("py-spy"), "record", "--gil", "--nonblocking", "--rate", RATE]
    recorder = [sys.executable, Path(__file__).with_name("recording.py"), times]
    whole = [*spy, "--format", "raw", "--output", samples, "--", *recorder, *command]
    # py-spy may itself fail to wait for a process that has ended, so the run's own output is what counts.
    done = subprocess.run(list(map(str, whole)), capture_output=True, text=True, check=False)
    if not times.exists() or "error: " in done.stderr:
        sys.exit(f"{command} failed:\n{done.stderr}")
    held: Counter[int] = Counter()
    for line in samples.read_text().splitlines():
        if found := re.search(r"phase_(\d+) .* (\d+)$", line):
            held[int(found[1])] += int(found[2])
    recorded, phases = json.loads(times.read_text()), []
    for index, phase in enumerate(recorded["phases"]):
        cpu, wall = zip(*phase["tasks"], strict=True)
        gil = min(1.0, held[index] / RATE / sum(wall))
        phases.append(Phase(phase["stage"], list(cpu), gil, phase.get("spread", False)))
    return Recording(phases, recorded["cpu"] - sum(sum(phase.tasks) for phase in phases), child_start)
