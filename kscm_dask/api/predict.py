"""Classifying images, and placing them in the model's space."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TextIO

import numpy as np

from kscm_dask.api.applying import all_results, applying
from kscm_dask.api.inputs import Places, labelled
from kscm_dask.api.models import LoadedModel, Place, open_model, with_shared_labels
from kscm_dask.api.request import Request
from kscm_dask.compute.arrays import Bools, Floats
from kscm_dask.diagnostics.drift import Drift
from kscm_dask.errors import KSCMError, SettingsError
from kscm_dask.pipeline.apply import LOCATING, Applied, Prediction, apply, predicting
from kscm_dask.pipeline.images import Unreadable
from kscm_dask.text import csv_path, csv_text
from kscm_storage import locations, outputs

COLUMNS = ("path", "label", "probability", "novelty", "error")
UNKNOWN = "unknown"


class Row(NamedTuple):
    """The answer for one image. An unreadable one has only a path and an error."""

    path: str
    label: str | None = None
    probability: float | None = None
    novelty: float | None = None
    error: str | None = None
    probabilities: Floats | None = None  # in the order of the model's classes
    rejected: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Give the columns of the command line's table, rounded."""
        values = (round(value, 4) if isinstance(value, float) else value for value in self)
        return dict(zip(COLUMNS, values, strict=False))


def _predictions(loaded: LoadedModel, X: Any, request: Request) -> Iterator[Applied[Prediction]]:
    if not loaded.model.classes:
        raise KSCMError("a kernel store has no classes to predict; train a model")
    drift = Drift(loaded.model.class_counts())
    with applying(X, request) as (runtime, images):
        for each in apply(runtime, loaded.model, loaded.external, images, predicting(loaded.model)):
            if isinstance(each.result, Prediction):
                drift.add(int(each.result.probabilities.argmax()), each.result.novelty)
            yield each
    drift.warn()


def predict(model: Place | LoadedModel, X: Any, **options: Any) -> list[Prediction]:
    """Classify images, all of which must be readable."""
    request = Request(options)
    return all_results(_predictions(open_model(model, request), X, request))


def predict_rows(model: Place | LoadedModel, X: Any, reject: float = 0.0, **options: Any) -> Iterator[Row]:
    """Classify any number of images, in constant memory and in the order given.

    An image that is too novel is labelled "unknown", as about a share `reject` of the familiar ones are.
    """
    request = Request(options)
    loaded = open_model(model, request)
    classes = loaded.model.classes
    if not 0 <= reject <= 1:
        raise SettingsError(f"`reject` is a share from 0 to 1, not {reject}")
    if reject and UNKNOWN in classes:
        raise SettingsError(
            f"a class is called {UNKNOWN}, so `reject` would be ambiguous; use the novelty column"
        )

    def row(each: Applied[Prediction]) -> Row:
        path, found = each.image.source.name, each.result
        if isinstance(found, Unreadable):
            return Row(path, error=found.reason)
        chances, rejected = found.probabilities, found.is_rejected(reject)
        label = UNKNOWN if rejected else classes[chances.argmax()]
        return Row(path, label, float(chances.max()), found.novelty, None, chances, rejected)

    return map(row, _predictions(loaded, X, request))


def is_right(model: Place | LoadedModel, X: Any, y: Any = None, **options: Any) -> Bools:
    """Tell for each labelled image whether the model finds its class."""
    request = Request(options)
    loaded, data = with_shared_labels(open_model(model, request), *labelled(X, y, None, request))
    found = all_results(_predictions(loaded, data.images, request))
    said = [loaded.model.classes[each.probabilities.argmax()] for each in found]
    return np.array([label == image.source.label for label, image in zip(said, data.images, strict=True)])


def transform(model: Place | LoadedModel, X: Any, **options: Any) -> Floats:
    """Compute vectors whose squared distances are the model's divergences."""
    request = Request(options)
    loaded = open_model(model, request)
    length = loaded.model.gallery("transform").space.edges()[-1]
    with applying(X, request) as (runtime, images):
        points = all_results(apply(runtime, loaded.model, loaded.external, images, LOCATING))
    return np.array(points, np.float32).reshape(-1, length)


@contextmanager
def table_file(output: str, inputs: Places) -> Iterator[TextIO]:
    """Open a file for predictions, which replaces `output` only once the block has ended well."""
    if locations.identity(locations.locate(output)) in [
        locations.identity(locations.locate(i)) for i in inputs.typed
    ]:
        raise SettingsError(f"{output} is an input too; choose another name for the predictions")
    header = ",".join(COLUMNS).encode() + b"\n"
    outputs.check_writable(output, "list of predictions", lambda head: head.startswith(header))
    with outputs.replacing(output) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        yield stream


def write_csv(stream: TextIO, rows: Iterable[Row]) -> None:
    """Write predictions as CSV, in which no cell can run as a formula."""
    writer = csv.DictWriter(stream, COLUMNS, lineterminator="\n")
    for number, row in enumerate(rows):
        if number == 0:  # only now, so that a run that fails at once prints nothing
            writer.writeheader()
        texts = {
            "path": csv_path(row.path),
            "label": csv_text(row.label or ""),
            "error": csv_text(row.error or ""),
        }
        writer.writerow(row.to_dict() | texts)
