"""Classifying images, and placing them in the model's space."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from kscm_dask.api.applying import all_results, applying, pointing_to_map
from kscm_dask.api.inputs import iter_images, labelled, typed_places
from kscm_dask.api.models import LoadedModel, Place, open_model, with_shared_labels
from kscm_dask.api.request import Request
from kscm_dask.api.rows import UNKNOWN, Columns, Row
from kscm_dask.api.sorting import SortedFolder
from kscm_dask.compute.arrays import Bools, Floats
from kscm_dask.compute.batching import as_they_come
from kscm_dask.diagnostics.drift import Drift
from kscm_dask.errors import KSCMError, SettingsError
from kscm_dask.pipeline.apply import LOCATING, Applied, Prediction, adding_to, apply, predicting
from kscm_dask.pipeline.images import ImageRef, Unreadable
from kscm_storage.sources import Source
from kscm_storage.summaries import FileFaults

WAITING = 1024  # paths that are read ahead of their answers


def _predictions(loaded: LoadedModel, X: Any, request: Request) -> Iterator[Applied[Prediction]]:
    drift = Drift(loaded.with_classes().model.class_counts(), loaded.model.flaw_limits)
    with applying(X, request) as (runtime, images):
        found = apply(runtime, loaded.model, loaded.external, images, predicting(loaded.model))
        yield from adding_to(drift, pointing_to_map(found, loaded.model))
    drift.warn()


def predict(model: Place | LoadedModel, X: Any, **options: Any) -> list[Prediction]:
    """Classify images, all of which must be readable."""
    request = Request(options)
    return all_results(_predictions(open_model(model, request), X, request))


class Predictor:
    """Classifies any number of images as rows of a table, in the order given, and counts what it has seen.

    Parameters
    ----------
    model
        A model file, or a loaded model.
    reject
        An image that is too novel is labelled "unknown", as about this share of the familiar ones are.
    top, probabilities
        How many of the likeliest classes the `columns` hold, and whether they hold every class's probability.
    sort_into
        A folder that gets a link to each readable image, or a copy, in a subfolder for its label.
    """

    def __init__(
        self,
        model: Place | LoadedModel,
        reject: float = 0.0,
        top: int = 1,
        probabilities: bool = False,
        sort_into: Place | None = None,
        **options: Any,
    ) -> None:
        self.request, self.sort_into = Request(options), sort_into
        self.loaded = open_model(model, self.request).with_classes()
        self.columns = Columns(self.loaded.model.classes, reject, top, probabilities)
        if not 0 <= reject <= 1:
            raise SettingsError(f"`reject` is a share from 0 to 1, not {reject}")
        if reject and UNKNOWN in self.columns.classes:
            raise SettingsError(
                f"a class is called {UNKNOWN}, so `reject` would be ambiguous; use the novelty column"
            )
        self.images, self.rejected, self.faults = 0, 0, FileFaults()

    def rows(self, X: Any) -> Iterator[Row]:
        """Classify the images of X. An unreadable one gets a row with an error."""
        folder = self._folder(typed_places(X), links=True)
        for each in _predictions(self.loaded, X, self.request):
            yield self._record(each, folder)

    def serve(self, lines: Iterable[str]) -> Iterator[Row]:
        """Answer each line, which is one image's path, without waiting for the next. Empty lines are skipped.

        Lines that have piled up are classified together. All slow starting-up is over when this returns.
        """
        folder = self._folder([], links=False)  # a camera may write its next frame into the same file
        model, external = self.loaded.model, self.loaded.external
        list(_predictions(self.loaded, [np.zeros((model.framing.side,) * 2, np.uint8)], self.request))

        def answers() -> Iterator[Row]:
            paths = filter(None, (line.rstrip("\r\n") for line in lines))
            with self.request.session("lines", stores=False) as runtime:
                for ready in as_they_come(map(self._image_at, paths), WAITING):
                    images = [each for each in ready if isinstance(each, ImageRef)]
                    found = apply(runtime, model, external, images, predicting(model))
                    for each in ready:
                        yield self._record(next(found) if isinstance(each, ImageRef) else each, folder)

        return answers()

    def counts(self) -> dict[str, int]:
        """Count the images so far."""
        return {"images": self.images, "unreadable": len(self.faults), "rejected": self.rejected}

    def _image_at(self, path: str) -> ImageRef | Applied[Prediction]:
        """Find one line's image. A path that is refused gets its answer at once, and must not be echoed."""
        try:
            return next(iter_images([path], self.request))
        except KSCMError as error:
            return Applied(ImageRef(Source("", "-", "")), Unreadable("-", str(error)))

    def _folder(self, inputs: list[str], links: bool) -> SortedFolder | None:
        if self.sort_into is None:
            return None
        return SortedFolder(os.fspath(self.sort_into), [*self.columns.classes, UNKNOWN], inputs, links)

    def _record(self, each: Applied[Prediction], folder: SortedFolder | None) -> Row:
        """Make an image's row, count it, and sort the image into its folder."""
        source, found = each.image.source, each.result
        self.images += 1
        if isinstance(found, Unreadable):
            self.faults.add(source.name, found.reason)
            return Row(source, error=found.reason)
        chances, rejected = found.probabilities, found.is_rejected(self.columns.reject)
        best = self.columns.classes[chances.argmax()]
        label, guess = (UNKNOWN, best) if rejected else (best, None)
        self.rejected += rejected
        if folder is not None:
            folder.put(source, label)
        return Row(source, label, float(chances.max()), found.novelty, None, chances, guess)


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
