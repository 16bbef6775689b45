"""Walking folders and archives in search of images."""

import os
import posixpath
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

from kscm_storage import locations
from kscm_storage.errors import KSCMError
from kscm_storage.file_names import is_image, is_list, is_litter, is_our_output, printable
from kscm_storage.listing import Source


@dataclass(frozen=True)
class Place:
    """A file, folder or archive, with the route by which the user came to it."""

    url: str
    typed: str  # "" for the current folder
    relative: str = ""  # below the input
    parent_identity: Hashable = None

    @classmethod
    def of(cls, typed: str) -> "Place":
        if not typed:  # an unset shell variable must not stand for the current folder
            raise KSCMError("an input's name is empty")
        return cls(locations.locate(typed), typed)

    @property
    def name(self) -> str:
        """The name to show."""
        return printable(self.typed)

    @property
    def parent(self) -> "Place":
        return Place(locations.split(self.url)[0], locations.split(self.typed)[0])

    def child(self, name: str) -> "Place":
        typed = locations.join(self.typed, name) if self.typed else name
        return Place(
            locations.join(self.url, name), typed, posixpath.join(self.relative, name), self.identity
        )

    def as_root(self) -> "Place":
        """The same folder, as if the user had passed it."""
        return Place(self.url, self.typed, "", self.parent_identity)

    def as_source(self, label: str | None = None) -> Source:
        return Source(self.url, self.name, printable(self.relative), label)

    @cached_property
    def identity(self) -> Hashable:
        """The folder's real path. Resolving one is slow, and only a link needs it."""
        if self.parent_identity is None or locations.is_url(self.url) or os.path.islink(self.url):  # noqa: PTH114
            return locations.identity(self.url)
        return locations.join(str(self.parent_identity), locations.split(self.url)[1])

    @cached_property
    def entries(self) -> list[locations.Entry]:
        return locations.entries(self.url)

    def may_hold_images(self) -> bool:
        """Whether this folder is the user's, and not litter or an output of ours."""
        if is_litter(posixpath.basename(self.relative)):
            return False
        return not is_our_output([entry.name for entry in self.entries])


@dataclass(frozen=True)
class Contents:
    """What lies directly in a folder, by kind."""

    folder: Place
    folders: list[Place]
    images: list[Place]
    others: list[Place]

    @classmethod
    def of(cls, folder: Place) -> "Contents":
        found = cls(folder, [], [], [])
        for name, is_folder in folder.entries:
            child = folder.child(name)
            if is_folder and child.may_hold_images() and child.identity != folder.identity:
                found.folders.append(child)
            elif not is_folder and not is_litter(name) and is_image(name, child.url):
                found.images.append(child)
            else:
                found.others.append(child)
        return found

    @property
    def lists(self) -> list[Place]:
        named = ((each, posixpath.basename(each.relative)) for each in self.others)
        return [each for each, name in named if is_list(name) and not is_litter(name)]


def walk(folder: Place, ignored: list[str] | None = None, depth: int | None = None) -> Iterator[Place]:
    """Yield the images in a folder and at most `depth` levels below it, in sorted order.

    The names of other files go to `ignored`. A link to a folder that is being walked is not followed.
    """
    stack = [(folder, iter(folder.entries))]  # no recursion, as folders can nest deeper than Python's calls
    above = {folder.parent_identity, folder.identity}
    while stack:
        parent, remaining = stack[-1]
        for name, is_folder in remaining:
            child = parent.child(name)
            within_reach = depth is None or len(stack) <= depth
            if is_folder and within_reach and child.may_hold_images() and child.identity not in above:
                stack.append((child, iter(child.entries)))
                above.add(child.identity)
                break
            if not is_folder and not is_litter(name) and is_image(name, child.url):
                yield child
            elif ignored is not None:
                ignored.append(child.name)
        else:
            above.discard(stack.pop()[0].identity)
