"""The first stage: hash and decode every image, so that all bad files are known before any learning."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kscm_dask.compute.batching import batches
from kscm_dask.config import Settings
from kscm_dask.diagnostics.copy_hash import copy_hash
from kscm_dask.diagnostics.giveaways import is_grey
from kscm_dask.errors import ImageError, KSCMError, for_the_caller
from kscm_dask.images.decode import ImageInfo, survey
from kscm_dask.images.framing import Framing, first_framing
from kscm_dask.images.memory import OutOfMemoryError
from kscm_dask.images.resize import shown
from kscm_dask.pipeline.dataset import Dataset, as_hashes
from kscm_dask.pipeline.images import ImageRef, Unreadable, spreading, witnesses
from kscm_dask.runtime.preflight import check_workers
from kscm_dask.runtime.runtime import Runtime, work_key
from kscm_dask.text import counted
from kscm_storage.records import fingerprint
from kscm_storage.summaries import LINES, FileFaults
from kscm_storage.workspace import Workspace

log = logging.getLogger("kscm")


@dataclass(frozen=True)
class _Checked:
    key: str
    info: ImageInfo | None = None
    pixel_hash: str = ""
    copy_hash: bytes = b""
    error: str = ""
    is_final: bool = True  # unless the error may pass


def _check(image: ImageRef, framing: Framing) -> _Checked:
    try:
        image = image.but(content=image.data())
        info = survey(image.data(), framing.reading)
        if framing.reading.spans is None and not info.spans:
            # Later stages will read it as grey or RGB, and so find this frame in the cache.
            framing = replace(framing, reading=replace(framing.reading, spans=()))
        pixels = image.frame(framing).pixels
    except ImageError as error:
        return _Checked(image.key, error=str(error), is_final=not isinstance(error, OutOfMemoryError))
    return _Checked(
        image.key,
        replace(info, is_grey=is_grey(shown(pixels))),
        fingerprint(pixels),
        copy_hash(pixels).tobytes(),
    )


def _check_batch(batch: list[ImageRef], framing: Framing, workspace: Workspace) -> list[_Checked]:
    hashed = [image.hashed() for image in batch]
    return workspace.once(
        "check-images",
        work_key(hashed, framing),
        list[_Checked],
        lambda: [_check(image, framing) for image in hashed],
        lambda found: all(each.is_final for each in found),
    )


def _check_all(runtime: Runtime, images: Sequence[ImageRef], framing: Framing) -> list[_Checked]:
    with spreading(runtime, images):
        jobs = batches(images, least=4)
        results = runtime.map("check-images", _check_batch, jobs, framing, runtime.workspace)
    return [each for batch in results for each in batch]


def check_images(
    runtime: Runtime, data: Dataset, settings: Settings, framing: Framing | None = None
) -> tuple[Dataset, list[Unreadable]]:
    """Split a set into its readable images, in the order given, and the others.

    An image deeper than 8 bits must also fit the scale of the `framing`, or else that of the set.
    """
    check_workers(runtime, partial(witnesses, data.images))
    found = _check_all(runtime, data.images, framing.unscaled() if framing else first_framing(settings))
    if deep := [row for row, each in enumerate(found) if each.info and (each.info.kind or each.info.spans)]:
        framing = framing or _readable_part(data, found).framing(settings)
        if framing.reading.spans:  # a grey or RGB image among them is an error too
            deep = [row for row, each in enumerate(found) if each.info]
        rescaled = _check_all(runtime, [data.images[row] for row in deep], framing)
        for row, again in zip(deep, rescaled, strict=True):
            found[row] = again if again.error else found[row]
    failed = ((image, each) for image, each in zip(data.images, found, strict=True) if each.error)
    unreadable = [Unreadable(image.source.name, for_the_caller(each.error)) for image, each in failed]
    return _readable_part(data, found), unreadable


def _readable_part(data: Dataset, found: list[_Checked]) -> Dataset:
    data, found = (
        data.take(np.array([not each.error for each in found], bool)),
        [f for f in found if not f.error],
    )
    pairs = zip(data.images, found, strict=True)
    return replace(
        data,
        images=[image.but(key=each.key, pixel_hash=each.pixel_hash) for image, each in pairs],
        infos=[each.info for each in found if each.info],
        copy_hashes=as_hashes(each.copy_hash for each in found),
    )


def faults_of(unreadable: Iterable[Unreadable]) -> FileFaults:
    """Sort unreadable images by the kind of their fault."""
    return FileFaults((each.path, each.reason) for each in unreadable)


def report_unreadable(unreadable: Sequence[Unreadable], skip: bool) -> None:
    """Stop with one message about all unreadable images, or only warn of them."""
    if faults := faults_of(unreadable):
        in_full = "kscm audit lists them all" * (len(faults) > LINES)
        if not skip:
            remedy = "Mend them, or pass `skip_unreadable`" + f"; {in_full}" * bool(in_full)
            raise KSCMError(faults.message(f"cannot read {len(faults):,} of the images", remedy))
        log.warning("%s", faults.message(f"skipping {counted(len(faults), 'unreadable image')}", in_full))


def readable(
    runtime: Runtime, data: Dataset, settings: Settings, skip: bool, framing: Framing | None = None
) -> Dataset:
    """Check a set, of which every image must be readable unless we may `skip` some."""
    checked, unreadable = runtime.repair_and_retry(partial(check_images, runtime, data, settings, framing))
    report_unreadable(unreadable, skip)
    if not checked.images:
        raise KSCMError("there are no images to read")
    if lost := set(data.classes()) - set(checked.classes()):
        raise KSCMError(f"no image of the class {min(lost)!r} can be read")
    return checked
