"""The scales that are tried for keywords. None stands for blocks on the whole picture."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Literal

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.images.resize import BLOCK, as_rgb
from kscm_dask.keywords.context import BLOCKS_A_SIDE
from kscm_dask.keywords.samples import Sample
from kscm_dask.keywords.windows import SIDE

MOST_PIXELS = 100e6  # that are described at one scale
_ENLARGED_PIXELS = 16e6  # a set is tried enlarged if it stays below this
_ENLARGEMENT = 4.0
_LARGE_SIDE = 2048  # larger pictures are also tried shrunk
_MOST_SCALE = 8.0
_LEAST_FILL = 2 / 3  # a keyword that fills less of its blocks shrinks when they are painted
_LEAST_BLOCKS = 30  # a keyword in fewer blocks may be a slip of the brush
_LEAST_PIXELS = 30  # likewise, under scribbles


def scales_to_try(scale: Literal["auto", "fit"] | float, areas: Sequence[int]) -> list[float | None]:
    """List the scales that a setting stands for, given the masked images' areas. Ties go to the first."""
    if scale != "auto":
        return [None if scale == "fit" else float(scale)]
    side = math.sqrt(statistics.median(areas))
    factors = [1.0]
    if side > _LARGE_SIDE:
        factors.append(1 / _ENLARGEMENT)
    if sum(areas) * _ENLARGEMENT**2 <= _ENLARGED_PIXELS:
        factors.append(_ENLARGEMENT)
    finer: list[float | None] = [each for each in factors if each * side > BLOCK * BLOCKS_A_SIDE]
    # Whole-picture blocks know their place in the picture, which a single one cannot teach.
    return finer if len(areas) == 1 and finer else [None, *finer]


def scale_for_thin(samples: Sequence[Sample], scale: float | None, areas: Sequence[int]) -> float | None:
    """Find a finer scale at which the thinnest keyword would fill its blocks. None if all fill them already.

    The `samples` were drawn at `scale`. Only labelled pixels count, so a scribble is not thin.
    """
    filled, totals, blocks = np.zeros((3, UNLABELLED))
    for sample in samples:
        fills = sample.shares / sample.shares.sum(axis=1, keepdims=True)
        filled[sample.keywords] += (fills * sample.shares).sum(axis=0)
        totals[sample.keywords] += sample.shares.sum(axis=0)
        blocks[sample.keywords] += np.count_nonzero(sample.shares, axis=0)
    judged = blocks >= _LEAST_BLOCKS
    if (fill := np.min(filled[judged] / totals[judged], initial=1)) >= _LEAST_FILL:
        return None
    scale = _factor(scale, areas)
    finer = min(2.0 ** math.ceil(math.log2(scale * _LEAST_FILL / fill)), _MOST_SCALE)
    return finer if finer > scale else None


def scale_for_strokes(
    pictures: Iterable[tuple[Pixels, Pixels]], scale: float | None, areas: Sequence[int]
) -> float | None:
    """Find a finer scale for things that are as thin as the strokes on them. None if there are none.

    Scribbles do not show how wide a thing is, but its pixels do: a thin one differs from the rest of its
    blocks, and always in the same way. `pictures` yields the pixels and the mask of each.
    """
    tried = 2.0 ** np.arange(math.floor(math.log2(_factor(scale, areas))), math.log2(_MOST_SCALE))
    if len(tried) == 0:
        return None
    found = [_contrasts(pixels, mask, round(BLOCK / tried[0]), len(tried)) for pixels, mask in pictures]
    counts, sums, spreads = (np.sum(each, axis=0) for each in zip(*found, strict=True))
    judged = counts >= _LEAST_PIXELS
    contrasts = np.linalg.norm(sums[:, judged], axis=2) / counts[judged]  # (widths, keywords)
    usual = spreads[:, judged] / counts[judged]
    thin = ((contrasts > usual) & (contrasts > (1 - _LEAST_FILL) * contrasts[0]))[1:].any(axis=1)
    halvings = int(np.cumprod(thin).sum())
    return float(tried[0] * 2**halvings) if halvings else None


def _contrasts(pixels: Pixels, mask: Pixels, block: int, count: int) -> tuple[Ints, Floats, Floats]:
    """Compare each keyword's pixels with the means around them: over four blocks, one, a half, and so on.

    Returns the keywords' numbers of pixels and, for each width, two sums over those pixels: of their
    differences from the mean (widths, keywords, 3), and of the picture's usual one (widths, keywords).
    """
    rgb, labelled = as_rgb(pixels), np.nonzero(mask != UNLABELLED)
    counts = np.bincount(mask[labelled], minlength=UNLABELLED)
    sums, spreads = np.zeros((count + 1, UNLABELLED, 3)), np.zeros((count + 1, UNLABELLED))
    for place, width in enumerate([4 * block, *(block >> halvings for halvings in range(count))]):
        means = cv2.blur(rgb, (width | 1, width | 1))
        np.add.at(sums[place], mask[labelled], rgb[labelled].astype(float) - means[labelled])
        spreads[place] = counts * (cv2.norm(rgb, means) / math.sqrt(mask.size) + 1)
    return counts, sums, spreads


def _factor(scale: float | None, areas: Sequence[int]) -> float:
    """Return the factor by which a scale resizes a typical picture."""
    return scale or BLOCK * BLOCKS_A_SIDE / math.sqrt(statistics.median(areas))


def images_and_windows(scale: float, areas: Sequence[int]) -> tuple[int, int]:
    """Return how many images to learn from at a scale, and how many windows of each."""
    window = (SIDE * BLOCK) ** 2
    images = min(len(areas), int(MOST_PIXELS / min(window, statistics.mean(areas) * scale**2)))
    return images, math.ceil(MOST_PIXELS / images / window)
