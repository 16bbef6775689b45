"""What the keyword network sees of a block: its descriptors, their surroundings, and its position."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.features.pca import Reduction, reduce
from kscm_dask.images.resize import BLOCK, working_shape

BLOCKS_A_SIDE = 20  # of a square image
# For each ring of context: its Gaussian's σ as a share of the side, and the share of components it keeps.
_RINGS = ((0.04, 1.0), (0.12, 0.625))
_MAGNITUDES = 0.625  # the share of components whose absolute values are pooled too


def block_shape(height: int, width: int) -> tuple[int, int]:
    """Return the rows and columns of the keyword blocks that tile an image."""
    rows, columns = working_shape(height, width, BLOCK * BLOCKS_A_SIDE)
    return rows // BLOCK, columns // BLOCK


def in_context(grids: Sequence[Floats], reductions: Sequence[Reduction], shape: tuple[int, int]) -> Floats:
    """Build the network's float32 inputs, (blocks, inputs), from descriptor grids.

    The grids may have any resolutions, but each covers the whole image.
    """
    planes = []
    for grid, reduction in zip(grids, reductions, strict=True):
        components = reduce(grid, reduction)
        # Signed components cancel over a texture, and their magnitudes do not.
        magnitudes = np.abs(components[: round(_MAGNITUDES * len(components))])
        planes.append(_pool(components, shape, 0.0))
        for sigma, share in _RINGS:
            planes.append(_pool(components[: round(share * len(components))], shape, sigma))
            planes.append(_pool(magnitudes, shape, sigma))
    position = (np.indices(shape) + 0.5) / np.reshape(shape, (2, 1, 1)) - 0.5
    inputs = np.concatenate([*planes, position, np.abs(position)], dtype=np.float32)
    return inputs.reshape(len(inputs), -1).T


def _pool(planes: Floats, shape: tuple[int, int], sigma: float) -> Floats:
    _, height, width = planes.shape
    return _weights(height, shape[0], sigma) @ planes @ _weights(width, shape[1], sigma).T


@lru_cache(maxsize=256)
def _weights(cells: int, blocks: int, sigma: float) -> Floats:
    """Return Gaussian weights (blocks, cells) along one side, wide enough to interpolate and skip no cell."""
    sigma = max(sigma, 0.4 / cells, 0.25 / blocks)
    distances = (np.arange(blocks)[:, None] + 0.5) / blocks - (np.arange(cells) + 0.5) / cells
    weights = np.exp(-0.5 * (distances / sigma) ** 2)
    weights[weights < 1e-6] = 0  # denormals would slow the product
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
