"""Learn block keywords from masks, in time and memory that do not grow with their number."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels, normalise
from kscm_dask.diagnostics.metrics import intersection_over_union
from kscm_dask.errors import KSCMError
from kscm_dask.features.pca import Reduction, Scatter, fit_reduction
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.images.raster import Window
from kscm_dask.keywords.chains import BORROWED_IMAGES, FEW_LABELS, area_weights, fit_chains
from kscm_dask.keywords.context import block_shape, in_context
from kscm_dask.keywords.draft import MOST_STATES
from kscm_dask.keywords.mlp import (
    OF_A_DRAFT,
    OF_A_TEACHER,
    ON_FEW_PIXELS,
    ON_OWN_PIXELS,
    ON_WHOLE_PICTURES,
    Network,
    Training,
    blend,
    fit_network,
    logits,
)
from kscm_dask.keywords.predict import Annotator, Mask
from kscm_dask.keywords.samples import FOLDS, Plan, Sample, sample_blocks, share_labelled
from kscm_dask.keywords.shares import share_factors
from kscm_dask.keywords.sides import have_sides
from kscm_dask.keywords.windows import draft_inputs, own_colour
from kscm_dask.learn.splits import balanced_prefix

Load = Callable[[int], tuple[Pixels, Mask]]
Describe = Callable[[Pixels], Sequence[Floats]]

COMPONENTS = 32
MOST_IMAGES = 1000
_MOST_BLOCKS = 150_000
_FEW_BLOCKS = 50_000
# A few blocks have so few surroundings that a network learns them by heart. One that sees colour alone
# then has half the say.
_VERY_FEW_BLOCKS, _COLOUR_WEIGHT = 5000, 0.5
_PCA_IMAGES = 48
_WHOLE_IMAGES = 100  # of which a patch is kept, for the chain and the areas
_LEAST_IMAGES = 8  # with fewer, parts of each image are held out in place of whole ones
_TRIAL_STEPS = 300


def plan_images(
    labels: Ints,
    most: int,
    random: np.random.Generator,
    areas: Ints | None = None,
    blocks: int = _MOST_BLOCKS,
) -> dict[int, Plan]:
    """Choose at most so many images, as evenly over the classes as they allow, and what to take from each.

    They share the `blocks` in proportion to their `areas`, or else equally.
    """
    areas = np.ones_like(labels) if areas is None else areas
    order = random.permutation(len(labels))
    chosen = order[balanced_prefix(labels[order], np.zeros_like(order), most)].tolist()
    total = int(areas[chosen].sum())
    return {
        index: Plan(
            int(labels[index]),
            max(1, blocks * int(areas[index]) // total),
            place % -(-len(chosen) // _WHOLE_IMAGES) == 0,
            index % FOLDS if len(labels) >= _LEAST_IMAGES else None,
        )
        for place, index in enumerate(chosen)
    }


def sample_pictures(
    load: Load,
    describe: Describe,
    labels: Ints,
    mirror: bool,
    components: int | Sequence[int],
    random: np.random.Generator,
) -> tuple[tuple[Reduction, ...], list[Sample]]:
    """Draw blocks from whole pictures: `load(i)` gives the pixels and mask of the image of class `labels[i]`.

    `describe` turns pixels of any size into descriptor grids, and `components` says how many principal
    components to keep of each. With `mirror`, mirror images teach too, unless the keywords have sides.
    """
    if len(labels) == 0:
        raise KSCMError("There are no masks to learn keywords from.")
    few = (describe(load(index)[0]) for index in plan_images(labels, _PCA_IMAGES, random))
    reductions, samples = _fit_reductions(few, components), []
    directions = (1, -1) if mirror else (1,)
    for index, plan in plan_images(labels, MOST_IMAGES, random).items():
        pixels, mask = load(index)
        if mask.min() == UNLABELLED:
            continue
        shape = block_shape(*mask.shape)
        for step in directions:
            inputs = in_context(describe(pixels[:, ::step].copy()), reductions, shape).reshape(*shape, -1)
            own = replace(plan, blocks=plan.blocks // len(directions), whole=plan.whole and step == 1)
            sample = sample_blocks(inputs, mask[:, ::step].copy(), Window(0, 0, *shape), shape, own, random)
            if step == -1 and plan.fold is None:  # its held-out parts would be the picture's training parts
                sample = replace(sample, folds=np.full_like(sample.folds, -1))
            samples.append(sample)
    unmirrored = samples[:: len(directions)]
    return reductions, unmirrored if have_sides([each.block_keywords for each in unmirrored]) else samples


def _fit_reductions(
    images: Iterator[Sequence[Floats]], components: int | Sequence[int]
) -> tuple[Reduction, ...]:
    scatters = ([Scatter.of(grid.reshape(-1, grid.shape[2])) for grid in grids] for grids in images)
    totals = next(scatters)
    for more in scatters:
        totals = [total + scatter for total, scatter in zip(totals, more, strict=True)]
    most = np.broadcast_to(components, len(totals)).tolist()
    return tuple(fit_reduction(total, kept, None, 0) for total, kept in zip(totals, most, strict=True))


class _Table:
    """The blocks of all samples, with a column of targets for each keyword that they show."""

    def __init__(self, samples: Sequence[Sample], classes: int) -> None:
        if not samples:
            raise KSCMError(f"The masks label no pixel: every value is {UNLABELLED}, which means unlabelled.")
        self.keywords = np.unique(np.concatenate([sample.keywords for sample in samples]))
        self.inputs = np.concatenate([sample.inputs for sample in samples])
        self.sizes = [len(sample.inputs) for sample in samples]
        self.labels = np.repeat([sample.label for sample in samples], self.sizes)
        self.targets = np.zeros((len(self.inputs), len(self.keywords)), np.float32)
        for sample, rows in zip(samples, np.split(self.targets, np.cumsum(self.sizes)[:-1]), strict=True):
            rows[:, np.searchsorted(self.keywords, sample.keywords)] = sample.shares
        seen = np.zeros((classes, len(self.keywords)))
        np.add.at(seen, self.labels, self.targets)
        average = (seen.sum(axis=0) + 1e-3) / len(samples)  # a keyword may be in no sampled block
        self.shares, self.class_shares = normalise(average), normalise(seen + BORROWED_IMAGES * average)
        self.hints = np.log(self.class_shares / self.shares)


def _training(scale: float | None, blocks: int) -> Training:
    return ON_WHOLE_PICTURES if scale is None else ON_FEW_PIXELS if blocks < _FEW_BLOCKS else ON_OWN_PIXELS


def held_out_iou(samples: Sequence[Sample], classes: int, scale: float | None, seed: int) -> float:
    """Train a network briefly on most blocks, and measure its mean IoU on the pixels of the others.

    It is 0 if either part is empty.
    """
    table = _Table(samples, classes)
    folds = np.concatenate([sample.folds for sample in samples])
    weights = np.repeat([sample.weight for sample in samples], table.sizes)
    held, rest = folds == 0, folds > 0
    if not held.any() or not rest.any():
        return 0.0
    training, random = (
        replace(_training(scale, len(table.inputs)), most_steps=_TRIAL_STEPS),
        np.random.default_rng(seed),
    )
    network = fit_network(
        table.inputs[rest], table.targets[rest], table.labels[rest], table.hints, random, training
    )
    answers = (logits(network, table.inputs[held]) + table.hints[table.labels[held]]).argmax(axis=1)
    confusion = (table.targets[held].T * weights[held]) @ np.eye(len(table.keywords))[answers]
    return float(intersection_over_union(confusion)[confusion.any(axis=1)].mean())


def fit_teacher(
    samples: Sequence[Sample], classes: int, random: np.random.Generator, scale: float
) -> Annotator | None:
    """Fit the model that spreads the labels over their pictures.

    There is none if most blocks are labelled, or so many that the rest would add nothing.
    """
    blocks = sum(len(sample.inputs) for sample in samples)
    if not 0 < blocks < _FEW_BLOCKS or share_labelled(samples) >= FEW_LABELS:
        return None
    return fit_to_samples(samples, classes, random, scale=scale, training=OF_A_TEACHER)


def fit_draft(samples: Sequence[Sample], classes: int, random: np.random.Generator) -> Network | None:
    """Fit the network that drafts the keywords.

    There is none if so few blocks are labelled that it would know them by heart, or for many keywords.
    """
    table = _Table(samples, classes)
    if len(table.inputs) < _FEW_BLOCKS or len(table.keywords) > MOST_STATES:
        return None
    inputs = table.inputs[:, : draft_inputs(table.inputs.shape[1])]
    return fit_network(inputs, table.targets, table.labels, table.hints, random, OF_A_DRAFT)


def fit_to_samples(
    samples: Sequence[Sample],
    classes: int,
    random: np.random.Generator,
    reductions: tuple[Reduction, ...] = (),
    scale: float | None = None,
    draft: Network | None = None,
    training: Training | None = None,
) -> Annotator:
    """Fit the network, then each class's chain, then the weights that keep the keywords' areas true.

    If few blocks are labelled, the keywords' shares are estimated on all blocks.
    """
    table = _Table(samples, classes)
    training = training or _training(scale, len(table.inputs))
    network = fit_network(table.inputs, table.targets, table.labels, table.hints, random, training)
    if scale is not None and len(table.inputs) < _VERY_FEW_BLOCKS:
        places = own_colour(table.inputs.shape[1])
        plain = fit_network(
            table.inputs[:, places], table.targets, table.labels, table.hints, random, ON_FEW_PIXELS
        )
        network = blend(network, plain, places, _COLOUR_WEIGHT)
    factors = _share_factors(network, table, samples)
    network = replace(network, output_bias=network.output_bias + np.log(factors, dtype=np.float32))
    shares = normalise(table.shares * factors), normalise(table.class_shares * factors)
    annotator = Annotator(table.keywords, reductions, network, *shares, (), scale)
    annotator = replace(annotator, chains=fit_chains(annotator, samples))
    weights = area_weights(annotator, samples, factors)
    return replace(annotator, area_weights=weights, follows_edges=True, draft=draft)


def _share_factors(network: Network, table: _Table, samples: Sequence[Sample]) -> Floats:
    """Tell how many times commoner each keyword is in the pictures than among the labels."""
    if share_labelled(samples) >= FEW_LABELS or len(table.keywords) < 2:
        return np.ones(len(table.keywords))
    others = logits(network, np.concatenate([sample.others for sample in samples], dtype=np.float32))
    weights = np.concatenate([np.full(len(each.others), each.area / len(each.others)) for each in samples])
    return share_factors(logits(network, table.inputs), table.targets, others, weights)
