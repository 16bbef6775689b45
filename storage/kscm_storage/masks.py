"""Finding each image's mask, and the index of each keyword."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kscm_storage import locations
from kscm_storage.errors import KSCMError
from kscm_storage.file_names import is_litter
from kscm_storage.folders import Contents, Place
from kscm_storage.keyword_lines import Keyword
from kscm_storage.label_maps import read_label_map
from kscm_storage.mask_names import (
    ANNOTATIONS,
    JPEG,
    LOSSLESS,
    folders,
    image_stems,
    is_mask_folder,
    is_preview,
    mask_name,
    mask_stems,
    stem,
    suffix,
)
from kscm_storage.sources import Source, iter_inputs

MOST_KEYWORDS = 255  # the last index means unlabelled
_NO_KEYWORD = frozenset({"unlabelled", "unlabeled", "ignore", "ignored", "nodata", "no data", "no_data"})
# Real keywords in some sets, but not where convention puts the unlabelled pixels.
_VOID = frozenset({"void", "none", "unknown", "undefined"})
_OUTLINE = frozenset({"border", "boundary"})

_Path = tuple[str, ...]


class Matches(NamedTuple):
    """The mask files in a folder."""

    of_image: dict[str, list[Source]]  # by the image's URL; several files each hold some of its objects
    urls: frozenset[str]  # of all masks and previews, matched or not


def read_keywords(typed: str) -> tuple[str, ...]:
    """Read a keywords file as the name of each index. An index left out has the name ""."""
    keywords = read_label_map(typed)
    return names_by_index(keywords, index_keywords(keywords, typed))


def means_unlabelled(name: str) -> bool:
    """Whether a name such as `Unlabeled` or `__ignore__` stands for no keyword."""
    return name.lower().strip("_") in _NO_KEYWORD


def index_keywords(keywords: Sequence[Keyword], origin: str) -> list[int]:
    """Give each keyword its index, or MOST_KEYWORDS for an entry such as `255 void`.

    The index is the keyword's value in the masks. Where some value is no index, such as 255 or 1000,
    the keywords are counted in the order of their values.
    """

    def is_void(keyword: Keyword) -> bool:
        name = keyword.name.lower()
        if keyword.value is None:
            return name == "void" and keyword.colour == (0, 0, 0)
        if 0 <= keyword.value < MOST_KEYWORDS:
            return False
        return means_unlabelled(name) or name in _VOID or (name in _OUTLINE and len(keywords) > 2)

    values = [place if each.value is None else each.value for place, each in enumerate(keywords)]
    kept = {value: each.name for value, each in zip(values, keywords, strict=True) if not is_void(each)}
    names = list(dict.fromkeys(kept[value] for value in sorted(kept)))
    if not 0 < len(names) <= MOST_KEYWORDS:
        raise KSCMError(f"{origin} lists {len(names)} keywords; there may be 1 to {MOST_KEYWORDS}")
    are_indices = min(kept) >= 0 and max(kept) < MOST_KEYWORDS
    index = {value: value if are_indices else names.index(name) for value, name in kept.items()}
    return [index.get(value, MOST_KEYWORDS) for value in values]


def names_by_index(keywords: Sequence[Keyword], indices: Sequence[int]) -> tuple[str, ...]:
    """List the names so that each stands at its index."""
    names = {i: each.name for i, each in zip(indices, keywords, strict=True) if i != MOST_KEYWORDS}
    return tuple(names.get(index, "") for index in range(max(names, default=-1) + 1))


def possible_masks(images: Sequence[Source]) -> dict[str, Source]:
    """Find the listed files that are named as the mask of another. Gives that image by the file's URL.

    These are `x_mask.png` or `x.png` beside `x.jpg`, and `masks/x.png` where `x.jpg` lies in no such folder.
    """
    beside: dict[tuple[str, str], list[Source]] = defaultdict(list)
    anywhere: dict[str, Source] = {}
    files = [(image, *locations.split(image.url)) for image in images if image.url]
    mask_folders = {each for each in {folder for _, folder, _ in files} if _is_mask_folder(each)}
    for image, folder, name in files:
        for each in image_stems(name):
            beside[folder, each].append(image)
            if folder not in mask_folders:
                anywhere.setdefault(each, image)
    found = {}
    for file, folder, name in files:
        if suffix(name) not in LOSSLESS + JPEG:
            continue
        parsed = mask_name(name)
        partners = [each for each in beside.get((folder, parsed.stem), ()) if each.url != file.url]
        if not parsed.mark and stem(name) == parsed.stem:
            partners = [each for each in partners if suffix(name) == ".png" and stem(each.url) == parsed.stem]
        if not partners and folder in mask_folders and parsed.stem in anywhere:
            partners = [anywhere[parsed.stem]]
        if partners:
            found[file.url] = partners[0]
    return found


def _is_mask_folder(url: str) -> bool:
    return is_mask_folder(locations.split(url)[1])


def masks_in_folder(typed: str, images: Sequence[Source]) -> Matches:
    """Match the pictures in a folder with the images. The folder may hold the images too."""
    files = [file for file in iter_inputs([typed]) if suffix(file.relative) in LOSSLESS + JPEG]
    inside, listed = {file.url for file in files}, {image.url for image in images}
    outside = {each for image in images if image.url not in inside for each in image_stems(image.url)}
    # Files beside the images that were not passed with them can show which of those are masks.
    partners = possible_masks([*images, *(file for file in files if file.url not in listed)])
    owners = {image.url for image in partners.values()}

    def is_mask(file: Source) -> bool:
        if file.url not in listed:
            return True
        return file.url not in owners and (file.url in partners or mask_name(file.url).stem in outside)

    masks = [file for file in files if is_mask(file)]
    urls = {mask.url for mask in masks}
    # Pascal VOC and CVAT number the objects in a second mask of the same name.
    usable = [mask for mask in masks if "SegmentationObject" not in mask.relative.split("/")]
    real = [image for image in images if image.url not in urls]
    # Beside other masks, a JPEG is a copy of the image or a preview.
    of_image = match_files((m for m in usable if suffix(m.url) in LOSSLESS), real) or match_files(
        usable, real
    )
    if of_image and inside.isdisjoint(of_image):
        urls = inside
    return Matches(of_image, frozenset(urls if of_image else ()))


def annotation_files(typed: str) -> list[Source]:
    """List the files that may hold shapes, in a folder and below it."""
    files: list[Source] = []
    visited = set()
    waiting = [Place.of(typed)]
    for folder in waiting:
        if folder.identity not in visited:
            visited.add(folder.identity)
            contents = Contents.of(folder)
            waiting += contents.folders
            files += [each.as_source() for each in contents.others if suffix(each.relative) in ANNOTATIONS]
    return [file for file in files if not is_litter(posixpath.basename(file.relative))]


def match_files(files: Iterable[Source], images: Iterable[Source]) -> dict[str, list[Source]]:
    """Give each image, by its URL, the files whose path ends its own or, failing that, that have its name."""
    images = list({image.url: image for image in images}.values())
    stems = {stem(image.url) for image in images}
    by_path: dict[_Path, list[Source]] = defaultdict(list)
    for file in files:
        names = mask_stems(file.relative)
        name = next((each for each in names if each in stems), names[-1])
        if not is_preview(names[0].replace(name, "", 1)):
            by_path[*folders(file.relative), name].append(file)
    found = {image.url: by_path[path] for image in images if (path := _longest_ending(image, by_path))}
    taken = {file.url for each in found.values() for file in each}
    mirrors = any(folders(each[0].relative) for each in found.values())
    by_name: dict[str, list[list[Source]]] = defaultdict(list)
    for path, each in by_path.items():
        by_name[path[-1]].append(each)

    def with_name(image: Source) -> list[Source]:
        groups = next((by_name[each] for each in image_stems(image.url) if each in by_name), [])
        # Where the masks' folders mirror the images', a repeated name belongs to images that were not passed.
        if mirrors and groups and (len(groups) > 1 or groups[0][0].url in taken):
            return []
        return [file for group in groups for file in group]

    matched, owners = {}, dict[str, Source]()
    for image in images:
        if candidates := found.get(image.url) or with_name(image):
            matched[image.url] = chosen = _choose(candidates, image)
            if (other := owners.setdefault(chosen[0].url, image)) is not image:
                raise KSCMError(
                    f"{chosen[0].name} could be the mask of both {other.name} and {image.name}; "
                    "put the masks in folders like those of the images"
                )
    return matched


def _longest_ending(image: Source, paths: dict[_Path, list[Source]]) -> _Path:
    above = folders(image.url)
    for name in image_stems(image.url):
        endings = [(*folders(image.relative), name), *((*above[at:], name) for at in range(len(above) + 1))]
        if ending := max((each for each in endings if each in paths), key=len, default=()):
            return ending
    return ()


def _choose(files: list[Source], image: Source) -> list[Source]:
    """Pick an image's mask among the files of its name, with the further parts of that mask."""
    if len(files) == 1:
        return files
    names = {file.url: mask_name(file.relative) for file in files}

    def rank(file: Source) -> tuple[bool, ...]:
        name = names[file.url]
        in_mask_folder = any(map(is_mask_folder, file.relative.split("/")[:-1]))
        # `cat.jpg.png` says which of `cat.jpg` and `cat.tif` it belongs to.
        is_exact = stem(file.relative) == posixpath.basename(image.relative)
        is_doubtful = name.is_second_choice or name.mark in ("_l", "_m")
        return not is_exact, is_doubtful, not in_mask_folder, not name.mark

    best = min(map(rank, files))
    first, *others = files = [file for file in files if rank(file) == best]
    for other in others:
        ours, theirs = names[first.url], names[other.url]
        apart = posixpath.dirname(first.relative) != posixpath.dirname(other.relative)
        if apart or ours.mark != theirs.mark or ours.part == theirs.part:
            raise KSCMError(f"both {first.name} and {other.name} could be the mask of {image.name}")
    return files
