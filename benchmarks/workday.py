"""Novelty, suspect labels, copies and `add`."""

import shutil
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path

import numpy as np
from harness import Bench, kscm, main, report
from sklearn.metrics import roc_auc_score

from kscm_dask.compute.arrays import Pixels
from kscm_dask.config import make_settings
from kscm_dask.features.degrade import compress, shrink
from kscm_dask.features.outside import Outside
from kscm_dask.images.decode import Reading, decode
from kscm_dask.pipeline.audit import Audit, audit
from kscm_dask.pipeline.duplicates import find_duplicates
from kscm_dask.pipeline.images import Image
from kscm_dask.pipeline.predict import is_rejected, predict
from kscm_dask.pipeline.survey import readable
from kscm_dask.pipeline.train import Plan, train
from kscm_dask.runtime.runtime import Runtime
from kscm_dask.runtime.session import session
from kscm_storage.sources import Source, list_labelled

PLAN = Plan(make_settings({}), Outside())
ROTATIONS = 5
RATE = 0.05
COPIES = 600
COPY_SETS = ("scene15/train", "corel50", "eurosat2k")


def images_in(folder: Path) -> list[Image]:
    return [Image(source) for source in list_labelled([str(folder)]).sources]


def on_threads(row: Callable[[Runtime, Path, np.random.Generator], None]) -> Callable[[Bench], None]:
    @wraps(row)
    def run(bench: Bench) -> None:
        with session(None, stores=False) as runtime:
            row(runtime, bench.data, np.random.default_rng(bench.seed))

    return run


@on_threads
def withheld(runtime: Runtime, folder: Path, rng: np.random.Generator) -> None:
    """Each class is withheld once. Everything, the reference model too, is fitted without it."""
    pool = readable(runtime, images_in(folder / "scene15/train"), PLAN.settings, False)
    tests, classes = images_in(folder / "scene15/test"), pool.classes()
    areas, rejected = [], []
    for out in np.array_split(rng.permutation(len(classes)), ROTATIONS):
        model = train(runtime, pool.take(~np.isin(pool.labels(classes), out)), PLAN)
        novelty = np.array([verdict.novelty for _, verdict in predict(runtime, model, PLAN.outside, tests)])
        new = np.array([image.source.label not in model.classes for image in tests])
        areas.append(roc_auc_score(new, novelty))
        rejected += [is_rejected(each, RATE) for each in novelty[~new]]
        report(f"  without {', '.join(classes[i] for i in out)}", f"{areas[-1]:.3f}")
    report(f"Withheld classes: mean AUROC of {ROTATIONS} rotations", f"{np.mean(areas):.3f}", "at least 0.87")
    report(f"Familiar images that --reject {RATE} rejects", f"{np.mean(rejected):.1%}", f"about {RATE:.0%}")


@on_threads
def flipped(runtime: Runtime, folder: Path, rng: np.random.Generator) -> None:
    images = images_in(folder / "scene15/train")
    classes = sorted({str(image.source.label) for image in images})
    truth = {row: images[row].source.label for row in rng.permutation(len(images))[: len(images) // 20]}
    for row, label in truth.items():
        wrong = str(rng.choice([name for name in classes if name != label]))
        images[row] = Image(replace(images[row].source, label=wrong))
    found = audit(runtime, {"train": images}, PLAN)
    caught = [doubt for doubt in found.doubts[: len(images) // 10] if doubt.row in truth]
    mended = sum(doubt.suggested == truth[doubt.row] for doubt in caught)
    listed = [doubt.row in truth for doubt in found.suspects()]
    report("Flipped labels among the 10% most suspect", f"{len(caught) / len(truth):.1%}", "at least 85%")
    report("  of those, with the right label suggested", f"{mended} of {len(caught)}")
    report("  flipped ones among those listed as suspect", f"{sum(listed)} of {len(listed)}")


def crop(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """5% less of each dimension, taken from anywhere."""
    height, width = pixels.shape[:2]
    top, left = (round(rng.uniform(0, 0.05) * side) for side in (height, width))
    return pixels[top : top + round(0.95 * height), left : left + round(0.95 * width)]


CHANGES: dict[str, Callable[[Pixels, np.random.Generator], Pixels]] = {
    "resized to 50-90%": lambda pixels, rng: shrink(pixels, rng.uniform(0.5, 0.9)),
    "JPEG quality 50-90": lambda pixels, rng: compress(pixels, int(rng.integers(50, 91))),
    "cropped by 5%": crop,
}


@on_threads
def copies(runtime: Runtime, folder: Path, rng: np.random.Generator) -> None:
    """Other pairs of unequal pictures bound the wrong ones. They are listed, as some are true copies."""
    for name in COPY_SETS:
        images = images_in(folder / name)
        count, originals = len(images), rng.permutation(len(images))[:COPIES]
        kinds = [list(CHANGES)[i % len(CHANGES)] for i in range(len(originals))]
        for row, kind in zip(originals, kinds, strict=True):
            changed = CHANGES[kind](decode(images[row].data(), Reading()), rng)
            images.append(Image(Source("", f"copy of {images[row].source.name}", ""), changed.copy()))
        pool = readable(runtime, images, PLAN.settings, False)
        found = Audit(pool.framing(PLAN.settings), pool.images)
        found.pairs = find_duplicates(runtime, pool.images, found.framing)
        pictures = found.pictures()
        hits = pictures[originals] == pictures[count:]
        origin, looks = [*range(count), *originals], [image.look for image in pool.images]
        ends = ((sorted((origin[pair.first], origin[pair.second])), pair.match) for pair in found.pairs)
        others = {(a, b): match for (a, b), match in ends if looks[a] != looks[b]}
        report(f"Copies found in {name}", f"{hits.mean():.1%}", "at least 98%")
        for kind, total in Counter(kinds).items():
            report(f"  {kind}", f"{hits[np.array(kinds) == kind].sum()} of {total}")
        reported = hits.sum() + len(others)
        report(
            f"  other pairs, of {reported} reported",
            f"{len(others) / max(1, reported):.1%}",
            "under 1% wrong",
        )
        for (a, b), match in others.items():
            print(f"    {match:.2f}  {images[a].source.relative}  {images[b].source.relative}")


def add(bench: Bench) -> None:
    training, test = bench.scenes
    for path in np.random.default_rng(bench.seed).permutation(sorted(test.glob("*/*")))[:100]:
        (folder := bench.scratch / "more" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    model = bench.scratch / "model.kscm"
    whole = kscm("train", training, "-o", model).seconds
    more = kscm("add", model, bench.scratch / "more", "-o", model).seconds
    report(
        f"add of 100 images ({more:.1f} s) over train ({whole:.1f} s)", f"{more / whole:.2f}", "under 0.33"
    )


if __name__ == "__main__":
    main(__doc__, withheld, flipped, copies, add)
