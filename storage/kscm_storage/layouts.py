"""How a data set's folder is laid out: class folders, splits, a wrapping folder or a list of labels."""

import logging
import posixpath

from kscm_storage.errors import KSCMError, NoLabelsError
from kscm_storage.file_names import as_label, is_litter, printable
from kscm_storage.folders import Contents, Place, walk
from kscm_storage.listing import Source
from kscm_storage.summaries import few

log = logging.getLogger("kscm")

_TRAINING_SPLITS = frozenset({"train", "training"})
SPLITS = _TRAINING_SPLITS | {"test", "testing", "val", "valid", "validation"}
_HUB_LISTS = ("metadata.csv", "metadata.jsonl", "_classes.csv")  # Hugging Face's and Roboflow's
_IMAGE_FOLDERS = SPLITS | {"", "image", "img", "imgs", "photos", "pictures", "files", "jpg", "jpeg", "png"}
_MASK_FOLDERS = ("masks", "labels", "annotations")
_PREVIEWS = 3  # so few images beside the class folders illustrate the set; more have lost their class


def unwrap(root: Place, ignored: list[str]) -> Contents:
    """Enter folders that only wrap a data set. One that leads to no classes and no list is a class."""
    outer = inner = Contents.of(root)
    passed: list[Place] = []
    seen = {root.identity}
    while len(inner.folders) == 1 and len(inner.images) <= _PREVIEWS and not label_lists(inner):
        if inner.folders[0].identity in seen or (inner.images and inner is not outer):
            break
        seen.add(inner.folders[0].identity)
        passed += inner.images + inner.others
        inner = Contents.of(inner.folders[0].as_root())
    has_classes = len(inner.folders) > 1 and len(inner.images) <= _PREVIEWS
    if inner is outer or not (has_classes or label_lists(inner)):
        return outer
    log.info("%s holds a single folder; reading %s", root.name, inner.folder.name)
    ignored += [each.name for each in passed]
    return inner


def label_lists(contents: Contents) -> list[Place]:
    """The lists in a folder that may give its labels: a data hub's, or any if it has no class folders."""
    if from_hub := [each for each in contents.lists if each.relative.lower() in _HUB_LISTS]:
        return from_hub
    folders = contents.folders
    has_no_classes = not folders or (len(folders) == 1 and split_name(folders[0].relative) in _IMAGE_FOLDERS)
    return contents.lists if has_no_classes or len(contents.images) > _PREVIEWS else []


def flat_folder(contents: Contents) -> Place | None:
    """Find the folder of a set that has no classes: this one, or its `images` beside `masks`."""
    others = [each for each in contents.folders if each.relative.lower() not in _MASK_FOLDERS]
    if not others and contents.images:
        return contents.folder
    return others[0] if [each.relative.lower() for each in others] == ["images"] else None


def class_folders(contents: Contents, ignored: list[str]) -> list[Source]:
    """List the images of a folder of class folders, or say what is wrong with its layout."""
    root, classes, loose = contents.folder, contents.folders, contents.images
    alternatives = (
        "a CSV with the columns path and label, or a `label_pattern` if the file names hold the labels"
    )
    if not classes:
        images = "one image" if len(loose) == 1 else f"{len(loose):,} images"
        holds = f"{images} but no class folders" if loose else "no class folders"
        raise NoLabelsError(
            f"{root.name} holds {holds}; pass a folder with one folder of images for each class, "
            f"{alternatives}"
        )
    refuse_splits(contents)
    if {folder.relative.lower() for folder in classes} == {"images", "masks"}:
        raise KSCMError(
            f"{root.name} holds images and masks, not classes; name the folder of masks with `masks`"
        )
    if len(loose) > _PREVIEWS:
        raise NoLabelsError(
            f"{root.name} holds {len(loose):,} images outside any class folder, such as {loose[0].name}; "
            f"move them into class folders, or pass {alternatives}"
        )
    ignored += [each.name for each in contents.others + loose]
    sources: list[Source] = []
    empty = []
    for folder in classes:
        label = as_label(folder.relative)
        sources += (found := [image.as_source(label) for image in walk(folder, ignored)])
        if not found:
            empty.append(folder.name)
    if empty:
        raise KSCMError(f"no images in the class folder {few(empty)}; add some, or remove the folder")
    return sources


def splits_among(folders: list[Place]) -> list[Place]:
    """Pick the folders that are splits. One class may be called train, beside bus and car."""
    splits = [folder for folder in folders if split_name(folder.relative) in SPLITS]
    if len(splits) == 1 and len(folders) > 1 and list(filter(_could_hold_classes, folders)) != splits:
        return []
    return splits


def refuse_splits(contents: Contents) -> None:
    """Say what to pass instead of a data set's root, whose splits must not be pooled or taken for classes."""
    if not (splits := splits_among(contents.folders)):
        return
    training = next((each for each in splits if split_name(each.relative) in _TRAINING_SPLITS), splits[0])
    names = ", ".join(printable(split.relative) for split in splits)
    advice = f"pass {training.name}"
    if tests := [split for split in splits if split is not training]:
        advice += f", and to evaluate add `test` {tests[0].name}"
    if contents.lists:
        advice += f". If a list holds the labels, pass that: {few([each.name for each in contents.lists])}"
    raise KSCMError(
        f"{contents.folder.name} holds a data set's splits ({names}), not classes; {advice}. "
        "If they are classes, list the images in a CSV"
    )


def split_name(path: str) -> str:
    """Reduce `Train`, `seg_train`, `train_set` and `train2017` to `train`. `train_station` stays as it is."""
    name = posixpath.basename(path).lower().rstrip("0123456789").removeprefix("seg_")
    for suffix in ("dataset", "set", "data", "images"):
        name = name.removesuffix(suffix)
    return name.strip("_- ")


def _could_hold_classes(folder: Place) -> bool:
    return sum(is_folder and not is_litter(name) for name, is_folder in folder.entries) > 1
