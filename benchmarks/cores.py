"""How runs scale with the cores: measured where the machine has them, and else estimated by a replay.

It needs py-spy, from PyPI.
"""

import os
import sys
from collections.abc import Sequence

import replay
import sets
from harness import Bench, kscm, main, report, run

CORES = (2, 4, 16, 64)
CHILD_START = (
    "import dask.bag, kscm_dask.runtime.rehearsal as kernels; kernels.rehearse()"  # imports and loads
)


def _scaling(bench: Bench, what: str, arguments: Sequence[object], target: str) -> None:
    start = run([sys.executable, "-c", bench.size(CHILD_START, "")]).cpu_seconds
    recording = replay.record(["-m", "kscm_cli", *arguments, "--workers", 1], bench.scratch, start)
    print(f"{what}: an estimate, from a run on one core\n{recording.table(CORES)}")
    report("  estimated: 16 cores against 2", f"{recording.seconds(2) / recording.seconds(16):.1f}x", target)
    for cores in (count for count in CORES if count <= len(os.sched_getaffinity(0))):
        measured = kscm(*arguments, "--workers", cores)
        report(f"  measured on {cores} cores", f"{measured.seconds:.1f} s")
        report("    cores kept busy", f"{measured.cpu_seconds / measured.seconds:.2f}")


def scenes(bench: Bench) -> None:
    _scaling(bench, "evaluate on Scene-15", ["evaluate", bench.scenes[0], "--test", bench.scenes[1]], "3.5x")


def tiles(bench: Bench) -> None:
    folder, model = (
        sets.crops(bench.data / "corel8", bench.scratch / "tiles", bench.size(50_000, 16)),
        bench.scratch / "model.kscm",
    )
    _scaling(bench, "train on 50,000 tiles", ["train", folder, "-o", model], "6x")
    _scaling(bench, "predict them", ["predict", model, folder, "-o", bench.scratch / "rows.csv"], "6x")


if __name__ == "__main__":
    main(__doc__, scenes, tiles)
