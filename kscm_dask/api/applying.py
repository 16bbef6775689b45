"""What the verbs that apply a model share."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, TypeVar

from kscm_dask.api import inputs
from kscm_dask.api.request import Request
from kscm_dask.errors import KSCMError
from kscm_dask.pipeline.apply import Applied
from kscm_dask.pipeline.check import faults_of
from kscm_dask.pipeline.images import ImageRef, Unreadable
from kscm_dask.runtime.runtime import Runtime

T = TypeVar("T")

REMEDY = "Mend them, or leave them out"
FEW = 1000  # images; so few are quicker to do again than to store for resuming


@contextmanager
def applying(X: Any, request: Request) -> Iterator[tuple[Runtime, Iterable[ImageRef]]]:
    """Start a runtime, and give the images of X as a stream."""
    images = inputs.iter_images(X, request)
    first = list(islice(images, FEW + 1))
    if not first and (isinstance(X, inputs.Places) or inputs.is_path(X)):
        raise KSCMError(f"there are no images in {X}")
    with request.session(X, stores=request.is_watched and len(first) > FEW) as runtime:
        yield runtime, chain(first, images)


def refuse_unreadable(results: Iterable[object]) -> None:
    """Raise one error for all results that stand for an unreadable image."""
    if faults := faults_of(each for each in results if isinstance(each, Unreadable)):
        raise faults.error("images", REMEDY)


def describe_failures(entries: Iterable[Mapping[str, Any]]) -> str | None:
    """Make one message of the entries, each with a `path`, that have an `error`. None if there is none."""
    faults = faults_of(Unreadable(each["path"], each["error"]) for each in entries if each["error"])
    return str(faults.error("images", REMEDY)) if faults else None


def all_results(applied: Iterable[Applied[T]]) -> list[T]:
    """Collect the results for an array, which has no place for an error: any unreadable image fails."""
    results = [each.result for each in applied]
    refuse_unreadable(results)
    return [result for result in results if not isinstance(result, Unreadable)]
