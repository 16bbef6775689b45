"""What each block of an image shows: a keyword or, for a model trained without masks, a numbered region."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.compute.batching import batched
from kscm_dask.divergence.space import WorkingImage
from kscm_dask.keywords.context import block_shape
from kscm_dask.keywords.predict import block_posteriors, paint
from kscm_dask.model.model import Model
from kscm_dask.pipeline.apply import Prediction, Work, classify
from kscm_dask.pipeline.keywords import grids_of

HELD = 64  # images that a task keeps between classifying and annotating them


@dataclass(frozen=True)
class BlockLabels:
    """One image's class, and the chances of each of its blocks."""

    prediction: Prediction
    posteriors: Floats  # (rows, columns, states), of the states that win some block
    indices: Ints  # the keyword or region of each of those

    def mask(self, size: tuple[int, int]) -> Pixels:
        """Paint each pixel of a (height, width) with its index."""
        return paint(self.posteriors, self.indices, size)


def _label_blocks(images: Iterable[WorkingImage], model: Model, priors: Floats | None) -> list[BlockLabels]:
    results = []
    for group in batched(images, HELD):
        # A kernel store has regions too, but no classes.
        predictions = (
            classify(group, model, priors) if model.classes else [Prediction(np.ones(1), None)] * len(group)
        )
        for image, prediction in zip(group, predictions, strict=True):
            if (keywords := model.keywords) is None:
                posteriors = model.classifier.regions(image)
                indices: Ints = np.arange(posteriors.shape[2])
            else:
                grids, shape = grids_of(image, keywords.cues), block_shape(*image.pixels.shape[:2])
                posteriors = block_posteriors(keywords.annotator, grids, prediction.probabilities, shape)
                indices = keywords.annotator.keywords
            won = np.unique(posteriors.argmax(axis=2))
            results.append(BlockLabels(prediction, posteriors[..., won].astype(np.float32), indices[won]))
    return results


def annotating(model: Model, hashes: bool = False) -> Work[BlockLabels]:
    """Describe the work of classifying images and labelling their blocks."""
    return Work("annotate-images", BlockLabels, _label_blocks, (model.priors(),), hashes)
