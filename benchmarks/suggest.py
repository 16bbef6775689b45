"""What labels are worth when `kscm suggest` chooses the images, and how long it takes.

The images' folders stand in for the person who fills in the lists.
"""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from harness import Bench, kscm, main, report
from sets import crops

ROUNDS, ROUND = 5, 60


def _labelled(target: Path, paths: Iterable[Path]) -> Path:
    with target.open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *((path, path.parent.name) for path in paths)])
    return target


def _suggested(bench: Bench, pool: Path, count: int, *options: object) -> list[Path]:
    found = kscm("suggest", pool, "-n", count, "-o", bench.scratch / "next.csv", *options, "--json").json()
    return [Path(path) for path in found["suggestions"]]


def _accuracy(bench: Bench, paths: Iterable[Path], test: Path) -> float:
    listed = _labelled(bench.scratch / "labels.csv", paths)
    return 100 * float(bench.evaluate(listed, "--test", test)["balanced_accuracy"])


def _at_random(bench: Bench, pool: list[Path], count: int, test: Path, draws: int) -> float:
    rng = np.random.default_rng(bench.seed)
    return float(
        np.mean([_accuracy(bench, rng.choice(pool, count, False), test) for _ in range(bench.size(draws, 1))])
    )


def first_labels(bench: Bench) -> None:
    """Choose 100 of 1,000 EuroSAT tiles without a model, and test on the other 1,000."""
    rng, folders = np.random.default_rng(bench.seed), sorted((bench.data / "eurosat2k").glob("*/"))
    by_class = [list(rng.permutation(sorted(folder.iterdir()))) for folder in folders]
    count = bench.size(100, 5)  # of each class in the pool, and of labels in all
    pool = [path for paths in by_class for path in paths[:count]]
    test = _labelled(bench.scratch / "test.csv", (path for paths in by_class for path in paths[count:]))
    chosen = _suggested(bench, _labelled(bench.scratch / "pool.csv", pool), count, "--seed", bench.seed)
    suggested, random = _accuracy(bench, chosen, test), _at_random(bench, pool, count, test, draws=5)
    report("eurosat2k, 100 random labels, mean of 5 draws", f"{random:.1f}")
    report("eurosat2k, 100 suggested labels", f"{suggested:.1f}", f"at least {random + 4:.1f}")


def rounds(bench: Bench) -> None:
    """Label Scene-15's training images in rounds, each suggested by the model of those before."""
    (pool, test), model = bench.scenes, bench.scratch / "model.kscm"
    each = bench.size(ROUND, 6)
    chosen = _suggested(bench, pool, each, "--seed", bench.seed)
    for _ in range(bench.size(ROUNDS, 2) - 1):
        kscm("train", _labelled(bench.scratch / "labels.csv", chosen), "-o", model, "--seed", bench.seed)
        chosen += _suggested(bench, pool, each, "--model", model)
    suggested, random = (
        _accuracy(bench, chosen, test),
        _at_random(bench, sorted(pool.glob("*/*")), bench.size(450, 8), test, 3),
    )
    report("Scene-15, 450 random labels, mean of 3 draws", f"{random:.1f}")
    report(f"Scene-15, {ROUNDS} rounds of {ROUND} labels", f"{suggested:.1f}", f"at least {random:.1f}")


def speed(bench: Bench) -> None:
    """Time both kinds of suggestion against training, on crops of Corel photos."""
    count, wanted = bench.size((20_000, 300), (16, 6))
    pool, model = crops(bench.data / "corel50", bench.scratch / "pool", count), bench.scratch / "model.kscm"
    training = kscm("train", pool, "-o", model).seconds
    report(f"train on {count:,} images", f"{training:.1f} s")
    command = "suggest", pool, "-n", wanted, "-o", bench.scratch / "next.csv"
    first = kscm(*command, "--json")
    kscm(
        "train", _labelled(bench.scratch / "labels.csv", map(Path, first.json()["suggestions"])), "-o", model
    )
    for kind, run in (("without", first), ("with", kscm(*command, "--model", model))):
        figure = f"{run.seconds:.1f} s, {run.peak_bytes / 1e9:.1f} GB"
        report(f"suggest {wanted} of them, {kind} a model", figure, f"at most {training:.1f} s")


if __name__ == "__main__":
    main(__doc__, first_labels, rounds, speed)
