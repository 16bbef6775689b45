"""Finding the files that a list names, also where it leaves out their folder or suffix.

A missing file must never be replaced by another of its name. So where to look is settled once for the whole
list, and a path that fits several files is an error.
"""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from urllib.parse import parse_qs, unquote

from kscm_storage import locations
from kscm_storage.errors import KSCMError
from kscm_storage.file_names import image_stem, mirrored, printable
from kscm_storage.folders import Place, walk
from kscm_storage.layouts import SPLITS, split_name
from kscm_storage.listing import Source
from kscm_storage.summaries import RowError, few

Parts = tuple[str, ...]

_SAMPLE = 200  # paths by which to settle where the files are
_DEPTH = 3  # of the search below a list's own folder, which may be a home folder
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio adds it to the name of an uploaded file


class FileFinder:
    """Turns the paths of one list into files.

    Parameters
    ----------
    folder
        The list's own folder, or `images` if the user has named that.
    paths
        The list's paths, or its first ones.
    list_name
        The list's file name. `train.csv` speaks for the folder `train_images`.
    is_named
        Whether the user has named the folder. Only then are absolute paths and URLs looked up in it.
    """

    def __init__(self, folder: Place, paths: Sequence[str], list_name: str, is_named: bool) -> None:
        self.folder, self.list_name, self.is_named = folder, list_name, is_named
        self.sample = [_with_slashes(path) for path in paths[:: len(paths) // _SAMPLE + 1]]
        self.found = self.missing = 0  # a URL that is taken as written counts as neither
        self._names: dict[str, dict[str, list[str]]] = {}
        self._claims: dict[str, Parts] = {}
        self._searches = False
        relative = [path for path in self.sample if not locations.is_absolute(path)]
        if relative and not locations.is_web(folder.url):
            self._settle(relative)

    def source(self, written: str) -> Source:
        """Find the file of one path. One that is not found keeps its path, to be reported as unreadable."""
        path = _with_slashes(written)
        searched = self.is_named if locations.is_absolute(path) else self._searches
        if searched and (image := self._search(path)):
            self.found += 1
            return Source(image.url, image.name, mirrored(image.relative))
        if self.is_named and locations.is_url(path):
            # Report it as missing under `images`, without the scheme, password or token.
            path = "/".join(part for part in _written_parts(path) if ":" not in part)
        url = locations.resolve(self.folder.url, path)
        inside = locations.join(self.folder.url, "")
        if not locations.is_url(path) and not locations.is_web(url):
            matches = self._matches(url)
            if len(matches) > 1:
                raise _ambiguous(path, [locations.split(match)[1] for match in matches])
            self.found += len(matches)
            self.missing += not matches
            if matches and matches[0] != url:
                url = matches[0]
                path = url if locations.is_absolute(path) else url.removeprefix(inside)
        if locations.is_absolute(path):
            return Source(url, printable(path), mirrored(url.removeprefix(inside)))
        shown = locations.join(self.folder.typed, path) if self.folder.typed else path
        return Source(url, printable(shown), mirrored(path))

    def _settle(self, paths: list[str]) -> None:
        """Choose where relative paths lead: into the folder, deeper in it, above it or to the current one."""

        def hits(folder: Place) -> int:
            return sum(bool(self._matches(locations.resolve(folder.url, path))) for path in paths)

        here = hits(self.folder)
        if 2 * here > len(paths) or (here and not self.is_named):
            return
        below = sum(bool(self._index.candidates(_written_parts(path), self.is_named)) for path in paths)
        self._searches = below > here if self.is_named else 2 * below > len(paths)
        if not (self._searches or self.is_named or locations.is_url(self.folder.url)):
            above = locations.split(self.folder.url)[0]
            others = (Place(locations.locate("."), ""), Place(above, above))
            self.folder = next((each for each in others if 2 * hits(each) > len(paths)), self.folder)

    def _matches(self, url: str) -> list[str]:
        """Find the file itself, or those that differ only by a suffix or in how accents are composed."""
        if not locations.is_url(url) and locations.is_folder(url) is False:
            return [url]
        folder, name = locations.split(url)
        folder = self._as_on_disk(folder)
        names = self._names_in(folder).get(_composed(name), [])
        return [locations.join(folder, each) for each in ([name] if name in names else names)]

    def _as_on_disk(self, folder: str) -> str:
        """Spell the accents in a folder's path as the disk does."""
        below = []
        while not folder.isascii() and not self._names_in(folder) and locations.split(folder)[0] != folder:
            folder, name = locations.split(folder)
            below.append(name)
        for name in reversed(below):
            folder = locations.join(folder, self._names_in(folder).get(_composed(f"{name}/"), [name])[0])
        return folder

    def _names_in(self, folder: str) -> dict[str, list[str]]:
        """Index a folder's entries by the names that a list may give them. A folder's ends in a slash."""
        if folder not in self._names:
            names = self._names[folder] = {}
            with suppress(KSCMError, ValueError):
                for name, is_folder in locations.entries(folder):
                    for key in [f"{name}/"] if is_folder else filter(None, (name, image_stem(name))):
                        names.setdefault(_composed(key), []).append(name)
        return self._names[folder]

    @cached_property
    def _index(self) -> "_Index":
        images: list[Place] = []
        try:
            images += walk(self.folder, depth=None if self.is_named else _DEPTH)
        except KSCMError:
            if self.is_named:
                raise
            images.clear()  # half an index could hide a second file of some name
        splits = SPLITS.intersection(map(split_name, re.split(r"[\W_]", self.list_name)))
        own = _Index([each for each in images if split_name(each.relative.partition("/")[0]) in splits])
        if any(own.candidates(_written_parts(path), self.is_named) for path in self.sample):
            return own
        return _Index(images)

    def _search(self, path: str) -> Place | None:
        parts = _written_parts(path)
        images = self._index.candidates(parts, self.is_named)
        if len(images) > 1:
            raise _ambiguous("/".join(parts), [image.name for image in images])
        if images and (other := self._claims.setdefault(images[0].url, parts)) != parts:
            raise RowError(
                f"{'/'.join(other)} and {'/'.join(parts)} both lead to {images[0].name}",
                "name a folder with `images` that has the same subfolders as the list",
            )
        return images[0] if images else None


class _Index:
    """The images below a folder, to be looked up by the ends of their paths."""

    def __init__(self, images: list[Place]) -> None:
        self.by_name: dict[str, list[tuple[Parts, Place]]] = defaultdict(list)
        folders = set()
        for image in images:
            *above, name = _loosely(printable(image.relative).replace("\\", "/").split("/"))
            folders.add(parents := tuple(above))
            for key in filter(None, (name, image_stem(name))):
                self.by_name[key].append((parents, image))
        self.endings = {folder[start:] for folder in folders for start in range(len(folder))}

    def candidates(self, parts: Parts, may_shorten: bool) -> list[Place]:
        """Find the images whose paths end as this one does, in as many folders as any image's can."""
        *above, name = _loosely(parts)
        folders = tuple(above)
        # Keep every folder that is known here, so that a missing cats/1.jpg is not taken for dogs/1.jpg.
        while may_shorten and folders and folders not in self.endings:
            folders = folders[1:]
        named = self.by_name.get(name) or self.by_name.get(_UPLOAD_PREFIX.sub("", name), [])
        found = [image for parents, image in named if not folders or parents[-len(folders) :] == folders]
        exact = [image for image in found if _composed(posixpath.basename(image.relative)) == parts[-1]]
        return exact if len({posixpath.dirname(image.relative) for image in found}) == 1 and exact else found


def _with_slashes(path: str) -> str:
    return path if locations.is_url(path) else path.replace("\\", "/")


def _written_parts(path: str) -> Parts:
    """Split a path into folders and name, without what a server's URL adds to them."""
    if locations.is_web(path) or path.startswith(("/data/upload/", "/data/local-files/", "file://")):
        path, _, query = path.partition("?")
        path = parse_qs(query).get("d", [unquote(path)])[0].replace("\\", "/")  # Label Studio's local files
    return tuple(_composed(part) for part in path.split("/") if part not in ("", ".")) or (path,)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _loosely(parts: Sequence[str]) -> list[str]:
    """Spell names without what Windows ignores, case, and what uploads change, spaces."""
    return [_composed(part).casefold().replace(" ", "_") for part in parts]


def _ambiguous(path: str, names: list[str]) -> RowError:
    return RowError(
        f"{path} could be any of {few(names)}",
        "name the one folder that holds the list's files with `images`, or write the paths in full",
    )
