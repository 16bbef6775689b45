"""Estimates of the memory and the disk that a job needs, from its settings alone."""

import math
from typing import NamedTuple

from kscm_dask.config import Settings
from kscm_dask.config.model_size import open_sizes
from kscm_dask.divergence.space import DIVERGENCES
from kscm_dask.pipeline.reference import EXTERNAL_SHAPE, SAMPLE, dimensions_of
from kscm_storage.cache import CACHE_BYTES

BASE_MEMORY = 0.65e9 + CACHE_BYTES  # the libraries and the tuning sample, and the cache


class Bytes(NamedTuple):
    memory: float  # of the driver
    disk: float  # of the workspace


def vector_bytes(settings: Settings, classes: float = math.inf) -> int:
    """Bound the size of one stored vector, for a set of at most this many classes."""

    def group(cues: tuple[str, ...], states: int, gaussians: int) -> int:
        features = sum(dimensions_of(cue, settings) + 3 for cue in cues)  # with coordinates and a frequency
        return 2 * states * gaussians * features + 2 * states**2 + features**2 // 2

    size = max(open_sizes(settings, classes))
    values = group(settings.grid_cues, *size)
    values += sum(
        group((cue,), EXTERNAL_SHAPE.states, EXTERNAL_SHAPE.gaussians) for cue in settings.external_cues
    )
    return values * (8 if DIVERGENCES[settings.divergence].exact else 1)


def training_bytes(settings: Settings, images: int, classes: float = math.inf) -> Bytes:
    """Estimate what training the kernel method takes."""
    vector = vector_bytes(settings, classes)
    stored = images * vector * (3 if settings.symmetry == "auto" else 2) + 7e5 * min(images, SAMPLE)
    stored += vector * min(images, settings.copies)
    if images <= settings.exact_limit:  # the divergences, their triangle, and two matrices in float64
        return Bytes(BASE_MEMORY + 2 * images * vector + 22 * images**2, stored + 4 * images**2)
    landmarks = min(images, settings.landmarks)
    matrix = 4 * images * landmarks
    return Bytes(
        BASE_MEMORY + 2 * landmarks * vector + matrix + 80 * landmarks**2 + 2000 * images, stored + matrix
    )
