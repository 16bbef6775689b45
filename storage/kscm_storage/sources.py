"""Finding the user's images in folders, archives and lists. docs/inputs.md describes the layouts."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from kscm_storage import layouts, locations
from kscm_storage.errors import KSCMError, NoLabelsError
from kscm_storage.file_names import is_list, mirrored
from kscm_storage.folders import Contents, Place, walk
from kscm_storage.listing import NO_GROUPS, Listing, ListOptions, Source, Table
from kscm_storage.lists import ImageList
from kscm_storage.locations import read_bytes
from kscm_storage.name_patterns import NamePattern
from kscm_storage.summaries import few

__all__ = [
    "ListOptions",
    "Listing",
    "Source",
    "Table",
    "iter_inputs",
    "list_labelled",
    "read_bytes",
    "split_folders",
]

log = logging.getLogger("kscm")

_DEFAULTS = ListOptions()
_GROUPS_BY_PATTERN = "file name"


def list_labelled(data: Sequence[str | Table], options: ListOptions = _DEFAULTS) -> Listing:
    """List the labelled images of a data set.

    Parameters
    ----------
    data
        Folders and archives of class folders, list files and tables, which are pooled.
    options
        The names of the lists' columns, the folder of their files, and a pattern for file names.

    Returns
    -------
    Listing
        The images, each once for every label that it is given, and what was left out.
    """
    pattern = NamePattern(options)
    sources: list[Source] = []
    ignored: list[str] = []
    lists: list[ImageList] = []
    group_columns: list[str] = []
    for given in data:
        found = _open_data(given, options, pattern, ignored)
        if isinstance(found, ImageList):
            lists.append(listed := found)
            found = _labelled_rows(listed, pattern)
            if listed.group_column and any(source.group for source in found):
                group_columns.append(listed.group_column)
        if pattern.group and not all(source.group for source in found):
            group_columns.append(_GROUPS_BY_PATTERN)
        sources += pattern.fill_all(found)
    _check_group_column(lists, options)
    if not sources and lists:
        raise NoLabelsError(f"{few([each.sheet.name for each in lists])}: no row has a label; fill some in")
    sources = _without_repeats(sources)
    _warn_of_spellings(sources)
    unlabelled = sum(each.unlabelled for each in lists)
    return Listing(sources, list(dict.fromkeys(ignored)), tuple(dict.fromkeys(group_columns)), unlabelled)


def iter_inputs(
    inputs: Sequence[str | Table], ignored: list[str] | None = None, options: ListOptions = _DEFAULTS
) -> Iterator[Source]:
    """Yield every image of some files, folders, archives and lists, in order.

    Parameters
    ----------
    inputs
        A file that is named here or in a list is always yielded, even if it is missing.
    ignored
        Receives the names of the files in folders that are not images.
    options
        As for `list_labelled`. Labels and groups are given where they are clear, and never required.
    """
    pattern = NamePattern(options)
    for given in inputs:
        place = given if isinstance(given, Table) else Place.of(given)
        if isinstance(place, Place) and locations.holds_files(place.url):
            yield from (pattern.fill(image.as_source()) for image in walk(place, ignored))
        elif isinstance(place, Table) or is_list(locations.file_name(place.url)):
            yield from map(pattern.fill, ImageList(place, options, labelled=False).sources())
        else:
            yield pattern.fill(Source(place.url, place.name, mirrored(locations.split(place.url)[1])))


def split_folders(typed: str) -> list[str]:
    """Name the folders such as train/ and test/, if this is a data set's root."""
    root = Place.of(typed)
    if not locations.holds_files(root.url):
        return []
    return [split.typed for split in layouts.splits_among(layouts.unwrap(root, []).folders)]


def _open_data(
    given: str | Table, options: ListOptions, pattern: NamePattern, ignored: list[str]
) -> ImageList | list[Source]:
    """Give the list that labels one input, or else the images in its folders."""
    if isinstance(given, Table):
        return ImageList(given, options, labelled=True)
    place = Place.of(given)
    is_raster = options.only_class and place.url.rstrip("/").lower().endswith(".zarr")  # OME-Zarr is a folder
    if not is_raster and locations.holds_files(place.url):
        contents = layouts.unwrap(place, ignored)
        if not pattern.label:
            if listed := _own_list(contents, options):
                return listed
            if options.only_class and (flat := layouts.flat_folder(contents)):
                return [image.as_source(options.only_class) for image in walk(flat, ignored)]
            return layouts.class_folders(contents, ignored)
        if len(contents.folders) > 1:
            layouts.refuse_splits(contents)
        if images := [image.as_source() for image in walk(contents.folder, ignored)]:
            return images
        raise KSCMError(f"{place.name} holds no images")
    if is_list(locations.file_name(place.url)):
        return ImageList(place, options, labelled=True)
    if locations.is_folder(place.url) is None:
        raise KSCMError(f"{place.name}: no such file or folder")
    if options.only_class:
        return [Source(place.url, place.name, mirrored(locations.split(place.url)[1]), options.only_class)]
    raise KSCMError(f"{place.name} is not a folder of class folders, a zip or tar archive, or a CSV file")


def _own_list(contents: Contents, options: ListOptions) -> ImageList | None:
    """Open the list that a folder holds in place of class folders, if it has one."""
    usable = []
    for file in layouts.label_lists(contents):
        with suppress(KSCMError):  # some other table
            header = ImageList(file, options, labelled=False).header
            if header.may_hold_labels() and not header.find("novelty"):  # our predictions are not the truth
                usable.append(file)
    if len(usable) > 1:
        names = few([file.name for file in usable])
        raise KSCMError(f"{contents.folder.name} holds several lists of labels ({names}); pass one of them")
    if not usable:
        return None
    log.info("reading the labels of %s from %s", contents.folder.name, usable[0].name)
    return ImageList(usable[0], options, labelled=True)


def _labelled_rows(listed: ImageList, pattern: NamePattern) -> list[Source]:
    if not (listed.columns.has_labels or pattern.label):
        raise NoLabelsError(str(listed.header.lacks("label", "label_column")))
    sources = list(listed.sources())
    if not sources and not listed.unlabelled:
        raise KSCMError(f"{listed.sheet.name} lists no images")
    return sources


def _check_group_column(lists: list[ImageList], options: ListOptions) -> None:
    name = options.group_column
    if name and options.wants_groups and not any(each.header.find(name) for each in lists):
        if lists:
            raise lists[0].header.lacks(name, "group_column")
        raise KSCMError(
            f"`group_column` names the column '{name}', but no input is a list; "
            f"pass a CSV with that column, or set it to {NO_GROUPS}"
        )


def _without_repeats(sources: list[Source]) -> list[Source]:
    """Keep each file once for each of its labels."""
    identity = cache(locations.identity)
    kept: dict[Hashable, Source] = {}
    torn: dict[Hashable, str] = {}
    for source in sources:
        folder, name = locations.split(source.url)
        key = identity(folder), name, source.label
        first = kept.setdefault(key, source)
        if first.group is None and source.group is not None:
            kept[key] = replace(first, group=source.group)
        elif source.group not in (None, first.group):
            torn[key] = f"{source.name} ({first.group} and {source.group})"
    if torn:
        raise KSCMError(f"listed in two groups: {few(list(torn.values()))}; give each image one group")
    return list(kept.values())


def _warn_of_spellings(sources: list[Source]) -> None:
    """Name labels that may be one class typed in two ways. They stay apart, as `a` and `A` can be meant."""
    spellings = defaultdict(list)
    for label, count in Counter(source.label or "" for source in sources).most_common():
        letters = "".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")
        spellings[letters].append(f"'{label}' ({count:,})")
    if alike := [" / ".join(each) for each in spellings.values() if len(each) > 1]:
        log.warning(
            "these labels differ only in letter case, spaces or a full stop, and count as different "
            "classes: %s; if they are one class, spell them alike",
            few(alike),
        )
