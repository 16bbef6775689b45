"""Checks on a set's labels, before training and after it."""

import logging
from collections.abc import Sequence

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.errors import KSCMError
from kscm_dask.learn import splits
from kscm_dask.model.catalogue import Catalogue

log = logging.getLogger("kscm")

LEAST_A_CLASS = 2  # groups, so that one can be held out


def training_groups(catalogue: Catalogue, classes: Sequence[str]) -> Ints:
    """Number the groups for training's inner splits, and check that each class has enough.

    A class that consists of near copies of one picture can still be learned. Only they are then parted.
    """
    labels, groups = catalogue.labels, catalogue.split_groups()
    if (short := splits.groups_per_class(labels, groups) < LEAST_A_CLASS).any():
        near = [None if lone else own for lone, own in zip(short[labels], catalogue.copy_sets, strict=True)]
        groups = splits.join_groups(catalogue.groups, catalogue.pixel_hashes, near)
        check_classes(classes, labels, groups, LEAST_A_CLASS)
        log.warning(
            "all images of the class %r are copies of one picture, so its probabilities will be too high",
            classes[int(short.argmax())],
        )
    if len(classes) < 2:
        raise KSCMError(f"there is only the class {classes[0]!r}; a classifier needs at least 2")
    return groups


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
        raise KSCMError(
            f"{'; '.join(short)}. Each class needs at least {least}, so that some can be held out"
        )


def warn_of_conflicts(catalogue: Catalogue, classes: Sequence[str]) -> None:
    """Name the pictures that have several labels."""
    for same in splits.sharing(catalogue.pixel_hashes):
        if len(set(catalogue.labels[same])) > 1:
            listed = ", ".join(f"{catalogue.names[row]} ({classes[catalogue.labels[row]]})" for row in same)
            log.warning("one picture has several labels: %s", listed)


def warn_of_chance(classes: Sequence[str], labels: Ints, held_out: Floats) -> None:
    """Name the classes that cross-validation did not find. `held_out` has probabilities, or NaN."""
    scored = ~np.isnan(held_out[:, 0])
    right = np.bincount(labels[scored], held_out[scored].argmax(axis=1) == labels[scored])
    recall = right / np.maximum(np.bincount(labels[scored]), 1)
    if weak := [classes[label] for label in np.flatnonzero(recall <= 1 / len(classes)).tolist()]:
        listed = ", ".join(weak[:5]) + (f" and {len(weak) - 5} more" if len(weak) > 5 else "")
        log.warning(
            "held-out training images of these classes were found no more often than by chance: %s", listed
        )
