"""Masks that are pictures or arrays."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import KSCMError
from kscm_dask.images.mask_legend import UNKNOWN, Legend, Vocabulary, decide_legend
from kscm_dask.images.masks import HIDDEN, UNLABELLED, Contents, MaskImage, Size, array_mask, open_mask, spell
from kscm_dask.pipeline.mask_sets import MaskRef, faults_error, read_each, some_of
from kscm_storage.locations import read_bytes

log = logging.getLogger("kscm")

_FIRST_SAMPLE = 16
_ENOUGH = 1000  # masks that must agree on a reading which one more could overturn


class Picture(NamedTuple):
    """One image's mask: an array, or the URL of each file that holds a part of it."""

    name: str
    parts: tuple[str | NDArray[Any], ...]


def picture_masks(pictures: Sequence[Picture], words: Vocabulary, must_teach: bool) -> list[MaskRef]:
    """Decide how the pictures are read, from as few of them as settle it.

    With `must_teach`, it is an error if they show fewer than two keywords.
    """
    order = [pictures[at] for at in np.random.default_rng(0).permutation(len(pictures))]
    seen: dict[str, Contents] = {}
    faults: dict[str, KSCMError] = {}
    done = 0
    while True:
        batch = order[done : max(_FIRST_SAMPLE, 4 * done)]
        done += len(batch)
        for picture, found in zip(batch, read_each(_contents, batch), strict=True):
            if isinstance(found, KSCMError):
                faults[picture.name] = found
            else:
                seen |= {picture.name + " " * part: each for part, each in enumerate(found)}
        is_all, is_enough = done == len(order), done >= min(_ENOUGH, len(order))
        try:
            legend = decide_legend(dict(sorted(seen.items())), words)
        except KSCMError:
            if is_enough:
                raise
            continue  # a rare keyword may complete the set of values
        shown = set[int]().union(*(legend.indices(each).tolist() for each in seen.values()))
        taught = {words.names[index] for index in shown - {UNKNOWN, UNLABELLED}}
        if is_all or ((legend.settled or is_enough) and (len(taught) > 1 or not must_teach)):
            break
    if not seen:
        raise faults_error(dict(sorted(faults.items())), "masks")
    # A stray value is the likelier cause, and reading names each mask that has one.
    if must_teach and len(taught) < 2 and (UNKNOWN not in shown or legend.by_colour):
        raise KSCMError(
            _one_keyword_message(sorted(taught), list(seen.values()), legend, words, list(faults))
        )
    dropped = _unlabelled_codes(list(seen.values()), legend) - {HIDDEN, *words.unlabelled, *words.colours}
    if legend.by_colour and dropped:
        log.info("colours without a keyword are unlabelled: %s", some_of([*map(spell, sorted(dropped))]))
    return [MaskRef(picture.name, partial(_read, picture.parts, legend)) for picture in pictures]


def open_part(part: str | NDArray[Any], size: Size | None = None) -> MaskImage:
    """Decode a mask from its URL or its array."""
    return open_mask(read_bytes(part), size) if isinstance(part, str) else array_mask(part, size)


def _contents(picture: Picture) -> list[Contents]:
    return [open_part(part).contents for part in picture.parts]


def _read(parts: Sequence[str | NDArray[Any]], legend: Legend, size: Size) -> Pixels:
    mask, *others = (legend.apply(open_part(part, size)) for part in parts)
    background = legend.index_of.get(0, UNLABELLED)
    for other in others:
        mask = np.where((other == background) | (other == UNLABELLED), mask, other)
    return mask


def _unlabelled_codes(masks: Sequence[Contents], legend: Legend) -> set[int]:
    codes = (each.codes(legend.through_palette)[legend.indices(each) == UNLABELLED] for each in masks)
    return set[int]().union(*(each.tolist() for each in codes))


def _one_keyword_message(
    taught: Sequence[str], masks: Sequence[Contents], legend: Legend, words: Vocabulary, unread: Sequence[str]
) -> str:
    message = f"the masks would teach only the keyword {taught[0]}" if taught else "the masks label no pixel"
    unlabelled = sorted(_unlabelled_codes(masks, legend))
    if spelled := ["transparency or nodata" if code == HIDDEN else spell(code) for code in unlabelled]:
        message += f", as all else that they hold is unlabelled ({some_of(spelled)})"
    message += "; at least two keywords are needed, such as the background and the object"
    if UNLABELLED in set(unlabelled) - words.unlabelled:
        message += (
            ". If 255 is a keyword, give each its value in `keywords`, as in '0 background' and '255 crack'"
        )
    return message + (f". Some could not be read: {some_of(unread)}" if unread else "")
