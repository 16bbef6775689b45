"""Each table of Qi et al. (2010) and of Wang and Ip, with our figures beside theirs. Accuracies are in %."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import Bench, main, report

from kscm_dask import KSCMClassifier
from kscm_dask.divergence import factors, vectors
from kscm_dask.divergence.bound import BoundDivergence
from kscm_dask.dthmm.inference import EStep

sys.path.append(str(Path(__file__).parents[1]))
from tests.naive import dthmm as naive

WANG_TABLE_1 = {
    "dinosaur": (71.67, 83.33, 68.33),
    "beach": (80.00, 78.33, 85.00),
    "bus": (75.00, 83.33, 88.33),
    "elephant": (71.67, 73.33, 65.00),
    "flower": (76.67, 93.33, 96.67),
    "food": (86.67, 71.67, 65.00),
    "horse": (93.33, 85.00, 88.33),
    "mountain": (68.33, 66.67, 63.33),
}
SIZES = (32, 48, 64)
PAPER = "--preset", "paper"
BASELINE = *PAPER, "--method", "dthmm"


def _heading(text: str) -> None:
    print(f"\n{text}")
    report("", "ours", "theirs")


def _row(bench: Bench, name: str, theirs: float, *arguments: object) -> None:
    report(name, f"{100 * bench.evaluate(*arguments)['balanced_accuracy']:.1f}", str(theirs))


def qi_scenes(bench: Bench) -> None:
    _heading("Qi et al., Table I: Scene-15, 100 a class (ours: 2 splits; theirs: 10)")
    protocol = *bench.scenes, *bench.splits(100, 2)
    _row(bench, "One DT-HMM a class, SIFT", 67.1, *protocol, *BASELINE, "--cues", "sift")
    _row(bench, "The kernel, SIFT", 87.0, *protocol, *PAPER, "--cues", "sift")
    _row(bench, "The kernel, our defaults", 87.0, *protocol)


def qi_corel(bench: Bench) -> None:
    _heading("Qi et al., Table II and Figure 10, DIFFERENT DATA: 50 other Corel classes (ours: 1 split)")
    protocol = bench.data / "corel50", *bench.splits(80)
    for name, cues, baseline, kernel in (
        ("colour moments", "moments", 60.7, 72.4),
        ("SIFT", "sift", 41.8, 56.0),
    ):
        _row(bench, f"One DT-HMM a class, {name}", baseline, *protocol, *BASELINE, "--cues", cues)
        _row(bench, f"The kernel, {name}", kernel, *protocol, *PAPER, "--cues", cues)
    _row(bench, "The kernel, both", 77.3, *protocol, *PAPER)


def _milliseconds(call: Callable[[], object], count: int = 1) -> str:
    call()
    began = time.perf_counter()
    call()
    return f"{1000 * (time.perf_counter() - began) / count:.3g} ms"


def qi_times(bench: Bench) -> None:
    _heading("Qi et al., section V-A: times, DIFFERENT MACHINE (4 × 2 Gaussians, 50 dimensions, 31 × 31)")
    rng, grid = np.random.default_rng(bench.seed), factors.REFERENCE_GRID
    models = [naive.random_model(rng, 4, 2, (50,)) for _ in range(bench.size(1000, 2))]
    a, b = models[:2]
    sampled = _milliseconds(
        lambda: naive.monte_carlo_kl(a, b, grid, rng, bench.size(10, 1), lambda m: EStep(m).log_likelihood)
    )
    report("A pair by Monte Carlo (ours: 10 grids each way, sampled in NumPy)", sampled, "150 ms")
    report(
        "A pair by the recursion (ours: in NumPy)",
        _milliseconds(lambda: naive.symmetric_bound(a, b, grid)),
        "20 ms",
    )
    f, g = zip(*(factors.bound_factors(model, a) for model in models), strict=True)
    bound = BoundDivergence()
    rows = bound.sign(vectors.pack([np.array(f), np.array(g)], levels=None))
    report(
        "A pair in a tile of 1000 × 1000",
        _milliseconds(lambda: bound.tile(rows, rows.take(slice(None))), 10**6),
    )
    model, images = (
        KSCMClassifier(preset="paper", cues=["sift"]).fit(bench.scenes[0]),
        list(bench.scenes[1].glob("*/*")),
    )
    report(
        "Predicting an image (ours: from its file)",
        _milliseconds(lambda: model.predict(images), len(images)),
        "6.2 ms",
    )


def _spatial(bench: Bench, to_fit: int, for_tables: int, repeats: int, *options: object) -> dict:
    share = ("--table-share", for_tables / (to_fit + for_tables)) if for_tables else ()
    protocol = *bench.splits(to_fit + for_tables, repeats), *share
    return bench.evaluate(bench.data / "corel8", "--method", "shmm", *protocol, *options)


def wang_sizes(bench: Bench) -> None:
    _heading("Wang and Ip, Table 1: blocks of 32, 48 and 64; 40 a class to train, 60 to test")
    runs = [_spatial(bench, 40, 0, 1, "--block-sizes", size) for size in SIZES]
    for name, theirs in list(WANG_TABLE_1.items())[: bench.size(None, 2)]:
        report(name, ", ".join(f"{100 * run['per_class'][name]['recall']:.1f}" for run in runs), str(theirs))
    totals = ", ".join(f"{100 * run['balanced_accuracy']:.1f}" for run in runs)
    report("Total (their second column averages 79.37)", totals, "(77.92, 77.38, 77.5)")


def wang_combined(bench: Bench) -> None:
    _heading("Wang and Ip, Table 2: 40 a class to fit, 40 for the tables, 20 to test (ours: 10 splits)")
    summary = _spatial(bench, 40, 40, 10)
    for (name, ours), theirs in zip(summary["voters"].items(), (76.25, 76.25, 71.88), strict=True):
        report(name, f"{100 * ours:.2f}", str(theirs))
    report(
        "Multi-scale (to reach: 95, and the best single size)",
        f"{100 * summary['balanced_accuracy']:.2f}",
        "81.88",
    )


def wang_tables(bench: Bench) -> None:
    _heading("Wang and Ip, Figure 1: multi-scale and best single size, by table images a class (2 splits)")
    for count in bench.size((5, 10, 20, 30, 50), (30,)):
        summary = _spatial(bench, 40, count, 2)
        ours = f"{100 * summary['balanced_accuracy']:.1f}, {100 * max(summary['voters'].values()):.1f}"
        report(str(count), ours, "a gain of about 6 on average")


if __name__ == "__main__":
    main(__doc__, qi_scenes, qi_corel, qi_times, wang_sizes, wang_combined, wang_tables)
