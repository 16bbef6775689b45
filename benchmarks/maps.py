"""Keywords on aerial pictures, a Landsat scene and photographs, and the map of a very large GeoTIFF."""

import shutil
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import tifffile
from harness import Bench, Run, kscm, main, report, run
from PIL import Image
from scipy.special import softmax

from kscm_dask.api.models import open_model
from kscm_dask.api.request import Request
from kscm_dask.diagnostics.metrics import intersection_over_union
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.keywords.draft import blurred
from kscm_dask.keywords.edges import follow_edges
from kscm_dask.keywords.fit import fit_to_samples, plan_images
from kscm_dask.keywords.mlp import logits
from kscm_dask.keywords.predict import Annotator, smooth_scores
from kscm_dask.keywords.samples import sample_windows
from kscm_dask.keywords.windows import network_inputs
from kscm_dask.pipeline.masks import match_masks, read_masks
from kscm_storage.sources import iter_inputs

SIDES = (10_000, 40_000)
TILE = 512
SCRIBBLED, STROKE = 0.005, 40  # the share of the pixels, and a stroke's length
BLURS = (0.4, 0.6, 1.0, 2.0)  # σ in blocks


def _masks(folder: Path, name: str = "masks") -> tuple[object, ...]:
    return "--masks", folder / name, "--keywords", folder / "keywords.txt"


def _evaluate(bench: Bench, name: str) -> Run:
    folder = bench.data / name
    return kscm(
        "evaluate",
        folder / "train",
        "--test",
        folder / "test",
        *_masks(folder),
        "--seed",
        bench.seed,
        "--json",
    )


def dubai(bench: Bench) -> None:
    ours = _evaluate(bench, "dubai")
    report(
        f"dubai, mean IoU ({ours.cpu_seconds:.1f} CPU s)", f"{ours.json()['mean_iou']:.1%}", "at least 70%"
    )


def forest(bench: Bench) -> None:
    ours = _evaluate(bench, "dubai")
    theirs = run([sys.executable, bench.peers / "random_forest_pixels.py", bench.data / "dubai"])
    report("dubai, mean IoU of a forest on pixels", f"{theirs.json()['mean_iou']:.1%}")
    for unit, a, b in ("s", theirs.seconds, ours.seconds), ("CPU s", theirs.cpu_seconds, ours.cpu_seconds):
        report(f"  its time ({a:.1f} {unit}) over ours ({b:.1f} {unit})", f"{a / b:.1f}", "at least 10")


def _pictures(folder: Path, split: str) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """Read the name, the pixels and the mask of each picture."""
    sources = list(iter_inputs([str(folder / split)]))
    masks = read_masks(
        match_masks(str(folder / "masks"), sources), len(sources), str(folder / "keywords.txt")
    )
    pixels = [np.asarray(Image.open(source.url).convert("RGB")) for source in sources]
    each = zip(sources, pixels, masks.of_image, strict=True)
    return [(Path(source.url).stem, picture, mask.read(picture.shape[:2])) for source, picture, mask in each]


def _scribbled(mask: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Keep a share of a mask, under straight strokes 3 pixels wide. Each keeps only its middle's keyword."""
    kept, labelled = np.zeros(mask.shape, np.uint8), np.flatnonzero(mask != UNLABELLED)
    wanted = share * len(labelled)
    while wanted > 0:
        middle, angle = np.unravel_index(random.choice(labelled), mask.shape), random.uniform(0, np.pi)
        ends = np.array(middle) + np.outer([-0.5, 0.5], [np.sin(angle), np.cos(angle)]) * STROKE
        stroke = cv2.line(np.zeros_like(kept), *ends[:, ::-1].astype(int).tolist(), 1, 2)
        near = tuple(slice(max(0, at - STROKE), at + STROKE) for at in middle)
        new = stroke[near] & (mask[near] == mask[middle]) & (kept[near] == 0)
        kept[near] |= new
        wanted -= np.count_nonzero(new)
    return np.where(kept, mask, np.uint8(UNLABELLED))


def _unspread(taught: list[tuple[np.ndarray, np.ndarray]], seed: int) -> Annotator:
    """Train on the scribbled blocks alone."""
    random, samples = np.random.default_rng(seed), []
    areas = np.array([mask.size for _, mask in taught])
    for at, plan in plan_images(np.zeros_like(areas), len(areas), random, areas).items():
        samples += sample_windows(*taught[at], np.ones((1, 1), bool), 1.0, plan, 99, random, None, None)
    return fit_to_samples(samples, 1, random, scale=1.0)


def _smoothed_iou(annotator: Annotator, tests: list[tuple[str, np.ndarray, np.ndarray]]) -> dict:
    """Measure the mean IoU with the chain, with no smoothing, and with each blur."""
    confusions = defaultdict(lambda: np.zeros((256, 256)))
    for _, pixels, mask in tests:
        padded = np.pad(pixels, [*((0, -side % 16) for side in mask.shape), (0, 0)], "symmetric")
        scores = logits(annotator.network, network_inputs(padded, annotator.draft))
        plain = softmax(scores, axis=2)
        ways = {"chain": smooth_scores(annotator, scores, np.ones(1)), "none": plain}
        for way, posteriors in (ways | {sigma: blurred(plain, sigma, 13) for sigma in BLURS}).items():
            states = follow_edges(posteriors, padded, fine=True)[: len(mask), : mask.shape[1]]
            pair = [mask, annotator.keywords.astype(np.uint8)[states]]
            confusions[way] += cv2.calcHist(pair, [0, 1], None, [256, 256], [0, 256, 0, 256])
    return {way: np.nanmean(intersection_over_union(each[:-1, :-1])) for way, each in confusions.items()}


def scribbles(bench: Bench) -> None:
    folder, model, random = bench.data / "dubai", bench.scratch / "a.kscm", np.random.default_rng(bench.seed)
    taught = []
    for name, pixels, mask in _pictures(folder, "train"):
        taught.append((pixels, strokes := _scribbled(mask, bench.size(SCRIBBLED, 0.4), random)))
        cv2.imwrite(str(bench.scratch / f"{name}.png"), strokes)
    options = (
        "--masks",
        bench.scratch,
        "--keywords",
        folder / "keywords.txt",
        "--scale",
        1,
        "--seed",
        bench.seed,
    )
    kscm("train", folder / "train", "-o", model, *options)
    tests = _pictures(folder, "test")
    models = {
        "dubai with scribbles": open_model(model, Request({})).model.keywords.annotator,
        "trained without spreading them": _unspread(taught, bench.seed),
    }
    for name, annotator in models.items():
        iou = _smoothed_iou(annotator, tests)
        sigma = max(BLURS, key=iou.get)  # on the test pictures, which favours the blur
        target = "2 points over both below" if name.startswith("dubai") else ""
        report(f"{name}, mean IoU with the chain", f"{iou['chain']:.1%}", target)
        report("  without it", f"{iou['none']:.1%}")
        report(f"  with the best blur in its place (σ {sigma})", f"{iou[sigma]:.1%}")


def msrc(bench: Bench) -> None:
    accuracy = _evaluate(bench, "msrc").json()["pixel_accuracy"]
    report("msrc, the labelled pixels that are right", f"{accuracy:.1%}", "at least 87%")


def landsat(bench: Bench) -> None:
    folder, model, found = bench.data / "rasters/landsat", bench.scratch / "a.kscm", bench.scratch / "a.tif"
    kscm("train", folder / "scene.tif", "-o", model, *_masks(folder, "labels.tif"), "--seed", bench.seed)
    kscm("map", model, folder / "scene.tif", "-o", found)
    said, taught, truth = (
        tifffile.imread(each) for each in (found, folder / "labels.tif", folder / "truth.tif")
    )
    scored = (said != 255) & (taught < 0) & (truth > 0)
    report(
        "landsat, the other pixels that are right", f"{np.mean((said == truth)[scored]):.1%}", "at least 58%"
    )


def _write_mosaic(path: Path, pictures: list[Path], side: int) -> None:
    """Repeat some pictures over a tiled GeoTIFF. Each is compressed only once."""
    from imagecodecs import jpeg8_encode

    crops = (Image.open(each).convert("RGB").resize((TILE, TILE)) for each in pictures)
    encoded = [jpeg8_encode(np.asarray(crop), level=85) for crop in crops]
    tiles = (encoded[at % len(encoded)] for at in range((-(-side // TILE)) ** 2))
    keys = (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32640)
    tags = [(33550, "d", 3, (1, 1, 0)), (33922, "d", 6, (0, 0, 0, 3e5, 28e5, 0)), (34735, "H", 12, keys)]
    layout = {"shape": (side, side, 3), "dtype": np.uint8, "tile": (TILE, TILE), "photometric": "rgb"}
    tifffile.imwrite(path, tiles, compression="jpeg", extratags=tags, bigtiff=True, **layout)


def large(bench: Bench) -> None:
    folder, model, raster = bench.data / "dubai", bench.scratch / "a.kscm", bench.scratch / "large.tif"
    kscm("train", folder / "train", "-o", model, *_masks(folder), "--scale", 1)
    for side in bench.size(SIDES, (TILE,)):
        _write_mosaic(raster, sorted((folder / "test").iterdir()), side)
        done = kscm("map", model, raster, "-o", bench.scratch / "map.tif", "--work", bench.scratch / "work")
        shutil.rmtree(bench.scratch / "work")
        report(
            f"{side:,} x {side:,}, megapixels a second",
            f"{side**2 / 1e6 / done.seconds:.1f}",
            "20 on two cores",
        )
        report(
            "  CPU milliseconds a megapixel", f"{done.cpu_seconds / side**2 * 1e9:.0f}", "alike at any size"
        )
        report("  peak memory", f"{done.peak_bytes / 1e9:.2f} GB", "at most 2 GB")


if __name__ == "__main__":
    main(__doc__, dubai, forest, scribbles, landsat, msrc, large)
