"""The working size of an image, and scaling to it."""

import math
from collections.abc import Callable
from typing import cast

import cv2
import numpy as np

from kscm_dask.compute.arrays import Pixels

BLOCK = 8  # pixels between block centres; block (i, j) is centred on (8i + 4, 8j + 4)
LEAST_SIDE = 2 * BLOCK


def working_shape(height: int, width: int, side: int) -> tuple[int, int]:
    """Choose about side² pixels at the same aspect, in whole blocks. A very thin strip is squeezed."""
    scale = side / math.sqrt(height * width)
    longest = side * side / LEAST_SIDE

    def rounded(length: int) -> int:
        return max(LEAST_SIDE, BLOCK * round(min(length * scale, longest) / BLOCK))

    return rounded(height), rounded(width)


def resize(pixels: Pixels, height: int, width: int) -> Pixels:
    """Scale an image, by area interpolation down and cubic interpolation up."""
    if pixels.shape[:2] == (height, width):
        return pixels
    if pixels.ndim == 3 and pixels.shape[2] > 3:
        return by_threes(lambda some: resize(some, height, width), pixels)
    shrinking = height * width < pixels.shape[0] * pixels.shape[1]
    interpolation = cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC
    return cast(Pixels, cv2.resize(pixels, (width, height), interpolation=interpolation))


def resize_mask(mask: Pixels, size: tuple[int, int]) -> Pixels:
    """Scale an array of indices to a (height, width), without mixing them."""
    return cast(Pixels, cv2.resize(mask, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT))


def to_working_size(pixels: Pixels, side: int = 256) -> Pixels:
    """Scale an image to about side² pixels."""
    return resize(pixels, *working_shape(pixels.shape[0], pixels.shape[1], side))


def by_threes(change: Callable[[Pixels], Pixels], pixels: Pixels) -> Pixels:
    """Apply a function of grey or RGB pixels to an image of any number of bands."""
    if pixels.ndim == 2 or (bands := pixels.shape[2]) <= 3:
        return change(pixels)
    groups = (pixels.take(range(first, first + 3), axis=2, mode="clip") for first in range(0, bands, 3))
    return np.ascontiguousarray(np.dstack([change(group) for group in groups])[..., :bands])


def shown(pixels: Pixels) -> Pixels:
    """Return an image as grey or RGB: of more than three bands, the first three."""
    return as_rgb(pixels) if pixels.ndim == 3 and pixels.shape[2] > 3 else pixels


def as_rgb(pixels: Pixels) -> Pixels:
    """Copy grey pixels, or the three bands that are shown, into a new RGB array."""
    return (
        cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)) if pixels.ndim == 2 else pixels[..., :3].copy()
    )
