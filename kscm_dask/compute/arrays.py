"""Names for the types of arrays, and normalisation to a sum of 1."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Pixels = NDArray[np.uint8]  # (height, width) grey or (height, width, 3) RGB


def normalise(weights: Floats) -> Floats:
    """Scale the last axis to sum to 1."""
    shares: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return shares
