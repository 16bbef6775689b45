"""Novelty, suspect labels, copies and `add`."""

import shutil
from collections import Counter
from collections.abc import Callable
from itertools import combinations
from pathlib import Path

import numpy as np
from harness import Bench, kscm, main, report
from sklearn.metrics import roc_auc_score

from kscm_dask import KSCMClassifier, audit
from kscm_dask.api import inputs
from kscm_dask.api.request import Request
from kscm_dask.compute.arrays import Pixels
from kscm_dask.features.degrade import compress, shrink
from kscm_dask.images.decode import Reading, decode
from kscm_dask.learn.splits import sharing
from kscm_dask.pipeline.check import readable
from kscm_dask.pipeline.duplicates import find_copy_sets

ROTATIONS = 5
RATE = 0.05
COPIES = 600
COPY_SETS = ("scene15/train", "corel50", "eurosat2k")


def images_in(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """List the paths and the labels."""
    paths = sorted(folder.glob("*/*"))
    return np.array(paths), np.array([path.parent.name for path in paths])


def withheld(bench: Bench) -> None:
    """Each class is withheld once. Everything, the reference model too, is fitted without it."""
    (paths, labels), (tests, truth) = map(images_in, bench.scenes)
    areas, rejected = [], []
    classes = np.random.default_rng(bench.seed).permutation(np.unique(labels))
    for out in np.array_split(classes, ROTATIONS)[: bench.size(ROTATIONS, 1)]:
        kept, new = ~np.isin(labels, out), np.isin(truth, out)
        table = KSCMClassifier().fit(paths[kept], labels[kept]).predict_table(tests, RATE)
        areas.append(roc_auc_score(new, table["novelty"]))
        rejected += list(table["label"][~new] == "unknown")
        report(f"  without {', '.join(out)}", f"{areas[-1]:.3f}")
    report(f"Withheld classes: mean AUROC of {ROTATIONS} rotations", f"{np.mean(areas):.3f}", "at least 0.87")
    report(f"Familiar images that --reject {RATE} rejects", f"{np.mean(rejected):.1%}", f"about {RATE:.0%}")


def flipped(bench: Bench) -> None:
    rng, (paths, labels) = np.random.default_rng(bench.seed), images_in(bench.scenes[0])
    classes, truth = np.unique(labels), {}
    for row in rng.permutation(len(paths))[: bench.size(len(paths) // 20, 1)]:
        truth[str(paths[row])] = labels[row]
        labels[row] = rng.choice(classes[classes != labels[row]])
    found = audit(paths, labels).to_dict()
    caught = [doubt for doubt in found["label_ranking"][: len(paths) // 10] if doubt["path"] in truth]
    mended = sum(doubt["suggested"] == truth[doubt["path"]] for doubt in caught)
    listed = [doubt["path"] in truth for doubt in found["suspect_labels"]]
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


def copies(bench: Bench) -> None:
    """Other pairs of unequal pictures bound the wrong ones. They are listed, as some are true copies."""
    rng, request = np.random.default_rng(bench.seed), Request({})
    for name in COPY_SETS:
        paths, _ = images_in(bench.data / name)
        originals = rng.permutation(len(paths))[:COPIES]
        kinds = [list(CHANGES)[i % len(CHANGES)] for i in range(len(originals))]
        changed = [
            CHANGES[kind](decode(paths[row].read_bytes(), Reading()), rng).copy()
            for row, kind in zip(originals, kinds, strict=True)
        ]
        with request.session(name) as runtime:
            data = readable(
                runtime, inputs.unlabelled([*paths, *changed], request), request.settings(), False
            )
            pictures = find_copy_sets(runtime, data, data.framing(request.settings()))
        hits = pictures[originals] == pictures[len(paths) :]
        origin, hashes = [*range(len(paths)), *originals], [image.pixel_hash for image in data.images]
        joined = (sorted({origin[row] for row in rows}) for rows in sharing(pictures.tolist()))
        others = [(a, b) for rows in joined for a, b in combinations(rows, 2) if hashes[a] != hashes[b]]
        report(f"Copies found in {name}", f"{hits.mean():.1%}", "at least 98%")
        for kind, total in Counter(kinds).items():
            report(f"  {kind}", f"{hits[np.array(kinds) == kind].sum()} of {total}")
        reported = hits.sum() + len(others)
        report(
            f"  other pairs, of {reported} reported",
            f"{len(others) / max(1, reported):.1%}",
            "under 1% wrong",
        )
        for a, b in others:
            print(f"    {paths[a].relative_to(bench.data)}  {paths[b].relative_to(bench.data)}")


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
