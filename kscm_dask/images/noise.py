"""Measuring an image's white noise, and removing it where the training images had none as strong.

Both work on the cosine transform of 8 × 8 patches, in brightness and two colour differences. All those
transforms are orthonormal, so white noise has its own variance in every coefficient.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.compute.jit import compiled
from kscm_dask.compute.lanes import WIDTH, broadcast, load, splat, store_part
from kscm_dask.compute.products import multiply
from kscm_dask.compute.scratch import clear, scratch
from kscm_dask.images.resize import by_threes, shown

PATCH = 8
STEP = PATCH // 2  # between the patches that are filtered
MEASURED = 12  # patches along each side
FLATTEST = 0.2  # the share of those in which noise is measured
DECAY = (
    0.45  # a picture's own power at the highest frequencies is rarely more than this of that at middle ones
)
CLASS_QUANTILE = 0.8  # a grain that a fifth of some class has is content
MARGIN = 1.25, 0.75  # a factor and grey levels, by which noise must exceed that grain
OVERSUBTRACTION = 1.5  # or the chance peaks of the noise's power would stay
POWER_BLUR = 1.2  # in patches


def _cosines(size: int) -> Floats:
    return np.asarray(cv2.dct(np.eye(size, dtype=np.float32), flags=cv2.DCT_ROWS).T)


_TRANSFORM = np.kron(_cosines(PATCH), _cosines(PATCH)).copy()  # (frequencies, pixels)
_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]], np.float32) / np.sqrt([[3], [2], [6]], dtype="f")
_GREY = np.ones((1, 1), np.float32)
_FREQUENCY = np.add.outer(np.arange(PATCH), np.arange(PATCH)).ravel()
_BANDS = np.array([(low <= _FREQUENCY) & (high >= _FREQUENCY) for low, high in ((2, 5), (6, 8), (11, 14))])
_BAND_MEANS = (_BANDS / _BANDS.sum(axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class Noise:
    """The deviation of white noise, in grey levels. Colour has little fine detail, so it shows noise best."""

    brightness: float
    colour: float


@compiled
def _fill_powers(pixels: Pixels, mixes: Floats, transform: Floats, bands: Floats, powers: Floats) -> None:
    """Fill (planes, bands, patches) with mean powers. `mixes` makes the planes from the image's colours."""
    height, width, colours = pixels.shape
    patches, coefficients = scratch(PATCH**2, WIDTH), scratch(len(transform), WIDTH)
    clear(patches)
    for plane in range(len(mixes)):
        for first in range(0, MEASURED**2, WIDTH):
            count = min(WIDTH, MEASURED**2 - first)
            for n in range(count):
                top = (first + n) // MEASURED * (height - PATCH) // (MEASURED - 1)
                left = (first + n) % MEASURED * (width - PATCH) // (MEASURED - 1)
                for k in range(PATCH**2):
                    y, x, value = np.uint64(top + k // PATCH), np.uint64(left + k % PATCH), np.float32(0)
                    for colour in range(colours):
                        value += mixes[plane, colour] * pixels[y, x, colour]
                    patches[k, n] = value
            multiply(transform, (0, len(transform)), (0, PATCH**2), patches, coefficients)
            for band in range(len(bands)):
                power = splat(0)
                for k in range(len(transform)):
                    amplitude = load(coefficients, (k, 0))
                    power += broadcast(bands, (band, k)) * amplitude * amplitude
                store_part(powers, (plane, band, first), power, count)


def measure_noise(pixels: Pixels) -> Noise:
    """Estimate the noise from the highest frequencies of the flattest patches, less the picture's share."""
    if min(pixels.shape[:2]) < PATCH:
        return Noise(0.0, 0.0)
    colours = np.ascontiguousarray(shown(pixels)).reshape(*pixels.shape[:2], -1)
    mixes = _OPPONENT if pixels.ndim == 3 else _GREY
    powers = np.empty((len(mixes), len(_BANDS), MEASURED**2), np.float32)
    _fill_powers(colours, mixes, _TRANSFORM, _BAND_MEANS, powers)
    flattest = powers[:, 0].sum(axis=0).argsort(kind="stable")[: round(FLATTEST * MEASURED**2)]
    brightness, *others = (
        math.sqrt(min(max((high - DECAY * middle) / (1 - DECAY), 0), high) / len(flattest))
        for _, middle, high in powers.take(flattest, axis=2).sum(axis=2).tolist()
    )
    return Noise(brightness, sum(others) / 2)


def fit_noise_limit(measured: Sequence[Noise], labels: Ints) -> Noise:
    """Choose the level above which noise is removed, from that of some training images.

    It lies well above the grain of every class, so that a grain which tells classes apart is kept.
    """
    levels = np.array([(each.brightness, each.colour) for each in measured])
    grains = [np.quantile(levels[labels == label], CLASS_QUANTILE, axis=0) for label in np.unique(labels)]
    return Noise(*(MARGIN[0] * np.max(grains, axis=0) + MARGIN[1]).round(2).tolist())


def excess_noise(pixels: Pixels, limit: Noise) -> Noise | None:
    """Measure the noise to remove from an image, or return None if it is within the limit."""
    noise = measure_noise(pixels)
    if (
        noise.colour > limit.colour
    ):  # noise in each band is as strong in the brightness, where texture hides it
        return Noise(max(noise.brightness, noise.colour), noise.colour)
    return Noise(noise.brightness, 0.0) if noise.brightness > limit.brightness else None


def denoise(pixels: Pixels, noise: Noise) -> Pixels:
    """Subtract the noise's power from that of overlapping patches.

    Unlike a filter for the least squared error, this leaves a texture about as strong as it was.
    """
    return by_threes(lambda some: _denoise_grey_or_rgb(some, noise), pixels)


def _denoise_grey_or_rgb(pixels: Pixels, noise: Noise) -> Pixels:
    if pixels.ndim == 2:
        cleaned = _subtract_power(pixels.astype(np.float32), noise.brightness)
    else:
        planes = np.moveaxis(pixels.astype(np.float32) @ _OPPONENT.T, 2, 0)
        deviations = noise.brightness, noise.colour, noise.colour
        cleaned = np.dstack(list(map(_subtract_power, planes, deviations, strict=True))) @ _OPPONENT
    return cast(Pixels, np.clip(np.rint(cleaned), 0, 255).astype(np.uint8))


def _subtract_power(plane: Floats, deviation: float) -> Floats:
    if not deviation:
        return plane
    height, width = plane.shape
    padded = np.pad(plane, [(STEP, STEP + -length % STEP) for length in plane.shape], "reflect")
    patches = sliding_window_view(padded, (PATCH, PATCH))[::STEP, ::STEP]
    rows, columns = patches.shape[:2]
    coefficients = (patches.reshape(-1, PATCH**2) @ _TRANSFORM.T).reshape(rows, columns, -1)
    power = np.asarray(cv2.GaussianBlur(np.square(coefficients), (7, 7), POWER_BLUR), np.float32)
    gains = np.sqrt(np.maximum(1 - OVERSUBTRACTION * deviation**2 / (power + 1e-6), 0))
    gains[..., 0] = 1  # the patch's mean
    filtered = ((gains * coefficients).reshape(-1, PATCH**2) @ _TRANSFORM).reshape(
        rows, columns, 2, STEP, 2, STEP
    )
    # Each square of STEP pixels is another quarter of four patches.
    squares = filtered[1:, 1:, 0, :, 0] + filtered[1:, :-1, 0, :, 1]
    squares += filtered[:-1, 1:, 1, :, 0] + filtered[:-1, :-1, 1, :, 1]
    return np.asarray(squares.swapaxes(1, 2).reshape((rows - 1) * STEP, -1)[:height, :width] / 4)
