"""The directions of lines and edges, to 15° and whichever side is brighter. SIFT's eight bins blur them."""

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import compiled
from kscm_dask.features.grid import CELL, Descriptors, gather, mirrored_window
from kscm_dask.features.sift import FOUR_CELLS

BINS = 12
MIRROR = mirrored_window(2, [-k % BINS for k in range(BINS)])


@compiled
def _direction_cells(magnitudes: Floats, angles: Floats) -> Floats:
    """Share each pixel's magnitude between its two nearest directions: (height / 4, width / 4, BINS)."""
    height, width = magnitudes.shape
    cells = np.zeros((height // CELL, width // CELL, BINS), np.float32)
    for y in range(height):
        row = cells[y // CELL]
        for x in range(width):
            place = angles[y, x] * np.float32(BINS / np.pi)
            lower, whole = np.uint32(place), magnitudes[y, x] * np.float32(1 / CELL**2)
            upper = whole * max(place - np.float32(lower), np.float32(0))
            row[x // CELL, lower % BINS] += whole - upper
            row[x // CELL, (lower + 1) % BINS] += upper
    return cells


def line_directions(grey: Floats) -> Descriptors:
    """Describe each block by the histograms of line directions in 2 × 2 cells of 8 pixels.

    Scharr's gradient keeps angles truer than central differences do.
    """
    across, down = (cv2.Scharr(grey, cv2.CV_32F, dx, 1 - dx, scale=1 / 32) for dx in (1, 0))
    magnitudes, angles = cv2.cartToPolar(across, down)
    cells = _direction_cells(np.asarray(magnitudes, np.float32), np.asarray(angles, np.float32))
    return gather(cells[None], FOUR_CELLS)
