"""Dividing images so that classes stay in proportion and no group is cut."""

from collections.abc import Hashable, Sequence

import numpy as np

from kscm_dask.compute.arrays import Bools, Ints


def join_groups(*keys: Sequence[Hashable | None]) -> Ints:
    """Number the groups by first appearance. Images that share any key but None are in one group."""
    parent = list(range(len(keys[0])))

    def root(image: int) -> int:
        while parent[image] != image:
            parent[image] = parent[parent[image]]
            image = parent[image]
        return image

    for key in keys:
        first: dict[Hashable, int] = {}
        for image, value in enumerate(key):
            if value is not None:
                low, high = sorted((root(first.setdefault(value, image)), root(image)))
                parent[high] = low
    return np.unique([root(image) for image in range(len(parent))], return_inverse=True)[1]


def _members(groups: Ints) -> list[Ints]:
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


def assign_folds(labels: Ints, groups: Ints, folds: int) -> Ints:
    """Each image's fold. Groups go, largest first, to the fold that has least of their classes."""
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
    """Training and test masks, with `count` training images a class. The surplus of a group is in neither."""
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
    return [draw_per_class(labels, groups, count, np.random.default_rng([seed, i])) for i in range(repeats)]


def balanced_prefix(labels: Ints, groups: Ints, most: int) -> Ints:
    """At most `most` sorted indices, as evenly over classes as they allow, and early in the order.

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
