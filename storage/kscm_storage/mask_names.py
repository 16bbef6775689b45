"""What the name of a file says about it: whether it is a mask, and of which image."""

import posixpath
import re
from typing import NamedTuple

from kscm_storage.file_names import as_label

LOSSLESS = (".png", ".tif", ".tiff", ".bmp", ".gif", ".pgm", ".ppm", ".pbm", ".webp")
JPEG = (".jpg", ".jpeg")
ANNOTATIONS = (".json", ".xml", ".geojson", ".shp")

_MASK = (
    r"masks?|labels?|lbl|lab|label_?(?:train)?ids|labelmap|gt|gtfine|gtcoarse|ground_?truth|truth|seg|segm|"
    r"segmentations?|segmap|ann|anno|annotations?|annot|manual1?|target|trimap|watershed|semantic|scribbles?"
)
_SECOND_CHOICE = r"colou?r(?:ed)?|rgb|instances?(?:ids)?"
_PREVIEW = r"overlay|preview|vi[sz]|visuali[sz]ation"
_WORD = rf"(?:{_MASK}|{_SECOND_CHOICE}|{_PREVIEW})"
_ENDING = re.compile(rf"(?P<stem>.+?)(?P<mark>(?:[-_. ]{_WORD})+|_[lm])(?P<part>_\d{{1,2}})?", re.I)
_BEGINNING = re.compile(rf"(?P<mark>(?:{_MASK})(?:[-_. ]|(?=\d)))(?P<stem>.+)(?P<part>)", re.I)
_IMAGE_MARK = re.compile(
    r"^(?:image|img)(?:[-_. ]|(?=\d))|"
    r"[-_. ](?:image|img|sat|rgb|raw|orig|original|leftimg8bit|training|test)$",
    re.I,
)
_IMAGE_SUFFIX = re.compile(r"\.(?:jpe?g|png|tiff?|bmp|webp)$", re.I)
_MASK_FOLDER = re.compile(rf"(?:.*[-_ ])?(?:{_MASK}|segmentation(?:class|object))", re.I)
_KIND_FOLDER = re.compile(r"images?|imgs?|jpegimages|masks?|labels|gt|annotations|segmentationclass", re.I)


class MaskName(NamedTuple):
    """A mask's name, taken apart: `cat_mask_2.png` gives ("cat", "_mask", "_2")."""

    stem: str
    mark: str = ""
    part: str = ""  # some sets have a file for each object

    @property
    def is_second_choice(self) -> bool:
        """Whether tools write such a file beside the mask of indices."""
        return re.search(_SECOND_CHOICE, self.mark) is not None


def stem(path: str) -> str:
    """The file's name without its folder and suffix."""
    return posixpath.splitext(posixpath.basename(as_label(path)))[0]


def suffix(path: str) -> str:
    """The file's suffix in lower case, with its dot."""
    return posixpath.splitext(path)[1].lower()


def mask_name(path: str) -> MaskName:
    """Split off the words that mark a file as a mask. `cat.jpg.png` has the stem `cat`."""
    whole = stem(path)
    if not (match := _ENDING.fullmatch(whole) or _BEGINNING.fullmatch(whole)):
        return MaskName(_IMAGE_SUFFIX.sub("", whole))
    return MaskName(_IMAGE_SUFFIX.sub("", match["stem"]), match["mark"].lower(), match["part"] or "")


def mask_stems(path: str) -> list[str]:
    """The stems that a mask's image may have, longest first: `a_lab_mask`, `a_lab`, `a`."""
    whole, shortest = stem(path), mask_name(path).stem
    ends = [match.start() for match in re.finditer(r"[-_. ]", whole) if match.start() > len(shortest)]
    return [whole, *(whole[:end] for end in reversed(ends)), shortest]


def image_stems(path: str) -> list[str]:
    """The stems that an image's mask may have: its own, then without a word such as `_sat` or `img_`."""
    return list(dict.fromkeys([whole := stem(path), _IMAGE_MARK.sub("", whole) or whole]))


def is_preview(ending: str) -> bool:
    """Whether the end of a stem, such as `_overlay`, marks a picture of a mask for people to look at."""
    return re.search(rf"[-_. ](?:{_PREVIEW})(?![a-z])", ending.lower()) is not None


def is_mask_folder(name: str) -> bool:
    """Whether a folder has a name such as `masks`, `gt` or `train_labels`."""
    return _MASK_FOLDER.fullmatch(name) is not None


def folders(path: str) -> tuple[str, ...]:
    """The folders on a path, without those such as `images` and `masks` that only tell the two apart."""
    return tuple(name for name in as_label(path).split("/")[:-1] if not _KIND_FOLDER.fullmatch(name))
