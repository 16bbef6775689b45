"""How a model did on its own training images, each judged while its group was held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints

WEAKEST = 3  # classes to name


@dataclass(frozen=True)
class Validation:
    """Counts of held-out images, by their true class. With a pool, they are the counts expected in it."""

    tested: Ints  # 0 for a class that cannot be held out
    right: Ints

    @staticmethod
    def of(labels: Ints, held_out: Floats) -> "Validation":
        """Count from held-out probabilities (images, classes), which are NaN for the other images."""
        scored, classes = ~np.isnan(held_out[:, 0]), held_out.shape[1]
        truth, said = labels[scored], held_out[scored].argmax(axis=1)
        return Validation(*(np.bincount(each, minlength=classes) for each in (truth, truth[said == truth])))

    def recalls(self, classes: Sequence[str]) -> dict[str, float]:
        """Give each tested class's share of images that were found."""
        counts = zip(classes, self.right.tolist(), self.tested.tolist(), strict=True)
        return {name: right / tested for name, right, tested in counts if tested}

    def describe(self, classes: Sequence[str]) -> dict[str, Any]:
        """Give the accuracy and the weakest classes, as plain values."""
        recalls = self.recalls(classes)
        weakest = sorted((name for name in recalls if recalls[name] < 1), key=recalls.__getitem__)
        return {
            "images": int(self.tested.sum()),
            "balanced_accuracy": round(sum(recalls.values()) / len(recalls), 4),
            "accuracy": round(float(self.right.sum() / self.tested.sum()), 4),
            "recall": {name: round(recall, 4) for name, recall in recalls.items()},
            "weakest_classes": weakest[:WEAKEST],
            "classes_not_tested": [name for name in classes if name not in recalls],
        }
