"""The first stage: hash and decode every image, so that all bad files are known before any learning."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Ints
from kscm_dask.config import Settings
from kscm_dask.errors import ImageError, KSCMError
from kscm_dask.images.decode import ImageInfo, survey
from kscm_dask.images.framing import Framing, first_framing, fit_framing
from kscm_dask.learn import splits
from kscm_dask.model.records import Catalogue
from kscm_dask.pipeline.images import Image, batches
from kscm_dask.runtime.preflight import check_workers
from kscm_dask.runtime.runtime import Runtime, ensure
from kscm_storage.file_names import printable
from kscm_storage.records import fingerprint
from kscm_storage.workspace import Workspace

log = logging.getLogger("kscm")


@dataclass(frozen=True)
class Checked:
    key: str
    look: str
    survey: ImageInfo | None
    error: str = ""


@dataclass(frozen=True)
class Pool:
    """Readable images. After `in_content_order`, nothing depends on their names or the input's order."""

    images: list[Image]
    surveys: list[ImageInfo]

    def take(self, rows: Ints | Bools) -> "Pool":
        kept = np.arange(len(self.images))[rows]
        return Pool([self.images[i] for i in kept], [self.surveys[i] for i in kept])

    def in_content_order(self, seed: int) -> "Pool":
        keys = [
            content_rank(image.look, image.source.label, image.source.group, seed) for image in self.images
        ]
        return self.take(np.array(sorted(range(len(keys)), key=keys.__getitem__)))

    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({image.source.label for image in self.images if image.source.label is not None}))

    def labels(self, classes: Sequence[str]) -> Ints:
        index: dict[str | None, int] = {name: i for i, name in enumerate(classes)}
        return np.array([index[image.source.label] for image in self.images if classes], np.int64)

    def groups(self) -> Ints:
        """The user's groups, joined wherever they hold copies of one picture."""
        return splits.join_groups([i.source.group for i in self.images], [i.look for i in self.images])

    def framing(self, settings: Settings) -> Framing:
        return fit_framing(settings, self.surveys)

    def catalogue(self, classes: Sequence[str]) -> Catalogue:
        sources = [image.source for image in self.images]
        return Catalogue(
            tuple(source.name for source in sources),
            tuple(printable(source.url) for source in sources),
            tuple(image.look for image in self.images),
            tuple(source.group for source in sources),
            self.labels(classes),
        )


def content_rank(look: str, label: str | None, group: str | None, seed: int) -> tuple[str, str, str]:
    """A shuffle that the seed and the pixels alone decide, so any prefix is a random sample."""
    return fingerprint(seed, look), label or "", group or ""


def _check(image: Image, framing: Framing) -> Checked:
    try:
        image = image.but(content=image.data())
        return Checked(
            image.key, fingerprint(image.frame(framing).pixels), survey(image.data(), framing.reading)
        )
    except ImageError as error:
        return Checked(image.key, "", None, str(error))


def _check_batch(batch: list[Image], framing: Framing, workspace: Workspace | None) -> tuple[Checked, ...]:
    hashed = [image.hashed() for image in batch]

    def check() -> tuple[Checked, ...]:
        return tuple(_check(image, framing) for image in hashed)

    return ensure(workspace, "check-images", tuple[Checked, ...], check, hashed, framing).read()


def _check_all(runtime: Runtime, images: Sequence[Image], framing: Framing) -> list[Checked]:
    results = runtime.map("check-images", _check_batch, batches(images), framing, runtime.workspace)
    return [each for batch in results for each in batch]


def inspect(
    runtime: Runtime, images: Sequence[Image], settings: Settings, framing: Framing | None = None
) -> tuple[Pool, list[tuple[str, str]]]:
    """The readable images in the order given, and the name and cause of each other one.

    An image deeper than 8 bits must also fit the scale of the `framing`, or else that of the set.
    """
    check_workers(runtime, images)
    found = _check_all(runtime, images, first_framing(settings))
    if deep := [row for row, each in enumerate(found) if each.survey and each.survey.kind]:
        framing = framing or fit_framing(settings, [each.survey for each in found if each.survey])
        for row, again in zip(deep, _check_all(runtime, [images[row] for row in deep], framing), strict=True):
            found[row] = again if again.error else found[row]
    pool, unreadable = Pool([], []), []
    for image, checked in zip(images, found, strict=True):
        if checked.survey is None:
            unreadable.append((image.source.name, checked.error))
        else:
            pool.images.append(image.but(key=checked.key, look=checked.look))
            pool.surveys.append(checked.survey)
    return pool, unreadable


def report_unreadable(unreadable: Sequence[tuple[str, str]], skip: bool) -> None:
    if unreadable:
        listed = "".join(f"\n  {name}: {cause}" for name, cause in unreadable)
        if not skip:
            raise KSCMError(
                f"cannot read {len(unreadable)} of the images:{listed}\nMend them, or pass --skip-unreadable"
            )
        log.warning("skipping %d unreadable images:%s", len(unreadable), listed)


def readable(
    runtime: Runtime,
    images: Sequence[Image],
    settings: Settings,
    skip_unreadable: bool,
    framing: Framing | None = None,
) -> Pool:
    pool, unreadable = inspect(runtime, images, settings, framing)
    report_unreadable(unreadable, skip_unreadable)
    if not pool.images:
        raise KSCMError("there are no images to read")
    if lost := {image.source.label for image in images} - {image.source.label for image in pool.images}:
        raise KSCMError(f"no image of the class {min(map(str, lost))!r} can be read")
    return pool


def copies(catalogue: Catalogue) -> list[list[int]]:
    """The sets of rows that hold one and the same picture."""
    rows = defaultdict(list)
    for row, look in enumerate(catalogue.looks):
        rows[look].append(row)
    return [same for same in rows.values() if len(same) > 1]


def warn_of_conflicts(catalogue: Catalogue, classes: Sequence[str]) -> None:
    for same in copies(catalogue):
        if len(set(catalogue.labels[same])) > 1:
            listed = ", ".join(f"{catalogue.names[row]} ({classes[catalogue.labels[row]]})" for row in same)
            log.warning("one picture has several labels: %s", listed)


def warn_of_chance(names: Sequence[str | None], labels: Ints, held_out: Floats) -> None:
    """`names` has each image's class, and `held_out` its probabilities, or NaN."""
    scored = ~np.isnan(held_out[:, 0])
    right = np.bincount(labels[scored], held_out[scored].argmax(axis=1) == labels[scored])
    recall = right / np.maximum(np.bincount(labels[scored]), 1)
    name_of = dict(zip(labels.tolist(), names, strict=True))
    if weak := [str(name_of[label]) for label in np.flatnonzero(recall <= 1 / held_out.shape[1]).tolist()]:
        listed = ", ".join(weak[:5]) + (f" and {len(weak) - 5} more" if len(weak) > 5 else "")
        log.warning(
            "held-out training images of these classes were found no more often than by chance: %s", listed
        )


def check_classes(
    classes: Sequence[str], labels: Ints, groups: Ints, least: int, least_classes: int = 2
) -> None:
    """Each class needs `least` groups, so that some can be held out."""
    if len(classes) < least_classes:
        raise KSCMError(f"there is only the class {classes[0]!r}; a classifier needs at least 2")
    distinct = np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0], minlength=len(classes))
    images = np.bincount(labels, minlength=len(classes))
    short = [
        f"the class {name!r} has {count} image{'s' * (count != 1)}"
        + (f", in {found} group{'s' * int(found != 1)} or sets of copies" if found < count else "")
        for name, found, count in zip(classes, distinct, images.tolist(), strict=True)
        if found < least
    ]
    if short:
        raise KSCMError(
            f"{'; '.join(short)}. Each class needs at least {least}, so that some can be held out"
        )
