"""The masks of a set of images: finding them, and reading each as keyword indices."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kscm_dask.errors import KSCMError, SettingsError
from kscm_dask.images.mask_legend import Codes, Vocabulary
from kscm_dask.images.masks import UNLABELLED, colour_code
from kscm_dask.pipeline.mask_drawings import Drawn, drawing_masks, find_drawings, own_drawings
from kscm_dask.pipeline.mask_pictures import Picture, open_part, picture_masks
from kscm_dask.pipeline.mask_sets import MaskRef, Masks, read_each
from kscm_storage import locations
from kscm_storage.file_names import as_label, printable
from kscm_storage.keyword_lines import Keyword, parse_colour
from kscm_storage.label_maps import read_label_map
from kscm_storage.mask_names import ANNOTATIONS, mask_name, stem, suffix
from kscm_storage.masks import (
    Matches,
    annotation_files,
    index_keywords,
    masks_in_folder,
    means_unlabelled,
    names_by_index,
    possible_masks,
)
from kscm_storage.sources import Source

__all__ = ["MaskRef", "Masks", "Matched", "masks_among", "match_masks", "read_masks"]

_LOOKS = 6  # files that must agree before all that are named like them count as masks, or as images


class Matched(NamedTuple):
    """The mask or the shapes of each image that has any, by its place in the list."""

    pictures: dict[int, Picture]
    drawn: Drawn
    urls: frozenset[str]  # of the files that are not images


def match_masks(
    masks: str | Sequence[str | bytes | NDArray[Any] | None],
    images: Sequence[Source],
    label_property: str | None = None,
) -> Matched:
    """Find the mask or the shapes of each image.

    Parameters
    ----------
    masks : str, or sequence of str, array or None
        A folder of masks or annotation files, or one such file. Otherwise a path, an array or None for
        each image.
    images : sequence of Source
        The images, among which there may be masks. One that was given as an array has no URL.
    label_property : str, optional
        The property that holds the labels in GeoJSON and Shapefiles.
    """
    if isinstance(masks, str | os.PathLike):
        return _look_up(os.fspath(masks), images, label_property)
    return _as_given(masks, images, label_property)


def read_masks(
    matched: Matched,
    count: int,
    keywords: str | Sequence[str] | None = None,
    unlabelled: str | int | None = None,
    known: tuple[str, ...] = (),
    known_codes: Codes = (),
) -> Masks:
    """Decide what the values, colours or labels in the masks of `count` images mean.

    Parameters
    ----------
    keywords : str or sequence of str, optional
        A keywords file, or the names by index. Annotation files bring their own.
    unlabelled : str or int, optional
        The values, colours or keywords to ignore, with `;` between them.
    known : tuple of str
        A model's keywords, which serve when none are given. The masks then need not show two keywords.
    known_codes : tuple of (int, int)
        What the values and colours stood for in that model's training masks.

    Returns
    -------
    Masks
        The keywords, a mask or None for each image, and the URLs of the files that are not images.
        Most masks have not been read yet, so `MaskRef.read` may still find a fault.
    """
    pictures, drawn, urls = matched
    ignored = [] if unlabelled is None else [as_label(each) for each in str(unlabelled).split(";")]
    given = None if keywords is None else _entries(keywords)
    codes: Codes = ()
    if drawn:
        names, refs = drawing_masks(drawn, _vocabulary(given, []) if given else None, ignored, known)
    elif given or known:
        words = _vocabulary(given or [Keyword(name) for name in known], ignored)
        if known and not words.numbered and (given is None or words.names == known):
            words = words.as_in_training(known_codes)
        found, codes = picture_masks(list(pictures.values()), words, not known)
        names, refs = words.names, dict(zip(pictures, found, strict=True))
    else:
        raise SettingsError("`masks` needs `keywords`, to name the masks' values or colours")
    return Masks(names, tuple(refs.get(place) for place in range(count)), urls, codes)


def masks_among(images: Sequence[Source]) -> frozenset[str]:
    """Find the files in a listing that are plainly the masks of other images in it.

    A name such as `x_mask.png` beside `x.jpg` is not enough, as it may show someone in a mask. A few files of
    each such kind are decoded, and all of them only if those disagree.

    Returns
    -------
    frozenset of str
        The URLs of the masks.
    """
    partners = possible_masks(images)
    kinds: dict[object, list[str]] = defaultdict(list)
    for url, label in {image.url: image.label for image in images if image.url in partners}.items():
        kinds[label, mask_name(url).mark, suffix(url)].append(url)

    def plain_masks(urls: list[str]) -> list[str]:
        verdicts = read_each(lambda url: _is_mask_of(url, partners[url].url), urls)
        return [url for url, verdict in zip(urls, verdicts, strict=True) if verdict is True]

    found: set[str] = set()
    for urls in kinds.values():
        sample = urls[:: -(-len(urls) // _LOOKS)]
        if passed := plain_masks(sample):
            found.update(urls if passed == sample else plain_masks(urls))
    return frozenset(found)


def _is_mask_of(url: str, image: str) -> bool:
    mask = open_part(url)
    if not mask.is_flat():
        return False
    if "mask" in mask_name(url).mark and len(mask.contents.stored) <= 2:
        return True
    try:
        return not open_part(image).is_flat()  # beside a drawing, it may be another drawing
    except KSCMError:  # a photograph, or an image with many bands
        return True


def _look_up(typed: str, images: Sequence[Source], label_property: str | None) -> Matched:
    """Match the masks or annotations in a folder or a file with the images, by name."""
    if not typed:
        raise SettingsError("`masks` is empty")
    if locations.is_folder(url := locations.locate(typed)) is None:
        raise KSCMError(f"{printable(typed)}: no such file or folder")
    is_folder = locations.holds_files(url)  # an archive counts as one
    if not is_folder and suffix(typed) not in ANNOTATIONS and len(images) == 1:
        return _as_given([typed], images, None)
    if not is_folder and suffix(typed) not in ANNOTATIONS:
        raise KSCMError(
            f"{printable(typed)} is not a folder of masks, nor a COCO, LabelMe, Pascal VOC or GeoJSON file "
            "or a Shapefile"
        )
    if not (named := {place: image for place, image in enumerate(images) if image.url}):
        raise SettingsError(
            "arrays have no names to find their masks by; give `masks` one entry for each image"
        )
    matches = masks_in_folder(typed, list(named.values())) if is_folder else Matches({}, frozenset())
    found = {at: matches.of_image[image.url] for at, image in named.items() if image.url in matches.of_image}
    pictures = {at: Picture(files[0].name, tuple(file.url for file in files)) for at, files in found.items()}
    # A folder of annotations often holds copies of the images, which have the names of masks.
    few = [files[0].url for files in found.values()][:2]
    if True not in read_each(lambda url: open_part(url).is_flat(), few):
        files = annotation_files(typed) if is_folder else [_file(typed)]
        if drawn := find_drawings(files, named, not is_folder, label_property):
            return Matched({}, drawn, frozenset())
    if pictures:
        return Matched(pictures, {}, matches.urls)
    first = next(iter(named.values()))
    if is_folder:
        name = stem(first.url)
        raise KSCMError(
            f"no mask or annotation in {printable(typed)} has the name of an image, "
            f"such as {name}.png, {name}_mask.png, {name}.xml or {name}.json"
        )
    raise KSCMError(f"{printable(typed)} describes none of the images, such as {first.name}")


def _as_given(
    masks: Sequence[str | bytes | NDArray[Any] | None], images: Sequence[Source], label_property: str | None
) -> Matched:
    """Take a path, an array or None for each image."""
    if len(masks) != len(images):
        raise SettingsError(
            f"`masks` has {len(masks)} entries for {len(images)} images; use None for no mask"
        )
    pictures, annotations, urls = {}, {}, set()
    for place, mask in enumerate(masks):
        if isinstance(mask, str | os.PathLike):
            urls.add((file := _file(os.fspath(mask))).url)
            if suffix(file.url) in ANNOTATIONS:
                annotations[place] = file
            else:
                pictures[place] = Picture(file.name, (file.url,))
        elif isinstance(mask, bytes):
            pictures[place] = Picture(f"the mask of {images[place].name}", (mask,))
        elif mask is not None:
            pictures[place] = Picture(f"masks[{place}]", (np.asanyarray(mask),))
    if pictures and annotations:
        raise SettingsError("`masks` mixes masks with annotation files; give one kind")
    if not pictures and not annotations:
        raise SettingsError("no image has a mask: every entry of `masks` is None")
    return Matched(pictures, own_drawings(annotations, images, label_property), frozenset(urls))


def _file(typed: str) -> Source:
    url = locations.locate(typed)
    return Source(url, printable(typed), printable(locations.split(url)[1]))


def _entries(keywords: str | Sequence[str]) -> list[Keyword]:
    if isinstance(keywords, str | os.PathLike):
        return read_label_map(os.fspath(keywords))
    if not all(isinstance(name, str) for name in keywords) or not any(keywords):
        raise SettingsError("`keywords` must be a file, or the names in the order of their indices")
    return [Keyword(as_label(name)) for name in keywords]


def _vocabulary(entries: Sequence[Keyword], unlabelled: Sequence[str]) -> Vocabulary:
    """Combine the keywords with what the user calls unlabelled."""
    indices = [
        UNLABELLED if not entry.name or entry.name in unlabelled or means_unlabelled(entry.name) else index
        for entry, index in zip(entries, index_keywords(entries, "`keywords`"), strict=True)
    ]
    names = names_by_index(entries, indices)
    values, colours = {}, {}
    for place, (entry, index) in enumerate(zip(entries, indices, strict=True)):
        if entry.name:
            values[place if entry.value is None else entry.value] = index
        if entry.colour is not None:
            colours[colour_code(entry.colour)] = index
    codes = frozenset(_code(each) for each in unlabelled if each not in {entry.name for entry in entries})
    if not names:
        raise SettingsError("`keywords` has only names for unlabelled pixels")
    return Vocabulary(names, values, colours, codes, numbered=entries[0].value is not None)


def _code(typed: str) -> int:
    if re.fullmatch(r"-?\d+", typed):
        return int(typed)
    try:
        return colour_code(parse_colour(typed))
    except ValueError:
        raise SettingsError(
            f"`unlabelled` is '{typed}', which is not a value, a colour such as #9b9b9b, or a keyword"
        ) from None
