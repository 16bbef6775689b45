"""Finding each image's mask, and reading the list of keywords."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from kscm_storage import locations
from kscm_storage.errors import KSCMError
from kscm_storage.file_names import as_label, printable
from kscm_storage.sources import Source, iter_inputs

MOST_KEYWORDS = 255  # the last index means unlabelled
_NUMBERED = re.compile(r"(\d+)\s*[\s:,;=]\s*(\S.*)")


def read_keywords(typed: str) -> tuple[str, ...]:
    """One a line, for the indices from 0, or each behind its index. An index left out has the name ""."""
    try:
        lines = locations.read_bytes(locations.locate(typed)).decode("utf-8-sig").rstrip().splitlines()
    except (KSCMError, UnicodeDecodeError) as error:
        raise KSCMError(f"{typed}: {error}") from error
    if not lines:
        raise KSCMError(f"{typed} lists no keywords")
    numbered = [_NUMBERED.fullmatch(line.strip()) for line in lines if line.strip()]
    if all(numbered):
        names = {int(match[1]): match[2] for match in numbered if match}
        if len(names) < len(numbered):
            raise KSCMError(f"{typed} gives one index two keywords")
        names.pop(MOST_KEYWORDS, None)
    elif len(numbered) < len(lines) or sum(map(bool, numbered)) > len(lines) / 2:
        raise KSCMError(
            f"{typed} has an empty line, or an index on some lines only, so the indices are unclear; "
            "write each line as an index and a keyword, such as '0 sky'"
        )
    else:
        names = dict(enumerate(lines))
    if not names or max(names) >= MOST_KEYWORDS:
        raise KSCMError(f"{typed}: keywords take the indices from 0 to {MOST_KEYWORDS - 1}")
    return tuple(as_label(names.get(index, "").strip()) for index in range(max(names) + 1))


def _parts(path: str) -> tuple[str, ...]:
    return tuple(posixpath.splitext(as_label(printable(path)))[0].split("/"))


def match_masks(typed: str, images: Sequence[Source]) -> dict[str, Source]:
    """By each image's URL: the mask whose path ends the image's own or, failing that, has its name."""
    if not locations.is_folder(locations.locate(typed)):
        raise KSCMError(f"{typed} is not a folder of masks")
    images = list({image.url: image for image in images}.values())
    own = {image.url for image in images}
    by_path: dict[tuple[str, ...], list[Source]] = defaultdict(list)
    for mask in iter_inputs([typed]):
        if mask.url not in own and mask.relative.lower().endswith(".png"):
            by_path[_parts(mask.relative)].append(mask)
    found: dict[str, list[Source]] = {}
    for image in images:
        whole = _parts(image.url)
        endings = [_parts(image.relative), *(whole[start:] for start in range(len(whole)))]
        if ending := max((each for each in endings if each in by_path), key=len, default=None):
            found[image.url] = by_path[ending]
    taken = {mask.url for masks in found.values() for mask in masks}
    mirrors = any("/" in masks[0].relative for masks in found.values())
    by_name: dict[str, list[Source]] = defaultdict(list)
    for path, masks in by_path.items():
        by_name[path[-1]] += masks
    # Where the masks' folders mirror the images', a repeated name belongs to images that were not passed.
    by_name = {
        name: masks
        for name, masks in by_name.items()
        if not mirrors or (len(masks) == 1 and masks[0].url not in taken)
    }
    matched, owners = {}, dict[str, Source]()
    for image in images:
        masks = found.get(image.url) or by_name.get(_parts(image.relative)[-1], [])
        if len(masks) > 1:
            raise KSCMError(f"both {masks[0].name} and {masks[1].name} could be the mask of {image.name}")
        if masks:
            matched[image.url] = mask = masks[0]
            if (other := owners.setdefault(mask.url, image)) is not image:
                raise KSCMError(
                    f"{mask.name} could be the mask of both {other.name} and {image.name}; "
                    "put the masks in folders like those of the images"
                )
    if not matched:
        raise KSCMError(
            f"no PNG file in {typed} has the name of an image, such as {_parts(images[0].relative)[-1]}.png"
        )
    return matched
