"""Naming each part of each image."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kscm_dask.api import inputs
from kscm_dask.api.annotation_folder import AnnotationFolder, from_common_folder
from kscm_dask.api.applying import applying, refuse_unreadable
from kscm_dask.api.models import LoadedModel, Place, open_model
from kscm_dask.api.request import Request
from kscm_dask.compute.batching import batched
from kscm_dask.errors import KSCMError, for_the_caller
from kscm_dask.model.model import Model
from kscm_dask.pipeline.annotate import annotating
from kscm_dask.pipeline.apply import apply
from kscm_dask.pipeline.images import ImageRef, Unreadable
from kscm_dask.reports.annotation import Annotation
from kscm_dask.runtime.runtime import Runtime
from kscm_storage.masks import read_keywords

HELD = 256  # annotations that wait to be written

Names = Place | Sequence[str] | None


@dataclass(frozen=True)
class Written:
    """What `write_annotations` did."""

    output: str
    images: int
    keywords: tuple[str, ...]
    errors: list[Unreadable]
    names_file: str | None  # in which the user may name the regions of a model that has no keywords

    def to_dict(self) -> dict[str, Any]:
        errors = [{"path": each.path, "error": each.reason} for each in self.errors]
        return {
            "output": self.output,
            "images": self.images,
            "keywords": list(self.keywords),
            "errors": errors,
        }


def _names(model: Model, keywords: Names) -> tuple[str, ...]:
    """Name each index: as the caller does, else by the model's keyword, else as a numbered region."""
    if model.keywords is None:
        names = tuple(f"region {index}" for index in range(model.classifier.region_count()))
    else:
        names = model.keywords.names
    given = read_keywords(os.fspath(keywords)) if isinstance(keywords, str | os.PathLike) else keywords or ()
    if len(given) > len(names):
        raise KSCMError(f"{keywords} names {len(given)} indices, and the model has only {len(names)}")
    return (*(new or old for new, old in zip(given, names, strict=False)), *names[len(given) :])


def _annotations(
    runtime: Runtime, loaded: LoadedModel, images: Iterable[ImageRef], names: tuple[str, ...]
) -> Iterator[Annotation | Unreadable]:
    model = loaded.model
    for each in apply(runtime, model, loaded.external, images, annotating(model, hashes=True)):
        yield (
            each.result
            if isinstance(each.result, Unreadable)
            else Annotation(model, each.image, each.result, names)
        )


def _folder(output: Place, X: Any, model: Model, names: tuple[str, ...]) -> AnnotationFolder:
    return AnnotationFolder(os.fspath(output), inputs.typed_places(X), names, model.keywords is None)


def _placed(images: Iterable[ImageRef], X: Any) -> list[ImageRef]:
    """Settle each image's path below the output folder. In a sequence, every image is named by itself."""
    listed = list(images)
    named = [image.source.name for image in listed] if inputs.is_sequence(X) else inputs.typed_places(X)
    return from_common_folder(listed, named)


def _write(
    runtime: Runtime, folder: AnnotationFolder, annotations: Iterable[Annotation | Unreadable]
) -> Written:
    def write(job: tuple[Annotation | Unreadable, str]) -> Unreadable | None:
        found, stem = job
        if isinstance(found, Unreadable):
            return found
        try:
            folder.write(found, stem)
        except KSCMError as error:
            return Unreadable(found.path, str(error))
        return None

    errors, count = list[Unreadable](), 0
    for group in batched(annotations, HELD):
        jobs = [(each, folder.claim(each.image) if isinstance(each, Annotation) else "") for each in group]
        failed = [each for each in runtime.map_on_driver(write, jobs) if each is not None]
        errors += [Unreadable(each.path, for_the_caller(each.reason)) for each in failed]
        count += len(jobs) - len(failed)
    names_file = folder.write_sheets() if folder.has_regions and count else None
    return Written(folder.typed, count, tuple(folder.names), errors, names_file)


def annotate(
    model: Place | LoadedModel, X: Any, keywords: Names = None, output: Place | None = None, **options: Any
) -> list[Annotation]:
    """Annotate images, all of which must be readable. `keywords` names the model's regions or keywords."""
    request = Request(options)
    loaded = open_model(model, request)
    names = _names(loaded.model, keywords)
    folder = None if output is None else _folder(output, X, loaded.model, names)
    with applying(X, request) as (runtime, images):
        found = list(_annotations(runtime, loaded, _placed(images, X), names))
        refuse_unreadable(_write(runtime, folder, found).errors if folder else found)
    return [each for each in found if isinstance(each, Annotation)]


def write_annotations(
    model: Place | LoadedModel, X: Any, output: Place, keywords: Names = None, **options: Any
) -> Written:
    """Annotate any number of images into a folder: an index PNG, an overlay and JSON for each."""
    request = Request(options)
    loaded = open_model(model, request)
    names = _names(loaded.model, keywords)
    folder = _folder(output, X, loaded.model, names)
    with applying(X, request) as (runtime, images):
        return _write(runtime, folder, _annotations(runtime, loaded, _placed(images, X), names))
