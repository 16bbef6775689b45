"""Image sets of any size, made by cropping and enlarging the public ones."""

from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import cv2
import numpy as np


def crops(
    source: Path, target: Path, count: int, side: int = 64, split_classes: int = 1, seed: int = 0
) -> Path:
    """Squares from a folder of class folders, a quarter to all of the short side wide, at `side` pixels.

    With `split_classes`, each class is dealt out into that many by file.
    """
    shuffle = np.random.default_rng(seed).permutation
    by_class = [enumerate(shuffle(sorted(folder.iterdir()))) for folder in sorted(source.iterdir())]
    ranks, paths = zip(*sorted(chain(*by_class)), strict=True)  # the classes take turns

    def write(number: int) -> None:
        rng, pixels = np.random.default_rng([seed, number]), cv2.imread(str(paths[number]))
        (folder := target / f"{paths[number].parent.name}-{ranks[number] % split_classes}").mkdir(
            parents=True, exist_ok=True
        )
        for crop in range(number, count, len(paths)):
            size = round(min(pixels.shape[:2]) * rng.uniform(0.25, 1))
            top, left = (rng.integers(length - size + 1) for length in pixels.shape[:2])
            square = cv2.resize(
                pixels[top : top + size, left : left + size], (side, side), interpolation=cv2.INTER_AREA
            )
            cv2.imwrite(str(folder / f"{crop}.jpg"), square)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(min(count, len(paths)))))
    return target


def photos(source: Path, target: Path, classes: int, each: int, width: int = 4000) -> Path:
    """JPEGs of 4:3, with a sensor's grain so that the files are as large as a camera's."""
    height = width * 3 // 4
    grain = np.random.default_rng(0).integers(0, 14, (height, width, 1), np.uint8).repeat(3, axis=2)

    def write(path: Path) -> None:
        (folder := target / path.parent.name).mkdir(parents=True, exist_ok=True)
        large = cv2.add(
            cv2.resize(cv2.imread(str(path)), (width, height), interpolation=cv2.INTER_CUBIC), grain
        )
        cv2.imwrite(str(folder / f"{path.stem}.jpg"), large, [cv2.IMWRITE_JPEG_QUALITY, 92])

    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                write,
                [p for folder in sorted(source.iterdir())[:classes] for p in sorted(folder.iterdir())[:each]],
            )
        )
    return target
