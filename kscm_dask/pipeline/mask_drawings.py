"""Masks that are drawn from annotation files."""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from kscm_dask.errors import KSCMError
from kscm_dask.images.annotations import OWN_IMAGE, UnknownFormatError, read_annotations
from kscm_dask.images.layers import Layer
from kscm_dask.images.mask_legend import Vocabulary
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.images.shapes import Drawing
from kscm_dask.pipeline.mask_layers import georeferenced, place_layers, read_shapefile
from kscm_dask.pipeline.mask_sets import MaskRef, faults_error, read_each
from kscm_storage.file_names import as_label
from kscm_storage.locations import read_bytes
from kscm_storage.mask_names import suffix
from kscm_storage.masks import MOST_KEYWORDS, match_files, means_unlabelled
from kscm_storage.sources import Source
from kscm_storage.summaries import few

BACKGROUND = "background"

Drawn = dict[int, tuple[str, Drawing]]  # by an image's place in the list: a name for messages, and its shapes


def find_drawings(
    files: Sequence[Source], images: Mapping[int, Source], must_be_known: bool, label_property: str | None
) -> Drawn:
    """Give images their shapes, from files named after them or, failing that, from COCO files.

    A single file of geometries serves all georeferenced images.
    Unless `must_be_known`, files in other formats are passed over.
    """
    named = [each[0] for each in match_files(files, images.values()).values()]
    lists = [file for file in files if suffix(file.relative) != ".xml" or must_be_known]
    read_all = partial(_read_all, must_be_known=must_be_known, label_property=label_property)
    contents = read_all(named) or read_all(lists)
    drawings: dict[str, tuple[str, Drawing | Layer]] = {}
    entries = []
    for file, content in contents:
        # The files in train/ and valid/ may each list a 1.jpg.
        folder = posixpath.dirname(file.relative) if len(contents) > 1 else ""
        for path, drawing in content.items():
            entry = file
            if path != OWN_IMAGE:
                relative = posixpath.join(folder, path.replace("\\", "/"))
                entry = Source(f"{file.url}#{path}", f"{file.name} ({path})", relative)
            drawings[entry.url] = entry.name, drawing
            entries.append(entry)
    matched = match_files(entries, images.values())
    found = {at: drawings[matched[image.url][0].url] for at, image in images.items() if image.url in matched}
    if must_be_known and (only := drawings.get(files[0].url)):  # its name need not be an image's
        if len(images) == 1:
            found = dict.fromkeys(images, only)
        elif isinstance(only[1], Layer) and not found:
            found = dict.fromkeys(georeferenced(images), only)
    return place_layers(found, images)


def own_drawings(files: Mapping[int, Source], images: Sequence[Source], label_property: str | None) -> Drawn:
    """Read the one annotation file that was given for each image."""
    contents = _read_all(list(files.values()), True, label_property)
    if several := {
        file.name: "pass a file of many images as `masks` itself" for file, c in contents if len(c) != 1
    }:
        raise faults_error(several, "annotation files")
    found = {
        at: (file.name, next(iter(content.values())))
        for at, (file, content) in zip(files, contents, strict=True)
    }
    return place_layers(found, dict(enumerate(images)))


def drawing_masks(
    drawn: Drawn, words: Vocabulary | None, unlabelled: Collection[str], known: Sequence[str]
) -> tuple[tuple[str, ...], dict[int, MaskRef]]:
    """Number the shapes' labels. Returns the keywords, and a mask for each of `drawn`.

    `words` are the keywords that were given, `unlabelled` what the user names so, and `known` a model's
    keywords. The pixels outside all shapes have the keyword BACKGROUND, unless the shapes are mere examples.
    """
    if words:
        drawn = {at: (name, _named(drawing, words)) for at, (name, drawing) in drawn.items()}
    examples = {shape.label: name for name, drawing in reversed(drawn.values()) for shape in drawing.shapes}
    names = list(words.names if words else known)
    background = next(filter(_is_background, [*names, *map(as_label, examples)]), BACKGROUND)
    ignored = {*unlabelled, *([background] if {BACKGROUND, "0"} & {*unlabelled} else [])}
    if unused := ignored - {background, BACKGROUND, "0", str(UNLABELLED), *names, *map(as_label, examples)}:
        raise KSCMError(f"`unlabelled` names {few(sorted(unused))}, which is not the label of any shape")
    if known and background not in names:  # the model was taught on the shapes alone
        ignored.add(background)
    labels = {as_label(label) for label in examples if not means_unlabelled(label)} - ignored
    fills_outside = not _are_examples(drawn, labels, names, background)
    if not fills_outside and background not in labels:
        ignored.add(background)
    new = sorted(labels - {*names, background})
    if words and new:
        where = {as_label(label): name for label, name in examples.items()}
        raise KSCMError(
            f"`keywords` lacks {few([f'{label} (in {where[label]})' for label in new])}; "
            "add each label, name it with `unlabelled`, or leave `keywords` out"
        )
    names += [background] * (background not in {*names, *ignored}) + new
    if len(names) > MOST_KEYWORDS:
        raise KSCMError(f"the shapes have {len(names)} labels; there may be at most {MOST_KEYWORDS}")
    taught = labels | {background} - ignored
    if len(taught) < 2 and not known:
        raise KSCMError(
            f"the annotations would teach only the keyword {min(taught)}; at least two are needed"
            if taught
            else "the annotations label no pixel"
        )

    def index(label: str) -> int:
        return names.index(as_label(label)) if as_label(label) in taught else UNLABELLED

    masks = {}
    for place, (name, drawing) in drawn.items():
        index_of = {shape.label: index(shape.label) for shape in drawing.shapes}
        masks[place] = MaskRef(
            name, partial(drawing.paint, index_of, index(background) if fills_outside else UNLABELLED)
        )
    return tuple(names), masks


def _named(drawing: Drawing, words: Vocabulary) -> Drawing:
    """Give the shapes whose label is a keyword's number that keyword's name."""
    names = {str(value): words.names[index] for value, index in words.values.items() if index != UNLABELLED}
    names = {number: name for number, name in names.items() if number not in words.names}
    shapes = (shape._replace(label=names.get(shape.label, shape.label)) for shape in drawing.shapes)
    return drawing._replace(shapes=tuple(shapes))


def _are_examples(drawn: Drawn, labels: set[str], names: Sequence[str], background: str) -> bool:
    """Tell whether shapes are samples of their keywords, which say nothing of the pixels outside them.

    They are not if they have a single label, or if the keywords list a background that no shape has.
    """
    is_partial = all(drawing.is_partial for _, drawing in drawn.values())
    return is_partial and len({*labels, *names}) > 1 and (background in labels or background not in names)


def _is_background(name: str) -> bool:
    return name.lower().strip("_") == BACKGROUND


def _read_all(
    files: Sequence[Source], must_be_known: bool, label_property: str | None
) -> list[tuple[Source, Mapping[str, Drawing | Layer]]]:
    """Parse annotation files. Unless `must_be_known`, those in other formats are passed over."""

    def read(file: Source) -> Mapping[str, Drawing | Layer]:
        if suffix(file.url) == ".shp":
            return {OWN_IMAGE: read_shapefile(file.url, label_property)}
        return read_annotations(read_bytes(file.url), label_property)

    found = list(zip(files, read_each(read, files), strict=True))
    if faults := {
        file.name: each
        for file, each in found
        if isinstance(each, KSCMError) and (must_be_known or not isinstance(each, UnknownFormatError))
    }:
        raise faults_error(faults, "annotation files")
    return [(file, each) for file, each in found if not isinstance(each, KSCMError)]
