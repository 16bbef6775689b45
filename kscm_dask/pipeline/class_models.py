"""What the two methods with a generative model for each class share: folds, and the final vote."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Ints
from kscm_dask.errors import KSCMError
from kscm_dask.learn import splits
from kscm_dask.learn.combiner import combine
from kscm_dask.learn.voting import Voting, fit_voting
from kscm_dask.pipeline.space import Job
from kscm_dask.pipeline.survey import warn_of_chance
from kscm_storage.workspace import Readable

FOLDS = 3
MOST_HELD_OUT = 3000  # images for the accuracy tables, or 30 a class


@dataclass(frozen=True)
class Folding:
    """Each class is fitted once for every fold, without it, and last for the final model."""

    fold_of: Ints  # for each image, the fit that scores it; −1 for none
    fits: list[Bools]  # the images that each fit may see

    def scored(self) -> Ints:
        return np.flatnonzero(self.fold_of >= 0)

    def members(self, labels: Ints, label: int, most: int) -> tuple[Ints, list[Ints]]:
        """At most `most` images of a class, and which of them each fit takes."""
        rows = np.flatnonzero((labels == label) & np.any(self.fits, axis=0))[:most]
        # Groups that mix classes can put all of one class in one fold. It must still have a model.
        return rows, [
            np.flatnonzero(fit[rows]) if fit[rows].any() else np.arange(len(rows)) for fit in self.fits
        ]


def plan_folds(labels: Ints, groups: Ints, table_share: float | None) -> Folding:
    """With a `table_share` there is one fit, and that share of the images only fills the tables."""
    if table_share is None:
        fold_of = splits.assign_folds(labels, groups, FOLDS)
        fits = [*(fold_of != fold for fold in range(FOLDS)), np.ones(len(labels), bool)]
    else:
        aside = _set_aside(labels, groups, table_share)
        fold_of, fits = np.where(aside, 0, -1), [~aside]
    candidates = np.flatnonzero(fold_of >= 0)
    most = max(MOST_HELD_OUT, 30 * (int(labels.max()) + 1))
    kept = candidates[splits.balanced_prefix(labels[candidates], groups[candidates], most)]
    return Folding(np.where(np.isin(np.arange(len(labels)), kept), fold_of, -1), fits)


def _set_aside(labels: Ints, groups: Ints, share: float) -> Bools:
    counts = np.bincount(labels)
    quota = np.clip(np.round(share * counts), 1, counts - 1).astype(np.int64)
    _, aside = splits.draw_per_class(labels, groups, counts - quota, np.random.default_rng(0))
    if len(np.unique(labels[aside])) < len(counts):
        raise KSCMError("the groups leave some class no image for the accuracy tables; drop --table-share")
    return aside


def learn_voting(
    job: Job, voters: tuple[str, ...], rows: Ints, labels: Ints, scores: Floats, typicality: Floats
) -> Voting:
    """From the held-out scores of some `rows` of the job's images."""
    voting = fit_voting(voters, scores, labels[rows], typicality)
    warn_of_chance(
        [job.images[row].source.label for row in rows], labels[rows], combine(voting.combiner, scores)
    )
    return voting


def joined(pieces: Sequence[Readable[tuple[Floats, Floats]]]) -> tuple[Floats, Floats]:
    """The scores and typicalities of all batches."""
    scores, typicality = zip(*(piece.read() for piece in pieces), strict=True)
    return np.concatenate(scores), np.concatenate(typicality)
