"""The page of `kscm evaluate`. Its size is bounded, whatever the numbers of classes and predictions."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from kscm_dask.compute.arrays import Ints
from kscm_dask.model.model import Model
from kscm_dask.pipeline.testing import Outcome
from kscm_dask.reports.evaluation import Evaluation
from kscm_dask.reports.insight import support_images
from kscm_dask.reports.keyword_scores import comparisons
from kscm_dask.reports.pages import render
from kscm_dask.reports.plots import calibration_plot
from kscm_dask.reports.thumbnails import Album, Card

MATRIX_CLASSES = 30
MATRIX_PICTURES = 900  # about one for every cell of a full matrix
CELL_PICTURES = 24
MISTAKES = 24
SUPPORT_PICTURES = 400
CLASS_SUPPORTS = 8
OTHERS = -1  # the column of the classes that the matrix has no room for


@dataclass(frozen=True)
class Cell:
    truth: str
    predicted: str | None  # None for the other classes
    count: int
    share: float  # of its row
    cards: list[Card]


def evaluation_page(evaluation: Evaluation) -> str:
    """Make the page."""
    model = evaluation.model
    summary, album = evaluation.to_dict(), Album(model.framing)
    truth, predicted, confidence = evaluation.arrays
    confusion = np.array(summary["confusion"])
    shown = _most_confused(confusion)
    surest_first = np.argsort(-confidence, kind="stable")
    wrong = [evaluation.outcomes[i] for i in surest_first if truth[i] != predicted[i]]
    values = {
        "summary": summary,
        "class_rows": _class_rows(summary, confusion),
        "matrix_classes": [summary["classes"][i] for i in shown],
        "matrix": _matrix(album, evaluation, surest_first, shown),
        "mistake_count": len(wrong),
        "mistakes": _cards(album, wrong, MISTAKES),
        "calibration": calibration_plot(confidence, truth == predicted),
        "contributions": evaluation.contributions,
        "supports": _supports(album, model),
        "comparisons": comparisons(evaluation.splits, model.framing),
        "about": model.describe(),
    }
    album.read_pictures(evaluation.n_jobs)
    return render("evaluation.html", **values)


def _most_confused(confusion: Ints) -> list[int]:
    """Pick the classes with the largest confusions. Two that are confused tend to come together."""
    errors = confusion + confusion.T
    np.fill_diagonal(errors, 0)
    return sorted(np.argsort(-errors.max(axis=1), kind="stable")[:MATRIX_CLASSES].tolist())


def _class_rows(summary: dict[str, Any], confusion: Ints) -> list[dict[str, Any]]:
    """List the classes, the weakest first."""
    rows, classes = [], summary["classes"]
    for i, name in enumerate(classes):
        if name in summary["per_class"]:
            errors = confusion[i] * (np.arange(len(classes)) != i)
            said = confusion[:, i].sum()
            more = {
                "name": name,
                "precision": confusion[i, i] / said if said else None,
                "taken_for": f"{classes[errors.argmax()]} ({errors.max()})" if errors.any() else "",
            }
            rows.append(summary["per_class"][name] | more)
    return sorted(rows, key=lambda row: row["recall"])


def _matrix(album: Album, evaluation: Evaluation, order: Ints, shown: list[int]) -> list[list[Cell]]:
    classes, (truth, predicted, _) = evaluation.classes, evaluation.arrays
    columns = np.where(np.isin(predicted, shown), predicted, OTHERS)
    members: dict[tuple[int, int], list[Outcome]] = defaultdict(list)
    for i in order[np.isin(truth[order], shown)]:
        members[truth[i], columns[i]].append(evaluation.outcomes[i])
    sizes, totals = [len(each) for each in members.values()], np.bincount(truth, minlength=len(classes))
    room = max(
        (n for n in range(1, CELL_PICTURES + 1) if np.minimum(sizes, n).sum() <= MATRIX_PICTURES), default=1
    )

    def cell(row: int, column: int) -> Cell:
        own, name = members[row, column], None if column == OTHERS else classes[column]
        return Cell(classes[row], name, len(own), len(own) / max(1, totals[row]), _cards(album, own, room))

    return [[cell(row, column) for column in shown + [OTHERS] * (len(shown) < len(classes))] for row in shown]


def _cards(album: Album, outcomes: list[Outcome], most: int) -> list[Card]:
    """Show some outcomes. An image that was tested in several splits is shown once."""
    cards: dict[str, Card] = {}
    for each in outcomes:
        source, wrong = each.image.source, each.truth != each.predicted
        if len(cards) < most and source.name not in cards:
            said = f"taken for {each.predicted}" if wrong else "right"
            cards[source.name] = album.card(each.image, each.truth, f"{said}, {each.probability:.0%}", wrong)
    return list(cards.values())


def _supports(album: Album, model: Model) -> list[tuple[str, int, list[Card]]]:
    found = list(support_images(model).items())[:SUPPORT_PICTURES]
    most = min(CLASS_SUPPORTS, SUPPORT_PICTURES // max(1, len(found)))
    return [(name, len(rows), [album.stored(model, row) for row in rows[:most]]) for name, rows in found]
