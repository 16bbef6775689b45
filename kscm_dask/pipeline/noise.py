"""Learning how much noise, blur and compression the training images have, so that any more is noticed."""

from dataclasses import replace

import numpy as np

from kscm_dask.compute.arrays import Ints
from kscm_dask.compute.batching import batches
from kscm_dask.features.quality import MOST_ENLARGEMENT, FlawLimits, Flaws, fit_flaw_limits, measure_flaws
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


def _measure_flaws(batch: list[ImageRef], framing: Framing, enlargement: float) -> list[Flaws]:
    return [measure_flaws(image.checked_frame(framing), framing.side, enlargement) for image in batch]


def _sample(data: Dataset) -> tuple[list[list[ImageRef]], Ints]:
    """Take images evenly from the classes. Returns them in batches, and their labels."""
    labels = data.labels()
    most = max(SAMPLE, SAMPLE_A_CLASS * (int(labels.max()) + 1))
    rows = splits.balanced_prefix(labels, np.arange(len(labels)), most)
    return batches([data.images[row] for row in rows], least=LEAST_BATCH), labels[rows]


def with_noise_limit(runtime: Runtime, data: Dataset, recipe: Recipe) -> Recipe:
    """Fit the framing's limit to labelled images in content order. With `projection` off, it has none."""
    framing = recipe.framing
    if recipe.settings.projection == "off":
        return recipe
    jobs, labels = _sample(data)
    measured = [each for batch in runtime.map("measure-noise", _measure, jobs, framing) for each in batch]
    return replace(recipe, framing=replace(framing, noise_limit=fit_noise_limit(measured, labels)))


def learn_flaw_limits(runtime: Runtime, data: Dataset, framing: Framing) -> FlawLimits:
    """Fit each class's limits for blur and blockiness to labelled images in content order."""
    jobs, labels = _sample(data)
    enlargement = float(np.clip(framing.side / data.footprint().side, 1, MOST_ENLARGEMENT))
    measured = runtime.map("measure-flaws", _measure_flaws, jobs, framing, enlargement)
    return fit_flaw_limits([each for batch in measured for each in batch], labels, enlargement)
