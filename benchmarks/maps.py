"""Keywords on aerial pictures and a Landsat scene, and the map of a very large GeoTIFF."""

import shutil
import sys
from pathlib import Path

import numpy as np
import tifffile
from harness import Bench, kscm, main, report, run
from PIL import Image

SIDES = (10_000, 40_000)
TILE = 512


def _masks(folder: Path, name: str = "masks") -> tuple[object, ...]:
    return "--masks", folder / name, "--keywords", folder / "keywords.txt"


def dubai(bench: Bench) -> None:
    folder = bench.data / "dubai"
    ours = kscm(
        "evaluate",
        folder / "train",
        "--test",
        folder / "test",
        *_masks(folder),
        "--seed",
        bench.seed,
        "--json",
    )
    report(f"dubai, mean IoU ({ours.seconds:.1f} s)", f"{ours.json()['mean_iou']:.1%}", "at least 70%")


def forest(bench: Bench) -> None:
    theirs = run([sys.executable, bench.peers / "random_forest_pixels.py", bench.data / "dubai"])
    report(
        f"dubai, a forest on pixels ({theirs.seconds:.1f} s)",
        f"{theirs.json()['mean_iou']:.1%}",
        "10 times our time",
    )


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
        report("  peak memory", f"{done.peak_bytes / 1e9:.2f} GB", "at most 2 GB")


if __name__ == "__main__":
    main(__doc__, dubai, forest, landsat, large)
