"""Dense SIFT. Orientation histograms are pooled once for each cell, and blocks gather them."""

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import compiled
from kscm_dask.compute.lanes import (
    WIDTH,
    absolute,
    load,
    load_part,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    where_above,
)
from kscm_dask.compute.scratch import clear, scratch
from kscm_dask.features.grid import (
    CELL,
    COARSER,
    WIDER,
    Descriptors,
    Window,
    as_descriptors,
    gather,
    mirrored_window,
)

MIRROR = mirrored_window(4, [(4 - k) % 8 for k in range(8)])
OPPONENT_MIRROR = mirrored_window(2, [8 * plane + (4 - k) % 8 for plane in range(3) for k in range(8)])
CONTRAST_FLOOR = 0.015  # keeps the noise of a flat block from being scaled up to unit length

# RootSIFT, √(h / (Σh + floor)), on 4 × 4 cells that span so many pixels
SIFT16 = Window(4, stride=2, margin=1, root=True, floor=CONTRAST_FLOOR)
SIFT32 = Window(4, margin=1, blurs=(COARSER,), root=True, floor=CONTRAST_FLOOR)
SIFT64 = Window(4, margin=3, step=2, blurs=(COARSER, WIDER), root=True, floor=CONTRAST_FLOOR)
FOUR_CELLS = Window(2, blurs=(COARSER,), root=True, floor=CONTRAST_FLOOR / 2)  # of 8 pixels


@compiled
def _fill_cells(images: Floats, cells: Floats) -> None:
    count, height, width = images.shape
    line, smooth = scratch(1, width + 2 + WIDTH), scratch(1, width)
    # The two rows of cells that a pixel reaches, by orientation. Pixel x is at WIDTH + x, after a border.
    pooled = scratch(16, width + 3 * WIDTH)
    clear(line)
    for plane in range(count):
        clear(pooled)
        for y in range(-2, height + 2):  # border pixels repeat, so every window has its full weight
            at = min(max(y, 0), height - 1)
            above, below = max(at - 1, 0), min(at + 1, height - 1)
            for x in range(0, width, WIDTH):
                store(line, (0, x + 1), load_part(images, (plane, at, x), width - x))
            line[0, 0], line[0, width + 1] = line[0, 1], line[0, width]
            lower, phase = (y + 2) // CELL, (y + 2) % CELL
            rising, falling = splat((2 * phase + 1) / 32), splat((7 - 2 * phase) / 32)
            starting, ending = 8 * (lower % 2), 8 * (1 - lower % 2)
            for x in range(0, width, WIDTH):
                along = 0.5 * (load(line, (0, x + 2)) - load(line, (0, x)))
                off = load_part(images, (plane, below, x), width - x)
                off = 0.5 * (off - load_part(images, (plane, above, x), width - x))
                a, b = absolute(along), absolute(off)
                ratio = minimum(a, b) / (maximum(a, b) + 1e-12)
                # A gradient's magnitude is shared linearly between its two nearest of 8 orientations.
                slant = ratio + ratio * (1 - ratio) * (0.3116 + 0.0844 * ratio)  # atan(ratio) / 45°, ± 0.002
                magnitude = sqrt(a * a + b * b)
                slanted = magnitude * slant
                straight = magnitude - slanted
                for k in range(8):
                    if k % 2:
                        share = where_above(minimum(along, off), 0, slanted, 0)
                        along, off = off, 0 - along  # a quarter turn
                    else:
                        share = where_above(along, absolute(off), straight, 0)
                    old, new = (ending + k, WIDTH + x), (starting + k, WIDTH + x)
                    store(pooled, old, load(pooled, old) + falling * share)
                    store(pooled, new, load(pooled, new) + rising * share)
            for row in range(ending, ending + 8 * (phase == CELL - 1)):
                pooled[row, WIDTH - 2] = pooled[row, WIDTH - 1] = pooled[row, WIDTH]
                pooled[row, WIDTH + width] = pooled[row, WIDTH + width + 1] = pooled[row, WIDTH + width - 1]
                for x in range(0, width, WIDTH):
                    blend = splat(0)
                    for k in range(4):  # weights 1, 3, 5, 7, 7, 5, 3, 1
                        pair = load(pooled, (row, WIDTH + x - 2 + k)) + load(pooled, (row, WIDTH + x + 5 - k))
                        blend += (2 * k + 1) / 32 * pair
                    store(smooth, (0, x), blend)
                for x in range(0, width, WIDTH):
                    store(pooled, (row, WIDTH + x), splat(0))
                for column in range(width // CELL if lower else 0):
                    cells[plane, lower - 1, column, row - ending] = smooth[0, CELL * column]


def orientation_cells(images: Floats) -> Floats:
    """Pool the gradients of (planes, height, width) into (planes, height / 4, width / 4, 8) histograms.

    A cell's window is triangular, with a half-width of 4 pixels.
    """
    count, height, width = images.shape
    cells = np.empty((count, height // CELL, width // CELL, 8), np.float32)
    _fill_cells(images, cells)
    return cells


def opponent_sift(cells: Floats) -> Descriptors:
    """Compute RootSIFT on the cells of grey, u and v, normalised together. A grey image has no u or v."""
    return gather(cells, FOUR_CELLS, channels=24)


def plain_sift(cells: Floats) -> Descriptors:
    """Compute Lowe's descriptor on 16 × 16 pixels: unit length, clipped at 0.2, unit length again."""
    unit = gather(cells, Window(4, stride=2, margin=1, floor=1e-8)).grid()
    return as_descriptors(np.minimum(unit, np.float32(0.2)), floor=1e-8)
