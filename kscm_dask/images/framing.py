"""Choosing the working size of a set's images, and opening them at it."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kscm_dask.compute.arrays import Pixels
from kscm_dask.config import LARGEST_SIDE, SPATIAL_SIDE, Settings
from kscm_dask.images import stacks
from kscm_dask.images.decode import ImageData, ImageInfo, Reading, decode_reduced, fit_ranges
from kscm_dask.images.noise import Noise, denoise, excess_noise
from kscm_dask.images.resize import resize, working_shape

MOST_ENLARGEMENT = 2
NETWORK_CAP = 384  # a network scales each image to its own square, and most need no scaling before that
SMALLEST_SIDE = 64  # tiny images are enlarged further, or they would have too few blocks to adapt a model


@dataclass(frozen=True)
class Framing:
    """How a model reads images. Each is scaled to side² pixels, so that its own size is no feature."""

    reading: Reading
    side: int
    cap: int  # larger images are first reduced to cap² pixels; it is known before `side` is
    noise_limit: Noise | None = None  # stronger noise is removed

    def unscaled(self) -> "Framing":
        """Forget the scale that a set has given to deep samples, so that each image is read on its own."""
        return replace(self, reading=replace(self.reading, ranges=(), spans=None))


@dataclass(frozen=True)
class Frame:
    """A decoded image, reduced so that it is cheap to keep."""

    pixels: Pixels  # at most cap² of them
    height: int  # as decoded
    width: int

    def denoised(self, limit: Noise | None) -> "Frame":
        """Remove the image's noise if it is over a limit, and else return this very frame."""
        if limit is None or (noise := excess_noise(self.pixels, limit)) is None:
            return self
        return replace(self, pixels=denoise(self.pixels, noise))

    def working(self, side: int) -> Pixels:
        """Scale the image to about side² pixels."""
        return resize(self.pixels, *working_shape(self.height, self.width, side))


def first_framing(settings: Settings) -> Framing:
    """Return a framing for checking the images, from which `fit_framing` then learns the rest."""
    side = settings.side or (SPATIAL_SIDE if settings.method == "shmm" else LARGEST_SIDE)
    cap = max(side, NETWORK_CAP) if settings.has_network else side
    return Framing(Reading(settings.bands, settings.max_megapixels, spans=None), side, cap)


def fit_framing(settings: Settings, surveys: Sequence[ImageInfo]) -> Framing:
    """Choose a set's working size and the scale of its deep samples. Raises as `fit_ranges` does."""
    first = first_framing(settings)
    typical = statistics.median(math.sqrt(seen.height * seen.width) for seen in surveys)
    side = settings.side or min(first.side, max(SMALLEST_SIDE, round(MOST_ENLARGEMENT * typical)))
    spans = stacks.fit([seen.spans for seen in surveys])
    return Framing(
        Reading(settings.bands, settings.max_megapixels, fit_ranges(surveys), spans), side, first.cap
    )


def open_frame(data: ImageData, framing: Framing) -> Frame:
    """Decode an image and reduce it to the framing's cap.

    Parameters
    ----------
    data : bytes, seekable binary file or ndarray
        The image. A file is left open.
    framing : Framing
        How to read it, and the largest size to keep.

    Returns
    -------
    Frame
        Upright 8-bit sRGB pixels. An image that cannot be used raises ImageError instead.
    """
    return Frame(*decode_reduced(data, framing.reading, framing.cap))
