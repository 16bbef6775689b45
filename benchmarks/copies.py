"""Measure the search for copies: recall for each kind of copy, false pairs, and CPU time.

Usage: python -m benchmarks.copies DATA [--sample 200] [--scale 1000000] [--sheet FILE.png]

DATA holds the folders named in SETS. The sheet shows the pairs found within these sets, some of which
hold real copies. No pair in the drawn sets is a copy.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from kscm_dask.compute.arrays import Pixels
from kscm_dask.diagnostics.copy_hash import HASH_BYTES, copy_hash, find_copies, find_originals
from kscm_dask.images.resize import to_working_size
from tests.copy_sets import COPIES, LOOK_ALIKES

SETS = ("scene15", "corel8", "corel50", "msrc", "eurosat2k")
TILE, COLUMNS = 96, 8


def read_set(folder: Path) -> list[Pixels]:
    files = sorted(file for file in folder.rglob("*.*") if file.suffix.lower() in (".jpg", ".jpeg"))
    images = (Image.open(file) for file in files)
    return [np.asarray(image if image.mode == "L" else image.convert("RGB")) for image in images]


def shrunk(image: Pixels) -> Pixels:
    return to_working_size(image) if image.shape[0] * image.shape[1] > 256**2 else image


def hashes_of(images: list[Pixels]) -> np.ndarray:
    return np.array([copy_hash(shrunk(image)) for image in images])


def measure_set(name: str, images: list[Pixels], sample: int) -> tuple[dict[str, float], list[Pixels]]:
    """Print a set's times and pairs. Returns the recall of each kind of copy, and the pairs' pictures."""
    working = list(map(shrunk, images))
    start = time.process_time()
    hashes = np.array([copy_hash(image) for image in working])
    hashed = time.process_time()
    pairs = find_copies(hashes).pairs
    hashing, search = 1e6 * np.diff([start, hashed, time.process_time()]) / len(images)
    near = [(a, b) for a, b in pairs if not np.array_equal(images[a], images[b])]
    print(
        f"{name}: {len(images)} images, {len(pairs) - len(near)} equal and {len(near)} other pairs; "
        f"{hashing:.0f} µs an image to hash, {search:.0f} to search"
    )
    rows = np.random.default_rng(0).permutation(len(images))[:sample]
    recall = {
        kind: float(np.mean(find_originals(hashes_of([copy(images[row]) for row in rows]), hashes) >= 0))
        for kind, copy in COPIES.items()
    }
    return recall, [images[row] for pair in near for row in pair]


def measure_scale(count: int) -> None:
    """Search among pictures of noise, of which one in a hundred has a copy."""
    rng, copies = np.random.default_rng(0), count // 100
    hashes = np.zeros((count + copies, HASH_BYTES), np.uint8)
    for row in range(count):
        image = rng.integers(256, size=(32, 32), dtype=np.uint8)
        hashes[row] = copy_hash(image)
        if row < copies:
            hashes[count + row] = copy_hash(COPIES["turned, JPEG 30"](image))
    start = time.process_time()
    pairs = find_copies(hashes).pairs
    each, right = 1e6 * (time.process_time() - start) / count, np.sum(pairs[:, 1] - pairs[:, 0] == count)
    print(f"{count} images: {each:.0f} µs each; {right} of {copies} copies, {len(pairs) - right} false pairs")


def write_sheet(pictures: list[Pixels], path: Path) -> None:
    sheet = Image.new("RGB", (2 * COLUMNS * TILE, (len(pictures) // (2 * COLUMNS) + 1) * TILE))
    for index, picture in enumerate(pictures):
        row, column = divmod(index, 2 * COLUMNS)
        sheet.paste(Image.fromarray(picture).resize((TILE - 2, TILE - 2)), (column * TILE, row * TILE))
    sheet.save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sample", type=int, default=200, help="images of each set to make copies of")
    parser.add_argument("--scale", type=int, default=0, help="also search among this many images")
    parser.add_argument(
        "--drawn", type=int, nargs="+", default=(8, 24, 100, 500), help="the drawn sets' sizes"
    )
    parser.add_argument("--sheet", type=Path)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    find_copies(hashes_of(LOOK_ALIKES["drawn scenes"](4)))  # compiles

    results = {name: measure_set(name, read_set(options.data / name), options.sample) for name in SETS}
    print(f"\n{'recall, %':28}", *(f"{name:>10}" for name in SETS))
    for kind in COPIES:
        print(f"{kind:28}", *(f"{100 * recall[kind]:10.1f}" for recall, _ in results.values()))
    counts = options.drawn
    print(f"\n{'false pairs among':28}", *(f"{count:10}" for count in counts))
    for name, draw in LOOK_ALIKES.items():
        hashes = hashes_of(draw(max(counts)))
        print(f"{name:28}", *(f"{len(find_copies(hashes[:count]).pairs):10}" for count in counts))
    if options.scale:
        measure_scale(options.scale)
    if options.sheet:
        write_sheet([picture for _, pictures in results.values() for picture in pictures], options.sheet)


if __name__ == "__main__":
    main()
