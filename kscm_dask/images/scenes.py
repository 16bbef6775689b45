"""The demo's images: small landscapes, drawn with a mask that names what each pixel shows."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels

HEIGHT, WIDTH = 96, 128
COUNTS = {"train": 24, "test": 12}  # a class
# Colour, and the grain of the surface: (strength, height, width)
SURFACES = {
    "sky": ((150, 190, 235), (14, 20, 50)),
    "grass": ((105, 160, 75), (22, 4, 1)),
    "water": ((55, 110, 165), (26, 1, 10)),
    "sand": ((215, 195, 145), (9, 1, 1)),
    "rock": ((130, 122, 118), (30, 6, 5)),
    "tree": ((50, 105, 55), (34, 2, 2)),
    "building": ((170, 135, 120), (5, 3, 3)),
}
KEYWORDS = list(SURFACES)
# From the back to the front: what is painted, and the height at which it starts
SCENES = {
    "city": (("building", 0.45), ("grass", 0.88)),
    "coast": (("water", 0.4), ("sand", 0.78)),
    "forest": (("grass", 0.6), ("tree", 0.5)),
    "lake": (("rock", 0.3), ("water", 0.6), ("grass", 0.92)),
    "mountain": (("rock", 0.3), ("grass", 0.75)),
}


def _noise(rng: np.random.Generator, tall: int, wide: int) -> Floats:
    coarse = rng.standard_normal((HEIGHT // tall + 2, WIDTH // wide + 2), np.float32)
    return np.asarray(cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC), np.float32)


def _outline(keyword: str, level: float, rng: np.random.Generator) -> Any:
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    top = HEIGHT * (level + rng.uniform(-0.08, 0.08))
    if keyword == "tree":
        centres = zip(rng.uniform(0, WIDTH, 7), rng.normal(top, 9, 7), rng.uniform(10, 20, 7), strict=True)
        return np.any([np.hypot(columns - x, 0.7 * (rows - y)) < radius for x, y, radius in centres], axis=0)
    if keyword == "building":
        return rows > top + rng.uniform(-30, 25, WIDTH)[(columns + rng.integers(20)) // rng.integers(14, 26)]
    relief = {"rock": 12, "water": 0}.get(keyword, 3)
    return rows > top + relief * _noise(rng, HEIGHT, 24)[0]


def draw(scene: str, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
    """An RGB image and its mask."""
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    strays = [("tree", 0.7)] if rng.random() < 0.15 else []
    for keyword, level in [*SCENES[scene], *strays]:
        mask[_outline(keyword, level, rng)] = KEYWORDS.index(keyword)
    image = np.zeros((HEIGHT, WIDTH, 3))
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    for index, (keyword, (colour, (strength, tall, wide))) in enumerate(SURFACES.items()):
        grain = 0.6 * strength * _noise(rng, tall, wide)
        if keyword == "building":
            grain -= 70 * ((rows % 8 < 4) & (columns % 6 < 3))
        image[mask == index] = (rng.normal(colour, 12) + grain[..., None])[mask == index]
    return np.clip(image * rng.uniform(0.6, 1.1), 0, 255).astype(np.uint8), mask


def write_set(folder: Path, seed: int = 0) -> None:
    """train/ and test/ with a folder a class, masks/ and keywords.txt. Files that exist are left alone."""
    rng = np.random.default_rng(seed)
    files = {"keywords.txt": "".join(f"{keyword}\n" for keyword in KEYWORDS).encode()}
    for split, count in COUNTS.items():
        for scene in SCENES:
            for number in range(count):
                image, mask = draw(scene, rng)
                name = f"{scene}-{split}-{number:02}.png"
                files[f"{split}/{scene}/{name}"] = cv2.imencode(".png", image[..., ::-1])[1].tobytes()
                files[f"masks/{name}"] = cv2.imencode(".png", mask)[1].tobytes()
    for relative, content in files.items():
        if not (path := folder / relative).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
