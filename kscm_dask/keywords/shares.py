"""Estimating how much ground each keyword covers, where only a few blocks are labelled.

People draw about as much of a rare keyword as of a common one, so the labels' own shares mislead.
"""

import numpy as np

from kscm_dask.compute.arrays import Floats, normalise

_SUREST = 1 / 3  # the part of a keyword's labelled pixels that is taken as typical of it
# A network knows a few labelled blocks by heart, and is less sure of all others. So each keyword gets
# the share of up to this many of its blocks on top, which keeps one with a single stroke from vanishing.
_DOUBT = 20.0
_LOWERINGS = 2


def share_factors(scores: Floats, targets: Floats, other_scores: Floats, weights: Floats) -> Floats:
    """Find factors on a network's odds that take it from the labels' shares to those in the pictures.

    The arguments are those of `estimate_shares`. A network is too sure of the mixed blocks, which it has not
    seen, so a keyword that would still win more than its share is lowered further.
    """
    shares = estimate_shares(scores, targets, other_scores, weights)
    factors = shares / _shares_of(targets)
    for _ in range(_LOWERINGS):
        won = np.bincount((other_scores + np.log(factors)).argmax(axis=1), weights, len(shares))
        factors *= shares / np.maximum(won / weights.sum(), shares)
    return factors


def estimate_shares(scores: Floats, targets: Floats, other_scores: Floats, weights: Floats) -> Floats:
    """Estimate each keyword's share of all blocks, by counting those that are typical of it.

    If the typical blocks are ten times rarer in the pictures than among the labels, so is the keyword. This
    is the top-bin estimate of a mixture's proportions (Garg et al. 2021). EM on all blocks (Saerens et al.
    2002) does worse: it gives mixed blocks, which nobody labels, to the keyword that looks most mixed.

    Parameters
    ----------
    scores, targets : (blocks, states)
        A network's logits on the labelled blocks, and each keyword's share of those blocks' pixels.
    other_scores : (others, states)
        Its logits on blocks that are drawn at random, labelled or not.
    weights : (others,)
        The number of blocks that each of those stands for.
    """
    leads, other_leads = _leads(scores), _leads(other_scores)
    labelled, shares = targets.sum(axis=1), np.zeros(targets.shape[1])
    for state in np.flatnonzero(targets.any(axis=0)):
        own = targets[:, state]
        least = np.quantile(leads[:, state], 1 - _SUREST, weights=own, method="inverted_cdf")
        in_pictures = np.average(other_leads[:, state] >= least, weights=weights)
        shares[state] = own.sum() * in_pictures / labelled[leads[:, state] >= least].sum()
    drawn = _shares_of(targets)
    return normalise(shares / (shares.sum() or 1) + np.minimum(_DOUBT / len(targets), drawn))


def _shares_of(targets: Floats) -> Floats:
    return normalise(targets.sum(axis=0) + 1e-3)  # a keyword may be in no sampled block


def _leads(scores: Floats) -> Floats:
    """Compute by how much each state's logit exceeds the best other one. Unlike odds, it never saturates."""
    second, first = np.sort(scores, axis=1)[:, -2:].T[..., None]
    return np.asarray(scores - np.where(scores == first, second, first))
