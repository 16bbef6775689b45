"""From a command's options to a runtime on a cluster, with a workspace, and to the inputs that it needs."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from kscm_cli.progress import progress_bars
from kscm_cli.settings import settings_from
from kscm_dask.errors import KSCMError
from kscm_dask.features.outside import Outside
from kscm_dask.images.decode import Reading
from kscm_dask.model.records import Model
from kscm_dask.pipeline.images import Image
from kscm_dask.pipeline.stored import outside_of, read_model
from kscm_dask.runtime.runtime import Runtime
from kscm_dask.runtime.session import resumable_folder, session
from kscm_storage.records import digest
from kscm_storage.sources import iter_inputs, list_labelled

log = logging.getLogger("kscm")
FEW = 1000  # applying a model to this many images takes less time than starting a cluster saves


@contextmanager
def running(values: dict[str, Any], inputs: Sequence[str], cluster: bool = True) -> Iterator[Runtime]:
    """Without --work, the workspace is named after the `inputs` and kept only if the command fails."""
    scheduler, workers, work = values.get("scheduler"), values.get("workers"), values.get("work")
    with ExitStack() as stack:
        if cluster or scheduler:
            from kscm_dask.runtime.cluster import connect

            log.info("dashboard: %s", stack.enter_context(connect(scheduler, workers)).dashboard_link)
            if work is None:
                work = stack.enter_context(
                    resumable_folder(digest(os.fsencode("\0".join([str(Path.cwd()), *inputs]))))
                )
        yield stack.enter_context(session(work, False, stack.enter_context(progress_bars()), workers))


@contextmanager
def applying(values: dict[str, Any], inputs: Sequence[str]) -> Iterator[tuple[Runtime, Iterable[Image]]]:
    """The inputs' images as a stream, with a cluster only if they are many."""
    ignored: list[str] = []
    images = map(Image, iter_inputs(inputs, ignored))
    first = list(islice(images, FEW + 1))
    if not first:
        raise KSCMError(f"there are no images in {', '.join(inputs)}")
    with running(values, inputs, cluster=len(first) > FEW) as runtime:
        yield runtime, chain(first, images)
    _count_ignored(ignored)


def labelled_images(data: Sequence[str]) -> list[Image]:
    listing = list_labelled(data)
    _count_ignored(listing.ignored)
    return [Image(source) for source in listing.sources]


def input_images(inputs: Sequence[str]) -> list[Image]:
    ignored: list[str] = []
    images = [Image(replace(source, label=None)) for source in iter_inputs(inputs, ignored)]
    _count_ignored(ignored)
    return images


def _count_ignored(names: list[str]) -> None:
    if names:
        log.info("ignored %d files or folders that hold no class's images, such as %s", len(names), names[0])


def open_model(typed: str, values: dict[str, Any]) -> tuple[Model, Outside]:
    """The model's own way of reading files holds, unless the options name other bands or another limit."""
    model = read_model(typed)
    if changed := [name for name in ("bands", "max_megapixels") if name in values]:
        given = settings_from({name: values[name] for name in changed})
        settings = replace(model.settings, **{name: getattr(given, name) for name in changed})
        reading = Reading(settings.bands, settings.max_megapixels, model.framing.reading.ranges)
        model = replace(model, settings=settings, framing=replace(model.framing, reading=reading))
    return model, outside_of(model, (), values.get("backbone"), values.get("device", "cpu"))
