"""From the scores of class models to probabilities and novelty."""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.learn.combiner import Combiner, combine, fit_combiner
from kscm_dask.learn.novelty import Novelty, fit_novelty


@dataclass(frozen=True)
class Voting:
    """Named voters, and how their scores are combined."""

    voters: tuple[str, ...]
    combiner: Combiner
    novelty: Novelty

    def predict(self, scores: Floats, typicality: Floats) -> tuple[Floats, Floats]:
        """Turn scores (images, voters, classes) into probabilities and novelty."""
        probabilities = combine(self.combiner, scores)
        return probabilities, self.novelty(_doubts(probabilities), typicality)


def _doubts(probabilities: Floats) -> Floats:
    top = probabilities.max(axis=1)
    return np.asarray(np.log((1 - top + 1e-12) / top))


def fit_voting(voters: tuple[str, ...], scores: Floats, labels: Ints, typicality: Floats) -> Voting:
    """Fit the combiner and the novelty to images that the class models were not fitted to."""
    combiner = fit_combiner(scores, labels)
    return Voting(voters, combiner, fit_novelty(_doubts(combine(combiner, scores)), typicality, labels))
