"""The presets with a pretrained network, each beside a probe on the same network and the same splits."""

import contextlib
import importlib.util
import io
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from accuracy import CHANGES, OTHER_CHANGES
from harness import Bench, Run, kscm, main, report
from sklearn.metrics import balanced_accuracy_score

from kscm_dask import KSCMClassifier

PEERS = {"mobilenet": "small_cnn_probe", "deep": "dinov2_probe"}
CHANGED_A_CLASS = 100  # test images


def _split(bench: Bench, folders: Sequence[Path], count: int, seed: int) -> tuple[Path, Path]:
    """Link `count` random images a class into one folder, and up to 100 of the others into a second."""
    count = bench.size(count, 3)
    rng, root = np.random.default_rng([bench.seed, seed]), Path(tempfile.mkdtemp(dir=bench.scratch))
    for name in sorted(each.name for each in folders[0].iterdir() if each.is_dir()):
        paths = rng.permutation(sorted(path for folder in folders for path in (folder / name).iterdir()))
        for rank, path in enumerate(paths[: count + 100]):
            (folder := root / ("train" if rank < count else "test") / name).mkdir(parents=True, exist_ok=True)
            (folder / f"{rank}{path.suffix}").symlink_to(path)
    return root / "train", root / "test"


def _evaluate(bench: Bench, preset: str, train: Path, test: Path, *options: object) -> Run:
    return kscm(
        "evaluate", train, "--test", test, "--preset", preset, "--seed", bench.seed, "--json", *options
    )


def _compare(bench: Bench, what: str, preset: str, splits: Sequence[tuple[Path, Path]]) -> None:
    runs = [(_evaluate(bench, preset, *split), bench.peer(PEERS[preset], *split)) for split in splits]
    ours, theirs = np.mean([[each.json()["balanced_accuracy"] for each in pair] for pair in runs], axis=0)
    figure = f"{100 * ours:.1f}, {100 * theirs:.1f}, {1 - (1 - ours) / (1 - theirs):.0%}"
    report(f"{preset}, {what}: ours, probe, fewer errors", figure, "fewer errors; goal 30%")
    own, other = np.mean([[each.cpu_seconds for each in pair] for pair in runs], axis=0)
    report("  CPU seconds: ours, probe", f"{own:.1f}, {other:.1f}")


def _race(bench: Bench, preset: str, accuracy: str, speed: str) -> None:
    few = _split(bench, bench.scenes[:1], 3, 0)[0]
    _evaluate(bench, preset, few, few)  # these two download, export and compile
    bench.peer(PEERS[preset], few, few)
    ours, theirs = _evaluate(bench, preset, *bench.scenes), bench.peer(PEERS[preset], *bench.scenes)
    figure = ", ".join(f"{100 * each.json()['balanced_accuracy']:.2f}" for each in (ours, theirs))
    report(f"{preset}, Scene-15, given split: ours, probe", figure, accuracy)
    for unit, own, other in (
        ("seconds", ours.seconds, theirs.seconds),
        ("CPU seconds", ours.cpu_seconds, theirs.cpu_seconds),
    ):
        report(f"  {unit}: ours, probe, times as fast", f"{own:.1f}, {other:.1f}, {other / own:.2f}", speed)


def _peer_predictions(bench: Bench, train: Path, test: Path) -> dict[Path, str]:
    """Run the MobileNet peer's own program, and catch its predictions as it scores them."""
    spec = importlib.util.spec_from_file_location("probe", bench.peers / f"{PEERS['mobilenet']}.py")
    spec.loader.exec_module(peer := importlib.util.module_from_spec(spec))
    with (
        patch.object(peer, "balanced_accuracy_score", wraps=balanced_accuracy_score) as score,
        patch.object(sys, "argv", ["probe", str(train), str(test)]),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        peer.main()
    return dict(zip(sorted(test.glob("*/*")), score.call_args.args[1], strict=True))


def scenes(bench: Bench) -> None:
    _race(bench, "mobilenet", "94.2; goal 95", "1.25; goal 2")


def few(bench: Bench) -> None:
    for count in bench.size((5, 20), (5,)):
        splits = [_split(bench, bench.scenes, count, seed) for seed in range(bench.size(2, 1))]
        _compare(bench, f"Scene-15, {count} a class, 2 splits", "mobilenet", splits)


def corel(bench: Bench) -> None:
    _compare(bench, "corel50, 40 a class", "mobilenet", [_split(bench, [bench.data / "corel50"], 40, 0)])


def eurosat(bench: Bench) -> None:
    _compare(
        bench, "eurosat2k, 100 a class", "mobilenet", [_split(bench, [bench.data / "eurosat2k"], 100, 0)]
    )


def msrc(bench: Bench) -> None:
    split = bench.data / "msrc/train", bench.data / "msrc/test"
    _compare(bench, "msrc's topics", "mobilenet", [split])
    masks = "--masks", bench.data / "msrc/masks", "--keywords", bench.data / "msrc/keywords.txt"
    right = _evaluate(bench, "mobilenet", *split, *masks).json()["pixel_accuracy"]
    report("mobilenet, msrc: labelled test pixels that are right", f"{right:.1%}", "90%; goal 93%")


def quality(bench: Bench) -> None:
    (train, test), changes = bench.scenes, {"clean": np.asarray} | CHANGES | OTHER_CHANGES
    originals = [path for each in sorted(test.iterdir()) for path in sorted(each.iterdir())[:CHANGED_A_CLASS]]
    labels, changed = [path.parent.name for path in originals], {name: [] for name in changes}
    for path in originals:
        (folder := bench.scratch / path.parent.name).mkdir(exist_ok=True)
        pixels = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        for number, (name, change) in enumerate(changes.items()):
            changed[name].append(folder / f"{path.stem}-{number}.bmp")
            cv2.imwrite(str(changed[name][-1]), change(pixels))
    model = KSCMClassifier(preset="mobilenet", seed=bench.seed).fit(train)
    theirs = _peer_predictions(bench, train, bench.scratch)
    for name, paths in changed.items():
        answers = model.predict(paths), [theirs[path] for path in paths]
        figure = ", ".join(f"{100 * balanced_accuracy_score(labels, each):.1f}" for each in answers)
        report(f"mobilenet, {len(paths)} test images, {name}: ours, probe", figure, "no worse")


def deep(bench: Bench) -> None:
    _race(bench, "deep", "97.1; goal 97.5", "2; goal 3")


def gpu(bench: Bench) -> None:
    """The deep preset on a GPU, if there is one, and on the CPU: with 2 cores and with all."""
    import torch

    few = _split(bench, bench.scenes[:1], 3, 0)[0]
    for device in ("cuda", "cpu") if torch.cuda.is_available() else ("cpu",):
        for _ in range(bench.size(1, 0)):  # it downloads and compiles
            _evaluate(bench, "deep", few, few, "--device", device)
        for cores in sorted({2, len(os.sched_getaffinity(0))}, reverse=True):
            done = _evaluate(bench, "deep", *bench.scenes, "--device", device, "--workers", cores)
            figure = f"{done.json()['balanced_accuracy']:.2%}, {done.seconds:.1f} s"
            report(f"deep, Scene-15, {device}, {cores} cores", figure)
            report("  cores kept busy", f"{done.cpu_seconds / done.seconds:.1f}")


def deep_sets(bench: Bench) -> None:
    for name, folders, count in (
        ("Scene-15", bench.scenes, 5),
        ("Scene-15", bench.scenes, 20),
        ("corel50", [bench.data / "corel50"], 40),
        ("eurosat2k", [bench.data / "eurosat2k"], 100),
    ):
        _compare(bench, f"{name}, {count} a class", "deep", [_split(bench, folders, count, 0)])


if __name__ == "__main__":
    main(__doc__, scenes, few, corel, eurosat, msrc, quality, deep, gpu, deep_sets)
