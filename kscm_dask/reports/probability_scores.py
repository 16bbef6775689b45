"""The figures of an evaluation that need every class's probability: those of groups, and of two classes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.diagnostics import metrics
from kscm_dask.pipeline.testing import Tested


def probability_scores(splits: Sequence[Tested], classes: Sequence[str]) -> dict[str, Any]:
    """Give `by_group` if test images have groups, and the figures of two classes if there are two."""
    index = {name: label for label, name in enumerate(classes)}
    truth = np.array([index[each.truth] for split in splits for each in split.outcomes])
    chances = np.concatenate([_probabilities(split, index) for split in splits])
    groups = [(at, each.image.source.group) for at, split in enumerate(splits) for each in split.outcomes]
    members = defaultdict(list)
    for row, (split, group) in enumerate(groups):
        if group is not None:
            members[split, group, truth[row]].append(row)
    found = _of_two_classes(truth, chances, classes)
    if members:
        wanted = np.array([label for *_, label in members])
        means = np.array([chances[rows].mean(axis=0) for rows in members.values()])
        right, parts = means.argmax(axis=1) == wanted, Counter(key[:2] for key in members)
        found["by_group"] = {
            "groups": len({group for _, group in parts}),
            "mixed_groups": len({group for (_, group), count in parts.items() if count > 1}),
            "predictions": len(wanted),
            "balanced_accuracy": metrics.balanced_accuracy(wanted, right),
            "accuracy": float(right.mean()),
            **_of_two_classes(wanted, means, classes),
        }
    return found


def _probabilities(split: Tested, index: dict[str, int]) -> Floats:
    """Give one split's probabilities a column for every class, as its model may lack some."""
    chances = np.zeros((len(split.outcomes), len(index)))
    chances[:, [index[name] for name in split.classes]] = [each.probabilities for each in split.outcomes]
    return chances


def _of_two_classes(truth: Ints, chances: Floats, classes: Sequence[str]) -> dict[str, Any]:
    """Score the second class as the positive one, provided that there are two and both were tested."""
    if len(classes) != 2 or len(np.unique(truth)) != 2:
        return {}
    positive, said = truth == 1, chances.argmax(axis=1) == 1
    return {
        "positive_class": classes[1],
        "roc_auc": metrics.roc_auc(positive, chances[:, 1]),
        "sensitivity": float(said[positive].mean()),
        "specificity": float(1 - said[~positive].mean()),
    }
