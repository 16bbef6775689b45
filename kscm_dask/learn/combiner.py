"""The Bayes combination of several voters: equations 5 to 7 of Wang and Ip.

A voter is anything that scores every class, higher for likelier: the SHMMs of one block size, or an SVM.
"""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, normalise
from kscm_dask.learn.calibration import Calibration, calibrate, log_softmax

_LEAST_LOG = -30.0
_PRIOR_IMAGES = 10.0  # a class's votes start from this many images, voted on as the average class is


@dataclass(frozen=True)
class Combiner:
    # A model fitted to few images gives new ones a low likelihood: without an offset it never gets a vote.
    calibrations: tuple[Calibration, ...]  # one for each voter
    tables: Floats  # (voters, votes, classes): P(class | vote) at equal priors
    exponent: float  # on equation 6's product, which counts correlated votes as independent


def fit_combiner(scores: Floats, labels: Ints) -> Combiner:
    """Fit to finite (images, voters, classes) scores, of images that the voters were not fitted to."""
    _, voters, classes = scores.shape
    calibrations = tuple(calibrate(scores[:, voter], labels) for voter in range(voters))
    logits = _logits(calibrations, scores)
    tables = np.array([accuracy_table(ballot, labels, classes) for ballot in logits.argmax(axis=2).T])
    exponent = calibrate(_log_product(tables, logits), labels).slope
    return Combiner(calibrations, tables, min(exponent, 1.0))


def votes(combiner: Combiner, scores: Floats) -> Ints:
    """(images, voters, classes) -> (images, voters): what each voter would answer alone."""
    ballots: Ints = _logits(combiner.calibrations, scores).argmax(axis=2)
    return ballots


def combine(combiner: Combiner, scores: Floats) -> Floats:
    """(images, voters, classes) -> (images, classes) probabilities: equations 6 and 7."""
    log_product = _log_product(combiner.tables, _logits(combiner.calibrations, scores))
    return np.exp(log_softmax(combiner.exponent * log_product))


def accuracy_table(ballots: Ints, labels: Ints, classes: int) -> Floats:
    """P(class | vote) as (votes, classes). No entry is zero, since one zero would veto a class."""
    counts = np.zeros((classes, classes))  # [class, vote]
    np.add.at(counts, (labels, ballots), 1.0)
    accuracy = (np.trace(counts) + 1) / (len(labels) + 2)
    typical = np.where(np.eye(classes, dtype=bool), accuracy, (1 - accuracy) / max(classes - 1, 1))
    # Normalising by class first makes the priors equal, and equation 5's prior term a constant.
    return normalise(normalise(counts + _PRIOR_IMAGES * typical).T)


def _logits(calibrations: tuple[Calibration, ...], scores: Floats) -> Floats:
    return np.stack([own.logits(scores[:, voter]) for voter, own in enumerate(calibrations)], axis=1)


def _log_product(tables: Floats, logits: Floats) -> Floats:
    """log Π_j P(class | vote of voter j), as (images, classes).

    A voter splits its vote by its own probabilities, which breaks ties. Sure voters give equation 6 itself.
    """
    if len(tables) == 1:  # with nothing to combine, a table could only overrule the voter
        return np.maximum(log_softmax(logits[:, 0]), _LEAST_LOG)
    split_votes = np.exp(log_softmax(logits)).swapaxes(0, 1)
    logs: Floats = np.log(split_votes @ tables).sum(axis=0)
    return logs
