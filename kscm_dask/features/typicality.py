"""Three measures of how ordinary an image is, whatever its class."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.compute.jit import compiled
from kscm_dask.images.resize import BLOCK, shown

COARSE_SIDE = 32  # cells; few enough that enlarged noise is still independent from cell to cell


class Typicality(NamedTuple):
    """The three measures of several images. They are stored as the columns of an (images, 3) array.

    The likelihood alone misses grey noise, whose blocks look like foliage. The coherence does not.
    """

    likelihood: Floats  # the log-likelihood of a block
    coherence: Floats  # the correlation of neighbouring cells of a coarse grid; near 0 for noise and blanks
    contrast: Floats  # the logarithm of the grey levels' deviation

    @staticmethod
    def of(rows: Floats) -> "Typicality":
        return Typicality(*rows.T)


MEASURES = len(Typicality._fields)


def measure_typicality(log_likelihood: float, pixels: Pixels) -> Floats:
    """Measure one image at its working size, as a row of `Typicality`."""
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(shown(pixels), cv2.COLOR_RGB2GRAY)
    cell = min(max(2 ** round(math.log2(math.sqrt(grey.size) / COARSE_SIDE)), 1), BLOCK)
    coherence, contrast = _coherence_and_contrast(np.ascontiguousarray(grey), cell)
    return np.array([log_likelihood, coherence, math.log(contrast + 0.01)])


@compiled
def _coherence_and_contrast(grey: Pixels, cell: int) -> tuple[float, float]:
    rows, columns = grey.shape[0] // cell, grey.shape[1] // cell
    cells, strip = np.zeros((rows, columns), np.float64), np.empty(columns * cell, np.float32)
    total = squares = 0.0
    for i in range(rows):
        for x in range(len(strip)):
            strip[x] = 0
        for y in range(i * cell, (i + 1) * cell):
            line, energy = grey[y], 0
            for x in range(len(strip)):
                strip[x] += line[x]
                energy += np.int64(line[x]) * line[x]
            squares += energy
        for j in range(columns):
            for x in range(j * cell, (j + 1) * cell):
                cells[i, j] += strip[x]
            total += cells[i, j]
    mean, products, spread = total / cells.size, 0.0, 0.0
    for i in range(rows):
        for j in range(columns):
            own = cells[i, j] - mean
            products += own * ((cells[i - 1, j] - mean if i else 0) + (cells[i, j - 1] - mean if j else 0))
            spread += own * own
    pairs, area = 2 * cells.size - rows - columns, cell * cell
    variance = squares / (cells.size * area) - (mean / area) ** 2
    return products / pairs / (spread / cells.size + 1e-5 * area**2), math.sqrt(max(variance, 0.0))
