"""Halving the first run's wait: a second process compiles the HMM's kernels while the first reads images.

numba compiles one kernel at a time in a process. The two share their results through its cache.
"""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.compute.jit import awaits_compiling
from kscm_dask.config.settings import DEFAULT_CUES
from kscm_dask.divergence.encoder import CueGroup, Encoder, ReferenceModel
from kscm_dask.divergence.joint import fit_joint, second_moments
from kscm_dask.divergence.space import DIVERGENCES, Space, WorkingImage
from kscm_dask.dthmm.emissions import score
from kscm_dask.dthmm.initialisation import initial_model
from kscm_dask.features.extractor import Grids
from kscm_dask.features.pca import Reduction
from kscm_dask.runtime.launcher import end, launch

_DIMENSIONS = 16


class _RandomCues(CueGroup):
    """Stands in for the default cues, whose own kernels the first process compiles."""

    def features(self, pixels: Pixels, external: Grids) -> list[Floats]:
        return [np.random.default_rng(0).random((_DIMENSIONS, 4, 4), np.float32) for _ in self.cues]


def rehearse() -> None:
    """Call the kernels from an image's features to its divergences, as the default settings do."""
    image = WorkingImage(np.zeros((32, 32), np.uint8), {})
    reduction = Reduction(np.eye(_DIMENSIONS, dtype=np.float32), np.zeros(_DIMENSIONS, np.float32), 2, 0.0)
    group = _RandomCues(DEFAULT_CUES, (reduction,) * len(DEFAULT_CUES))
    features = group.features(*image)
    blocks = [cue.reshape(_DIMENSIONS, -1).T for cue in features]
    model = initial_model(blocks, 2, [2] * len(blocks), np.random.default_rng(0))
    reference = ReferenceModel(group, model, 1.0, fit_joint([second_moments(features, group.reductions)]))
    space = Space(Encoder((reference,), (), 1.0, "map", 1), "mirror", DIVERGENCES["local"])
    terms = len(space.terms())
    divergence = space.divergence.fitted((1.0,) * terms, (None,) * terms)
    signatures = divergence.sign(space.embed([image] * 3).vectors)
    divergence.tile(signatures, signatures)


@contextmanager
def rehearsing() -> Iterator[None]:
    """Run `rehearse` in a second process during the block, unless its kernels are in the cache."""
    with ExitStack() as stack:
        if awaits_compiling(score):
            with suppress(OSError):  # this process compiles them
                stack.callback(end, launch(__name__))
        yield


if __name__ == "__main__":
    gc.disable()  # it would take a tenth of this short life
    rehearse()
