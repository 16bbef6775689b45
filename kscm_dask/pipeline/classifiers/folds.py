"""What the two methods with a generative model for each class share: folds, and the final vote."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Ints
from kscm_dask.errors import KSCMError
from kscm_dask.features.typicality import MEASURES
from kscm_dask.learn import splits
from kscm_dask.learn.combiner import combine
from kscm_dask.learn.voting import Voting, fit_voting
from kscm_dask.runtime.runtime import Columns
from kscm_storage.row_store import Column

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
        """Pick at most `most` images of a class, and say which of them each fit takes."""
        rows = np.flatnonzero((labels == label) & np.any(self.fits, axis=0))[:most]
        # Groups that mix classes can put all of one class in one fold. It must still have a model.
        return rows, [
            np.flatnonzero(fit[rows]) if fit[rows].any() else np.arange(len(rows)) for fit in self.fits
        ]


def plan_folds(labels: Ints, groups: Ints, table_share: float | None) -> Folding:
    """Plan the fits. With a `table_share` there is one, and that share only fills the tables."""
    testable = splits.can_be_held_out(labels, groups)
    if table_share is None:
        fold_of = np.where(testable, splits.assign_folds(labels, groups, FOLDS), -1)
        fits = [*(fold_of != fold for fold in range(FOLDS)), np.ones(len(labels), bool)]
    else:
        aside = _set_aside(labels, groups, table_share, testable)
        fold_of, fits = np.where(aside, 0, -1), [~aside]
    candidates = np.flatnonzero(fold_of >= 0)
    most = max(MOST_HELD_OUT, 30 * (int(labels.max()) + 1))
    kept = candidates[splits.balanced_prefix(labels[candidates], groups[candidates], most)]
    return Folding(np.where(np.isin(np.arange(len(labels)), kept), fold_of, -1), fits)


def _set_aside(labels: Ints, groups: Ints, share: float, testable: Bools) -> Bools:
    counts = np.bincount(labels)
    quota = np.clip(np.round(share * counts), 1, counts - 1).astype(np.int64)
    _, aside = splits.draw_per_class(labels, groups, counts - quota, np.random.default_rng(0))
    aside &= testable
    if len(np.setdiff1d(labels[testable], labels[aside])):
        raise KSCMError("the groups leave some class no image for the accuracy tables; drop `table_share`")
    return aside


def score_columns(voters: int, classes: int) -> dict[str, Column]:
    """Declare the columns of the held-out images' scores."""
    return {"scores": Column("float64", (voters, classes)), "typicality": Column("float64", (MEASURES,))}


def as_score_columns(results: Sequence[tuple[Floats, Floats]]) -> Columns:
    """Join each image's scores and typicality."""
    return dict(zip(("scores", "typicality"), map(np.stack, zip(*results, strict=True)), strict=True))


def learn_voting(
    voters: tuple[str, ...], rows: Ints, labels: Ints, scores: Floats, typicality: Floats
) -> tuple[Voting, Floats]:
    """Fit the vote to the held-out scores of some rows. Also returns their probabilities, else NaN."""
    voting = fit_voting(voters, scores, labels[rows], typicality)
    held_out = np.full((len(labels), scores.shape[2]), np.nan)
    held_out[rows] = combine(voting.combiner, scores)
    return voting, held_out
