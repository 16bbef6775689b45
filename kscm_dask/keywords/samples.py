"""The labelled blocks that keywords are learned from."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Ints, Pixels
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.images.raster import Window
from kscm_dask.images.resize import BLOCK, resize_mask
from kscm_dask.images.windows import WindowReader, inside, magnified, tile_windows
from kscm_dask.keywords.mlp import Network
from kscm_dask.keywords.predict import Annotator, Mask
from kscm_dask.keywords.spreading import spread_labels
from kscm_dask.keywords.windows import SIDE, block_grid, network_inputs, with_margin

FOLDS = 4
_MOST_GIVEN = 0.25  # the share of the drawn blocks that is kept for given labels, where those are spread
_OTHERS = 1 / 8  # as a share of the planned blocks
_CELLS = 6  # along an image's side, where parts of images are held out
_PATCH, _WIDE_PATCH = 64, 96  # blocks along the side of a part that is kept whole; wide if images are few


@dataclass(frozen=True)
class Plan:
    """What to take from one image."""

    label: int
    blocks: int  # labelled ones, at most
    whole: bool  # whether to keep a patch of adjoining blocks too
    fold: int | None  # None where its parts go to different folds


@dataclass(frozen=True)
class Patch:
    """Adjoining blocks, labelled or not, on which the chain can run."""

    inputs: np.ndarray  # float16 (rows, columns, inputs)
    shares: Floats  # (rows, columns, present)
    has_data: Bools  # (rows, columns)


@dataclass(frozen=True)
class Sample:
    """What is kept of a masked image, its mirror, or a window of it."""

    label: int
    block_keywords: Mask  # (rows, columns)
    inputs: Floats  # (blocks, inputs), of some labelled blocks
    keywords: Ints  # (present,)
    shares: Floats  # (blocks, present): each keyword's share of those blocks' pixels
    folds: Ints  # (blocks,)
    weight: float  # the share of its image that each of those blocks stands for
    patch: Patch | None
    others: np.ndarray  # float16 (blocks, inputs), drawn from all blocks that have data, labelled or not
    area: int  # the number of blocks that have data


def block_shares(mask: Mask, shape: tuple[int, int]) -> tuple[Ints, Floats]:
    """Return the keywords in a mask, and their shares of each block's pixels: (rows, columns, present)."""
    rows, columns = shape
    height, width = max(mask.shape[0], rows), max(mask.shape[1], columns)  # no block may be empty
    values, keywords = resize_mask(mask, (height, width)), keywords_in(mask)
    down, across = (-(-np.arange(n + 1) * side // n) for n, side in ((rows, height), (columns, width)))
    counts = np.empty((rows, columns, len(keywords)))
    for place, keyword in enumerate(keywords.tolist()):
        corners = cv2.integral((values == keyword).view(np.uint8))[np.ix_(down, across)]
        counts[..., place] = np.diff(np.diff(corners, axis=0), axis=1)
    return keywords, counts / np.outer(np.diff(down), np.diff(across))[..., None]


def share_labelled(samples: Sequence[Sample]) -> float:
    """Return the share of the samples' grids that has a label."""
    grids = [sample.block_keywords for sample in samples]
    return float(sum(np.count_nonzero(grid != UNLABELLED) for grid in grids) / sum(map(np.size, grids)))


def keywords_in(mask: Mask) -> Ints:
    """List the keywords that a mask shows."""
    return np.flatnonzero(cv2.calcHist([mask], [0], None, [256], [0, 256]).ravel()[:UNLABELLED])


def sample_blocks(
    inputs: Floats,
    mask: Mask,
    window: Window,
    grid: tuple[int, int],
    plan: Plan,
    random: np.random.Generator,
    has_data: Bools | None = None,
    teacher: Annotator | None = None,
) -> Sample:
    """Draw labelled blocks from a window of an image's grid, given their inputs (rows, columns, inputs).

    A `teacher` first spreads the labels over all blocks that have data.
    """
    keywords, shares = block_shares(mask, window[2:])
    labelled = shares.any(axis=2)
    has_data = np.ones_like(labelled) if has_data is None else has_data | labelled
    order = random.permutation(np.flatnonzero(labelled))
    if teacher is not None:
        known = shares @ (keywords[:, None] == teacher.keywords)
        keywords, shares = teacher.keywords, spread_labels(teacher, plan.label, inputs, known, has_data)
        first, labelled = order[: int(_MOST_GIVEN * plan.blocks)], has_data
        order = np.concatenate([first, random.permutation(np.setdiff1d(np.flatnonzero(labelled), first))])
    block_keywords = np.where(labelled, keywords[shares.argmax(axis=2)], UNLABELLED).astype(np.uint8)
    kept = np.unravel_index(order[: plan.blocks], labelled.shape)
    down, across = ((at + start) * _CELLS // n for at, start, n in zip(kept, window[:2], grid, strict=True))
    folds = (2 * down + across) % FOLDS if plan.fold is None else np.full(len(down), plan.fold)
    weight = labelled.sum() / len(down) / (grid[0] * grid[1])
    patch = None
    if plan.whole:  # around a labelled block
        side = _WIDE_PATCH if plan.fold is None else _PATCH
        top, left = (max(0, min(at[0] - side // 2, n - side)) for at, n in zip(kept, window[2:], strict=True))
        part = np.s_[top : top + side, left : left + side]
        patch = Patch(inputs[part].astype(np.float16), shares[part].astype(np.float32), has_data[part])
    places = random.spawn(1)[0].permutation(np.argwhere(has_data))
    others = inputs[*places[: math.ceil(_OTHERS * plan.blocks)].T].astype(np.float16)
    blocks = inputs[kept], keywords, shares[kept], folds
    return Sample(plan.label, block_keywords, *blocks, float(weight), patch, others, len(places))


def sample_windows(
    pixels: Pixels,
    mask: Mask,
    valid: Bools,
    scale: float,
    plan: Plan,
    most: int,
    random: np.random.Generator,
    draft: Network | None,
    teacher: Annotator | None,
) -> list[Sample]:
    """Draw blocks on an image's own pixels times `scale`, from the `most` windows that teach most.

    `valid` tells which pixels hold data, and broadcasts to the mask. With a `teacher`, unlabelled blocks
    are drawn too.
    """
    mask = np.where(valid, mask, np.uint8(UNLABELLED))
    reader = WindowReader.of_pixels(pixels)
    grid = block_grid(reader, scale)
    windows, has_data = tile_windows(grid, SIDE), resize_mask(valid.view(np.uint8), grid).view(np.bool_)
    masks = [_under(mask, window, BLOCK / scale) for window in windows]
    chosen = most_varied([keywords_in(each).tolist() for each in masks], most, random)
    with_data = [has_data[inside(window, Window(0, 0, *grid))] for window in windows]
    areas = {at: np.count_nonzero(masks[at] != UNLABELLED) for at in chosen}
    if teacher is not None:
        areas = {at: np.count_nonzero(with_data[at]) + 1 for at in chosen}
    samples: list[Sample] = []
    for at, area in areas.items():
        outer = with_margin(reader, scale, windows[at])
        inputs = network_inputs(reader.read(magnified(outer, BLOCK), scale)[0], draft)[
            inside(windows[at], outer)
        ]
        blocks = -(-plan.blocks * area // sum(areas.values()))
        own = Plan(
            plan.label, int(blocks), plan.whole and len(samples) < 8 * (plan.fold is None) + 1, plan.fold
        )
        samples.append(
            sample_blocks(inputs, masks[at], windows[at], grid, own, random, with_data[at], teacher)
        )
    return samples


def most_varied(contents: Sequence[Collection[int]], most: int, random: np.random.Generator) -> list[int]:
    """Choose at most so many items at random, each value in turn, so that a rare one is not lost.

    `contents` holds the values in each item. One that has none is never chosen.
    """
    queues: dict[int, list[int]] = {}
    for item in random.permutation(len(contents)).tolist():
        for value in contents[item]:
            queues.setdefault(value, []).append(item)
    rarest_first = sorted(queues.values(), key=len)
    turns = (queue[turn] for turn in range(len(contents)) for queue in rarest_first if turn < len(queue))
    return list(dict.fromkeys(turns))[:most]


def _under(mask: Mask, window: Window, block: float) -> Mask:
    """Cut out the part of a mask under a window of blocks. Beyond the border it is unlabelled."""
    top, left = (int(start * block) for start in window[:2])
    height, width = (max(1, round(length * block)) for length in window[2:])
    part = mask[top : top + height, left : left + width]
    return np.pad(part, ((0, height - part.shape[0]), (0, width - part.shape[1])), constant_values=UNLABELLED)
