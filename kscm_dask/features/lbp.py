"""Local binary patterns: the shares of the 59 uniform codes around each block."""

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import compiled
from kscm_dask.features.grid import gather, mirrored_window
from kscm_dask.images.resize import BLOCK

BINS = 59

# Bits run clockwise from the neighbour above. A code is uniform if it changes at most twice.
_UNIFORM = [code for code in range(256) if (code ^ (code >> 1 | (code & 1) << 7)).bit_count() <= 2]
_BIN_OF = np.full(256, BINS - 1, np.uint8)
_BIN_OF[_UNIFORM] = range(BINS - 1)
_FLIPPED = [sum((code >> bit & 1) << (-bit % 8) for bit in range(8)) for code in _UNIFORM]
MIRROR = mirrored_window(2, [*_BIN_OF[_FLIPPED].tolist(), BINS - 1])


@compiled
def _root_shares(padded: Floats, radius: int, slant: int, threshold: float) -> Floats:
    """Count the codes in cells of 8 pixels, and return the square root of each code's share.

    The cells are centred on the corners of blocks, so those at the border are cut.
    """
    height, width = padded.shape[0] - 2 * radius, padded.shape[1] - 2 * radius
    rows, columns = height // BLOCK + 1, width // BLOCK + 1
    cells = np.zeros((rows, columns, BINS), np.float32)
    codes = np.empty(width, np.uint32)
    for y in range(height):
        line, above, below = padded[y + radius], padded[y + radius - slant], padded[y + radius + slant]
        west, centre, east = line, line[radius:], line[2 * radius :]
        north, north_west, north_east = padded[y, radius:], above[radius - slant :], above[radius + slant :]
        south, south_west, south_east = (
            padded[y + 2 * radius, radius:],
            below[radius - slant :],
            below[radius + slant :],
        )
        for x in range(width):
            level = centre[x] + np.float32(threshold)
            codes[x] = (
                (north[x] > level)
                | (north_east[x] > level) << 1
                | (east[x] > level) << 2
                | (south_east[x] > level) << 3
                | (south[x] > level) << 4
                | (south_west[x] > level) << 5
                | (west[x] > level) << 6
                | (north_west[x] > level) << 7
            )
        counts = cells[(y + BLOCK // 2) // BLOCK]
        for phase in range(BLOCK):  # successive pixels fall in different cells, so the adds overlap
            strided = codes[phase::BLOCK]
            shifted = counts[(phase + BLOCK // 2) // BLOCK :]
            for column in range(columns - 1):
                shifted[column, _BIN_OF[strided[column]]] += np.float32(1)
    for i in range(rows):
        for j in range(columns):
            pixels = BLOCK * BLOCK // (1 if 0 < i < rows - 1 else 2) // (1 if 0 < j < columns - 1 else 2)
            share, cell = np.float32(1 / pixels), cells[i, j]
            for k in range(BINS):
                cell[k] = np.sqrt(cell[k] * share)
    return cells


def local_binary_patterns(grey: Floats, radius: int, sigma: float, levels: float) -> Floats:
    """Describe each block by the histograms of the codes in 2 × 2 cells.

    After a blur of `sigma`, a bit is set where a neighbour at `radius` is brighter by `levels` of 255.
    """
    taps = 2 * radius + 1
    smooth = cv2.GaussianBlur(grey, (taps, taps), sigma)
    padded = cv2.copyMakeBorder(smooth, radius, radius, radius, radius, cv2.BORDER_REPLICATE)
    cells = _root_shares(np.asarray(padded, np.float32), radius, round(radius * 0.5**0.5), levels / 255)
    return gather(cells, stride=1, size=2)
