"""The E-step on one image, and on its mirror image for little more.

A flip reverses the columns and negates the leading `odd` features. So the mirror's scores are the even
part of the product less the odd part, and the statistics of both are two products that together cost one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.arrays import Floats
from kscm_dask.dthmm import emissions
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.dthmm.statistics import Statistics
from kscm_dask.dthmm.trees import BOTH, Comb, Posterior, infer

LEAST_LOG_RATIO = -40.0  # between a block's states; it keeps float32 messages above zero


@dataclass(frozen=True)
class View:
    """Inference on the image or on its mirror, with blocks in the order of the image."""

    responsibilities: list[Floats]  # for each cue (states · gaussians, blocks)
    posterior: Posterior
    log_likelihoods: Floats  # one a tree


class EStep:
    """Inference under one model. Features are float32 (dims, rows, columns), one array a cue."""

    def __init__(self, model: HMM, temper: float = 1.0, trees: tuple[Comb, ...] = BOTH) -> None:
        self.layout = model.layout
        self.temper = np.float32(temper)
        self.trees = trees
        self.coefficients = [emissions.coefficients(mixture) for mixture in model.mixtures]

    def __call__(self, features: Sequence[Floats]) -> Statistics:
        designs = _designs(features)
        view = self._view(self._scores(designs), features[0].shape[1:])
        return self._statistics(view, [r @ d.T for r, d in zip(view.responsibilities, designs, strict=True)])

    def view(self, features: Sequence[Floats]) -> View:
        return self._view(self._scores(_designs(features)), features[0].shape[1:])

    def log_likelihood(self, features: Sequence[Floats]) -> float:
        """The mean of the trees' likelihoods (equation 20)."""
        return float(np.logaddexp.reduce(self.view(features).log_likelihoods) - np.log(len(self.trees)))

    def views_with_mirror(self, features: Sequence[Floats], odd: Sequence[int]) -> tuple[View, View]:
        return self._both_views(_designs(features), odd, features[0].shape[1:])

    def with_mirror(
        self, features: Sequence[Floats], odd: Sequence[int], also_alone: bool
    ) -> tuple[Statistics, Statistics | None]:
        """The statistics of the image and its mirror together and, if asked, of the image alone."""
        designs = _designs(features)
        own, mirror = self._both_views(designs, odd, features[0].shape[1:])
        both: list[Floats] = []
        alone: list[Floats] = []
        for ours, theirs, rows, split in zip(
            own.responsibilities, mirror.responsibilities, designs, odd, strict=True
        ):
            if also_alone:
                alone.append(ours @ rows.T)
            emissions.sum_and_difference(ours, theirs)
            both.append(np.concatenate([theirs @ rows[:split].T, ours @ rows[split:].T], axis=1))
        pooled = Statistics(
            self._by_state(both),
            own.posterior.states[:, 0, 0] + mirror.posterior.states[:, 0, 0],
            own.posterior.horizontal + mirror.posterior.horizontal,
            own.posterior.vertical + mirror.posterior.vertical,
            float(own.log_likelihoods.mean() + mirror.log_likelihoods.mean()),
            2 * designs[0].shape[1],
        )
        return pooled, self._statistics(own, alone) if also_alone else None

    def _scores(self, designs: list[Floats]) -> list[Floats]:
        return [weights @ rows for weights, rows in zip(self.coefficients, designs, strict=True)]

    def _both_views(
        self, designs: list[Floats], odd: Sequence[int], grid: tuple[int, ...]
    ) -> tuple[View, View]:
        own: list[Floats] = []
        mirror: list[Floats] = []
        for weights, rows, split in zip(self.coefficients, designs, odd, strict=True):
            own.append(weights[:, split:] @ rows[split:])
            mirror.append(weights[:, :split] @ rows[:split])
            emissions.sum_and_difference(own[-1], mirror[-1])
        return self._view(own, grid), self._view(mirror, grid, direction=-1)

    def _view(self, scores: list[Floats], grid: tuple[int, ...], direction: int = 1) -> View:
        """Overwrites the scores with responsibilities."""
        shape = (len(self.layout.initial), scores[0].shape[1])
        totals = np.empty((len(scores), *shape), np.float32)
        peaks, product = np.zeros(shape, np.float32), np.ones(shape, np.float32)
        for cue, total in zip(scores, totals, strict=True):
            emissions.exponentiate(cue, total, peaks, product)
        logs = self.temper * (peaks + np.log(product))
        best = logs.max(axis=0)
        likelihoods = np.exp(np.maximum(logs - best, np.float32(LEAST_LOG_RATIO)))
        posterior = infer(likelihoods.reshape(-1, *grid)[..., ::direction], self.layout, self.trees)
        states = np.ascontiguousarray(posterior.states[..., ::direction]).reshape(shape)
        for cue, total in zip(scores, totals, strict=True):
            emissions.weigh(cue, total, states)
        return View(scores, posterior, np.add(posterior.log_likelihoods, best.sum(dtype=np.float64)))

    def _by_state(self, moments: list[Floats]) -> tuple[Floats, ...]:
        return tuple(cue.reshape(len(self.layout.initial), -1, cue.shape[1]) for cue in moments)

    def _statistics(self, view: View, moments: list[Floats]) -> Statistics:
        posterior = view.posterior
        return Statistics(
            self._by_state(moments),
            posterior.states[:, 0, 0].copy(),
            posterior.horizontal,
            posterior.vertical,
            float(view.log_likelihoods.mean()),
            posterior.states[0].size,
        )


def _designs(features: Sequence[Floats]) -> list[Floats]:
    return [emissions.design(cue.reshape(len(cue), -1)) for cue in features]
