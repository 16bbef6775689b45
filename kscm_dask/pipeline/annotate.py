"""What each block of an image shows: a keyword or, for a model trained without masks, a numbered region."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.divergence.encoder import ReferenceModel
from kscm_dask.dthmm.inference import EStep
from kscm_dask.errors import KSCMError
from kscm_dask.features.gabor import block_features
from kscm_dask.features.outside import Outside
from kscm_dask.images.decode import survey
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.keywords.context import block_shape
from kscm_dask.keywords.predict import block_posteriors, paint
from kscm_dask.model.records import Model, Space
from kscm_dask.pipeline.adapt import Picture
from kscm_dask.pipeline.images import Image, batched
from kscm_dask.pipeline.keywords import grids_of
from kscm_dask.pipeline.masks import MaskFile, Masks
from kscm_dask.pipeline.predict import Prediction, Shipped, classify, stream
from kscm_dask.runtime.runtime import Runtime
from kscm_dask.shmm.classes import regions

HELD = 64  # pictures that a task keeps between classifying and annotating them


@dataclass(frozen=True)
class Annotation:
    verdict: Prediction
    posteriors: Floats  # (rows, columns, states), of the states that win some block
    indices: Ints  # the keyword or region of each of those
    size: tuple[int, int]  # of the upright image

    def mask(self, size: tuple[int, int] | None = None) -> Pixels:
        return paint(self.posteriors, self.indices, size or self.size)


def _region_chain(model: Model, space: Space | None) -> ReferenceModel:
    holder = space or model.compact
    chains = holder.encoder.chains if holder else (model.trees.chain,) if model.trees else ()
    if not chains:
        raise KSCMError("no cue of the model has a grid of blocks; to annotate, train it with --masks")
    return chains[0]


def region_count(model: Model) -> int:
    if model.spatial is not None:
        return len(model.spatial.regions.transitions.initial)
    return len(_region_chain(model, model.gallery.space if model.gallery else None).model.layout.initial)


def _regions(picture: Picture, shipped: Shipped) -> Floats:
    """The states of a model that all classes share, so that a number means the same in every image."""
    model, (_, pixels, described) = shipped.head.read(), picture
    if model.spatial is not None:
        return regions(model.spatial.regions, block_features(pixels, [min(model.settings.block_sizes)])[0])
    chain = _region_chain(model, shipped.space.read() if shipped.space else None)
    states = EStep(chain.model, model.settings.temper).views(chain.lens.features(pixels, described))[0].states
    return np.dstack([cv2.GaussianBlur(plane, (0, 0), 0.8) for plane in states])


def _annotate(pictures: Iterator[Picture], shipped: Shipped) -> list[Annotation]:
    model, annotations = shipped.head.read(), []
    for group in batched(pictures, HELD):
        for picture, verdict in zip(group, classify(iter(group), shipped), strict=True):
            image, pixels, described = picture
            if (keywords := model.keywords) is None:
                posteriors = _regions(picture, shipped)
                indices: Ints = np.arange(posteriors.shape[2])
            else:
                grids, shape = grids_of(pixels, described, keywords.cues), block_shape(*pixels.shape[:2])
                posteriors = block_posteriors(keywords.annotator, grids, verdict.probabilities, shape)
                indices = keywords.annotator.keywords
            won, seen = np.unique(posteriors.argmax(axis=2)), survey(image.data(), model.framing.reading)
            kept = posteriors[..., won].astype(np.float32)
            annotations.append(Annotation(verdict, kept, indices[won], (seen.height, seen.width)))
    return annotations


def annotate(
    runtime: Runtime, model: Model, outside: Outside, images: Iterable[Image]
) -> Iterator[tuple[Image, Annotation | str]]:
    return stream(runtime, model, outside, images, "annotate-images", _annotate, Annotation)


def count_right_pixels(
    runtime: Runtime, model: Model, outside: Outside, images: Iterable[Image], masks: Masks
) -> Ints:
    """(2, keywords): the labelled pixels that are right, and all labelled ones."""
    counts = np.zeros((2, len(masks.keywords)), np.int64)
    assert model.keywords is not None
    # Keywords are matched by name, in case the test masks number them in another way.
    renumbered = np.array(
        [
            masks.keywords.index(name) if name in masks.keywords else UNLABELLED
            for name in model.keywords.names
        ]
    )
    first = np.array([masks.keywords.index(name) for name in masks.keywords])
    for image, annotation in annotate(
        runtime, model, outside, (i for i in images if i.source.url in masks.of_image)
    ):
        if not isinstance(annotation, str):
            truth = MaskFile(masks.of_image[image.source.url], annotation.size).read(masks.keywords)
            labelled = truth != UNLABELLED
            found, wanted = renumbered[annotation.mask()[labelled]], first[truth[labelled]]
            counts += [
                np.bincount(each, minlength=counts.shape[1]) for each in (wanted[found == wanted], wanted)
            ]
    return counts
