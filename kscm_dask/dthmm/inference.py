"""The E-step on one image, and on its mirror image for little more."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.arrays import Floats, small_products_are_fast
from kscm_dask.dthmm import emissions
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.dthmm.statistics import Statistics
from kscm_dask.dthmm.trees import BOTH, Comb, Posterior, infer


@dataclass(frozen=True)
class View:
    """Inference on the image or on its mirror, with blocks in the order of the image."""

    responsibilities: list[Floats]  # for each cue (states · gaussians, blocks)
    posterior: Posterior


@dataclass(frozen=True)
class _Pass:
    cues: list[tuple[Floats, Floats, Floats]]  # the scores, their totals and the design
    posteriors: list[Posterior]  # one a view
    states: Floats  # (views, states, blocks)


class EStep:
    """Inference under one model. Features are float32 (dims, rows, columns), one array a cue.

    `odd` says for each cue how many leading features a flip negates.
    """

    def __init__(self, model: HMM, temper: float = 1.0, trees: tuple[Comb, ...] = BOTH) -> None:
        self.layout, self.temper, self.trees = model.layout, float(temper), trees
        self.coefficients = [emissions.coefficients(mixture) for mixture in model.mixtures]
        self.small = small_products_are_fast()
        self._parts: dict[tuple[int, int], tuple[Floats, Floats]] = {}

    def __call__(self, features: Sequence[Floats]) -> Statistics:
        seen = self._pass(features, None)
        moments = [
            emissions.accumulate(*cue[:2], seen.states, cue[2], 0, 1, self.small)[0] for cue in seen.cues
        ]
        return _statistics(moments, seen.posteriors)

    def with_mirror(
        self, features: Sequence[Floats], odd: Sequence[int], also_alone: bool
    ) -> tuple[Statistics, Statistics | None]:
        """The statistics of the image and its mirror together and, if asked, of the image alone."""
        seen = self._pass(features, odd)
        moments = [
            emissions.accumulate(scores, totals, seen.states, rows, split, 1 + also_alone, self.small)
            for (scores, totals, rows), split in zip(seen.cues, odd, strict=True)
        ]
        pooled = _statistics([cue[0] for cue in moments], seen.posteriors)
        if not also_alone:
            return pooled, None
        return pooled, _statistics([cue[1] for cue in moments], seen.posteriors[:1])

    def log_likelihood(self, features: Sequence[Floats]) -> float:
        """The mean of the trees' likelihoods (equation 20)."""
        each = self._pass(features, None).posteriors[0].log_likelihoods
        return float(np.logaddexp.reduce(each) - np.log(len(each)))

    def views(self, features: Sequence[Floats], odd: Sequence[int] | None = None) -> list[View]:
        """The image's and, given `odd`, its mirror's."""
        seen = self._pass(features, odd)
        joined = []
        for scores, totals, _ in seen.cues:
            for run in range(len(scores)):
                emissions.weigh(scores, totals, seen.states, run, False)
            joined.append(emissions.join_runs(scores, seen.states.shape[2]))
        return [View([cue[view] for cue in joined], each) for view, each in enumerate(seen.posteriors)]

    def _pass(self, features: Sequence[Floats], odd: Sequence[int] | None) -> _Pass:
        _, rows, columns = features[0].shape
        shape = 1 if odd is None else 2, len(self.layout.initial), rows * columns
        peaks, product = np.zeros(shape, np.float32), np.ones(shape, np.float32)
        cues = []
        for index, cue in enumerate(features):
            parts = self._even_and_odd(index, 0 if odd is None else odd[index])
            cues.append(emissions.score(cue.reshape(len(cue), -1), *parts, peaks, product, self.small))
        posteriors = []
        for view, logs in enumerate(np.log(product, out=product)):
            scale = emissions.tempered_likelihoods(peaks[view], logs, self.temper)
            grid = logs.reshape(-1, rows, columns)
            posteriors.append(infer(grid, self.layout, self.trees, flipped=view == 1, log_scale=scale))
        return _Pass(cues, posteriors, product)

    def _even_and_odd(self, cue: int, split: int) -> tuple[Floats, Floats]:
        if (cue, split) not in self._parts:
            self._parts[cue, split] = (
                self.coefficients[cue][:, split:].copy(),
                self.coefficients[cue][:, :split].copy(),
            )
        return self._parts[cue, split]


def _statistics(moments: Sequence[Floats], posteriors: Sequence[Posterior]) -> Statistics:
    first, *others = posteriors
    states, rows, columns = first.states.shape
    return Statistics(
        tuple(cue.reshape(states, -1, cue.shape[1]) for cue in moments),
        sum((each.states[:, 0, -1] for each in others), first.states[:, 0, 0].copy()),
        sum((each.horizontal for each in others), first.horizontal),
        sum((each.vertical for each in others), first.vertical),
        sum(sum(each.log_likelihoods) / len(each.log_likelihoods) for each in posteriors),
        rows * columns * len(posteriors),
    )
