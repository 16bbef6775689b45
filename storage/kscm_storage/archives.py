"""Zip and tar archives, read in place: a member's name is only ever looked up, never written to disk."""

import lzma
import re
import shutil
import tarfile
import tempfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from kscm_storage.errors import KSCMError
from kscm_storage.faults import MISSING, NOT_A_FILE, minding_space

# A download link may add a query to the name.
SUFFIX = re.compile(r"\.(?:zip|tar|tgz|tbz2|txz|tar\.(?:gz|bz2|xz))(?:\?[^/]*)?(?=/|$)", re.IGNORECASE)
LARGEST_MEMBER = 2**30  # bytes; a member is read into memory, and a small archive can declare any size

_ENCRYPTED, _UTF8_NAME = 0x1, 0x800  # zip's flags
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError)


class Archive:
    """An open archive with an index of its members. Any number of threads may read from it."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        self._members: dict[str, zipfile.ZipInfo | tarfile.TarInfo] = {}
        self._folders: dict[str, dict[str, bool]] = {"": {}}
        file = path.open("rb")
        weakref.finalize(self, file.close)
        with _blaming_the_archive():
            if tarfile.is_tarfile(file):  # first, as a tar that ends with a zip passes for one
                self._tar = tarfile.TarFile(fileobj=self._decompressed(file))
                for member in self._tar.getmembers():
                    self._add(member.name, None if member.isdir() else member)
            else:
                self._zip = zipfile.ZipFile(file)
                for entry in self._zip.infolist():
                    name = _zip_name(entry)
                    self._add(name, None if name.endswith("/") else entry)

    def is_folder(self, name: str) -> bool | None:
        """Whether a member is a folder, or None if there is no such member."""
        return True if name in self._folders else False if name in self._members else None

    def entries(self, folder: str) -> dict[str, bool]:
        """List a folder: for each name in it, whether that is a folder."""
        if folder not in self._folders:
            raise FileNotFoundError
        return self._folders[folder]

    def read(self, name: str, limit: int = -1) -> bytes:
        """Read a member, or its first `limit` bytes."""
        if (member := self._members.get(name)) is None:
            raise KSCMError(NOT_A_FILE if name in self._folders else MISSING)
        with self._lock, _blaming_the_archive(), self._open(member) as file:
            size = member.file_size if isinstance(member, zipfile.ZipInfo) else member.size
            if limit < 0 and size > LARGEST_MEMBER:
                raise KSCMError(f"{size / 1e9:.1f} GB is too large to read from an archive; unpack it")
            return file.read(LARGEST_MEMBER if limit < 0 else limit)

    def _open(self, member: zipfile.ZipInfo | tarfile.TarInfo) -> IO[bytes]:
        if isinstance(member, zipfile.ZipInfo):
            return self._zip.open(member)
        with suppress(KeyError, RecursionError):  # a link that leads out of the archive, or in a loop
            if file := self._tar.extractfile(member):
                return file
        raise KSCMError("not a regular file")

    def _decompressed(self, file: IO[bytes]) -> IO[bytes]:
        """Give a plain tar. A compressed one cannot seek, so it is decompressed once to a temporary file."""
        with tarfile.open(fileobj=file) as tar:
            if tar.fileobj is not file:
                file = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the archive)
                weakref.finalize(self, file.close)
                tar.fileobj.seek(0)
                with minding_space(tempfile.gettempdir()):
                    shutil.copyfileobj(cast(IO[bytes], tar.fileobj), file, 2**20)
        file.seek(0)
        return file

    def _add(self, name: str, member: zipfile.ZipInfo | tarfile.TarInfo | None) -> None:
        """Enter a file, or a folder if `member` is None. No name leads out of the archive."""
        parts = ["__" if part == ".." else part for part in name.split("/") if part not in ("", ".")]
        path = ""
        for depth, part in enumerate(parts, 1):
            parent, path = path, f"{path}/{part}" if path else part
            if member is None or depth < len(parts):
                self._folders.setdefault(path, {})
            else:
                self._members[path] = member  # of two with one name, unpacking too keeps the later
            self._folders[parent][part] = path in self._folders


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """Give a member's name with `/` between its parts, and its accents as they were."""
    if entry.flag_bits & _ENCRYPTED:
        raise KSCMError("the archive needs a password; unpack it first")
    name = entry.filename
    if not entry.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):  # macOS and Linux write UTF-8 without setting the flag
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


@contextmanager
def _blaming_the_archive() -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:
        raise KSCMError(f"the archive cannot be read in place ({error}); unpack it first") from error
    except _DAMAGE as error:
        raise KSCMError(f"the archive is damaged or incomplete ({error})") from error
