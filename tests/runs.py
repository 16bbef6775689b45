"""A tiny image set and whole runs on it, for the tests of workspaces, clusters and faults."""

import os
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import cv2
import numpy as np

from kscm_dask.api.predict import predict
from kscm_dask.api.request import watched
from kscm_dask.api.train import train
from kscm_dask.images import scenes
from kscm_storage.outputs import SCRAP
from kscm_storage.workspace import FOLDER

CLASSES = ("city", "coast", "lake")
SMALL = {"side": 64, "states": 2, "gaussians": 4, "cues": ["sift16", "colour"]}
OPTIONS = ["--side", "64", "--states", "2", "--gaussians", "4", "--cues", "sift16,colour"]
KSCM = [sys.executable, "-m", "kscm_cli"]
HUNG = 120  # seconds; only ends a test that would never end


def draw_set(folder):
    rng = np.random.default_rng(0)
    for split, count in (("train", 6), ("test", 4)):
        for scene in CLASSES:
            (folder / split / scene).mkdir(parents=True)
            for number in range(count):
                cv2.imwrite(str(folder / split / scene / f"{number}.png"), scenes.draw(scene, rng)[0])
    return folder


def predictions(model, root, **options):
    return [
        [*each.probabilities.tolist(), each.novelty] for each in predict(model, f"{root}/test", **options)
    ]


def run(root, work=None, progress=None, **changes):
    """Train on root/train and predict root/test, on the ambient client if there is one."""
    with watched(lambda: nullcontext(progress)) if progress else nullcontext():
        return predictions(train(f"{root}/train", work=work, **SMALL | changes), root, work=work)


def at_stage(wanted, action, after_a_task=False):
    """A progress callback that acts once: as the stage starts, or as its first task ends."""
    pending = [action]

    def act(stage):
        if stage == wanted and pending:
            pending.pop()()

    def progress(stage, _tasks):
        if not after_a_task:
            act(stage)
        return lambda: act(stage)

    progress.pending = pending
    return progress


def chunks(work, stage="*"):
    """The files that hold results: records, and the chunks of arrays."""
    files = (path for path in Path(work, FOLDER).glob(f"{stage}/**/*") if path.is_file())
    return sorted(path for path in files if not path.name.endswith(("zarr.json", SCRAP)))


def stamps(work, stage="*"):
    """A chunk that is written again gets another inode or time."""
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in chunks(work, stage)}


def delete(path):
    path.unlink()


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


HARMS = (delete, truncate, flip_a_bit)


def kscm(*arguments, status=0, env=None):
    done = subprocess.run(
        [*KSCM, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=HUNG,
        env=os.environ | (env or {}),
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def wait_for(condition, what, pause=0.02):
    deadline = time.monotonic() + HUNG
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting for {what}")
        time.sleep(pause)
    return found
