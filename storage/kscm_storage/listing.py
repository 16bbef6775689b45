"""The records that go into a search for images, and those that come out of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

NO_GROUPS = "none"


@dataclass(frozen=True, slots=True)
class Source:
    """One image file. Only `url` keeps the bytes of a name that is not UTF-8, as surrogates."""

    url: str  # absolute path or full URL
    name: str  # as shown to the user
    relative: str  # below the input; safe to mirror under an output folder
    label: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class ListOptions:
    """How to read lists and file names, where that cannot be told from them.

    Attributes
    ----------
    path_column, label_column, group_column
        The names of a list's columns. A `group_column` of "none" asks for no groups.
    images
        The folder or archive that holds a list's files.
    label_pattern
        A regular expression that takes labels from file names: its group `label`, or its first.
        Its group `group`, if it has one, gives the groups.
    only_class
        The label of a single file, and of the images of a folder that has no class folders. Without it,
        those are errors.
    """

    path_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    images: str | None = None
    label_pattern: str | None = None
    only_class: str | None = None

    @property
    def wants_groups(self) -> bool:
        return (self.group_column or "").lower() != NO_GROUPS


@dataclass(frozen=True)
class Table:
    """A list of images in memory, read as a CSV file in the current folder would be."""

    name: str  # for messages
    columns: Sequence[str]
    rows: Iterable[Sequence[str]]  # a missing cell is ""


@dataclass(frozen=True)
class Listing:
    """The labelled images of a data set, and what was left out of it."""

    sources: list[Source]
    ignored: list[str]  # names of files and folders that are not images
    group_columns: tuple[str, ...] = ()  # those that gave groups; "file name" stands for `label_pattern`
    unlabelled: int = 0  # rows of lists that were left out, as they have no label
