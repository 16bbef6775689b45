"""Learning how much noise the training images have, so that any more can be removed."""

from dataclasses import replace

import numpy as np

from kscm_dask.compute.batching import batches
from kscm_dask.images.framing import Framing
from kscm_dask.images.noise import Noise, fit_noise_limit, measure_noise
from kscm_dask.learn import splits
from kscm_dask.pipeline.dataset import Dataset, Recipe
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.runtime.runtime import Runtime

SAMPLE, SAMPLE_A_CLASS = 300, 10  # images, whichever are more
LEAST_BATCH = 32


def _measure(batch: list[ImageRef], framing: Framing) -> list[Noise]:
    return [measure_noise(image.checked_frame(framing).pixels) for image in batch]


def with_noise_limit(runtime: Runtime, data: Dataset, recipe: Recipe) -> Recipe:
    """Fit the framing's limit to labelled images in content order. With `projection` off, it has none."""
    framing = recipe.framing
    if recipe.settings.projection == "off":
        return recipe
    labels = data.catalogue().labels
    most = max(SAMPLE, SAMPLE_A_CLASS * (int(labels.max()) + 1))
    rows = splits.balanced_prefix(labels, np.arange(len(labels)), most)
    jobs = batches([data.images[row] for row in rows], least=LEAST_BATCH)
    measured = [each for batch in runtime.map("measure-noise", _measure, jobs, framing) for each in batch]
    return replace(recipe, framing=replace(framing, noise_limit=fit_noise_limit(measured, labels[rows])))
