"""Freeze a tiny model of every variant, and kernel stores, with their answers.

Run `python -m tests.models.freeze tests/models/format-N` once for each format that is released.
"""

import json
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import cv2
from typer.testing import CliRunner

from kscm_cli.app import app
from kscm_dask.images import scenes

PICTURES = Path(__file__).parent / "pictures"
TINY = ["--config", "tiny.toml"]
SIZED = [*TINY, "--states", "2", "--gaussians", "2"]
MASKS = ["--masks", "masks", "--keywords", "keywords.txt"]
SPATIAL = ["--method", "shmm", "--block-sizes", "128"]
VARIANTS = {
    "default.kscm": ["train", "train", *SIZED],
    "accurate.kscm": ["train", "train", *SIZED, "--preset", "accurate"],
    "paper.kscm": ["train", "train", *TINY, "--preset", "paper"],
    "compact.kscm": ["train", "train", *SIZED, "--compact"],
    "landmarks.kscm": ["train", "train", *SIZED, "--exact-limit", "6", "--landmarks", "8"],
    "shmm.kscm": ["train", "train", *SPATIAL],
    "kernel-votes.kscm": ["train", "train", *SIZED, *SPATIAL, "--kernel-votes"],
    "dthmm.kscm": ["train", "train", *SIZED, "--method", "dthmm"],
    "keywords.kscm": ["train", "train", *SIZED, *MASKS],
    "one-class.kscm": ["train", "one", *SIZED, *MASKS],
    "store.zarr": ["kernel", "train", *SIZED],
    "bound-store.zarr": ["kernel", "train", *SIZED, "--preset", "paper"],
    "top-k-store.zarr": ["kernel", "train", *SIZED, "--top-k", "3"],
}


def call(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def answers(model):
    """What every command that applies to the model says about the pictures."""
    with chdir(PICTURES), tempfile.TemporaryDirectory() as folder:
        found = {"info": call("info", model)}
        if model.suffix == ".kscm":
            found["predict"] = call("predict", model, ".")
            call("annotate", model, "coast.png", "-o", folder)
            annotation = json.loads(Path(folder, "coast.json").read_text())
            found["annotate"] = {each["keyword"]: each["share"] for each in annotation["keywords"]}
        if "stored_images" in found["info"]["fitted"]:
            found["similar"] = call("similar", model, ".", "-k", 3)
            if model.suffix == ".kscm" and found["info"]["settings"]["method"] == "kernel":
                explanation = call("explain", model, "coast.png")
                found["explain"] = {name: explanation[name] for name in ("score", "probabilities", "terms")}
    return found


def freeze(target):
    target.mkdir()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        scenes.write_set(Path("all"))
        for path in Path("all/train").glob("c*/*-0[0-5].png"):
            for copy in ("train", "one")[: 1 + (path.parent.name == "coast")]:
                Path(copy, path.parent.name).mkdir(parents=True, exist_ok=True)
                shutil.copy(path, Path(copy, path.parent.name))
        shutil.copytree("all/train/lake", "train/lake", ignore=shutil.ignore_patterns("*-[12]?.png"))
        for name in ("masks", "keywords.txt"):
            Path("all", name).rename(name)
        Path("tiny.toml").write_text("side = 48\ndimensions = 4\n")
        if not PICTURES.exists():
            PICTURES.mkdir()
            for scene in ("city", "coast", "forest"):
                pixels = cv2.imread(f"all/test/{scene}/{scene}-test-00.png", int(scene != "forest"))
                cv2.imwrite(str(PICTURES / f"{scene}.png"), pixels)
        for name, command in VARIANTS.items():
            call(*command, "-o", target / name)
    found = {name: answers(target / name) for name in VARIANTS}
    (target / "answers.json").write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    freeze(Path(sys.argv[1]).absolute())
