"""Telling from the masks whether left and right matter, as they do for a left and a right eye."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr

from kscm_dask.keywords.predict import Mask
from kscm_dask.keywords.samples import keywords_in

_LEAST_AGREEMENT = 0.8
_CHANCE = 0.02  # of finding sides among keywords that have none


def have_sides(masks: Sequence[Mask]) -> bool:
    """Tell whether some keyword lies to the left of another in most masks, more often than chance allows."""
    lefts = np.zeros((256, 256), int)  # [a, b]: the masks in which a lies to the left of b
    for mask in masks:
        keywords = keywords_in(mask)
        middles = np.array([np.nonzero(mask == keyword)[1].mean() for keyword in keywords])
        lefts[np.ix_(keywords, keywords)] += middles[:, None] < middles
    both = lefts + lefts.T
    agreeing = (lefts >= _LEAST_AGREEMENT * both) & (both > 0)
    chances = bdtr(lefts.T[agreeing], both[agreeing], 0.5)  # a sign test
    return bool((chances * np.count_nonzero(both) < _CHANCE).any())
