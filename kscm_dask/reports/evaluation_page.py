"""The page of `kscm evaluate`. It has a bounded number of pictures, however many classes and predictions."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from kscm_dask.compute.arrays import Ints
from kscm_dask.model.model import Model
from kscm_dask.pipeline.testing import Outcome
from kscm_dask.reports.evaluation import Evaluation
from kscm_dask.reports.insight import support_images
from kscm_dask.reports.keyword_scores import comparisons
from kscm_dask.reports.matrix import rows_and_columns, short_names
from kscm_dask.reports.model_outline import settings_sections
from kscm_dask.reports.pages import render
from kscm_dask.reports.plots import calibration_plot
from kscm_dask.reports.thumbnails import Album, Card

MATRIX_PICTURES = 800
CELL_PICTURES = 24
EXAMPLES = 3  # of the class that an image was taken for
MISTAKES = 24
SUPPORT_PICTURES = 300
CLASS_SUPPORTS = 8
OTHERS = -1  # the column of the classes that the matrix has no room for


@dataclass(frozen=True)
class Cell:
    """The images of one class that got one answer."""

    truth: str
    predicted: str | None  # None for the other classes
    count: int
    share: float  # of its row
    cards: list[Card]


def evaluation_page(evaluation: Evaluation) -> str:
    """Make the page."""
    model, classes, album = evaluation.model, evaluation.classes, Album(evaluation.model.framing)
    truth, predicted, confidence = evaluation.arrays
    rows, columns = rows_and_columns(evaluation.confusion)
    surest_first = np.argsort(-confidence, kind="stable")
    ranked = [evaluation.outcomes[i] for i in surest_first]
    mistakes = _distinct([each for each in ranked if each.truth != each.predicted], MISTAKES)
    examples = cache(partial(_examples, album, model, ranked))
    matrix = _matrix(album, evaluation, surest_first, rows, columns)
    confused = [
        cell.predicted for row in matrix for cell in row if cell.cards and cell.truth != cell.predicted
    ]
    names = [classes[column] for column in columns]
    values = {
        "outline": evaluation.outline(cues=True),
        "several_splits": len(evaluation.splits) > 1,
        "class_count": len(classes),
        "headers": dict(zip(names, short_names(names), strict=True)),
        "matrix": matrix,
        "digits": len(str(evaluation.confusion.max())),
        "mistakes": [(_card(album, each), each.predicted) for each in mistakes],
        "examples": {
            name: examples(name) for name in [*confused, *(each.predicted for each in mistakes)] if name
        },
        "calibration": calibration_plot(confidence, truth == predicted),
        "supports": _supports(album, model),
        "comparisons": comparisons(evaluation.splits, model.framing),
        "settings": settings_sections(model.describe()),
    }
    album.read_pictures(evaluation.n_jobs)
    return render("evaluation.html", **values)


def _matrix(
    album: Album, evaluation: Evaluation, order: Ints, rows: list[int], columns: list[int]
) -> list[list[Cell]]:
    classes, (truth, predicted, _) = evaluation.classes, evaluation.arrays
    column_of = np.where(np.isin(predicted, columns), predicted, OTHERS)
    members: dict[tuple[int, int], list[Outcome]] = defaultdict(list)
    for i in order[np.isin(truth[order], rows)]:
        members[truth[i], column_of[i]].append(evaluation.outcomes[i])
    # Every cell gets a picture before any gets a second, and the larger cells come first.
    sizes = {at: len(own) for at, own in members.items()}
    turns = [(turn, -size, at) for at, size in sizes.items() for turn in range(min(size, CELL_PICTURES))]
    room = {at: turn + 1 for turn, _, at in sorted(turns)[:MATRIX_PICTURES]}
    totals = evaluation.confusion.sum(axis=1)

    def cell(row: int, column: int) -> Cell:
        own, name = members[row, column], None if column == OTHERS else classes[column]
        cards = [_card(album, each) for each in _distinct(own, room.get((row, column), 0))]
        return Cell(classes[row], name, len(own), len(own) / totals[row], cards)

    shown = columns + [OTHERS] * (len(columns) < len(classes))
    return [[cell(row, column) for column in shown] for row in rows]


def _distinct(outcomes: list[Outcome], most: int) -> list[Outcome]:
    """Take the first outcomes. An image that was tested in several splits is taken once."""
    taken: dict[str, Outcome] = {}
    for each in outcomes:
        if len(taken) == most:
            break
        taken.setdefault(each.image.source.name, each)
    return list(taken.values())


def _card(album: Album, outcome: Outcome) -> Card:
    wrong = outcome.truth != outcome.predicted
    said = f"taken for {outcome.predicted}" if wrong else "right"
    return album.card(outcome.image, outcome.truth, f"{said}, {outcome.probability:.0%}", wrong)


def _examples(album: Album, model: Model, ranked: list[Outcome], name: str) -> list[Card]:
    """Show what a class looks like: its surest test images or, without any right one, training images."""
    right = _distinct([each for each in ranked if each.truth == name == each.predicted], EXAMPLES)
    if right or name not in model.classes:
        return [album.card(each.image, name, "an example", repeated=True) for each in right]
    trained = np.flatnonzero(model.catalogue.labels == model.classes.index(name))[:EXAMPLES]
    return [album.stored(model, row, "an example", repeated=True) for row in trained]


def _supports(album: Album, model: Model) -> list[tuple[str, int, list[Card]]]:
    found = list(support_images(model).items())[:SUPPORT_PICTURES]
    most = min(CLASS_SUPPORTS, SUPPORT_PICTURES // max(1, len(found)))
    return [(name, len(rows), [album.stored(model, row) for row in rows[:most]]) for name, rows in found]
