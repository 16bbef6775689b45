"""The result of an evaluation."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.diagnostics import metrics
from kscm_dask.model.catalogue import Catalogue
from kscm_dask.model.model import Model
from kscm_dask.pipeline.dataset import Dataset
from kscm_dask.pipeline.testing import Outcome, Tested
from kscm_dask.reports import csv_files
from kscm_dask.reports.evaluation_outline import evaluation_outline
from kscm_dask.reports.insight import Contributions, contributions
from kscm_dask.reports.keyword_scores import keyword_scores
from kscm_dask.reports.outline import Outline
from kscm_dask.reports.probability_scores import probability_scores
from kscm_dask.reports.result import Result
from kscm_dask.runtime.runtime import Runtime

COLUMNS = ("path", "truth", "label", "probability", "group", "split")


def check_rows_target(path: str | os.PathLike[str]) -> None:
    """Refuse a place that holds anything but the rows of an earlier evaluation."""
    csv_files.check_target(os.fspath(path), "table of an evaluation", COLUMNS)


@dataclass(frozen=True, repr=False)
class Evaluation(Result):
    """What `evaluate` measured. In a notebook it shows as a page, with the mistakes' pictures.

    Predictions of all splits are pooled, so a fold that lacks a class does no harm.

    Attributes
    ----------
    protocol : str
        How the images were split.
    balanced_accuracy : float
        The mean recall of the classes.
    accuracy : float
        The share of predictions that are right.

    Examples
    --------
    >>> from kscm_dask import evaluate
    >>> result = evaluate("demo/test", model="demo/model.kscm")
    >>> result.to_dict()["per_class"]["city"]["predictions"]
    12
    >>> list(result.rows()[0])
    ['path', 'truth', 'label', 'probability', 'group', 'split']
    >>> result.save_csv("rows.csv")
    >>> result.save_html("evaluation.html")
    """

    protocol: str
    model: Model  # that of the last split
    splits: list[Tested]
    grouped: Catalogue  # the images that were split, or else the training images
    n_jobs: int | None = None
    sources: tuple[tuple[str, str], ...] = ()  # such as ("Tested on", "photos/test")
    warned: tuple[str, ...] = ()  # the warnings that were logged during the run

    def __repr__(self) -> str:
        if scores := keyword_scores(self.splits):
            return f"<Evaluation: mean IoU {scores['mean_iou']:.1%}; {self.protocol}>"
        return f"<Evaluation: balanced accuracy {self.balanced_accuracy:.1%}; {self.protocol}>"

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """Every prediction, split by split."""
        return [outcome for split in self.splits for outcome in split.outcomes]

    @cached_property
    def classes(self) -> list[str]:
        """The model's classes and the test images', matched by name."""
        return sorted(
            {*self.model.classes, *(name for each in self.outcomes for name in (each.truth, each.predicted))}
        )

    @cached_property
    def arrays(self) -> tuple[Ints, Ints, Floats]:
        """The true and the predicted indices of `classes`, and the probabilities of the predictions."""
        index = {name: label for label, name in enumerate(self.classes)}
        truth = np.array([index[each.truth] for each in self.outcomes])
        predicted = np.array([index[each.predicted] for each in self.outcomes])
        return truth, predicted, np.array([each.probability for each in self.outcomes])

    @cached_property
    def confusion(self) -> Ints:
        """The counts of predictions, with the true classes as rows."""
        return metrics.confusion_matrix(*self.arrays[:2], len(self.classes))

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes."""
        return metrics.balanced_accuracy(self.arrays[0], self.arrays[0] == self.arrays[1])

    @property
    def accuracy(self) -> float:
        """The share of predictions that are right."""
        return float(np.mean(self.arrays[0] == self.arrays[1]))

    @cached_property
    def contributions(self) -> Contributions | None:
        """What each term of the divergence is worth, cross-validated on the last split's training images."""
        return contributions(Runtime(n_jobs=self.n_jobs), self.model)

    def to_dict(self) -> dict[str, Any]:
        """Give the values that `kscm evaluate --json` prints."""
        classes, (truth, predicted, confidence) = self.classes, self.arrays
        right, confusion = truth == predicted, self.confusion
        tested = {name: int(row.sum()) for name, row in zip(classes, confusion, strict=True) if row.any()}
        ends = np.cumsum([len(split.outcomes) for split in self.splits])[:-1]
        return {
            "protocol": self.protocol,
            "grouping": self.grouped.grouping(),
            "balanced_accuracy": self.balanced_accuracy,
            "balanced_accuracy_interval": metrics.balanced_interval(truth, right, self._groups),
            "accuracy": self.accuracy,
            "calibration_error": metrics.calibration_error(confidence, right),
            "predictions": len(truth),
            "splits": list(
                map(metrics.balanced_accuracy, np.split(truth, ends), np.split(right, ends), strict=True)
            ),
            "classes": classes,
            "per_class": {
                name: {"predictions": tested[name], "recall": float(confusion[i, i] / tested[name])}
                for i, name in enumerate(classes)
                if name in tested
            },
            "confusion": confusion.tolist(),
            "classes_not_in_model": [name for name in tested if name not in self.model.classes],
            "classes_not_tested": [name for name in classes if name not in tested],
            "drift": self.splits[-1].drift.to_dict(),
            **probability_scores(self.splits, classes),
            **self._leaks(),
            **self._voters(),
            **keyword_scores(self.splits),
        }

    def outline(self, cues: bool = False) -> Outline:
        """Give what the terminal and the page say. The table of `cues` takes a few seconds more."""
        return evaluation_outline(
            self.to_dict(), self.sources, self.warned, self.contributions if cues else None
        )

    def rows(self) -> list[dict[str, Any]]:
        """List every prediction, as `pandas.DataFrame` takes them.

        Returns
        -------
        list of dict
            Each has the image's `path`, its `truth`, the predicted `label` with its `probability`, the
            image's `group` or None, and the number of the `split`, from 1.
        """
        cells = (
            (
                each.image.source.name,
                each.truth,
                each.predicted,
                each.probability,
                each.image.source.group,
                at,
            )
            for at, split in enumerate(self.splits, 1)
            for each in split.outcomes
        )
        return [dict(zip(COLUMNS, row, strict=True)) for row in cells]

    def save_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the rows, as `kscm evaluate -o` does. Their paths lead to the images from the file's folder.

        Parameters
        ----------
        path : path or URL
            A file that is there already is replaced only if it is such a table.
        """
        check_rows_target(typed := os.fspath(path))
        path_of = csv_files.paths_from(typed)
        rows = (
            row | {"path": path_of(each.image.source), "probability": round(each.probability, 4)}
            for row, each in zip(self.rows(), self.outcomes, strict=True)
        )
        csv_files.save_rows(typed, COLUMNS, rows)

    def to_html(self) -> str:
        """Make the page that `kscm evaluate --report` writes."""
        from kscm_dask.reports.evaluation_page import evaluation_page

        return evaluation_page(self)

    @cached_property
    def _groups(self) -> Ints:
        """For each prediction, the number of its image's group or set of copies."""
        return Dataset.joined([split.data for split in self.splits]).catalogue().split_groups()

    def _leaks(self) -> dict[str, Any]:
        leaks = [{"path": each.image.source.name, "shares": each.leak} for each in self.outcomes if each.leak]
        if not leaks:
            return {"leaks": leaks}
        clean = np.array([each.leak is None for each in self.outcomes])
        truth, right = self.arrays[0][clean], (self.arrays[0] == self.arrays[1])[clean]
        without = {
            "predictions": len(truth),
            "balanced_accuracy": metrics.balanced_accuracy(truth, right) if len(truth) else None,
            "accuracy": float(right.mean()) if len(truth) else None,
        }
        return {"leaks": leaks, "without_leaks": without}

    def _voters(self) -> dict[str, Any]:
        if not (voters := self.model.classifier.voters()):
            return {}
        right = np.array([[vote == each.truth for vote in each.votes] for each in self.outcomes])
        alone = (metrics.balanced_accuracy(self.arrays[0], column) for column in right.T)
        return {"voters": dict(zip(voters, alone, strict=True))}
