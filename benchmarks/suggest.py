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


def _accuracy(bench: Bench, paths: Iterable[Path], test: Path, *options: object) -> float:
    listed = _labelled(bench.scratch / "labels.csv", paths)
    return 100 * float(bench.evaluate(listed, "--test", test, *options)["balanced_accuracy"])


def _at_random(bench: Bench, images: list[Path], count: int, draws: int) -> list[Iterable[Path]]:
    rng = np.random.default_rng(bench.seed)
    return [rng.choice(images, count, False) for _ in range(bench.size(draws, 1))]


def _compare(
    bench: Bench,
    name: str,
    chosen: list[Path],
    draws: list[Iterable[Path]],
    pool: Path,
    test: Path,
    lead: float,
) -> None:
    """Test suggested and random labels, each alone and with the pool.

    By default, training finds the pool of suggested labels, and random ones have none.
    """
    alone, pooled = (
        np.mean([_accuracy(bench, paths, test, "--pool", each) for paths in draws]) for each in ("none", pool)
    )
    report(f"{name}, random labels alone", f"{alone:.1f}")
    report(f"{name}, random labels with the pool", f"{pooled:.1f}")
    report(f"{name}, suggested labels alone", f"{_accuracy(bench, chosen, test, '--pool', 'none'):.1f}")
    report(
        f"{name}, suggested labels with the pool",
        f"{_accuracy(bench, chosen, test):.1f}",
        f"at least {alone + lead:.1f}",
    )


def first_labels(bench: Bench) -> None:
    """Choose 100 of 1,000 EuroSAT tiles without a model, and test on the other 1,000."""
    rng, folders = np.random.default_rng(bench.seed), sorted((bench.data / "eurosat2k").glob("*/"))
    by_class = [list(rng.permutation(sorted(folder.iterdir()))) for folder in folders]
    count = bench.size(100, 5)  # of each class in the pool, and of labels in all
    pool = [path for paths in by_class for path in paths[:count]]
    test = _labelled(bench.scratch / "test.csv", (path for paths in by_class for path in paths[count:]))
    listed = _labelled(bench.scratch / "pool.csv", pool)  # whose labels `suggest` and `--pool` ignore
    chosen = _suggested(bench, listed, count, "--seed", bench.seed)
    _compare(bench, "eurosat2k, 100 against 100", chosen, _at_random(bench, pool, count, 5), listed, test, 4)


def rounds(bench: Bench) -> None:
    """Label Scene-15's training images in rounds, each suggested by the model of those before."""
    (pool, test), model = bench.scenes, bench.scratch / "model.kscm"
    each = bench.size(ROUND, 6)
    chosen = _suggested(bench, pool, each, "--seed", bench.seed)
    for _ in range(bench.size(ROUNDS, 2) - 1):
        kscm("train", _labelled(bench.scratch / "labels.csv", chosen), "-o", model, "--seed", bench.seed)
        chosen += _suggested(bench, pool, each, "--model", model)
    draws = _at_random(bench, sorted(pool.glob("*/*")), bench.size(450, 8), 3)
    _compare(bench, f"Scene-15, {ROUNDS} x {ROUND} against 450", chosen, draws, pool, test, 0)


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
