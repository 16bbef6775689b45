"""Learn block keywords from masks, in time and memory that do not grow with their number."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels, normalise
from kscm_dask.errors import KSCMError
from kscm_dask.features.pca import Reduction, Scatter, fit_reduction
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.keywords.context import block_shape, in_context
from kscm_dask.keywords.mlp import fit_network
from kscm_dask.keywords.predict import Annotator, Mask
from kscm_dask.learn.splits import balanced_prefix
from kscm_dask.shmm.transitions import Transitions, count_transitions, fit_transitions

Load = Callable[[int], tuple[Pixels, Mask]]
Describe = Callable[[Pixels], Sequence[Floats]]

COMPONENTS = 32
_MOST_IMAGES = 1000
_MOST_BLOCKS = 150_000
_PCA_IMAGES = 48
_BORROWED_IMAGES = 0.3  # each class starts from this many average images, so it needs no mask of its own


@dataclass(frozen=True)
class _Sample:
    """What is kept of a masked image, or of its mirror."""

    label: int
    block_keywords: Mask  # (rows, columns)
    inputs: Floats  # (blocks, inputs), of some labelled blocks
    keywords: Ints  # (present,)
    shares: Floats  # (blocks, present): each keyword's share of those blocks' pixels


def fit_annotator(
    load: Load,
    describe: Describe,
    labels: Ints,
    classes: int,
    *,
    mirror: bool = True,
    components: int | Sequence[int] = COMPONENTS,
    seed: int = 0,
) -> Annotator:
    """Fit an annotator to masks: `load(i)` gives the pixels and mask of the image of class `labels[i]`.

    `describe` turns pixels of any size into descriptor grids, and `components` says how many principal
    components to keep of each. Turn `mirror` off where left and right are different keywords.
    """
    if len(labels) == 0:
        raise KSCMError("There are no masks to learn keywords from.")
    random = np.random.default_rng(seed)
    few = (describe(load(index)[0]) for index in _choose(labels, _PCA_IMAGES, random))
    reductions = _fit_reductions(few, components)
    chosen = _choose(labels, _MOST_IMAGES, random)
    directions = (1, -1) if mirror else (1,)
    quota = _MOST_BLOCKS // (len(directions) * len(chosen))
    samples = []
    for index in chosen:
        pixels, mask = load(index)
        if mask.min() == UNLABELLED:
            continue
        for step in directions:
            inputs = in_context(describe(pixels[:, ::step].copy()), reductions, block_shape(*mask.shape))
            samples.append(_sample(int(labels[index]), inputs, mask[:, ::step], quota, random))
    if not samples:
        raise KSCMError(f"The masks label no pixel: every value is {UNLABELLED}, which means unlabelled.")
    return _fit_to_samples(samples, reductions, classes, random)


def block_shares(mask: Mask, shape: tuple[int, int]) -> tuple[Ints, Floats]:
    """Return the keywords in a mask, and their shares of each block's pixels: (rows, columns, present)."""
    rows, columns = shape
    height, width = max(mask.shape[0], rows), max(mask.shape[1], columns)  # no block may be empty
    values = cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    across = 256 * (np.arange(width) * columns // width)
    strips = np.split(values, np.searchsorted(np.arange(height) * rows // height, np.arange(1, rows)))
    counts = np.array([np.bincount((strip + across).ravel(), minlength=256 * columns) for strip in strips])
    counts = counts.reshape(rows, columns, 256)
    keywords = np.flatnonzero(counts[..., :UNLABELLED].any(axis=(0, 1)))
    return keywords, counts[..., keywords] / counts.sum(axis=2, keepdims=True)


def _choose(labels: Ints, most: int, random: np.random.Generator) -> list[int]:
    """Choose some images at random, as evenly over the classes as they allow."""
    order = random.permutation(len(labels))
    return [int(index) for index in order[balanced_prefix(labels[order], np.zeros_like(order), most)]]


def _fit_reductions(
    images: Iterator[Sequence[Floats]], components: int | Sequence[int]
) -> tuple[Reduction, ...]:
    scatters = ([Scatter.of(grid.reshape(-1, grid.shape[2])) for grid in grids] for grids in images)
    totals = next(scatters)
    for more in scatters:
        totals = [total + scatter for total, scatter in zip(totals, more, strict=True)]
    most = np.broadcast_to(components, len(totals)).tolist()
    return tuple(fit_reduction(total, kept, None, 0) for total, kept in zip(totals, most, strict=True))


def _sample(label: int, inputs: Floats, mask: Mask, most: int, random: np.random.Generator) -> _Sample:
    keywords, shares = block_shares(mask, block_shape(*mask.shape))
    labelled = shares.any(axis=2)
    block_keywords = np.where(labelled, keywords[shares.argmax(axis=2)], UNLABELLED).astype(np.uint8)
    kept = random.permutation(np.flatnonzero(labelled))[:most]
    return _Sample(label, block_keywords, inputs[kept], keywords, shares.reshape(-1, len(keywords))[kept])


def _fit_to_samples(
    samples: list[_Sample], reductions: tuple[Reduction, ...], classes: int, random: np.random.Generator
) -> Annotator:
    keywords = np.unique(np.concatenate([sample.keywords for sample in samples]))
    state_of = np.full(UNLABELLED + 1, len(keywords))
    state_of[keywords] = np.arange(len(keywords))
    chains = _fit_chains(samples, state_of, classes)

    sizes = [len(sample.inputs) for sample in samples]
    labels = np.repeat([sample.label for sample in samples], sizes)
    targets = np.zeros((sum(sizes), len(keywords)), np.float32)
    for sample, rows in zip(samples, np.split(targets, np.cumsum(sizes)[:-1]), strict=True):
        rows[:, state_of[sample.keywords]] = sample.shares
    seen = np.zeros((classes, len(keywords)))
    np.add.at(seen, labels, targets)
    average = (seen.sum(axis=0) + 1e-3) / len(samples)  # a keyword may be in no sampled block
    shares, class_shares = normalise(average), normalise(seen + _BORROWED_IMAGES * average)

    inputs = np.concatenate([sample.inputs for sample in samples])
    network = fit_network(inputs, targets, labels, np.log(class_shares / shares), random)
    return Annotator(keywords, reductions, network, shares, class_shares, chains)


def _fit_chains(samples: list[_Sample], state_of: Ints, classes: int) -> tuple[Transitions, ...]:
    states = int(state_of[UNLABELLED])

    def counts(some: list[_Sample]) -> Floats:
        grids = (count_transitions(state_of[sample.block_keywords], states) for sample in some)
        return sum(grids, np.zeros((states + 1, states + 1, states)))

    borrowed = _BORROWED_IMAGES * counts(samples) / len(samples)
    by_class = ([sample for sample in samples if sample.label == label] for label in range(classes))
    return tuple(fit_transitions(counts(own) + borrowed) for own in by_class)
