"""Copies of an image as a worse camera would have taken it."""

from copy import deepcopy
from typing import cast

import cv2
import numpy as np

from kscm_dask.compute.arrays import Pixels
from kscm_dask.images.framing import Frame
from kscm_dask.images.resize import by_threes, resize, working_shape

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
    _, data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cast(Pixels, cv2.imdecode(data, cv2.IMREAD_UNCHANGED))


def add_noise(pixels: Pixels, sigma: float, rng: np.random.Generator) -> Pixels:
    """Add Gaussian noise of `sigma` grey levels."""
    noisy = pixels + np.float32(sigma) * rng.standard_normal(pixels.shape, np.float32)
    return cast(Pixels, np.clip(np.rint(noisy), 0, 255).astype(np.uint8))


def degrade(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Change the exposure, then degrade in one more way. The result may be smaller."""
    pixels, kind = dim(pixels, rng.uniform(0.5, 1.1)), rng.random()
    if kind < 0.42:
        return blur(pixels, rng.uniform(0.7, 1.5))
    if kind < 0.54:
        return shrink(pixels, rng.uniform(0.4, 0.75))
    if kind < 0.82:
        return compress(pixels, int(rng.integers(25, 71)))
    if kind < 0.94:
        return add_noise(pixels, rng.uniform(2, 7), rng)
    grainy = add_noise(shrink(pixels, rng.uniform(0.6, 0.9)), rng.uniform(1, 3), rng)
    return compress(grainy, int(rng.integers(50, 91)))


def degraded_copy(frame: Frame, side: int, rng: np.random.Generator) -> Pixels:
    """Degrade an image before it is enlarged to the working size, as a worse file would have been."""
    worse = by_threes(lambda some: degrade(some, deepcopy(rng)), frame.pixels)  # all bands in the same way
    return resize(worse, *working_shape(frame.height, frame.width, side))
