"""The E-step on one image, and on its mirror image for little more."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.dthmm.emissions import PerCue, accumulate, empty_scores, responsibilities, score
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.dthmm.statistics import Statistics
from kscm_dask.dthmm.trees import BOTH, Comb, both_combs

NEGLIGIBLE = 0.004  # leaves about five Gaussians a block and cue, with 99.5% of its responsibility


@dataclass(frozen=True)
class View:
    """The posteriors of the image or of its mirror, with blocks in the order of the image."""

    responsibilities: list[Floats]  # for each cue (states · gaussians, blocks)
    states: Floats  # (states, rows, columns), averaged over the trees


class _Inferred(NamedTuple):
    """What inference finds in each view of an image."""

    features: PerCue
    splits: tuple[int, ...]  # each cue's odd features, or zeros for a single view
    scores: Floats  # see `empty_scores`
    posterior: Floats  # (views, states, blocks)
    counts: Floats  # see `both_combs`
    log_likelihoods: list[list[float]]  # [view][comb]


class EStep:
    """Runs inference under one model. Features are float32 (dims, rows, columns), one array a cue.

    `odd` says for each cue how many leading features a flip negates. A block counts for a Gaussian only if
    that one's responsibility for it is above `least`. A folded model always sees the mirror image too.
    """

    def __init__(
        self, model: HMM, temper: float = 1.0, trees: tuple[Comb, ...] = BOTH, least: float = NEGLIGIBLE
    ) -> None:
        layout, wanted = model.layout, ("columns" in trees, "rows" in trees)
        self.chain = wanted, layout.initial, (layout.horizontal, layout.vertical)
        self.states, self.temper, self.folds = len(layout.initial), float(temper), model.folds
        self.combs = slice(not wanted[0], 1 + wanted[1])
        self.coefficients = tuple(mixture.coefficients for mixture in model.mixtures)
        self.shapes = [(self.states, len(cue) // self.states, cue.shape[1]) for cue in self.coefficients]
        self.score_rows = sum(len(cue) + self.states for cue in self.coefficients)
        # Very many Gaussians could else share a block so evenly that it counted for none.
        self.least = min(least, 0.9 / max(map(len, self.coefficients)) / (2 if self.folds else 1))

    def __call__(self, features: Sequence[Floats]) -> Statistics:
        """Return the statistics of one image."""
        return self._statistics(features, None, False)[0]

    def with_mirror(
        self, features: Sequence[Floats], odd: Sequence[int], also_alone: bool
    ) -> tuple[Statistics, Statistics | None]:
        """Return the statistics of the image and its mirror together and, if asked, of the image alone.

        The latter are those of the unfolded model.
        """
        return self._statistics(features, odd, also_alone)

    def log_likelihood(self, features: Sequence[Floats]) -> float:
        """Return the log of the mean of the trees' likelihoods (equation 20)."""
        each = self._infer(features, None).log_likelihoods[0]
        return float(np.logaddexp.reduce(each) - np.log(len(each)))

    def views(self, features: Sequence[Floats], odd: Sequence[int] | None = None) -> list[View]:
        """Return the posteriors of the image and, given `odd`, those of its mirror."""
        found, sizes = self._infer(features, odd), [len(cue) for cue in self.coefficients]
        joined = responsibilities(found.scores, found.posterior, sizes, self.least)
        grids = found.posterior.reshape(-1, self.states, *features[0].shape[1:])
        return [View([cue[view] for cue in joined], grid) for view, grid in enumerate(grids)]

    def _statistics(
        self, features: Sequence[Floats], odd: Sequence[int] | None, also_alone: bool
    ) -> tuple[Statistics, Statistics | None]:
        """Return the statistics of all views and, if asked, those of the first alone."""
        grids, splits, scores, posterior, counts, logs = self._infer(features, odd)
        views, states, blocks = posterior.shape
        pooled = apart = tuple([np.empty(shape, np.float32) for shape in self.shapes])
        if also_alone:
            apart = tuple([np.empty((views * states, *shape[1:]), np.float32) for shape in self.shapes])
        accumulate(grids, splits, scores, posterior, self.least, pooled, apart)

        def of_views(seen: int, moments: PerCue) -> Statistics:
            own, likelihood = counts[seen - 1], sum(map(sum, logs[:seen])) / len(logs[0])
            return Statistics(moments, own[-1], own[:states], own[states:-1], likelihood, blocks * seen)

        if not also_alone:
            return of_views(views, pooled), None
        # What a folded model's Gaussians see of the mirror image, their twins see of the image.
        alone = (np.hstack([cue[:states], cue[states:]]) if self.folds else cue[:states] for cue in apart)
        return of_views(views, pooled), of_views(1, tuple(alone))

    def _infer(self, features: Sequence[Floats], odd: Sequence[int] | None) -> _Inferred:
        """Score every block, then pass messages on the trees of the image and, given `odd`, of its mirror."""
        odd = self.folds or odd
        (_, rows, columns), views, states = features[0].shape, 1 if odd is None else 2, self.states
        grids, splits = tuple(map(np.ascontiguousarray, features)), tuple(odd or [0] * len(features))
        scores = empty_scores(self.score_rows, views, rows * columns)
        posterior, scales = np.empty((views, states, rows * columns), np.float32), np.empty(views)
        score(grids, self.coefficients, splits, bool(self.folds), self.temper, scores, posterior, scales)
        counts, logs = np.empty((views, 2 * states + 1, states), np.float32), np.empty((views, 2))
        both_combs(posterior, columns, *self.chain, counts, logs)
        each = zip(logs.tolist(), scales.tolist(), strict=True)
        scaled = [[log + scale for log in view[self.combs]] for view, scale in each]
        return _Inferred(grids, splits, scores, posterior, counts, scaled)
