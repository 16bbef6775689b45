"""What each block of an image shows: a keyword or, for a model trained without masks, a numbered region."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.compute.batching import batched
from kscm_dask.divergence.space import WorkingImage
from kscm_dask.images.decode import decode
from kscm_dask.images.resize import resize_mask
from kscm_dask.keywords.context import block_shape
from kscm_dask.keywords.edges import follow_edges
from kscm_dask.keywords.predict import block_posteriors, paint
from kscm_dask.keywords.windows import label_image
from kscm_dask.model.model import Keywords, Model
from kscm_dask.pipeline.apply import Prediction, Work, classify
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.pipeline.keywords import grids_of

HELD = 64  # images that a task keeps between classifying and annotating them


@dataclass(frozen=True)
class BlockLabels:
    """One image's class, and the states of its blocks and pixels."""

    prediction: Prediction
    indices: Ints  # the keyword or region of each state
    winners: Pixels  # (rows, columns): each block's likeliest state
    # Either (rows, columns, states) to interpolate, or each pixel's state as a PNG file, which is small.
    posteriors: Floats | None = None
    painted: bytes = b""

    def mask(self, size: tuple[int, int]) -> Pixels:
        """Paint each pixel of a (height, width) with its index."""
        if self.posteriors is not None:
            return paint(self.posteriors, self.indices, size)
        states = np.asarray(
            cv2.imdecode(np.frombuffer(self.painted, np.uint8), cv2.IMREAD_UNCHANGED), np.uint8
        )
        return self.indices.astype(np.uint8)[resize_mask(states, size)]


def picture_posteriors(keywords: Keywords, image: WorkingImage, class_probabilities: Floats) -> Floats:
    """Compute the posteriors of the blocks on a whole picture."""
    grids, shape = grids_of(image, keywords.cues), block_shape(*image.pixels.shape[:2])
    return block_posteriors(keywords.annotator, grids, class_probabilities, shape)


def _interpolated(prediction: Prediction, posteriors: Floats, indices: Ints) -> BlockLabels:
    kept = posteriors[..., won := np.unique(posteriors.argmax(axis=2))].astype(np.float32)
    return BlockLabels(prediction, indices[won], kept.argmax(axis=2).astype(np.uint8), kept)


def _label(model: Model, image: WorkingImage, file: ImageRef, prediction: Prediction) -> BlockLabels:
    if (keywords := model.keywords) is None:
        posteriors = model.classifier.regions(image)
        return _interpolated(prediction, posteriors, np.arange(posteriors.shape[2]))
    annotator = keywords.annotator
    if annotator.scale is None:
        posteriors = picture_posteriors(keywords, image, prediction.probabilities)
        if not annotator.follows_edges:
            return _interpolated(prediction, posteriors, annotator.keywords)
        winners = posteriors.argmax(axis=2).astype(np.uint8)
        states = follow_edges(posteriors, decode(file.data(), model.framing.reading))
    else:
        pixels = decode(file.data(), model.framing.reading)
        winners, states = label_image(annotator, pixels, prediction.probabilities)
    return BlockLabels(
        prediction, annotator.keywords, winners, painted=cv2.imencode(".png", states)[1].tobytes()
    )


def _label_blocks(
    images: Iterable[WorkingImage], model: Model, priors: Floats | None, files: list[ImageRef]
) -> list[BlockLabels]:
    results: list[BlockLabels] = []
    for group in batched(images, HELD):
        # A kernel store has regions too, but no classes.
        predictions = (
            classify(group, model, priors) if model.classes else [Prediction(np.ones(1), None)] * len(group)
        )
        for image, prediction in zip(group, predictions, strict=True):
            results.append(_label(model, image, files[len(results)], prediction))
    return results


def annotating(model: Model, hashes: bool = False) -> Work[BlockLabels]:
    """Describe the work of classifying images and labelling their blocks."""
    return Work("annotate-images", BlockLabels, _label_blocks, (model.priors(),), hashes, files=True)
