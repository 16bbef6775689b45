"""The stages of an audit: checking, finding copies, cross-validating the labels and finding outliers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.diagnostics import outliers
from kscm_dask.diagnostics.giveaways import Giveaway
from kscm_dask.images.framing import Framing
from kscm_dask.learn import splits
from kscm_dask.pipeline import pairwise
from kscm_dask.pipeline.check import check_images
from kscm_dask.pipeline.classifiers.kernel import KernelFit, fit_kernel
from kscm_dask.pipeline.dataset import Dataset, Recipe
from kscm_dask.pipeline.duplicates import find_copy_sets
from kscm_dask.pipeline.embed import embed
from kscm_dask.pipeline.images import Unreadable
from kscm_dask.pipeline.labels import LEAST_A_CLASS, find_giveaways
from kscm_dask.pipeline.sizes import training_bytes
from kscm_dask.pipeline.tune import fit_untuned
from kscm_dask.runtime.preflight import check_room
from kscm_dask.runtime.runtime import Runtime
from kscm_dask.text import counted

EXACT_LIMIT = 5000  # images; above it, landmarks keep the memory linear
CANDIDATES = 4 * outliers.NEIGHBOURS  # some of the nearest may be copies
LEAST_PICTURES = 8  # among fewer, none stands out


@dataclass(frozen=True)
class Doubt:
    """How doubtful one image's label is."""

    row: int
    suggested: str  # the likeliest class but the given one
    suspicion: float  # its probability, as a share of its and the given class's


@dataclass(frozen=True)
class Oddity:
    """How far one image is from the rest."""

    row: int
    isolation: float
    reason: str  # empty unless it is an outlier


@dataclass
class Findings:
    """What an audit found. Rows are those of the readable images, in the order given."""

    data: Dataset
    split_of: list[str]
    unreadable: list[Unreadable]
    framing: Framing
    copy_sets: Ints  # one number for each picture with its copies
    doubts: list[Doubt] = field(default_factory=list)  # the most suspect first
    oddities: list[Oddity] = field(default_factory=list)  # outliers first, then the most isolated
    giveaways: list[Giveaway] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def examine(runtime: Runtime, parts: Mapping[str, Dataset], recipe: Recipe) -> Findings:
    """Audit some splits, given by name. Labels are checked on all of them together."""
    settings = replace(recipe.settings, exact_limit=min(recipe.settings.exact_limit, EXACT_LIMIT))
    checked, unreadable = zip(
        *(check_images(runtime, part, settings) for part in parts.values()), strict=True
    )
    data = Dataset.joined(checked)
    split_of = [name for name, part in zip(parts, checked, strict=True) for _ in part.images]
    found = Findings(
        data, split_of, [each for part in unreadable for each in part], recipe.framing, np.empty(0, np.int64)
    )
    if not data.images:
        return found
    # Several degraded copies of an image would blur what sets it apart, and so cast doubt on its label.
    settings = replace(settings, copies=min(settings.copies, len(data)))
    recipe = replace(recipe, settings=settings).fitted_to(data)
    found.framing, (memory, disk) = recipe.framing, training_bytes(settings, len(data), len(data.classes()))
    check_room(runtime, memory, disk + pairwise.shortlist_bytes(len(data), CANDIDATES))
    found.copy_sets = find_copy_sets(runtime, data, found.framing)
    order = data.content_order(settings.seed)
    fit = _check_labels(runtime, found, order, recipe)
    if found.copy_sets.max() + 1 >= LEAST_PICTURES:
        _find_outliers(runtime, found, order, recipe, fit)
    else:
        found.notes.append(f"Outliers were not sought: that takes {LEAST_PICTURES} different pictures.")
    return found


def _labels(data: Dataset) -> Ints:
    """Number each image's class. Images without a label are one more class, the last."""
    index: dict[str | None, int] = {name: label for label, name in enumerate(data.classes())}
    return np.array([index.get(image.source.label, len(index)) for image in data.images], np.int64)


def _check_labels(runtime: Runtime, found: Findings, order: Ints, recipe: Recipe) -> KernelFit | None:
    """Judge each image by a model that saw neither it, its copies nor its group."""
    classes, labels = found.data.classes(), _labels(found.data)
    order = order[labels[order] < len(classes)]
    if unlabelled := len(labels) - len(order):
        found.notes.append(
            f"For {counted(unlabelled, 'image')} with no label, only the pictures were checked."
        )
    if not classes:
        return None
    found.giveaways = find_giveaways(found.data.take(order))
    groups = splits.join_groups(found.data.catalogue().groups, found.copy_sets.tolist())
    enough = splits.groups_per_class(labels[order], groups[order]) >= LEAST_A_CLASS
    found.notes += [
        f"The class {classes[label]!r} has only one picture or group, too few to check."
        for label in np.flatnonzero(~enough)
    ]
    if enough.sum() < 2:
        found.notes.append(
            "Labels were not checked: that takes two classes with two pictures or groups each."
        )
        return None
    rows = order[enough[labels[order]]]
    kept, given = np.unique(labels[rows], return_inverse=True)
    images, renumbered = found.data.take(rows).images, splits.join_groups(groups[rows].tolist())
    fit = fit_kernel(runtime, images, recipe, given, renumbered, hold_out_all=True)
    rivals, odds = _rivals(fit.held_out, given)
    found.doubts = [
        Doubt(int(rows[i]), classes[kept[rivals[i]]], float(odds[i] / (1 + odds[i])))
        for i in np.argsort(-odds, kind="stable")
    ]
    return fit


def _rivals(chances: Floats, given: Ints) -> tuple[Ints, Floats]:
    """Find the likeliest other class of each image, and its odds against the given one."""
    own = np.equal.outer(given, np.arange(chances.shape[1]))
    others = np.where(own, -1, chances)
    return others.argmax(axis=1), others.max(axis=1) / (chances[own] + 1e-300)


def _find_outliers(
    runtime: Runtime, found: Findings, order: Ints, recipe: Recipe, fit: KernelFit | None
) -> None:
    data = found.data.take(order)
    neighbours, divergences, typicality = _neighbourhoods(runtime, data, recipe, fit)
    labels = _labels(data)
    isolation = outliers.isolation(neighbours, divergences, found.copy_sets[order], labels)
    each = zip(
        order.tolist(), isolation.tolist(), outliers.reasons(isolation, typicality, labels), strict=True
    )
    found.oddities = sorted((Oddity(*values) for values in each), key=lambda o: (not o.reason, -o.isolation))


def _neighbourhoods(
    runtime: Runtime, data: Dataset, recipe: Recipe, fit: KernelFit | None
) -> tuple[Ints, Floats, Floats]:
    """Find each image's nearest ones and their divergences, and its typicality.

    Where the labels' check has compared all images with the stored ones, those serve as the neighbours.
    """
    if fit is None:
        space, plain = fit_untuned(runtime, data, recipe)
    elif len((gallery := fit.classifier.gallery).typicality) == len(data):
        stored, divergences = pairwise.nearest_columns(
            runtime, fit.divergences, CANDIDATES + 1
        )  # with itself
        return gallery.rows[stored], divergences, gallery.typicality
    else:
        space, plain = (
            gallery.space,
            embed(runtime, data.images, recipe.framing, gallery.space, recipe.external),
        )
    k = min(CANDIDATES, len(data) - 1)
    return *pairwise.nearest_others(
        runtime, pairwise.sign(runtime, plain, space), space, k
    ), plain.typicality()
