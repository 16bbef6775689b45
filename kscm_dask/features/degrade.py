"""Copies of an image as a worse camera would have taken it."""

from copy import deepcopy
from dataclasses import replace
from typing import cast

import cv2
import numpy as np

from kscm_dask.compute.arrays import Pixels
from kscm_dask.images.framing import Frame, Framing
from kscm_dask.images.resize import by_threes, resize

COPIES_AN_IMAGE = 4  # at most; more did not help
REEXPOSED = 0.35  # the share of copies; with all, tiles lose the brightness that tells their classes apart
_JPEG_PIECE = 65_488  # pixels; the most whole blocks of 16 within libjpeg's limit of 65,500


def dim(pixels: Pixels, factor: float) -> Pixels:
    """Multiply the brightness by `factor`."""
    return cast(Pixels, cv2.convertScaleAbs(pixels, alpha=factor))


def blur(pixels: Pixels, sigma: float) -> Pixels:
    """Blur with a Gaussian of `sigma` pixels."""
    return cast(Pixels, cv2.GaussianBlur(pixels, (0, 0), sigma))


def shrink(pixels: Pixels, factor: float) -> Pixels:
    """Multiply the height and width by `factor`."""
    height, width = pixels.shape[:2]
    return resize(pixels, max(1, round(height * factor)), max(1, round(width * factor)))


def compress(pixels: Pixels, quality: int) -> Pixels:
    """Save the image as a JPEG and read it back, in pieces if it is too long for that format."""
    if max(pixels.shape) > _JPEG_PIECE:
        axis = int(np.argmax(pixels.shape))
        pieces = np.split(pixels, range(_JPEG_PIECE, pixels.shape[axis], _JPEG_PIECE), axis)
        return np.concatenate([compress(piece, quality) for piece in pieces], axis)
    is_grey = pixels.ndim == 2
    stored = pixels if is_grey else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    _, data = cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cast(Pixels, cv2.imdecode(data, cv2.IMREAD_GRAYSCALE if is_grey else cv2.IMREAD_COLOR_RGB))


def add_noise(pixels: Pixels, sigma: float, rng: np.random.Generator) -> Pixels:
    """Add Gaussian noise of `sigma` grey levels."""
    noisy = pixels + np.float32(sigma) * rng.standard_normal(pixels.shape, np.float32)
    return cast(Pixels, np.clip(np.rint(noisy), 0, 255).astype(np.uint8))


def degrade(pixels: Pixels, rng: np.random.Generator, kind: float) -> Pixels:
    """Degrade in the way that `kind`, from 0 to 1, picks, and perhaps change the exposure first.

    The result may be smaller.
    """
    if rng.random() < REEXPOSED:
        pixels = dim(pixels, rng.uniform(0.5, 1.1))
    if kind < 0.36:
        return blur(pixels, rng.uniform(0.6, 1.5))
    if kind < 0.44:
        return shrink(pixels, rng.uniform(0.4, 0.75))
    if kind < 0.73:
        return compress(pixels, int(rng.integers(25, 71)))
    if kind < 0.95:
        return add_noise(pixels, 2 ** rng.uniform(1, 4), rng)
    grainy = add_noise(shrink(pixels, rng.uniform(0.6, 0.9)), rng.uniform(1, 3), rng)
    return compress(grainy, int(rng.integers(50, 91)))


def degraded_copy(frame: Frame, framing: Framing, rng: np.random.Generator, number: int = 0) -> Pixels:
    """Degrade an image, and then bring it to the working size as a worse file would have been.

    Given equal generators, an image's copies of successive `number`s are degraded in different ways.
    """
    kind = (rng.random() + number / COPIES_AN_IMAGE) % 1
    own = rng.spawn(number + 1)[-1]
    worse = by_threes(lambda some: degrade(some, deepcopy(own), kind), frame.pixels)  # all bands alike
    return replace(frame, pixels=worse).denoised(framing.noise_limit).working(framing.side)
