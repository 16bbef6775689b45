"""Checks on a set's labels, before training and after it."""

import logging
from collections.abc import Sequence

import numpy as np

from kscm_dask.compute.arrays import Ints
from kscm_dask.diagnostics.giveaways import Giveaway, by_greyness, by_size
from kscm_dask.errors import LabelError
from kscm_dask.learn import splits
from kscm_dask.model.catalogue import Catalogue
from kscm_dask.model.model import Model
from kscm_dask.pipeline.dataset import Dataset
from kscm_storage.summaries import few

log = logging.getLogger("kscm")

LEAST_A_CLASS = 2  # groups, so that one can be held out
NAMED = 5  # classes or pictures in one message


def training_groups(catalogue: Catalogue, classes: Sequence[str]) -> Ints:
    """Number the groups for training's inner splits, and check that some images can be held out.

    Where a class consists of near copies of one picture, only they are parted. A class that still has one
    group is learned without being cross-validated.
    """
    if len(classes) < 2:
        raise LabelError(f"there is only one class, {classes[0]!r}; a classifier needs at least 2")
    labels, groups = catalogue.labels, catalogue.split_groups()
    if (testable := splits.can_be_held_out(labels, groups)).all():
        return groups
    near = [own if kept else None for kept, own in zip(testable, catalogue.copy_sets, strict=True)]
    groups = splits.join_groups(catalogue.groups, catalogue.pixel_hashes, near)
    alone = ~splits.can_be_held_out(labels, groups)
    if alone.all():
        raise LabelError(
            f"each class ({_listed(classes, labels)}) has only one image or group; "
            f"some class needs at least {LEAST_A_CLASS}, so that one can be held out"
        )
    if (parted := ~testable & ~alone).any():
        log.warning(
            "all images of the class %s are copies of one picture, so its probabilities will be too high",
            _listed(classes, labels[parted]),
        )
    if alone.any():
        log.warning(
            "only one image or group is labelled %s; such a class is learned, but cannot be cross-validated "
            "and will often be missed",
            _listed(classes, labels[alone]),
        )
    return groups


def _listed(classes: Sequence[str], labels: Ints) -> str:
    return few([repr(classes[label]) for label in np.unique(labels)], NAMED)


def check_classes(classes: Sequence[str], labels: Ints, groups: Ints, least: int) -> None:
    """Refuse classes of fewer than `least` groups."""
    counts = zip(classes, splits.groups_per_class(labels, groups), np.bincount(labels).tolist(), strict=True)
    short = [
        f"the class {name!r} has {images} image{'s' * (images != 1)}"
        + (f", in {found} group{'s' * int(found != 1)} or sets of copies" if found < images else "")
        for name, found, images in counts
        if found < least
    ]
    if short:
        raise LabelError(
            f"{few(short, NAMED)}. Each class needs at least {least}, so that some can be held out"
        )


def warn_of_conflicts(catalogue: Catalogue, classes: Sequence[str]) -> None:
    """Name the pictures that have several labels."""
    torn = [rows for rows in splits.sharing(catalogue.pixel_hashes) if len(set(catalogue.labels[rows])) > 1]
    for rows in torn[:NAMED]:
        each_label = {catalogue.labels[row]: catalogue.names[row] for row in reversed(rows)}
        listed = [f"{name} ({classes[label]})" for label, name in sorted(each_label.items())]
        log.warning("one picture has several labels: %s", few(listed, NAMED))
    if len(torn) > NAMED:
        log.warning("%d pictures in all have several labels; kscm audit lists them", len(torn))


def find_giveaways(data: Dataset, by_sizes: bool = True) -> list[Giveaway]:
    """Find the classes of a checked, labelled set that greyness or image size alone gives away."""
    labels = data.labels()
    found = by_greyness(np.array([info.is_grey for info in data.infos]), labels)
    if by_sizes:
        found += by_size(np.array([(info.height, info.width) for info in data.infos]), labels)
    return found


def describe_giveaway(found: Giveaway, classes: Sequence[str]) -> str:
    """Say which classes are given away, and by what."""
    named = _listed(classes, np.array(found.labels))
    return f"{found.by} alone tells {named} apart: those images are {found.rule}, and the others are not"


def warn_of_greyness(data: Dataset) -> None:
    """Name the classes that greyness alone gives away. Size matters less, as every image is scaled."""
    for each in find_giveaways(data, by_sizes=False):
        log.warning("%s. The model may learn only that", describe_giveaway(each, data.classes()))


def warn_of_weak_classes(model: Model) -> None:
    """Name the classes whose held-out images were found no more often than by chance."""
    recalls = model.validation.recalls(model.classes) if model.validation else {}
    if weak := [name for name, recall in recalls.items() if recall <= 1 / len(model.classes)]:
        log.warning(
            "held-out training images of these classes were found no more often than by chance: %s",
            few(weak, NAMED),
        )
