"""Accuracy without pretrained weights."""

import cv2
import numpy as np
from harness import Bench, kscm, main, report
from sklearn.metrics import balanced_accuracy_score

from kscm_dask import KSCMClassifier
from kscm_dask.features import degrade

SIMILAR_SCENES = (
    ("Bedroom", "LivingRoom"),
    ("Coast", "OpenCountry"),
    ("InsideCity", "Street"),
    ("Kitchen", "LivingRoom"),
    ("Industrial", "Store"),
    ("Mountain", "OpenCountry"),
)
RNG = np.random.default_rng(0)
CHANGES = {
    "half brightness": lambda pixels: degrade.dim(pixels, 0.5),
    "75% size": lambda pixels: degrade.shrink(pixels, 0.75),
    "50% size": lambda pixels: degrade.shrink(pixels, 0.5),
    "JPEG 50": lambda pixels: degrade.compress(pixels, 50),
    "noise σ 3": lambda pixels: degrade.add_noise(pixels, 3, RNG),
    "blur σ 1": lambda pixels: degrade.blur(pixels, 1),
}
# No degraded copy in training is made like these.
OTHER_CHANGES = {
    "gamma 1.5": lambda pixels: np.uint8(255 * (pixels / 255) ** 1.5),
    "half contrast": lambda pixels: pixels // 2 + 64,
    "3 × 3 median": lambda pixels: cv2.medianBlur(pixels, 3),
    "sharpened": lambda pixels: cv2.addWeighted(pixels, 1.7, degrade.blur(pixels, 1), -0.7, 0),
}


def _percent(summary: dict) -> str:
    spread = f" ± {100 * np.std(summary['splits'], ddof=1):.1f}" if len(summary["splits"]) > 1 else ""
    return f"{100 * summary['balanced_accuracy']:.2f}{spread}"


def _splits(bench: Bench, repeats: int, *options: object) -> dict:
    return bench.evaluate(*bench.scenes, *bench.splits(100, repeats), *options)


def _read(paths: list) -> tuple[list[np.ndarray], list[str]]:
    return [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths], [
        path.parent.name for path in paths
    ]


def scenes(bench: Bench) -> None:
    summary = _splits(bench, 10)
    report("Scene-15, 100 a class, 10 splits", _percent(summary), "at least 90.5; goal 92")
    report("  calibration error, 15 bins", f"{summary['calibration_error']:.3f}", "at most 0.03")


def scenes_accurate(bench: Bench) -> None:
    report(
        "Scene-15, 10 splits, --preset accurate", _percent(_splits(bench, 10, "--preset", "accurate")), "92"
    )


def scenes_paper(bench: Bench) -> None:
    report(
        "Scene-15, 10 splits, --preset paper",
        _percent(_splits(bench, 10, "--preset", "paper")),
        "at least 79",
    )


def corel(bench: Bench) -> None:
    report("corel50, 5 folds", _percent(bench.evaluate(bench.data / "corel50")), "at least 82")


def eurosat(bench: Bench) -> None:
    for options in (("--symmetry", "full"), ()):
        summary = bench.evaluate(bench.data / "eurosat2k", *bench.splits(100, 3), *options)
        report(
            f"eurosat2k, 100 a class, 3 splits {' '.join(options)}", _percent(summary), "94" * bool(options)
        )


def quality(bench: Bench) -> None:
    train, test = bench.scenes
    model = KSCMClassifier(seed=bench.seed).fit(train)
    images, labels = _read(
        [path for folder in sorted(test.iterdir()) for path in sorted(folder.iterdir())[:100]]
    )
    found = {}
    for name, change in ({"clean": np.asarray} | CHANGES | OTHER_CHANGES).items():
        found[name] = 100 * balanced_accuracy_score(labels, model.predict(list(map(change, images))))
        report(f"Scene-15, {len(images)} test images: {name}", f"{found[name]:.1f}")
    six = [found[name] for name in CHANGES]
    report(
        "  mean and least of the first six changes", f"{np.mean(six):.1f}, {min(six):.1f}", "at least 87, 82"
    )


def unequal(bench: Bench) -> None:
    """A class with enough images gives 250 to train on, and the other 10."""
    rng, results = np.random.default_rng(bench.seed), []
    many, few = bench.size((250, 10), (4, 2))
    for pair in bench.size(SIMILAR_SCENES, SIMILAR_SCENES[:1]):
        paths = [sorted(bench.data.glob(f"scene15/*/{name}/*")) for name in pair]
        for large, small in (paths, paths[::-1]):
            if len(large) < many + bench.size(30, 1):
                continue
            large, small = list(rng.permutation(large)), list(rng.permutation(small))
            model = KSCMClassifier(seed=bench.seed).fit(*_read(large[:many] + small[:few]))
            recalls = [model.score(*_read(rest)) for rest in (large[many:], small[few:])]
            results.append(np.mean(recalls))
            names = f"250 {large[0].parent.name} against 10 {small[0].parent.name}"
            report(f"  {names}: recalls", f"{100 * recalls[0]:.0f}, {100 * recalls[1]:.0f}")
    report(f"250 against 10, mean of {len(results)} pairs", f"{100 * np.mean(results):.1f}", "at least 75")


def files(bench: Bench) -> None:
    train, test = bench.scenes
    for options, target in (((), "90 MB"), (("--compact",), "5 MB, within 0.2 points")):
        kscm("train", train, "-o", model := bench.scratch / "model.kscm", "--seed", bench.seed, *options)
        figure = f"{model.stat().st_size / 1e6:.1f} MB, {_percent(bench.evaluate(test, '--model', model))}"
        report(f"Scene-15 model file and accuracy {' '.join(options)}", figure, target)


def context(bench: Bench) -> None:
    """Does the hidden chain pay? Each variant has 128 Gaussians a cue."""
    for name, options in (
        ("8 states × 16", ("--states", 8, "--gaussians", 16)),
        ("1 state × 128", ("--states", 1, "--gaussians", 128)),
        ("2 states × 64", ("--states", 2, "--gaussians", 64)),
    ):
        report(f"Scene-15, 3 splits: {name}", _percent(_splits(bench, 3, *options)))


if __name__ == "__main__":
    main(
        __doc__,
        scenes,
        scenes_accurate,
        scenes_paper,
        corel,
        eurosat,
        quality,
        unequal,
        files,
        context,
    )
