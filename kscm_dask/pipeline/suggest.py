"""The stages of `suggest`: shortlisting images, comparing those with each other, and choosing among them.

Only the shortlist's images are compared, a part at a time, so no matrix grows with the set.
"""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.divergence.space import Space
from kscm_dask.errors import KSCMError
from kscm_dask.images.framing import Framing
from kscm_dask.learn import selection
from kscm_dask.model.model import Model
from kscm_dask.model.pool import MeasuredPool
from kscm_dask.pipeline import pairwise
from kscm_dask.pipeline.apply import apply, predicting
from kscm_dask.pipeline.check import readable, report_unreadable
from kscm_dask.pipeline.dataset import Dataset, Recipe, as_hashes
from kscm_dask.pipeline.embed import embed
from kscm_dask.pipeline.images import ImageRef, Unreadable
from kscm_dask.pipeline.pool import POOL_IMAGES, Pool
from kscm_dask.pipeline.tune import fit_untuned
from kscm_dask.runtime.runtime import Runtime

PART = 3000  # images that are compared with each other
CANDIDATES = 8  # on the shortlist, for each image to choose


@dataclass(frozen=True)
class Choice:
    """The images to label, the most useful first, and what became of the others."""

    images: list[ImageRef]
    framing: Framing
    readable: int
    copies: int  # left out, as another image shows the same picture
    pool: Pool  # of the pictures that were not left out
    known: int = 0  # left out, as the model holds the picture
    expected_accuracy: float | None = None  # of the model, on the pictures that it does not hold


def most_representative(runtime: Runtime, data: Dataset, recipe: Recipe, count: int, skip: bool) -> Choice:
    """Choose images that stand for a whole set, from a random sample of it if it is large."""
    data = readable(runtime, data, recipe.settings, skip).in_content_order(recipe.settings.seed)
    recipe, rows = recipe.fitted_to(data), data.catalogue().one_of_each(np.arange(len(data)))
    shortlist = data.take(rows[: max(PART, CANDIDATES * count)])
    chosen = _choose(runtime, shortlist, recipe, None, np.ones(len(shortlist)), count)
    return Choice(chosen, recipe.framing, len(data), len(data) - len(rows), _sample(data, rows))


def most_informative(
    runtime: Runtime, data: Dataset, model: Model, recipe: Recipe, count: int, skip: bool
) -> Choice:
    """Choose images that stand for those of which a model is least sure."""
    data, doubts, confidences = _predicted(runtime, data, model, recipe, skip)
    catalogue, order = data.catalogue(), data.content_order(recipe.settings.seed)
    known = model.catalogue.holds(catalogue)
    if known.all():
        raise KSCMError(f"the model already holds all {len(data):,} pictures, so there is none to suggest")
    rows = catalogue.one_of_each(order[~known[order]])
    copies, pool = int(np.sum(~known)) - len(rows), _sample(data, rows)
    is_calibrated = len(model.classes) > 1 and not isinstance(model.pool, MeasuredPool)
    expected = float(confidences[rows].mean()) if is_calibrated else None
    rows = rows[np.argsort(-doubts[rows], kind="stable")[: CANDIDATES * count]]
    shortlist = readable(runtime, data.take(rows), recipe.settings, False, model.framing)
    gallery = model.classifier.stored()
    chosen = _choose(runtime, shortlist, recipe, gallery.space if gallery else None, doubts[rows] ** 2, count)
    return Choice(chosen, model.framing, len(data), copies, pool, int(known.sum()), expected)


def _predicted(
    runtime: Runtime, data: Dataset, model: Model, recipe: Recipe, skip: bool
) -> tuple[Dataset, Floats, Floats]:
    """Give the readable images with their hashes, and each one's uncertainty and top probability."""
    images, hashes, doubts, tops, unreadable = [], [], [], [], []
    for each in apply(runtime, model, recipe.external, data.images, predicting(model, hashes=True)):
        if isinstance(each.result, Unreadable):
            unreadable.append(each.result)
        else:
            images.append(each.image)
            hashes.append(each.copy_hash)
            doubts.append(selection.uncertainty(each.result.probabilities))
            tops.append(each.result.probabilities.max())
    report_unreadable(unreadable, skip)
    if not images:
        raise KSCMError("there are no images to read")
    return Dataset(images, copy_hashes=as_hashes(hashes)), np.array(doubts), np.array(tops)


def _sample(data: Dataset, rows: Ints) -> Pool:
    """Take the first of some rows in content order, so that every round notes nearly the same images."""
    return Pool(data.take(rows[:POOL_IMAGES]), min(1.0, POOL_IMAGES / len(rows)))


def _choose(
    runtime: Runtime, shortlist: Dataset, recipe: Recipe, space: Space | None, weights: Floats, count: int
) -> list[ImageRef]:
    """Choose among checked images, in a model's space or else in one that is fitted to them."""
    if len(shortlist) <= count:
        return shortlist.images
    if space is None:
        space, plain = fit_untuned(runtime, shortlist, recipe)
    else:
        plain = embed(runtime, shortlist.images, recipe.framing, space, recipe.external)
    parts, chosen = -(-len(shortlist) // PART), np.empty(count, np.int64)
    for part in range(parts):
        rows, share = np.arange(part, len(shortlist), parts), len(chosen[part::parts])
        matrix = pairwise.compute_matrix(runtime, pairwise.sign(runtime, plain, space, rows), None, space)
        with runtime.step("choose-images"):
            alike = selection.resemblances(matrix, space.divergence.starting_gamma, share)
            chosen[part::parts] = rows[selection.cover(alike, weights[rows], share)]
    return [shortlist.images[row] for row in chosen]
