"""The kinds of classifier. Each predicts and describes itself."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import cv2
import msgspec
import numpy as np
from msgspec.structs import replace

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.divergence.compact import Folded
from kscm_dask.divergence.encoder import ReferenceModel
from kscm_dask.divergence.space import Space, WorkingImage
from kscm_dask.dthmm.inference import EStep
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.errors import KSCMError
from kscm_dask.features.gabor import block_features
from kscm_dask.learn.combiner import votes
from kscm_dask.learn.svm import FittedSVM
from kscm_dask.learn.voting import Voting
from kscm_dask.model.class_scores import blocks_of, kernel_votes, score_blocks, score_trees
from kscm_dask.model.gallery import Gallery
from kscm_dask.shmm.classes import SHMM, regions

Images = Iterable[WorkingImage]


class Answers(NamedTuple):
    """What a classifier says about some images."""

    probabilities: Floats  # (images, classes), as if all classes were equally common
    novelty: Floats | None = None  # (images,); a model of one class has no measure of it
    votes: Ints | None = None  # (images, voters): the class that each voter would answer alone


class _Classifier(msgspec.Struct, frozen=True, tag=True):
    """What all kinds offer, with the answers of one that has no classes, stored images or regions."""

    def predict(self, images: Images) -> Answers:
        """Classify the images, in one pass over them."""
        raise KSCMError("a kernel store has no classes to predict; train a model")

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        """Give what was fitted, as plain values."""
        return {}

    def voters(self) -> tuple[str, ...]:
        return ()

    def stored(self) -> Gallery | None:
        """Return the stored images, if it has any."""
        return None

    def storing(self, gallery: Gallery) -> Self:
        """Return this classifier with another copy of its stored images."""
        return self

    def region_count(self) -> int:
        return len(self._region_model()[0].model.layout.initial)

    def regions(self, image: WorkingImage) -> Floats:
        """Compute (rows, columns, states) under a model that all classes share.

        So a state's number means the same in every image.
        """
        reference, temper = self._region_model()
        states = EStep(reference.model, temper).views(reference.group.features(*image))[0].states
        return np.dstack([cv2.GaussianBlur(plane, (0, 0), 0.8) for plane in states])

    def _region_model(self) -> tuple[ReferenceModel, float]:
        return _first_reference(None)


def _first_reference(space: Space | None) -> tuple[ReferenceModel, float]:
    if space is None or not space.encoder.references:
        raise KSCMError("no cue of the model has a grid of blocks; to annotate, train it with `masks`")
    first = space.encoder.references[0]
    return dataclasses.replace(first, model=first.regions or first.model), space.encoder.temper


class SingleClass(_Classifier, frozen=True):
    """The classifier of a model that has one class, and learned only keywords."""

    def predict(self, images: Images) -> Answers:
        return Answers(np.ones((sum(1 for _ in images), 1)))


class _WithGallery(_Classifier, frozen=True):
    gallery: Gallery

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        return self.gallery.describe()

    def stored(self) -> Gallery:
        return self.gallery

    def storing(self, gallery: Gallery) -> Self:
        return replace(self, gallery=gallery)

    def _region_model(self) -> tuple[ReferenceModel, float]:
        return _first_reference(self.gallery.space)


class SearchIndex(_WithGallery, frozen=True):
    """Stored images without classes, as a kernel store holds them."""


class KernelSVM(_WithGallery, frozen=True):
    """The method of Qi et al. (2010): an SVM on the divergences from the stored images."""

    svm: FittedSVM

    def predict(self, images: Images) -> Answers:
        signatures, typicality = self.gallery.sign(images)
        return Answers(*self.svm.predict(self.gallery.divergences(signatures), typicality))

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        svm = self.svm
        return self.gallery.describe() | {
            "gamma": svm.gamma,
            "C": svm.C,
            "diagonal_shift": round(svm.shift, 4),
        }


class CompactSVM(_Classifier, frozen=True):
    """A kernel SVM folded into one vector a class, which keeps no image."""

    space: Space  # its divergence is not fitted, as the weights are folded in
    folded: Folded

    def predict(self, images: Images) -> Answers:
        embedded = self.space.embed(images)
        return Answers(*self.folded.predict(embedded.vectors, embedded.typicality))

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        return {"symmetry": self.space.symmetry}

    def _region_model(self) -> tuple[ReferenceModel, float]:
        return _first_reference(self.space)


class _WithVoting(_Classifier, frozen=True):
    voting: Voting

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        tables = {  # P(class | vote), with classes in their order
            voter: {vote: row.round(3).tolist() for vote, row in zip(classes, table, strict=True)}
            for voter, table in zip(self.voting.voters, self.voting.combiner.tables, strict=True)
        }
        return {"accuracy_tables": tables}

    def voters(self) -> tuple[str, ...]:
        return self.voting.voters

    def _vote(self, scores: Floats, typicality: Floats) -> Answers:
        return Answers(*self.voting.predict(scores, typicality), votes(self.voting.combiner, scores))


class TreeHMMs(_WithVoting, frozen=True):
    """The baseline of Qi et al.: one dependency-tree HMM for each class, and the likeliest wins."""

    reference: ReferenceModel  # with the cues that the classes' models share
    classes: tuple[HMM, ...]
    temper: float

    def predict(self, images: Images) -> Answers:
        steps = [EStep(model, self.temper) for model in self.classes]
        scored = [score_trees(image.pixels, self.reference.group, steps) for image in images]
        return self._vote(*map(np.stack, zip(*scored, strict=True)))

    def _region_model(self) -> tuple[ReferenceModel, float]:
        return self.reference, self.temper


class SpatialHMMs(_WithVoting, frozen=True):
    """The method of Wang and Ip: a spatial HMM for each class and block size, and a Bayes combiner."""

    block_sizes: tuple[int, ...]
    classes: tuple[tuple[SHMM, ...], ...]  # [block size][class]
    shared: SHMM  # of all images, at the smallest block size; its states are the regions
    kernel: KernelSVM | None  # one more voter

    def predict(self, images: Images) -> Answers:
        scored = []

        def scoring() -> Iterator[WorkingImage]:  # one pass serves both parts, so that no pixels pile up
            for image in images:
                scored.append(score_blocks(blocks_of(image.pixels, self.block_sizes), self.classes))
                yield image

        if self.kernel is None:
            deque(scoring(), maxlen=0)
            more = []
        else:
            more = [kernel_votes(self.kernel.predict(scoring()).probabilities)]
        scores, typicality = map(np.stack, zip(*scored, strict=True))
        return self._vote(np.hstack([scores, *more]), typicality)

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        return (self.kernel.describe(classes) if self.kernel else {}) | super().describe(classes)

    def stored(self) -> Gallery | None:
        return self.kernel.gallery if self.kernel else None

    def storing(self, gallery: Gallery) -> Self:
        return replace(self, kernel=self.kernel and self.kernel.storing(gallery))

    def region_count(self) -> int:
        return len(self.shared.transitions.initial)

    def regions(self, image: WorkingImage) -> Floats:
        return regions(self.shared, block_features(image.pixels, [min(self.block_sizes)])[0])


Classifier = KernelSVM | CompactSVM | TreeHMMs | SpatialHMMs | SingleClass | SearchIndex
