"""Choosing the kernel by cross-validation on training images.

Candidates are validated by a least-squares SVM, whose leave-one-group-out scores have a closed form: each
costs one Cholesky factorisation, where the hinge loss would cost a fit for every class and fold.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.compute.batching import Mapper
from kscm_dask.learn.calibration import balancing_weights, calibrate, log_softmax
from kscm_dask.learn.least_squares import fit_least_squares
from kscm_dask.learn.radial import kernel_width, make_definite, radial
from kscm_dask.learn.splits import can_be_held_out

STARTING_C = 100.0
STANDARD_ERRORS = 2.0  # a gain must exceed this many of its own, paired by image
LEAST_GAIN = 0.01  # nats of log loss an image
CLEAR_COST = 0.02  # balanced accuracy that a safeguard must cost before it goes,
CLEAR_SHARE = 0.3  # and share of the errors


@dataclass(frozen=True)
class Choice:
    """One candidate kernel."""

    weights: tuple[float, ...]
    gamma: float
    C: float = STARTING_C


@dataclass(frozen=True)
class Trial:
    """How a candidate did on each held-out image, weighted so that classes count equally."""

    losses: Floats
    errors: Floats

    @staticmethod
    def of(scores: Floats, labels: Ints) -> "Trial":
        """Judge held-out (images, classes) scores, once they are calibrated."""
        logs, weights = log_softmax(calibrate(scores, labels).logits(scores)), balancing_weights(labels)
        losses = -logs[np.arange(len(logs)), labels]
        return Trial(weights * losses, weights * (logs.argmax(axis=1) != labels))

    def beats(self, other: "Trial") -> bool:
        return _above_noise(other.losses - self.losses, LEAST_GAIN)

    def clearly_beats(self, other: "Trial", share: float = CLEAR_SHARE) -> bool:
        """Whether it makes clearly fewer errors. Wider margins are no reason to give up a safeguard."""
        return _above_noise(other.errors - self.errors, max(CLEAR_COST, share * float(other.errors.mean())))


def _above_noise(gains: Floats, least: float) -> bool:
    return bool(gains.mean() > max(least, STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))))


@dataclass(frozen=True)
class CrossValidator:
    """Tries a candidate kernel on images with these labels and groups."""

    labels: Ints
    groups: Ints
    indefinite: bool

    def __call__(self, terms: Sequence[Floats], choice: Choice) -> Trial:
        """Cross-validate a choice. `terms` holds a square matrix of divergences for each of its weights."""
        divergences = np.zeros_like(terms[0])
        for weight, term in zip(choice.weights, terms, strict=True):
            divergences += np.float32(weight) * term
        kernel = radial(divergences, kernel_width(divergences, choice.gamma))
        if self.indefinite:
            make_definite(kernel)
        tested = can_be_held_out(self.labels, self.groups)
        scores = fit_least_squares(kernel, self.labels, self.groups, choice.C)[2][tested]
        return Trial.of(scores, self.labels[tested])


@dataclass(frozen=True)
class Freedom:
    """What the user left open."""

    weights: tuple[int, ...] = ()  # indices of terms
    gamma: bool = False
    C: bool = False


def _moves(choice: Choice, free: Freedom) -> list[Callable[[Choice], Choice]]:
    def weight(term: int, factor: float) -> Callable[[Choice], Choice]:
        return lambda c: replace(c, weights=tuple(w * factor ** (t == term) for t, w in enumerate(c.weights)))

    def gamma(factor: float) -> Callable[[Choice], Choice]:
        return lambda c: replace(c, gamma=c.gamma * factor)

    moves = [weight(term, factor) for term in free.weights for factor in (3.0, 1 / 3) if choice.weights[term]]
    if free.gamma:
        moves += [gamma(2.0), gamma(0.5)]
    if free.C:
        moves.append(lambda c: replace(c, C=c.C / 20))
    return moves


def search(
    validate: Callable[[Choice], Trial], start: Choice, free: Freedom, mapper: Mapper
) -> tuple[Choice, Trial]:
    """Try every step from the start, then follow those that gained, for as long as they gain."""
    moves = _moves(start, free)
    best, *trials = mapper(validate, [start, *(move(start) for move in moves)])
    choice = start
    for _ in range(8):
        gaining = [(trial, move) for trial, move in zip(trials, moves, strict=True) if trial.beats(best)]
        if not gaining:
            break
        best, move = min(gaining, key=lambda pair: pair[0].losses.mean())
        choice, moves = move(choice), [move for _, move in gaining]
        trials = list(mapper(validate, [move(choice) for move in moves]))
    return choice, best
