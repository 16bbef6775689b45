"""Each benchmark runs from its command line with `--tiny`, on drawn images. The figures mean nothing.

Three things stand in for slow ones: the commands and the standing cluster run in this process, a script that
guesses takes the place of each peer, and `--preset deep` runs as `mobilenet`.
"""

import importlib
import re
import runpy
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from distributed import LocalCluster
from typer.testing import CliRunner

from kscm_cli.app import app
from kscm_dask.images import scenes

FOLDER = Path(__file__).parents[2] / "benchmarks"
SCRIPTS = sorted(path.stem for path in FOLDER.glob("*.py") if '"__main__":' in path.read_text("utf-8"))
ARGUMENTS = {
    "copies": ["--sample", 2, "--drawn", 4, "--scale", 100, "--sheet", "sheet.png"],
    "formats": ["--sheet", "sheet.png"],
    "cores": ["scenes", "--tiny"],  # each recording is a process of its own, and `tiles` would add two
}
SCENES = "Bedroom", "LivingRoom", "Coast"
COREL = "beach", "dinosaur"
SETS = {  # the classes, and the images of each
    "scene15/train": (SCENES, 4),
    "scene15/test": (SCENES, 4),
    "corel8": (COREL, 5),
    "corel50": (COREL, 6),
    "eurosat2k": (COREL, 6),
    "msrc/train": (COREL, 3),
    "msrc/test": (COREL, 1),
    "dubai/train": (("",), 2),
    "dubai/test": (("",), 1),
}
PEER = """
import json, pathlib, sys

def balanced_accuracy_score(truth, guesses):
    return 0.5

def main():
    truth = [path.parent.name for path in pathlib.Path(sys.argv[-1]).glob("*/*")]
    score = balanced_accuracy_score(truth, truth[:1] * len(truth))
    print(json.dumps({"balanced_accuracy": score, "mean_iou": score}))

if __name__ == "__main__":
    main()
"""


def write(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels)


def draw_landsat(folder, rng):
    folder.mkdir(parents=True)
    image, mask = scenes.draw("lake", rng)
    truth = mask.astype(np.int16) + 1
    tifffile.imwrite(folder / "scene.tif", np.dstack([image, ~image]), planarconfig="contig")
    tifffile.imwrite(folder / "truth.tif", truth)
    sparse = np.where(np.arange(scenes.WIDTH) < 64, truth, -1)
    tifffile.imwrite(folder / "labels.tif", sparse, extratags=[(42113, "s", 0, "-1")])  # nodata
    (folder / "keywords.txt").write_text("".join(f"{i} {k}\n" for i, k in enumerate(scenes.KEYWORDS, 1)))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Sets in the layouts of the public ones, with the peers beside them."""
    root, rng = tmp_path_factory.mktemp("benchmarks") / "data", np.random.default_rng(0)
    for place, (classes, count) in SETS.items():
        home = root / place.partition("/")[0]
        for number in range(count * len(classes)):
            kind, name = number % len(classes), f"{Path(place).name}-{number}"
            image, mask = scenes.draw(list(scenes.SCENES)[kind], rng)
            write(root / place / classes[kind] / f"{name}.jpg", image[::3, ::4])
            if home.name in ("msrc", "dubai"):
                write(home / "masks" / f"{name}.png", mask[::3, ::4])
                (home / "keywords.txt").write_text("\n".join(scenes.KEYWORDS))
    draw_landsat(root / "rasters/landsat", rng)
    (peers := root.with_name("peers")).mkdir()
    for name in ("dinov2_probe", "fisher_vector", "random_forest_pixels", "small_cnn_probe"):
        (peers / f"{name}.py").write_text(PEER)
    return root


@pytest.fixture(autouse=True)
def harness_in_this_process(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    harness = importlib.import_module("harness")

    evaluations = {}  # at this size many are the same

    def kscm(*arguments, **_):
        if arguments in evaluations:
            return evaluations[arguments]
        began = time.perf_counter()
        words = ["mobilenet" if each == "deep" else str(each) for each in arguments]
        if words[0] in ("train", "evaluate") and "--model" not in words:
            words += ["--copies", "4"]  # the usual degraded copies would be most of the work
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        seconds = time.perf_counter() - began
        run = harness.Run(seconds, 0, result.stdout, result.stderr, seconds)
        if arguments[0] == "evaluate" and "--model" not in arguments:
            evaluations[arguments] = run
        return run

    @contextmanager
    def standing_cluster(_, workers):
        options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster:
            yield cluster.scheduler_address

    monkeypatch.setattr(harness, "kscm", kscm)
    monkeypatch.setattr(harness, "standing_cluster", standing_cluster)


@pytest.mark.parametrize("script", [name for name in SCRIPTS if name != "recording"])  # `cores` runs that
def test_the_benchmark_runs_and_prints_figures(script, data, tmp_path, monkeypatch, capsys, caplog):
    caplog.set_level("WARNING", "kscm")  # restored afterwards, whatever a script sets
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", list(map(str, [script, data, *ARGUMENTS.get(script, ["--tiny"])])))
    runpy.run_path(str(FOLDER / f"{script}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert re.search(r"\d\.\d", printed)
    assert not re.search(r"\bnan\b", printed)
