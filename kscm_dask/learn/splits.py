"""Dividing images so that classes stay in proportion and no group is cut."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from kscm_dask.compute.arrays import Bools, Ints


def join_groups(*keys: Sequence[Hashable | None], pairs: Ints | None = None) -> Ints:
    """Number the groups by first appearance. Images that share any key but None, or a pair, are in one."""
    parent = list(range(len(keys[0])))

    def root(image: int) -> int:
        while parent[image] != image:
            parent[image] = parent[parent[image]]
            image = parent[image]
        return image

    links = [(rows[0], row) for key in keys for rows in sharing(key) for row in rows[1:]]
    for link in links + ([] if pairs is None else pairs.tolist()):
        low, high = sorted(map(root, link))
        parent[high] = low
    return np.unique(np.array([root(image) for image in range(len(parent))], np.int64), return_inverse=True)[
        1
    ]


def sharing(keys: Sequence[Hashable | None]) -> list[list[int]]:
    """List the sets of two or more rows that share a key other than None."""
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return [same for key, same in rows.items() if key is not None and len(same) > 1]


def groups_per_class(labels: Ints, groups: Ints) -> Ints:
    """Count the groups in which each class occurs."""
    return np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0])


def can_be_held_out(labels: Ints, groups: Ints) -> Bools:
    """Tell for each image whether its class has a second group, from which a model could still learn it."""
    return np.asarray(groups_per_class(labels, groups)[labels] > 1)


def _members(groups: Ints) -> list[Ints]:
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def assign_folds(labels: Ints, groups: Ints, folds: int) -> Ints:
    """Give each image a fold. Groups go, largest first, to the fold that has least of their classes."""
    share = 1 / np.bincount(labels)[labels]
    filled = np.zeros((folds, labels.max() + 1))
    sizes = np.zeros(folds)
    fold_of = np.empty(len(labels), np.int64)
    for members in sorted(_members(groups), key=len, reverse=True):
        crowding = (filled[:, labels[members]] @ share[members]).round(12)
        fold_of[members] = fold = np.lexsort((sizes, crowding))[0]
        np.add.at(filled[fold], labels[members], share[members])
        sizes[fold] += len(members)
    return fold_of


def draw_per_class(
    labels: Ints, groups: Ints, count: int | Ints, rng: np.random.Generator
) -> tuple[Bools, Bools]:
    """Draw `count` training images a class, and the test images. A group's surplus is in neither."""
    train, test = np.zeros(len(labels), bool), np.ones(len(labels), bool)
    needed = np.full(labels.max() + 1, count)
    members = _members(groups)
    for group in rng.permutation(len(members)):
        for image in members[group]:
            if needed[labels[image]]:
                needed[labels[image]] -= 1
                train[image], test[members[group]] = True, False
    return train, test


def repeated_draws(
    labels: Ints, groups: Ints, count: int, repeats: int, seed: int
) -> list[tuple[Bools, Bools]]:
    """Draw several independent splits."""
    return [draw_per_class(labels, groups, count, np.random.default_rng([seed, i])) for i in range(repeats)]


def balanced_prefix(labels: Ints, groups: Ints, most: int) -> Ints:
    """Pick at most `most` rows, in order: early ones, and as evenly over the classes as those allow.

    Within a class the groups take turns, so that a sample can still be cross-validated.
    """
    turn = _rank_within(groups * (labels.max() + 1) + labels)
    by_turn = np.argsort(turn, kind="stable")
    return np.sort(by_turn[np.argsort(_rank_within(labels[by_turn]), kind="stable")[:most]])


def _rank_within(keys: Ints) -> Ints:
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks
