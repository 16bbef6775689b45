"""Local binary patterns: the shares of the 59 uniform codes around each block."""

from functools import cache

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.compute.jit import compiled
from kscm_dask.compute.lanes import WIDTH, broadcast, load, load_part, splat, sqrt, store, where_above
from kscm_dask.compute.scratch import clear, scratch
from kscm_dask.features.grid import Descriptors, Window, mirrored_window, packing
from kscm_dask.images.resize import BLOCK

BINS = 59
WINDOW = Window(2)

# Bits run clockwise from the neighbour above. A code is uniform if it changes at most twice.
_UNIFORM = [code for code in range(256) if (code ^ (code >> 1 | (code & 1) << 7)).bit_count() <= 2]
_BIN_OF = np.full(256, BINS - 1, np.uint8)
_BIN_OF[_UNIFORM] = range(BINS - 1)
_FLIPPED = [sum((code >> bit & 1) << (-bit % 8) for bit in range(8)) for code in _UNIFORM]
MIRROR = mirrored_window(2, [*_BIN_OF[_FLIPPED].tolist(), BINS - 1])


@compiled
def _fill_root_shares(grey: Floats, blur: Floats, threshold: float, plane: int, planes: Floats) -> None:
    """Count the codes in cells of 8 pixels, and write the square root of each code's share to its plane.

    The cells are centred on the corners of blocks, so those at the border are cut.
    """
    (height, width), radius = grey.shape, len(blur) // 2
    rows, columns, slant = height // BLOCK + 1, width // BLOCK + 1, int(radius * 0.5**0.5 + 0.5)
    # Pixel x is at radius + x. The blur reflects the image at its border, and the codes repeat the border.
    line, smooth = scratch(1, width + 2 * radius + WIDTH), scratch(height, width + 2 * radius + WIDTH)
    clear(line)
    for y in range(height):
        for x in range(0, width, WIDTH):
            blend = splat(0)
            for tap in range(len(blur)):
                source = height - 1 - abs(height - 1 - abs(y + tap - radius))
                blend += broadcast(blur, (tap,)) * load_part(grey, (source, x), width - x)
            store(line, (0, radius + x), blend)
        last = radius + width - 1
        for k in range(1, radius + 1):
            line[0, radius - k], line[0, last + k] = line[0, radius + k], line[0, last - k]
        for x in range(0, width, WIDTH):
            blend = splat(0)
            for tap in range(len(blur)):
                blend += broadcast(blur, (tap,)) * load(line, (0, x + tap))
            store(smooth, (y, radius + x), blend)
        for k in range(1, radius + 1):
            smooth[y, radius - k], smooth[y, last + k] = smooth[y, radius], smooth[y, last]
    clear(planes)
    for y in range(height):
        top, above = max(y - radius, 0), max(y - slant, 0)
        below, bottom = min(y + slant, height - 1), min(y + radius, height - 1)
        for x in range(radius, radius + width, WIDTH):
            level = load(smooth, (y, x)) + threshold
            code = where_above(load(smooth, (top, x)), level, 1, 0)
            code += where_above(load(smooth, (above, x + slant)), level, 2, 0)
            code += where_above(load(smooth, (y, x + radius)), level, 4, 0)
            code += where_above(load(smooth, (below, x + slant)), level, 8, 0)
            code += where_above(load(smooth, (bottom, x)), level, 16, 0)
            code += where_above(load(smooth, (below, x - slant)), level, 32, 0)
            code += where_above(load(smooth, (y, x - radius)), level, 64, 0)
            code += where_above(load(smooth, (above, x - slant)), level, 128, 0)
            store(line, (0, x - radius), code)
        for phase in range(BLOCK):  # successive pixels fall in different cells, so the adds overlap
            first = (y + BLOCK // 2) // BLOCK * columns + (phase + BLOCK // 2) // BLOCK
            for j in range(columns - 1):
                found = _BIN_OF[np.uint32(np.int32(line[0, np.uint64(BLOCK * j + phase)]))]
                planes[np.uint64(found * plane + first + j)] += np.float32(1)
    shares = scratch(1, plane)
    clear(shares)
    for i in range(rows):
        for j in range(columns):
            cut = (1 if 0 < i < rows - 1 else 2) * (1 if 0 < j < columns - 1 else 2)
            shares[0, i * columns + j] = cut / BLOCK**2
    for start in range(0, BINS * plane, plane):
        for n in range(0, plane, WIDTH):
            store(planes, (start + n,), sqrt(load(planes, (start + n,)) * load(shares, (0, n))))


@cache
def _gaussian(radius: int, sigma: float) -> Floats:
    return np.asarray(cv2.getGaussianKernel(2 * radius + 1, sigma), np.float32).ravel()


def local_binary_patterns(grey: Floats, radius: int, sigma: float, levels: float) -> Descriptors:
    """Describe each block by the histograms of the codes in 2 × 2 cells.

    After a blur of `sigma`, a bit is set where a neighbour at `radius` is brighter by `levels` of 255.
    """
    height, width = grey.shape
    layout = packing(WINDOW, height // BLOCK + 1, width // BLOCK + 1, BINS)
    planes = np.empty(layout.length, np.float32)
    _fill_root_shares(grey, _gaussian(radius, sigma), levels / 255, layout.plane, planes)
    return Descriptors(planes, layout, 0.0)
