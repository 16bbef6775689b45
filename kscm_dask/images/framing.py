"""From a file's bytes to an image at its working size."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Pixels
from kscm_dask.config import LARGEST_SIDE, SPATIAL_SIDE, Settings
from kscm_dask.images.decode import ImageInfo, Reading, decode, fit_ranges
from kscm_dask.images.resize import resize, working_shape

MOST_ENLARGEMENT = 2
SMALLEST_SIDE = 64  # tiny images are enlarged further, or they would have too few blocks to adapt a model


@dataclass(frozen=True)
class Framing:
    """Every image is scaled to side² pixels, so its own size is no feature."""

    reading: Reading
    side: int
    cap: int  # larger images are first reduced to cap² pixels; it is known before `side` is


@dataclass(frozen=True)
class Frame:
    pixels: Pixels  # at most cap² of them
    height: int  # as decoded
    width: int

    def working(self, side: int) -> Pixels:
        return resize(self.pixels, *working_shape(self.height, self.width, side))


def first_framing(settings: Settings) -> Framing:
    """Good enough to check the images, from which `fit_framing` then learns the rest."""
    cap = settings.side or (SPATIAL_SIDE if settings.method == "shmm" else LARGEST_SIDE)
    return Framing(Reading(settings.bands, settings.max_megapixels), cap, cap)


def fit_framing(settings: Settings, surveys: Sequence[ImageInfo]) -> Framing:
    cap = first_framing(settings).cap
    typical = statistics.median(math.sqrt(seen.height * seen.width) for seen in surveys)
    side = settings.side or min(cap, max(SMALLEST_SIDE, round(MOST_ENLARGEMENT * typical)))
    return Framing(Reading(settings.bands, settings.max_megapixels, fit_ranges(surveys)), side, cap)


def open_frame(data: bytes | np.ndarray, framing: Framing) -> Frame:
    pixels = decode(data, framing.reading, framing.cap**2)
    height, width = pixels.shape[:2]
    if height * width > framing.cap**2:
        pixels = resize(pixels, *working_shape(height, width, framing.cap))
    return Frame(pixels, height, width)
