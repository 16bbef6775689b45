"""The baseline of Qi et al.: one dependency-tree HMM for each class, and the likeliest wins."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce as fold

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.divergence.encoder import CueGroup, ReferenceModel
from kscm_dask.dthmm.inference import EStep
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.dthmm.updates import maximise
from kscm_dask.features.typicality import measure_typicality
from kscm_dask.images.framing import Framing
from kscm_dask.learn.voting import Voting
from kscm_dask.model.records import TreeModels
from kscm_dask.pipeline.class_models import joined, learn_voting, plan_folds
from kscm_dask.pipeline.images import Image, batches
from kscm_dask.pipeline.reference import fit_encoder
from kscm_dask.pipeline.space import Job
from kscm_storage.workspace import Readable

MOST_A_CLASS = 200  # images of the default size, whose features one task holds
EM_STEPS = 4


def score_image(pixels: Pixels, lens: CueGroup, steps: Sequence[EStep]) -> tuple[Floats, Floats]:
    """A block's log-likelihood under each class, as (1, classes), and the typicality."""
    features = lens.features(pixels, {})
    scores = np.array([[step.log_likelihood(features) / features[0][0].size for step in steps]])
    return scores, measure_typicality(float(scores.max()), pixels)


def _fit(
    job: tuple[list[Image], list[Ints]], framing: Framing, chain: ReferenceModel, temper: float
) -> tuple[HMM, ...]:
    """Maximum likelihood, starting from the reference model."""
    images, fits = job
    features = [chain.lens.features(image.working(framing), {}) for image in images]
    models = []
    for fit in fits:
        model = chain.model
        for _ in range(EM_STEPS):
            model = maximise(
                model, fold(operator.add, map(EStep(model, temper), (features[row] for row in fit)))
            )
        models.append(model)
    return tuple(models)


def _score(
    batch: list[tuple[Image, int]],
    framing: Framing,
    lens: CueGroup,
    fitted: list[Readable[tuple[HMM, ...]]],
    temper: float,
) -> tuple[Floats, Floats]:
    steps = [
        [EStep(model, temper) for model in fit]
        for fit in zip(*(piece.read() for piece in fitted), strict=True)
    ]
    results = [score_image(image.working(framing), lens, steps[fit]) for image, fit in batch]
    return np.stack([scores for scores, _ in results]), np.stack([typicality for _, typicality in results])


def fit_trees(job: Job, labels: Ints, groups: Ints) -> tuple[TreeModels, Voting]:
    runtime, settings, framing = job.runtime, job.settings, job.framing
    images = job.reference or job.images
    (chain,) = fit_encoder(runtime, images, framing, replace(settings, em_steps=1), job.outside).chains
    folding = plan_folds(labels, groups, settings.table_share)
    most = max(10, min(MOST_A_CLASS, MOST_A_CLASS * 256**2 // framing.side**2))
    members = [folding.members(labels, label, most) for label in range(labels.max() + 1)]
    tasks = [([job.images[row] for row in rows], fits) for rows, fits in members]
    fitted = runtime.stage("fit-classes", tuple[HMM, ...], _fit, tasks, framing, chain, settings.temper)
    scored = folding.scored()
    held_out = batches([(job.images[row], int(folding.fold_of[row])) for row in scored])
    pieces = runtime.stage(
        "score-held-out",
        tuple[Floats, Floats],
        _score,
        held_out,
        framing,
        chain.lens,
        fitted,
        settings.temper,
    )
    models = TreeModels(chain, tuple(piece.read()[-1] for piece in fitted))
    return models, learn_voting(job, ("class models",), scored, labels, *joined(pieces))
