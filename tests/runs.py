"""A tiny image set and whole runs on it, for the tests of workspaces, clusters and faults."""

import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from kscm_cli import scenes
from kscm_dask.config import make_settings
from kscm_dask.pipeline.images import Image
from kscm_dask.pipeline.predict import predict
from kscm_dask.pipeline.stored import outside_of, read_model
from kscm_dask.pipeline.survey import readable
from kscm_dask.pipeline.train import Plan, outside_for, train
from kscm_dask.runtime.session import session
from kscm_storage.sources import iter_inputs, list_labelled
from kscm_storage.workspace import CHUNK, FOLDER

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


def _verdicts(runtime, model, root):
    images = map(Image, iter_inputs([f"{root}/test"]))
    return [
        [*verdict.probabilities.tolist(), verdict.novelty]
        for _, verdict in predict(runtime, model, outside_of(model), images)
    ]


def run(root, work=None, progress=None, **changes):
    """Train on root/train and predict root/test, on the ambient client if there is one."""
    settings = make_settings(SMALL | changes)
    with session(work and str(work), progress=progress) as runtime:
        images = [Image(source) for source in list_labelled([f"{root}/train"]).sources]
        pool = readable(runtime, images, settings, skip_unreadable=False)
        return _verdicts(runtime, train(runtime, pool, Plan(settings, outside_for(settings))), root)


def predictions(model, root):
    with session(None, stores=False) as runtime:
        return _verdicts(runtime, read_model(str(model)), root)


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
    return sorted(Path(work, FOLDER).glob(f"{stage}/*/{CHUNK}"))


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
