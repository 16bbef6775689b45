"""Block features for the spatial HMM: colour moments and Gabor energies, at any block size."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.config import BLOCK_SIZES, SPATIAL_SIDE
from kscm_dask.images.resize import shown, to_working_size

# Larger blocks overlap. Side by side they are too few to learn from, and their votes drag the others down.
_LONGEST_STEP = 32
_ORIENTATIONS = 4
_OCTAVES = 4
_NOISE = 0.002  # half a grey level: added before a logarithm, so that a flat block stays finite


def block_features(pixels: Pixels, block_sizes: Sequence[int] = BLOCK_SIZES) -> list[Floats]:
    """Describe an image's blocks, as one float32 (rows, columns, dims) grid for each block size.

    The 27 dims: 3 means, 3 log deviations and 3 skews of Luv, 4 octaves × 4 log energies, 2 of position.
    """
    luv = _to_paper_size(pixels)
    height, width = luv.shape[:2]
    colour = np.moveaxis(np.asarray(cv2.pyrDown(luv), dtype=np.float64), 2, 0).copy()
    powers = np.concatenate([colour, colour * colour, colour * colour * colour])
    octaves = _gabor_magnitudes(np.ascontiguousarray(luv[..., 0]))
    grids = []
    for size in block_sizes:
        down, across = _block_spans(height, size), _block_spans(width, size)
        mean, square, cube = np.split(_block_means(powers, down, across), 3)
        deviation = np.sqrt(np.maximum(square - mean**2, 0))
        skew = np.cbrt(cube - 3 * mean * square + 2 * mean**3)
        energies = [np.log(_block_means(octave, down, across) + _NOISE) for octave in octaves]
        planes = [mean, np.log(deviation + _NOISE), skew, *energies, _positions(len(down), len(across))]
        grids.append(np.moveaxis(np.concatenate(planes, dtype=np.float32), 0, 2).copy())
    return grids


def _to_paper_size(pixels: Pixels) -> Floats:
    """Convert to Luv / 255, at the paper's area and the image's own aspect."""
    scaled = to_working_size(shown(pixels), SPATIAL_SIDE)
    rgb = cv2.cvtColor(scaled, cv2.COLOR_GRAY2RGB) if scaled.ndim == 2 else scaled
    return np.divide(cv2.cvtColor(rgb, cv2.COLOR_RGB2Luv), 255, dtype=np.float32)


def _positions(rows: int, columns: int) -> Floats:
    """Return how far down each block is, and how far to either side of the middle: (2, rows, columns)."""
    row, column = np.indices((rows, columns)) + 0.5
    return np.array([row / rows, np.abs(column / columns - 0.5)])


@cache
def _gabor_filters() -> list[tuple[Floats, Floats]]:
    """Make even and odd 7 × 7 filters with a wavelength of 4 pixels, which are blind to a constant."""
    y, x = np.mgrid[-3:4, -3:4]
    window = np.exp(-(x * x + y * y) / (2 * 1.6**2))
    window /= window.sum()
    filters = []
    for angle in np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS:
        wave = np.exp(0.5j * np.pi * (x * np.cos(angle) + y * np.sin(angle)))
        gabor = window * (wave - (window * wave).sum())
        filters.append((gabor.real.astype(np.float32), gabor.imag.astype(np.float32)))
    return filters


def _gabor_magnitudes(lightness: Floats) -> list[Floats]:
    """Filter each level of a Gaussian pyramid, giving magnitudes (orientations, height, width) for each."""
    octaves: list[Floats] = []
    for _ in range(_OCTAVES):
        responses = [[cv2.filter2D(lightness, -1, part) for part in pair] for pair in _gabor_filters()]
        # cv2.magnitude rounds by where its arrays lie in memory, so one image could get two answers.
        octaves.append(np.array([np.sqrt(even * even + odd * odd) for even, odd in responses]))
        lightness = np.asarray(cv2.pyrDown(lightness), dtype=np.float32)
    return octaves


def _block_spans(length: int, size: int) -> Floats:
    """Return where each block starts and ends, as shares of a side: (blocks, 2). They reach both borders."""
    blocks = max(1, round((length - size) / min(size, _LONGEST_STEP)) + 1)
    extent = size / length if blocks > 1 else 1.0
    starts = np.linspace(0, 1 - extent, blocks)
    return np.column_stack([starts, starts + extent])


def _block_means(planes: Floats, down: Floats, across: Floats) -> Floats:
    """Average planes over blocks: (planes, height, width) -> (planes, rows, columns)."""
    _, height, width = planes.shape
    return _shares(down, height).astype(planes.dtype) @ planes @ _shares(across, width).T.astype(planes.dtype)


def _shares(spans: Floats, pixels: int) -> Floats:
    """Return each pixel's share of each block along one side: (blocks, pixels)."""
    before = np.clip(spans[:, :, None] * pixels - np.arange(pixels), 0, 1)
    covered = before[:, 1] - before[:, 0]
    shares: Floats = covered / covered.sum(axis=1, keepdims=True)
    return shares
