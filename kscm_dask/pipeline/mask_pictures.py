"""Masks that are pictures or arrays."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import KSCMError
from kscm_dask.images.mask_legend import UNKNOWN, Codes, Legend, Vocabulary, decide_legend
from kscm_dask.images.masks import (
    HIDDEN,
    UNLABELLED,
    Contents,
    MaskImage,
    Size,
    array_mask,
    colour_of,
    open_mask,
    spell,
)
from kscm_dask.pipeline.mask_sets import MaskRef, faults_error, read_each
from kscm_storage.locations import read_bytes
from kscm_storage.summaries import few

log = logging.getLogger("kscm")

_FIRST_SAMPLE = 16
_ENOUGH = 1000  # masks that must agree on a reading which one more could overturn

Part = str | bytes | NDArray[Any] | MaskImage


class Picture(NamedTuple):
    """One image's mask: an array, or the URL of each file that holds a part of it."""

    name: str
    parts: tuple[Part, ...]


def picture_masks(
    pictures: Sequence[Picture], words: Vocabulary, must_teach: bool
) -> tuple[list[MaskRef], Codes]:
    """Decide how the pictures are read, from as few of them as settle it.

    With `must_teach`, it is an error if they show fewer than two keywords. Returns the masks, and what
    their values and colours stand for.
    """
    legend, seen, faults = _sample(pictures, words, must_teach)
    if not seen:
        raise faults_error(dict(sorted(faults.items())), "masks")
    taught = _taught(seen, legend, words)
    # Where there is a stray value, that is the likelier cause, and reading names each mask that has one.
    if must_teach and len(taught) < 2 and (legend.by_colour or not _codes_read_as(UNKNOWN, seen, legend)):
        unread = f". Some could not be read: {few(sorted(faults))}" if faults else ""
        raise KSCMError(_one_keyword_message(taught, seen, legend, words) + unread)
    dropped = _codes_read_as(UNLABELLED, seen, legend) - {HIDDEN, *words.unlabelled, *words.colours}
    if legend.by_colour and dropped:
        colours = [f"#{bytes(colour).hex()}" for colour in colour_of(np.array(sorted(dropped))).tolist()]
        log.info("these colours in the masks have no keyword, and count as unlabelled: %s", few(colours))
    return [
        MaskRef(picture.name, partial(_read, picture.parts, legend)) for picture in pictures
    ], words.codes(legend)


def open_part(part: Part, size: Size | None = None) -> MaskImage:
    """Decode a mask from its URL, its file's content or its array."""
    if isinstance(part, MaskImage):
        return part
    if isinstance(part, bytes):
        return open_mask(part, size)
    return open_mask(read_bytes(part), size) if isinstance(part, str) else array_mask(part, size)


def _sample(
    pictures: Sequence[Picture], words: Vocabulary, must_teach: bool
) -> tuple[Legend, list[Contents], dict[str, KSCMError]]:
    """Read ever more pictures, until the legend is sure. Returns it, what they hold, and their faults."""
    order = [pictures[at] for at in np.random.default_rng(0).permutation(len(pictures))]
    seen: dict[str, Contents] = {}
    faults: dict[str, KSCMError] = {}
    done = 0
    while True:
        batch = order[done : _ENOUGH if done < _ENOUGH < 4 * done else max(_FIRST_SAMPLE, 4 * done)]
        done += len(batch)
        for picture, found in zip(batch, read_each(_contents, batch), strict=True):
            if isinstance(found, KSCMError):
                faults[picture.name] = found
            else:
                seen[picture.name] = found[0]
                seen |= {f"{picture.name} (part {at})": each for at, each in enumerate(found[1:], 2)}
        is_enough = done >= min(_ENOUGH, len(order))
        try:
            legend = decide_legend(dict(sorted(seen.items())), words)
        except KSCMError:
            if is_enough:
                raise
            continue  # a rare keyword may complete the set of values
        teaches = not must_teach or len(_taught(seen.values(), legend, words)) > 1
        if done == len(order) or (teaches and (legend.settled or is_enough)):
            return legend, list(seen.values()), faults


def _contents(picture: Picture) -> list[Contents]:
    return [open_part(part).contents for part in picture.parts]


def _read(parts: Sequence[Part], legend: Legend, size: Size) -> Pixels:
    mask, *others = (legend.apply(open_part(part, size)) for part in parts)
    background = legend.index_of.get(0, UNLABELLED)
    for other in others:
        mask = np.where((other == background) | (other == UNLABELLED), mask, other)
    return mask


def _taught(masks: Iterable[Contents], legend: Legend, words: Vocabulary) -> set[str]:
    indices = set[int]().union(*(legend.indices(each).tolist() for each in masks))
    return {words.names[index] for index in indices - {UNKNOWN, UNLABELLED}}


def _codes_read_as(index: int, masks: Iterable[Contents], legend: Legend) -> set[int]:
    codes = (each.codes(legend.through_palette)[legend.indices(each) == index] for each in masks)
    return set[int]().union(*(each.tolist() for each in codes))


def _one_keyword_message(taught: set[str], masks: list[Contents], legend: Legend, words: Vocabulary) -> str:
    message = (
        f"the masks would teach only the keyword {min(taught)}" if taught else "the masks label no pixel"
    )
    others = _codes_read_as(UNLABELLED, masks, legend) | _codes_read_as(UNKNOWN, masks, legend)
    if spelled := ["transparency or nodata" if code == HIDDEN else spell(code) for code in sorted(others)]:
        message += f", as all else that they hold ({few(spelled)}) is unlabelled"
    message += "; at least two keywords are needed, such as the background and the object"
    if UNLABELLED in others - words.unlabelled:
        message += ". If 255 is a keyword, give each its value in `keywords`: '0 background', '255 crack'"
    return message
