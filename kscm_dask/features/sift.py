"""Dense SIFT. Orientation histograms are pooled once for each cell, and blocks gather them."""

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import brief, compiled, inner
from kscm_dask.features.grid import CELL, gather, mirrored_window

MIRROR = mirrored_window(4, [(4 - k) % 8 for k in range(8)])
OPPONENT_MIRROR = mirrored_window(2, [8 * plane + (4 - k) % 8 for plane in range(3) for k in range(8)])
CONTRAST_FLOOR = 0.015  # keeps the noise of a flat block from being scaled up to unit length


@inner
def _share_magnitudes(above: Floats, line: Floats, below: Floats, planes: Floats) -> None:
    """Share each pixel's gradient magnitude linearly between its two nearest of 8 orientations."""
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    left, right = line[:-2], line[2:]
    width = len(above)
    # Scratch rows 8 to 11. Loops that write few rows vectorise; one that wrote all eight would not.
    across, down, straight, slanted = planes[8], planes[9], planes[10], planes[11]
    for x in range(width):
        across[x] = half * (right[x] - left[x])
        down[x] = half * (below[x] - above[x])
    for x in range(width):
        a, b = abs(across[x]), abs(down[x])
        ratio = (a if a < b else b) / ((b if a < b else a) + np.float32(1e-12))
        # atan(ratio) / 45°, to within 0.002
        slant = ratio + ratio * (one - ratio) * (np.float32(0.3116) + np.float32(0.0844) * ratio)
        magnitude = np.sqrt(a * a + b * b)
        slanted[x] = magnitude * slant
        straight[x] = magnitude - slanted[x]
    for quarter in range(4):
        cos, sin = np.float32((1, 0, -1, 0)[quarter]), np.float32((0, 1, 0, -1)[quarter])
        axis, diagonal = planes[2 * quarter], planes[2 * quarter + 1]
        for x in range(width):
            along, off = cos * across[x] + sin * down[x], cos * down[x] - sin * across[x]
            on_axis, on_diagonal = straight[x], slanted[x]
            axis[x] = on_axis if along > abs(off) else zero
            diagonal[x] = on_diagonal if (along > zero) & (off > zero) else zero


@compiled
def orientation_cells(grey: Floats) -> Floats:
    """Pool gradients into (height / 4, width / 4, 8) histograms, under triangular windows of half-width 4."""
    height, width = grey.shape
    rows, columns = height // CELL, width // CELL
    planes = np.empty((12, width), np.float32)
    line = np.empty(width + 2, np.float32)
    inside = line[1:]
    pooled = np.zeros((2, 8, width + 4), np.float32)  # the two rows of cells that a pixel reaches
    cells = np.empty((rows, columns, 8), np.float32)
    for y in range(-2, height + 2):  # border pixels repeat, so every window has its full weight
        at = min(max(y, 0), height - 1)
        for x in range(width):
            inside[x] = grey[at, x]
        line[0], line[-1] = line[1], line[-2]
        _share_magnitudes(grey[max(at - 1, 0)], line, grey[min(at + 1, height - 1)], planes)
        lower, phase = divmod(y + 2, CELL)
        rising = np.float32((2 * phase + 1) / 32)
        falling = np.float32(0.25) - rising
        for k in range(8):
            plane, ending, starting = planes[k], pooled[(lower + 1) % 2, k, 2:], pooled[lower % 2, k, 2:]
            for x in range(width):
                ending[x] += falling * plane[x]
                starting[x] += rising * plane[x]
        if phase == CELL - 1:
            for k in range(8):
                done = pooled[(lower + 1) % 2, k]
                done[0] = done[1] = done[2]
                done[-1] = done[-2] = done[-3]
                for column in range(columns if lower > 0 else 0):
                    w = done[CELL * column :]
                    outer = (w[0] + w[7]) + np.float32(3) * (w[1] + w[6])
                    inner = np.float32(5) * (w[2] + w[5]) + np.float32(7) * (w[3] + w[4])
                    cells[lower - 1, column, k] = (outer + inner) * np.float32(1 / 32)
                for x in range(width + 4):
                    done[x] = 0
    return cells


@brief
def _smoothed(cells: Floats, stride: int, margin: int) -> Floats:
    """Blur cells to twice their size, by weights 1, 3, 3, 1 on each axis, from `margin` cells outside."""
    rows, columns, channels = cells.shape
    flat = cells.reshape(rows, columns * channels)
    line = np.empty(columns * channels, np.float32)
    down, across = (rows + 2 * margin - 4) // stride + 1, (columns + 2 * margin - 4) // stride + 1
    wide = np.empty((down, across, channels), np.float32)
    three = np.float32(3)
    for i in range(down):
        y = stride * i - margin
        a, b = flat[max(y, 0)], flat[max(y + 1, 0)]
        c, d = flat[min(y + 2, rows - 1)], flat[min(y + 3, rows - 1)]
        for k in range(len(line)):
            line[k] = (a[k] + d[k] + three * (b[k] + c[k])) * np.float32(1 / 64)
        for j in range(across):
            x = stride * j - margin
            a, b = line[max(x, 0) * channels :], line[max(x + 1, 0) * channels :]
            c, d = line[min(x + 2, columns - 1) * channels :], line[min(x + 3, columns - 1) * channels :]
            for k in range(channels):
                wide[i, j, k] = a[k] + d[k] + three * (b[k] + c[k])
    return wide


def coarser(cells: Floats) -> Floats:
    """Pool cells of 4 pixels into cells of 8, which are centred on the corners of blocks."""
    return _smoothed(cells, 2, 2)


def root_sift(cells: Floats, stride: int) -> Floats:
    """Compute RootSIFT, √(h / (Σh + floor)), on windows of 4 × 4 cells that are `stride` cells apart."""
    return gather(cells, stride, size=4, margin=1, root=True, floor=CONTRAST_FLOOR)


def wide_sift(coarse: Floats) -> Floats:
    """Compute RootSIFT on 64 × 64 pixels, from the cells of `coarser`."""
    return gather(
        _smoothed(coarse, 1, 1), stride=1, size=4, margin=3, step=2, root=True, floor=CONTRAST_FLOOR
    )


@brief
def _copy_plane(source: Floats, cells: Floats, plane: int) -> None:
    """Copy (cells, 8) into one plane's place in (cells, 24), faster than NumPy moves such short rows."""
    for cell in range(len(source)):
        own, target = source[cell], cells[cell, 8 * plane :]
        for k in range(8):
            target[k] = own[k]


def opponent_sift(coarse: Floats, chroma: Floats) -> Floats:
    """Compute RootSIFT on 2 × 2 cells of 8 pixels, of grey and the `chroma` planes, normalised together."""
    cells = np.zeros((*coarse.shape[:2], 24), np.float32)
    for plane, own in enumerate([coarse, *(coarser(orientation_cells(plane)) for plane in chroma)]):
        _copy_plane(own.reshape(-1, 8), cells.reshape(-1, 24), plane)
    return gather(cells, stride=1, size=2, root=True, floor=CONTRAST_FLOOR / 2)


def plain_sift(cells: Floats) -> Floats:
    """Compute Lowe's descriptor on 16 × 16 pixels: unit length, clipped at 0.2, unit length again."""
    clipped = np.minimum(gather(cells, stride=2, size=4, margin=1, floor=1e-8), np.float32(0.2))
    return gather(clipped, stride=1, size=1, floor=1e-8)
