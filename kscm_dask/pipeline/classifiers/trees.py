"""The baseline of Qi et al.: one dependency-tree HMM for each class, and the likeliest wins."""

import operator
from dataclasses import replace
from functools import reduce

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.batching import batches
from kscm_dask.divergence.encoder import CueGroup, ReferenceModel
from kscm_dask.dthmm.inference import EStep
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.dthmm.updates import maximise
from kscm_dask.images.framing import Framing
from kscm_dask.model.class_scores import score_trees
from kscm_dask.model.classifiers import TreeHMMs
from kscm_dask.pipeline.classifiers.folds import as_score_columns, learn_voting, plan_folds, score_columns
from kscm_dask.pipeline.dataset import Recipe
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.pipeline.reference import fit_encoder
from kscm_dask.runtime.handles import Handle
from kscm_dask.runtime.runtime import Columns, Runtime

MOST_A_CLASS = 200  # images of the default size, whose features one task holds
EM_STEPS = 4
# Of each dimension's variance in the class. A narrower Gaussian lets an image's flat blocks outvote the rest.
VARIANCE_FLOOR = 0.2


def _fit(
    job: tuple[list[ImageRef], list[Ints]], framing: Framing, reference: ReferenceModel, temper: float
) -> tuple[HMM, ...]:
    """Fit one class for each fold, by maximum likelihood, starting from the reference model."""
    images, fits = job
    features = [reference.group.features(image.working(framing), {}) for image in images]
    models = []
    for fit in fits:
        model = reference.model
        for _ in range(EM_STEPS):
            seen = reduce(operator.add, map(EStep(model, temper), (features[row] for row in fit)))
            model = maximise(model, seen, VARIANCE_FLOOR)
        models.append(model)
    return tuple(models)


def _score(
    batch: list[tuple[ImageRef, int]],
    framing: Framing,
    group: CueGroup,
    fitted: list[Handle[tuple[HMM, ...]]],
    temper: float,
) -> Columns:
    by_fit = zip(*(each.read() for each in fitted), strict=True)
    steps = [[EStep(model, temper) for model in fit] for fit in by_fit]
    return as_score_columns([score_trees(image.working(framing), group, steps[fit]) for image, fit in batch])


def fit_trees(
    runtime: Runtime, images: list[ImageRef], recipe: Recipe, labels: Ints, groups: Ints
) -> tuple[TreeHMMs, Floats]:
    """Train on images in content order. Also returns their held-out probabilities."""
    framing, settings = recipe.framing, recipe.settings
    sized = replace(recipe, settings=replace(settings, em_steps=1))
    (reference,) = fit_encoder(runtime, recipe.reference or images, sized).references
    folding = plan_folds(labels, groups, settings.table_share)
    most = max(10, min(MOST_A_CLASS, MOST_A_CLASS * 256**2 // framing.side**2))
    members = [folding.members(labels, label, most) for label in range(labels.max() + 1)]
    jobs = [([images[row] for row in rows], fits) for rows, fits in members]
    fitted = runtime.records("fit-classes", tuple[HMM, ...], _fit, jobs, framing, reference, settings.temper)
    rows = folding.scored()
    tests = batches([(images[row], int(folding.fold_of[row])) for row in rows], least=16)
    shared = framing, reference.group, fitted, settings.temper
    scored = runtime.rows("score-held-out", score_columns(1, len(members)), _score, tests, *shared)
    voting, held_out = learn_voting(
        ("class models",), rows, labels, scored.take("scores"), scored.take("typicality")
    )
    return TreeHMMs(voting, reference, tuple(each.read()[-1] for each in fitted), settings.temper), held_out
