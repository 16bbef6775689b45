"""Finding the user's images in folders and CSV lists. docs/inputs.md describes the layouts."""

import posixpath
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from kscm_storage import locations
from kscm_storage.csv_lists import read_rows
from kscm_storage.errors import KSCMError
from kscm_storage.file_names import as_label, is_image, is_list, is_litter, is_our_output, printable
from kscm_storage.locations import read_bytes

__all__ = ["Listing", "Source", "iter_inputs", "list_labelled", "read_bytes", "split_folders"]

_TRAINING_SPLITS = frozenset({"train", "training"})
_SPLITS = _TRAINING_SPLITS | {"test", "testing", "val", "valid", "validation"}
_PREVIEWS = 3  # so few images beside the class folders illustrate the set; more have lost their class


@dataclass(frozen=True, slots=True)
class Source:
    """One image file. Only `url` keeps the bytes of a name that is not UTF-8, as surrogates."""

    url: str  # absolute path or full URL
    name: str  # as shown to the user
    relative: str  # below the input; safe to mirror under an output folder
    label: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class Listing:
    sources: list[Source]
    ignored: list[str]  # names of files and folders that are not images


def list_labelled(data: Sequence[str]) -> Listing:
    """Pool folders of class folders and CSV lists. A file counts once for each label that it is given."""
    sources: list[Source] = []
    ignored: list[str] = []
    for typed in data:
        url = _locate(typed)
        is_folder = locations.is_folder(url)
        if is_folder:
            sources += _class_folders(_Folder(url, typed), ignored)
        elif is_list(locations.split(url)[1]):
            if not (listed := list(_listed(url, typed, labelled=True))):
                raise KSCMError(f"{printable(typed)} lists no images")
            sources += listed
        elif is_folder is None:
            raise KSCMError(f"{printable(typed)}: no such file or folder")
        else:
            raise KSCMError(f"{printable(typed)} is not a folder of class folders, nor a CSV file")
    return Listing(_without_repeats(sources), list(dict.fromkeys(ignored)))


def iter_inputs(inputs: Sequence[str], ignored: list[str] | None = None) -> Iterator[Source]:
    """Every image of the files, folders and CSV lists, in order. Other files' names go to `ignored`."""
    for typed in inputs:
        url = _locate(typed)
        name = locations.split(url)[1]
        if locations.is_folder(url):
            yield from _walk(_Folder(url, typed), None, frozenset(), ignored)
        elif is_list(name):
            yield from _listed(url, typed, labelled=False)
        else:
            yield Source(url, printable(typed), _mirrored(name))


@dataclass(frozen=True)
class _Folder:
    url: str
    typed: str
    relative: str = ""

    def child(self, name: str) -> "_Folder":
        relative = posixpath.join(self.relative, name)
        return _Folder(locations.join(self.url, name), locations.join(self.typed, name), relative)

    def may_hold_images(self) -> bool:
        if is_litter(posixpath.basename(self.relative)):
            return False
        return not is_our_output([entry.name for entry in locations.entries(self.url)])

    @property
    def name(self) -> str:
        return printable(self.typed)


def _locate(typed: str) -> str:
    if not typed:  # an unset shell variable must not stand for the current folder
        raise KSCMError("an input's name is empty")
    return locations.locate(typed)


def _walk(
    folder: _Folder, label: str | None, above: frozenset[Hashable], ignored: list[str] | None
) -> Iterator[Source]:
    above |= {locations.identity(folder.url)}
    for name, is_folder in locations.entries(folder.url):
        child = folder.child(name)
        if is_folder and child.may_hold_images() and locations.identity(child.url) not in above:  # no loop
            yield from _walk(child, label, above, ignored)
        elif not is_litter(name) and not is_folder and is_image(name, child.url):
            yield Source(child.url, child.name, printable(child.relative), label)
        elif ignored is not None:
            ignored.append(child.name)


def _class_folders(root: _Folder, ignored: list[str]) -> list[Source]:
    classes, loose = [], []
    root_identity = locations.identity(root.url)
    for name, is_folder in locations.entries(root.url):
        child = root.child(name)
        if is_folder and child.may_hold_images() and locations.identity(child.url) != root_identity:
            classes.append(child)
        elif not is_folder and not is_litter(name) and is_image(name, child.url):
            loose.append(child.name)
        else:
            ignored.append(child.name)
    if not classes:
        holds = f"{len(loose)} images but no class folders" if loose else "no class folders"
        raise KSCMError(
            f"{root.name} holds {holds}; pass a folder with one folder of images for each class, "
            "or a CSV with the columns path and label"
        )
    _refuse_splits(root, classes)
    if {folder.relative.lower() for folder in classes} == {"images", "masks"}:
        raise KSCMError(
            f"{root.name} holds images and masks, not classes; pass class folders or a CSV, and --masks"
        )
    if len(loose) > _PREVIEWS:
        raise KSCMError(
            f"{root.name} holds {len(loose)} images outside any class folder, such as {loose[0]}; "
            "move them into class folders, or pass a CSV with the columns path and label"
        )
    ignored += loose
    sources: list[Source] = []
    empty = []
    for folder in classes:
        found = list(_walk(folder, as_label(folder.relative), frozenset({root_identity}), ignored))
        sources += found
        if not found:
            empty.append(folder.name)
    if empty:
        raise KSCMError(f"no images in the class folder {', '.join(empty)}; add some, or remove the folder")
    return sources


def split_folders(typed: str) -> list[str]:
    """The folders such as train/ and test/, if this is a data set's root; otherwise none."""
    root = _Folder(_locate(typed), typed)
    found = locations.entries(root.url) if locations.is_folder(root.url) else []
    folders = [root.child(name) for name, is_folder in found if is_folder and not is_litter(name)]
    return [split.typed for split in _splits_among(folders)]


def _splits_among(folders: list[_Folder]) -> list[_Folder]:
    """A class may be called train, beside bus and car, and one may be called valid, beside invalid."""
    splits = [folder for folder in folders if _split_name(folder) in _SPLITS]
    if len(splits) == 1 and len(folders) > 1 and list(filter(_could_hold_classes, folders)) != splits:
        return []
    return splits


def _refuse_splits(root: _Folder, folders: list[_Folder]) -> None:
    if not (splits := _splits_among(folders)):
        return
    training = next((folder for folder in splits if _split_name(folder) in _TRAINING_SPLITS), splits[0])
    names = ", ".join(printable(split.relative) for split in splits)
    tests = [f", and to evaluate add --test {split.name}" for split in splits if split is not training]
    raise KSCMError(
        f"{root.name} holds a data set's splits ({names}), not classes; pass {training.name}"
        f"{tests[0] if tests else ''}. If they are classes, list the images in a CSV"
    )


def _could_hold_classes(folder: _Folder) -> bool:
    return sum(is_folder and not is_litter(name) for name, is_folder in locations.entries(folder.url)) > 1


def _split_name(folder: _Folder) -> str:
    """`Train`, `seg_train`, `training_set` and `train2017` all name a split; `train_station` does not."""
    name = folder.relative.lower().rstrip("0123456789").removeprefix("seg_")
    for suffix in ("dataset", "set", "data", "images"):
        name = name.removesuffix(suffix)
    return name.strip("_- ")


def _listed(url: str, typed: str, labelled: bool) -> Iterator[Source]:
    name = printable(typed)
    try:
        content = read_bytes(url)
    except KSCMError as error:
        raise KSCMError(f"{name}: {error}") from error
    folder, typed_folder = locations.split(url)[0], locations.split(name)[0]
    inside = locations.join(folder, "")
    for row in read_rows(content, name, labelled):
        path = row.path if locations.is_url(row.path) else row.path.replace("\\", "/")
        found = locations.resolve(folder, path)
        if locations.is_url(path) or path.startswith(("/", "~/")) or path[1:3] == ":/":
            shown, relative = path, found.removeprefix(inside)
        else:
            shown, relative = locations.join(typed_folder, path) if typed_folder else path, path
        yield Source(found, shown, _mirrored(relative), row.label, row.group)


def _mirrored(path: str) -> str:
    """Keep what tells files apart, without the scheme, drive or `..` that would lead out of a folder."""
    parts = posixpath.normpath(printable(path)).split("/")
    kept = ["__" if part == ".." else part for part in parts if part not in ("", ".")]
    return "/".join(kept[1:] if len(kept) > 1 and kept[0].endswith(":") else kept) or "_"


def _without_repeats(sources: list[Source]) -> list[Source]:
    identity = cache(locations.identity)
    kept: dict[Hashable, Source] = {}
    for source in sources:
        folder, name = locations.split(source.url)
        key = identity(folder), name, source.label
        first = kept.setdefault(key, source)
        if first.group is None and source.group is not None:
            kept[key] = replace(first, group=source.group)
        elif source.group not in (None, first.group):
            raise KSCMError(f"{source.name} is listed in two groups, {first.group} and {source.group}")
    return list(kept.values())
