"""Fitting a trained model to the pool: the unlabelled images from which its training images were chosen.

Images that were chosen for being hard or varied are no sample of the user's, so they misjudge both novelty
and accuracy. The pool is such a sample. The default SVM also learns from it, by self-training.
"""

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kscm_dask.compute.arrays import Ints
from kscm_dask.config import Settings
from kscm_dask.divergence import tile
from kscm_dask.divergence.tile import Signatures
from kscm_dask.features.external import ExternalCues
from kscm_dask.images.framing import Framing
from kscm_dask.learn import splits
from kscm_dask.learn.self_training import self_train
from kscm_dask.model.catalogue import Catalogue
from kscm_dask.model.classifiers import KernelSVM
from kscm_dask.model.gallery import in_strips
from kscm_dask.model.model import Model
from kscm_dask.model.pool import LearnedPool, MeasuredPool
from kscm_dask.model.validation import Validation
from kscm_dask.pipeline import pairwise
from kscm_dask.pipeline.apply import Prediction, apply, predicting
from kscm_dask.pipeline.check import check_images, report_unreadable
from kscm_dask.pipeline.dataset import Dataset
from kscm_dask.pipeline.embed import embed
from kscm_dask.pipeline.sizes import training_bytes
from kscm_dask.runtime.preflight import check_room
from kscm_dask.runtime.runtime import Runtime

log = logging.getLogger("kscm")

POOL_IMAGES = 2000  # that are taken of a pool; each adds a vector to the model
LEAST_MEASURED = 20  # images; fewer could not place even a rate of 0.05


@dataclass(frozen=True)
class Pool:
    """A random sample of some unlabelled images."""

    data: Dataset
    share: float = 1.0  # that it is of them all
    skip_unreadable: bool = True
    tested: Catalogue | None = None  # images that a model will be tested on, and so must not meet here

    def bounded(self, seed: int) -> "Pool":
        """Keep at most `POOL_IMAGES`, without reading the others."""
        if len(self.data) <= POOL_IMAGES:
            return self
        kept = np.random.default_rng(seed).choice(len(self.data), POOL_IMAGES, replace=False)
        return replace(self, data=self.data.take(kept), share=self.share * POOL_IMAGES / len(self.data))


def check_pool(runtime: Runtime, pool: Pool, settings: Settings, framing: Framing) -> Pool:
    """Keep a bounded sample of a pool's readable images, in content order.

    Test images are left out, with their copies and groups.
    """
    pool = pool.bounded(settings.seed)
    data, unreadable = runtime.repair_and_retry(partial(check_images, runtime, pool.data, settings, framing))
    report_unreadable(unreadable, pool.skip_unreadable)
    if pool.tested is not None:
        data = data.take(np.array([each is None for each in pool.tested.shared_with(data.catalogue())], bool))
    return replace(pool, data=data.in_content_order(settings.seed))


def with_pool(runtime: Runtime, model: Model, external: ExternalCues, groups: Ints, pool: Pool) -> Model:
    """Fit a model that knows only labelled images, which have these `groups`, to a checked pool too."""
    catalogue = pool.data.catalogue()
    data = pool.data.take(catalogue.one_of_each(np.flatnonzero(~model.catalogue.holds(catalogue))))
    if not data.images:
        return model
    if (classifier := _learner(model, len(data))) is None:
        return _measured(runtime, model, external, data)
    space = classifier.gallery.space
    plain = embed(runtime, data.images, model.framing, space, external)
    kept = np.flatnonzero(~classifier.svm.novelty.is_alien(plain.typicality()))  # blanks must stay novel
    if not len(kept):
        return model
    signatures = pairwise.sign(runtime, plain, space, kept).read()
    return _self_trained(
        runtime, model, groups, LearnedPool(data.take(kept).catalogue(), pool.share), signatures
    )


def with_pool_of(runtime: Runtime, model: Model, groups: Ints, earlier: Model) -> Model:
    """Fit a model to what is still unlabelled of the pool that an earlier one, in the same space, stores."""
    pool = earlier.pool
    assert isinstance(pool, LearnedPool)
    kept = np.flatnonzero(~model.catalogue.holds(pool.catalogue))
    if not len(kept) or _learner(model, len(kept)) is None:
        return model
    signatures = earlier.gallery("adding").take(len(earlier.catalogue.names) + kept)
    return _self_trained(
        runtime, model, groups, LearnedPool(pool.catalogue.take(kept), pool.share), signatures
    )


def _learner(model: Model, more: int) -> KernelSVM | None:
    """Return the classifier if it is an exact least-squares SVM with room for so many more images."""
    classifier, settings = model.classifier, model.settings
    if not isinstance(classifier, KernelSVM) or len(model.catalogue.names) + more > settings.exact_limit:
        return None
    return None if settings.loss == "hinge" or classifier.gallery.space.divergence.indefinite else classifier


def _self_trained(
    runtime: Runtime, model: Model, groups: Ints, pool: LearnedPool, signatures: Signatures
) -> Model:
    first, labels, count = model.classifier, model.catalogue.labels, len(groups)
    assert isinstance(first, KernelSVM)
    check_room(runtime, *training_bytes(model.settings, count + len(pool), len(model.classes)))
    strips = in_strips(tile.stack([*first.gallery.strips, signatures]))
    matrix = pairwise.compute_matrix(
        runtime, pairwise.store_signatures(runtime, strips), None, first.gallery.space
    )
    joined = splits.join_groups(
        [*groups, *[None] * len(pool)], model.catalogue.groups + pool.catalogue.groups
    )
    with runtime.step("fit-svm"):
        fit = self_train(first.svm, matrix, labels, joined, pool.share, runtime.map_on_driver)
    classifier = KernelSVM(replace(first.gallery, strips=strips), fit.svm)
    return replace(model, classifier=classifier, validation=Validation(fit.tested, fit.right), pool=pool)


def _measured(runtime: Runtime, model: Model, external: ExternalCues, data: Dataset) -> Model:
    """Rank novelty among the pool's images. The model's accuracy on them stays unknown."""
    results = (each.result for each in apply(runtime, model, external, data.images, predicting(model)))
    novelties = np.array([each.novelty for each in results if isinstance(each, Prediction)], np.float64)
    novelties = np.sort(novelties[novelties < 1])
    if len(novelties) < LEAST_MEASURED:
        return model
    return replace(model, validation=None, pool=MeasuredPool(novelties))
