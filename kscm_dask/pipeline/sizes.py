"""Estimates of the memory and the disk that a job needs, from its settings alone."""

import math
from typing import NamedTuple

from kscm_dask.compute import cholesky
from kscm_dask.config import GROUP_TERMS, LARGEST_SIDE, Settings
from kscm_dask.config.model_size import open_sizes
from kscm_dask.divergence.space import DIVERGENCES
from kscm_dask.images.resize import BLOCK
from kscm_dask.pipeline.degraded import count_copies
from kscm_dask.pipeline.reference import EM_BLOCKS, EXTERNAL_SHAPE, SAMPLE, dimensions_of
from kscm_dask.pipeline.tune import tuning_images
from kscm_storage.cache import CACHE_BYTES

BASE_MEMORY = 0.65e9 + CACHE_BYTES  # the libraries and the tuning sample, and the cache
RECORDS = 8e6  # of the workspace: the cues' scatter matrices, and the reference model at each EM step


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
    return values * (1 if DIVERGENCES[settings.divergence].levels else 8)


def _sample_bytes(settings: Settings, images: int, classes: int) -> float:
    """Estimate what is stored of the reference model's sample, and of the tuning sample."""
    features, sampled = sum(dimensions_of(cue, settings) + 2 for cue in settings.cues), min(images, SAMPLE)
    blocks = min(sampled * ((settings.side or LARGEST_SIDE) / BLOCK) ** 2, 1.5 * EM_BLOCKS)
    matrices = (len(settings.cues) + len(GROUP_TERMS)) * (2 if settings.symmetry == "auto" else 1)
    return 4 * (
        blocks * features + sampled * features**2 + matrices * min(images, tuning_images(classes)) ** 2
    )


def training_bytes(settings: Settings, images: int, classes: int) -> Bytes:
    """Estimate what training the kernel method takes."""
    vector = vector_bytes(settings, classes)
    stored: float = images * vector * (3 if settings.symmetry == "auto" else 2)
    stored += vector * count_copies(images, settings)
    stored += _sample_bytes(settings, images, classes) + RECORDS
    if images <= settings.exact_limit:  # the divergences, their triangle, and two matrices in float64
        matrices = 22 * images**2 + 16 * cholesky.BLOCK * images  # with the factor's blocks under way
        return Bytes(BASE_MEMORY + 2 * images * vector + matrices, stored + 4 * images**2)
    landmarks = min(images, settings.landmarks)
    matrix = 4 * images * landmarks
    return Bytes(
        BASE_MEMORY + 2 * landmarks * vector + matrix + 80 * landmarks**2 + 2000 * images, stored + matrix
    )
