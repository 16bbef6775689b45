"""Whole processes against their yardsticks, and every command and call on small and large inputs."""

import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import sets
import zarr
from harness import Bench, Run, kscm, main, report, run, standing_cluster
from threadpoolctl import threadpool_limits

import kscm_dask
from kscm_dask.api.inputs import Places
from kscm_dask.config import make_settings
from kscm_dask.runtime.threads import usable_cores

DECODE = """
import concurrent.futures, glob, os, sys, cv2
with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    list(pool.map(lambda path: cv2.imread(path).shape, glob.glob(sys.argv[1] + "/*/*")))
"""
ESTIMATOR = "import sys, kscm_dask; kscm_dask.KSCMClassifier().fit(sys.argv[1]).predict(sys.argv[2])"


def _median(bench: Bench, command: Callable[[], Run], times: int = 5) -> float:
    return float(np.median([command().seconds for _ in range(bench.size(times, 1))]))


def _ratio(what: str, ours: float, theirs: float, target: str) -> None:
    report(f"{what}: {ours:.2f} s against {theirs:.2f} s", f"{ours / theirs:.2f}x", target)


def _evaluate(bench: Bench, *options: object) -> Run:
    return kscm("evaluate", bench.scenes[0], "--test", bench.scenes[1], "--json", *options)


def probe(bench: Bench) -> None:
    """Against the strongest peer. It and we take turns, and the medians count."""
    turns = range(bench.size(3, 1))
    ours, theirs = zip(
        *((_evaluate(bench), bench.peer("small_cnn_probe", *bench.scenes)) for _ in turns), strict=True
    )
    seconds = [float(np.median([each.seconds for each in runs])) for runs in (ours, theirs)]
    report(f"kscm evaluate, {ours[0].json()['balanced_accuracy']:.1%}", f"{seconds[0]:.1f} s")
    report(
        "  cores kept busy", f"{np.median([each.cpu_seconds / each.seconds for each in ours]):.2f}", "1.85"
    )
    report("  peak memory", f"{max(each.peak_bytes for each in ours) / 1e9:.2f} GB")
    about = f"small_cnn_probe, {theirs[0].json()['balanced_accuracy']:.1%}, {seconds[1]:.1f} s"
    report(f"  faster than {about}", f"{seconds[1] / seconds[0]:.2f}x", "1.5x; goal 2x")


def peers(bench: Bench) -> None:
    """The presets without a network, and the peer without one. pretrained.py times the others."""
    runs = {
        f"--preset {name}": _evaluate(bench, "--preset", name) for name in ("default", "accurate", "paper")
    }
    runs["fisher_vector"] = bench.peer("fisher_vector", *bench.scenes)
    for name, each in runs.items():
        report(
            f"Scene-15, the given split: {name}",
            f"{each.json()['balanced_accuracy']:.1%}, {each.seconds:.1f} s",
        )


def start(bench: Bench) -> None:
    def python(code: str) -> float:
        return _median(bench, lambda: run([sys.executable, "-c", code]))

    kscm("train", bench.scenes[0], "-o", model := bench.scratch / "model.kscm")
    one = _median(bench, lambda: kscm("predict", model, next(bench.scenes[1].glob("*/*"))))
    _ratio("predict, one image", one, python("import numba, cv2, zarr, scipy.linalg"), "at most 2x")
    _ratio("--help", _median(bench, lambda: kscm("--help")), python("import typer, rich"), "at most 2x")
    report("The model file", f"{model.stat().st_size / 1e6:.1f} MB", "at most 40")
    loaded, images = kscm_dask.load_model(model), sorted(bench.scenes[1].glob("*/*"))[::15]
    each = [_timed(partial(loaded.predict_table, [image])) for image in images]
    report("One image in a warm process, with predict_table", f"{1000 * np.median(each):.1f} ms", "at most 5")
    first, second = (
        kscm(
            *bench.size(("demo", "-o", bench.scratch / name), ("--version",)),
            NUMBA_CACHE_DIR=str(bench.scratch),
        )
        for name in "ab"
    )
    report("The first demo, less the second", f"{first.seconds - second.seconds:.1f} s", "at most 10")


def large_photos(bench: Bench) -> None:
    folder, model = (
        sets.photos(bench.data / "corel8", bench.scratch / "photos", *bench.size((8, 25), (2, 2, 64))),
        bench.scratch / "model",
    )
    decoding = run([sys.executable, "-c", DECODE, folder]).seconds
    _ratio(
        "train, 200 photos of 12 megapixels",
        kscm("train", folder, "-o", model).seconds,
        decoding,
        "at most 1.3x",
    )
    _ratio("predict, the same", kscm("predict", model, folder).seconds, decoding, "at most 1.3x")


def interfaces(bench: Bench) -> None:
    local = _median(bench, lambda: _evaluate(bench), 3)
    _ratio(
        "The estimator",
        _median(bench, lambda: run([sys.executable, "-c", ESTIMATOR, *bench.scenes]), 3),
        local,
        "at most 1.15x",
    )
    with standing_cluster(bench.scratch, 2) as address:
        remote = _median(bench, lambda: _evaluate(bench, "--scheduler", address), 3)
    _ratio("A standing cluster of 2 workers", remote, local, "at most 1.15x")


def _timed(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def kernel(bench: Bench) -> None:
    """Only the upper triangle's operations count. The time includes reading the strips and joining tiles."""
    matrix, rates = kscm_dask.divergence_array(Places(list(map(str, bench.scenes))), work=bench.scratch), []
    length = zarr.open_array(next(bench.scratch.glob("*/project-vectors/*/values")), mode="r").shape[1]
    left, right = np.ones((2, bench.size(2048, 16), length), np.float32)
    shares = np.array_split(left, usable_cores())  # a share on each core beats the threads of BLAS here
    for _ in range(3):
        ours = matrix.size * length / _timed(matrix.compute)
        with threadpool_limits(1), ThreadPoolExecutor(len(shares)) as pool:
            plain = _timed(lambda: list(pool.map(lambda rows: rows @ right.T, shares)))
        rates.append((ours, 2 * len(left) ** 2 * length / plain))
    ours, plain = np.median(rates, axis=0) / 1e9
    about = f"Kernel stage, N = {len(matrix)}: {ours:.0f} against {plain:.0f} billion operations a second"
    report(about, f"{ours / plain:.0%}", "at least 75%; goal 90%")


def searches(bench: Bench) -> None:
    """The commands that compare all pairs, against training on the same images."""
    folder = sets.crops(bench.data / "corel8", bench.scratch / "tiles", bench.size(20_000, 16))
    train = kscm("train", folder, "-o", bench.scratch / "model").seconds
    nearest = kscm("kernel", folder, "-o", bench.scratch / "store", "--top-k", 10).seconds
    _ratio("kernel --top-k on 20,000 tiles", nearest, train, "at most 1.5x")
    _ratio("audit", kscm("audit", folder).seconds, train, "at most 1.5x")


def _commands(data: Path, out: Path) -> dict[str, float]:
    model, one, few = out / "model", next(data.glob("*/*")), out / "few"
    for path in sorted(data.glob("*/*"))[::7][:20]:
        (few / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, few / path.parent.name)
    pixels = cv2.imread(str(one))
    copies = (4, 4, 1) if len(pixels) < 1000 else (1, 2, 1)
    cv2.imwrite(str(scene := out / "scene.tif"), np.tile(pixels, copies))
    commands = {
        "train": ("train", data, "-o", model),
        "predict": ("predict", model, data),
        "evaluate --model --report": ("evaluate", few, "--model", model, "--report", out / "report.html"),
        "annotate": ("annotate", model, few, "-o", out / "annotated"),
        "similar": ("similar", model, few),
        "explain": ("explain", model, one, "-o", out / "why.html"),
        "map": ("map", model, scene, "-o", out / "map.tif"),
        "info": ("info", model),
        "suggest": ("suggest", data, "-n", 10, "-o", out / "next.csv"),
        "kernel --top-k": ("kernel", data, "-o", out / "store", "--top-k", 10),
        "audit": ("audit", data),
    }
    if len(list(data.glob("*/*"))) <= make_settings({}).exact_limit:  # `add` refuses larger models
        commands["add"] = "add", model, few, "-o", out / "more"
    seconds = {name: kscm(*arguments).seconds for name, arguments in commands.items()}
    loaded = kscm_dask.load_model(model)
    loaded.predict([one])  # the process is warm from here on
    calls: dict[str, Callable[[], object]] = {
        "fit()": lambda: kscm_dask.KSCMClassifier().fit(data),
        "load_model()": lambda: kscm_dask.load_model(model),
        "save()": lambda: loaded.save(out / "again"),
        "explain()": lambda: loaded.explain(one),
        "map_raster()": lambda: kscm_dask.map_raster(loaded, scene),
        "evaluate(model=)": lambda: kscm_dask.evaluate(few, model=loaded),
        "suggest()": lambda: kscm_dask.suggest(few, 2),
        "audit()": lambda: kscm_dask.audit(few),
        "pairwise_divergence()": lambda: kscm_dask.pairwise_divergence(few),
        "divergence_array()": lambda: kscm_dask.divergence_array(few, work=out / "work").compute(),
        "write_kernel_store()": lambda: kscm_dask.write_kernel_store(few, out / "few.zarr"),
    }
    for name in ("predict_table", "decision_function", "transform", "similar", "annotate"):
        calls[f"{name}()"] = partial(getattr(loaded, name), few)
    return seconds | {name: _timed(call) for name, call in calls.items()}


def everything(bench: Bench) -> None:
    """Seconds. The commands train, predict, suggest, kernel and audit, and fit(), take the whole set.

    A map is of 16 images side by side, or 2 large ones. All else takes up to 20 images.
    """
    corel = bench.data / "corel50"
    for name in sorted(path.name for path in corel.iterdir())[:2]:
        shutil.copytree(corel / name, bench.scratch / "two" / name)
    makers: dict[str, Callable[[Path], Path]] = {
        "30 images, 2 classes": lambda to: sets.crops(bench.scratch / "two", to, 30, 256),
        "48 photos of 12 MP": lambda to: sets.photos(corel, to, 4, 12),
        "2,000 tiles, 200 classes": lambda to: sets.crops(corel, to, 2000, split_classes=4),
        "20,000 tiles": lambda to: sets.crops(bench.data / "corel8", to, 20_000),
    }
    makers = bench.size(makers, {"16 tiles": lambda to: sets.crops(bench.scratch / "two", to, 16)})
    table = {}
    if not bench.tiny:
        kscm("demo", "-o", bench.scratch / "demo")  # compiles
    for name, make in makers.items():
        table[name] = _commands(make(bench.scratch / "set/data"), bench.scratch / "set")
        shutil.rmtree(bench.scratch / "set")
    print(f"| | {' | '.join(table)} |")
    for command in next(iter(table.values())):
        cells = (f"{column[command]:.2f}" if command in column else "" for column in table.values())
        print(f"| `{command}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(__doc__, probe, peers, start, large_photos, interfaces, kernel, searches, everything)
