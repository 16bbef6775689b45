"""A vision transformer's sequence of tokens as a grid."""

import math

import numpy as np

from kscm_dask.compute.arrays import Floats


def split_tokens(tokens: Floats) -> tuple[Floats, Floats]:
    """Split (images, tokens, dims) into the leading tokens and the square grid of patches after them.

    The leading tokens are the class token and any registers. There may be none.
    """
    side = math.isqrt(tokens.shape[1])
    leading = tokens.shape[1] - side * side
    return tokens[:, :leading], np.ascontiguousarray(tokens[:, leading:]).reshape(len(tokens), side, side, -1)
