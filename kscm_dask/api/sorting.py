"""Sorting images into a folder for each predicted class. No file is ever moved, changed or replaced."""

import os
import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from kscm_dask.api.output_folder import prepare_folder
from kscm_dask.errors import KSCMError
from kscm_storage import locations, outputs
from kscm_storage.file_names import SORTED_MARK, is_litter
from kscm_storage.sources import Source

LONGEST_NAME = 200  # bytes; file systems allow 255, and a number may follow
_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|[. ]$')  # by some file system
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # on Windows


def safe_name(text: str) -> str:
    """Turn text into the name of one visible file or folder, which any file system accepts."""
    name = _FORBIDDEN.sub("_", text.encode()[:LONGEST_NAME].decode(errors="ignore"))
    return f"_{name}" if not name or is_litter(name) or _DEVICE.fullmatch(name) else name


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}~{number}"


def _folded(name: str) -> str:
    """Spell a name without what some file systems ignore: letter case, and how accents are composed."""
    return unicodedata.normalize("NFC", name).casefold()


def folder_names(labels: Iterable[str]) -> dict[str, str]:
    """Give each label a folder of its own. A label that is a safe name as it stands has the first claim."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for label in sorted(dict.fromkeys(labels), key=lambda label: safe_name(label) != label):
        candidates = (_numbered(safe_name(label), number) for number in count(1))
        names[label] = next(name for name in candidates if _folded(name) not in taken)
        taken.add(_folded(names[label]))
    return names


class SortedFolder:
    """A folder of class folders, which gets a hard link to each image or, failing that, a copy."""

    def __init__(self, typed: str, labels: Iterable[str], inputs: Sequence[str], links: bool = True) -> None:
        prepare_folder(typed, inputs, "sorted files", SORTED_MARK, always_mark=False)
        self.url, self.folders, self.links = locations.locate(typed), folder_names(labels), links
        self.numbers: Counter[str] = Counter()  # the last one that each name was given

    def put(self, source: Source, label: str) -> None:
        """Add an image under its own name, or with ~2, ~3 and so on where another file has that."""
        if not source.url:
            raise KSCMError(f"`sort_into` needs files, and {source.name} is an array")
        stem, suffix = posixpath.splitext(posixpath.basename(source.relative))
        plain = locations.join(self.url, f"{self.folders[label]}/{safe_name(stem)}")
        suffix, key = _FORBIDDEN.sub("_", suffix), _folded(plain + suffix)
        try:
            while True:
                self.numbers[key] += 1
                if self._place(source.url, _numbered(plain, self.numbers[key]) + suffix):
                    return
        except KSCMError as error:
            raise KSCMError(f"cannot sort {source.name}: {error}") from error

    def _place(self, url: str, target: str) -> bool:
        """Put a file at the target unless something is there, and tell whether the target now holds it."""
        if (is_folder := locations.is_folder(target)) is not None:  # as after an earlier run
            return not is_folder and locations.read_bytes(target) == locations.read_bytes(url)
        if not locations.is_url(target):
            if Path(target).is_symlink():
                return False
            Path(target).parent.mkdir(parents=True, exist_ok=True)
            if self.links and not locations.is_url(url):
                with suppress(OSError):  # it lies on another disk or in an archive, or is someone else's
                    os.link(Path(url).resolve(), target)
                    return True
        outputs.write_bytes(target, locations.read_bytes(url))
        return True
