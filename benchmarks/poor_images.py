"""Accuracy on changed tiles of eurosat2k after training on clean ones, beside the MobileNet probe.

A star marks a batch of which kscm warns that it is unlike the training images.
"""

import logging
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from harness import Bench, kscm, main

from kscm_dask import evaluate
from kscm_dask.features import degrade

TRAINED = 5, 60  # a class
TESTED = 30
CHANGES = {
    "clean": lambda pixels, _: pixels,
    "noise σ 3": lambda pixels, rng: degrade.add_noise(pixels, 3, rng),
    "noise σ 8": lambda pixels, rng: degrade.add_noise(pixels, 8, rng),
    "blur σ 1": lambda pixels, _: degrade.blur(pixels, 1),
    "JPEG 50": lambda pixels, _: degrade.compress(pixels, 50),
}


def _write(bench: Bench, part: slice, change: str = "clean") -> Path:
    """Write a part of each shuffled class, changed, as PNG files."""
    target = bench.scratch / f"{part.start}-{part.stop} {change}"
    order, rng = np.random.default_rng(bench.seed), np.random.default_rng(bench.seed + 1)
    for folder in sorted((bench.data / "eurosat2k").iterdir()):
        (target / folder.name).mkdir(parents=True)
        for path in order.permutation(sorted(folder.iterdir()))[part]:
            pixels = CHANGES[change](cv2.imread(str(path), cv2.IMREAD_COLOR_RGB), rng)
            cv2.imwrite(str(target / folder.name / f"{path.stem}.png"), pixels[..., ::-1])
    return target


def _table(bench: Bench, name: str, row: Callable[[Path, list[Path]], list[str]]) -> None:
    tested = bench.size(TESTED, 2)
    tests = [_write(bench, slice(0, tested), change) for change in CHANGES]
    print(f"{name:16}" + "".join(f"{change:>12}" for change in CHANGES))
    for count in bench.size(TRAINED, (3,)):
        cells = row(_write(bench, slice(tested, tested + count)), tests)
        print(f"{count:4} a class    " + "".join(f"{cell:>12}" for cell in cells), flush=True)


def _method(bench: Bench, method: str) -> None:
    def row(train: Path, tests: list[Path]) -> list[str]:
        model = train.with_suffix(".kscm")
        kscm("train", train, "-o", model, "--method", method, "--seed", bench.seed)
        found = (evaluate(test, model=model).to_dict() for test in tests)
        return [f"{'*' * each['drift']['detected']}{100 * each['balanced_accuracy']:.1f}" for each in found]

    _table(bench, method, row)


def probe(bench: Bench) -> None:
    def row(train: Path, tests: list[Path]) -> list[str]:
        found = (bench.peer("small_cnn_probe", train, test).json() for test in tests)
        return [f"{100 * each['balanced_accuracy']:.1f}" for each in found]

    _table(bench, "MobileNet probe", row)


def kernel(bench: Bench) -> None:
    _method(bench, "kernel")


def shmm(bench: Bench) -> None:
    _method(bench, "shmm")


if __name__ == "__main__":
    logging.getLogger("kscm").setLevel(logging.ERROR)
    main(__doc__, probe, kernel, shmm)
