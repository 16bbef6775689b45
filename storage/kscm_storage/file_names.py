"""Which names are images, and which are the litter of operating systems and tools."""

import posixpath
import re
import unicodedata
from collections.abc import Collection

from kscm_storage import locations
from kscm_storage.errors import KSCMError

_READABLE = (
    "jpg jpeg jpe jfif jif mpo png apng tif tiff btf tf8 lsm stk webp avif avifs heic heif hif gif bmp dib "
    "jp2 j2k j2c jpx jpf pbm pgm ppm pnm pfm"
)
# Listed all the same, so that each is refused by name and no class loses images unnoticed.
_UNREADABLE = (
    "3fr arw cr2 cr3 crw dng erf iiq kdc mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw x3f "
    "dcm dicom ima nii nrrd mha fits fit fts czi nd2 lif oib oir vsi dm3 dm4 mrc "
    "svs ndpi mrxs scn bif vms vmu qptiff isyntax jxl jxr psd exr tga pcx dds qoi pam xcf"
)
_IMAGE_SUFFIXES = frozenset(f"{_READABLE} {_UNREADABLE}".split())
_IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|II[*+]\0|MM\0[*+]|GIF8[79]a|RIFF....WEBP|....ftyp(?:avif|hei[cx]|mif1)|.{128}DICM",
    re.DOTALL,
)
WORKSPACE = "kscm-workspace"
REGIONS = "kscm-regions"
ANNOTATIONS_MARK = ".kscm-annotations"
SORTED_MARK = ".kscm-sorted"
_LITTER = frozenset(
    {
        "__macosx",
        "__pycache__",
        "@eadir",
        "#recycle",
        "$recycle.bin",
        "system volume information",
        "lost+found",
        WORKSPACE,
        REGIONS,
    }
)


def is_litter(name: str) -> bool:
    """Whether a file or folder is hidden, or was left by a system or a tool."""
    return name.startswith(".") or name.lower() in _LITTER


def is_our_output(names: Collection[str]) -> bool:
    """Whether a folder with these entries is a workspace, a zarr store or pictures that we wrote."""
    return set(names) == {WORKSPACE} or not {"zarr.json", ANNOTATIONS_MARK, SORTED_MARK}.isdisjoint(names)


def is_list(name: str) -> bool:
    """Whether a file is named like a list of images."""
    return name.lower().endswith((".csv", ".tsv", ".jsonl"))


def image_stem(name: str) -> str | None:
    """The name without its suffix, or None if the suffix is not an image's."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot and suffix.lower() in _IMAGE_SUFFIXES else None


def is_image(name: str, url: str) -> bool:
    """Whether a file is an image. Its first bytes decide for names such as `IM0001` and `a.jpg_large`."""
    _, dot, suffix = name.lower().removesuffix(".gz").rpartition(".")
    if dot and (suffix in _IMAGE_SUFFIXES or suffix.isalpha()):
        return suffix in _IMAGE_SUFFIXES
    try:
        return _IMAGE_START.match(locations.read_bytes(url, 132)) is not None
    except KSCMError:
        return False


def printable(name: str) -> str:
    r"""Spell the bytes of a name that is not UTF-8 as `\xe9`, so that any output can hold it."""
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def as_label(text: str) -> str:
    """Trim text and compose its accents: macOS stores `é` as two characters, and a spreadsheet as one."""
    return unicodedata.normalize("NFC", printable(text)).strip()


def mirrored(path: str) -> str:
    """Make a path safe below an output folder: drop its scheme or drive, and write `..` as `__`."""
    parts = posixpath.normpath(printable(path)).split("/")
    kept = ["__" if part == ".." else part for part in parts if part not in ("", ".")]
    return "/".join(kept[1:] if len(kept) > 1 and kept[0].endswith(":") else kept) or "_"
