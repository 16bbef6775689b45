"""Small files for the tests of folders, lists, archives and masks."""

from pathlib import Path

from kscm_dask.pipeline.masks import match_masks, read_masks
from kscm_storage.sources import ListOptions, list_labelled


def make(*names, content=b"x"):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def named(*data, **options):
    """The name and the label of each image of some DATA."""
    return [(source.name, source.label) for source in list_labelled(data, ListOptions(**options)).sources]


def find_masks(masks, images, keywords=None, label_property=None, **options):
    return read_masks(match_masks(masks, images, label_property), len(images), keywords, **options)
