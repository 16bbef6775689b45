"""Reading the lines of a keywords file. Unclear lines raise ValueError."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

Colour = tuple[int, int, int]

HEX = r"(?:#|0x)[0-9a-fA-F]{6}(?:[0-9a-fA-F]{2})?\b"

_COMMENT = re.compile(rf"^\s*(?:(?!{HEX})#|//|[;%] ).*|\s(?:(?!{HEX})#(?!\d)|//).*")
_UNDERLINE = re.compile(r"[-=_*~]{3,}")
_HEADER = re.compile(
    r"(?:(?:class|label|keyword|category|name|title|list|index|id|value|colou?r|description)[\W_]*)+"
    r"|(?:.*[\W_])?(?:classes|labels|keywords|categories|names)\b.*|[^:]+:",
    re.I,
)

_GAP = r"(?:\s+-\s+|[\s,;:=|]+)"
_NAME = r"(?P<name>\S.*?)"
_VALUE = r"(?P<value>-?\d+)[.)]?"
_RGB = rf"[\"']?(?:rgb)?[(\[]?(?P<colour>{HEX}|\d+[\s,;]+\d+[\s,;]+\d+)[)\]]?[\"']?"
_RGBA = r"[\"']?(?:rgba)?[(\[]?(?P<colour>\d+[\s,;]+\d+[\s,;]+\d+)[\s,;]+255[)\]]?[\"']?"
_CVAT = r"(?P<name>[^:]+):(?P<colour>\d+,\d+,\d+)?:[^:]*:[^:]*"
# The parts of a line. The first form that fits every line is the file's.
_FORMS = (
    (_CVAT,),
    (_RGBA, r"(?P<name>[^\d\s,;].*?)"),
    (_VALUE, rf"{_RGB}(?:{_GAP}[\d.]+)*", _NAME),  # QGIS and ITK-SNAP add numbers for display
    (_RGB, _NAME),
    (_VALUE, _NAME, _RGBA),
    (_VALUE, _NAME, _RGB),
    (_NAME, _RGBA),
    (_NAME, _RGB, rf"(?P<counted>){_VALUE}"),
    (_NAME, _VALUE, _RGB),
    (_NAME, _RGB),
    (_VALUE, _NAME),
    (_NAME, _VALUE),
)


class Keyword(NamedTuple):
    """One entry of a keywords file. `value` and `colour` are None where the file gives none."""

    name: str
    value: int | None = None
    colour: Colour | None = None


def parse_colour(text: str) -> Colour:
    """Read `#3c1098`, `3c1098` or `60,16,152`."""
    if digits := re.fullmatch(r"(?:#|0x)?([0-9a-fA-F]{6})(?:[0-9a-fA-F]{2})?", text.strip()):
        red, green, blue = bytes.fromhex(digits[1])
        return red, green, blue
    if len(numbers := re.findall(r"-?[\d.]+", text)) not in (3, 4):
        raise ValueError(f"'{text}' is not a colour such as #3c1098 or 60,16,152")
    if not all(number.isdecimal() and int(number) < 256 for number in numbers[:3]):
        raise ValueError(f"the colour '{text}' is not three whole numbers from 0 to 255")
    return int(numbers[0]), int(numbers[1]), int(numbers[2])


def without_comments(text: str) -> list[str]:
    """List the lines without comments, underlined titles and the empty lines around those."""
    typed = [line.strip(" ") if line.strip(" ,;\t") else "" for line in text.splitlines()]
    lines: list[str] = []
    after_comment = True
    for line, following in pairwise([*typed, ""]):
        is_title = _UNDERLINE.fullmatch(line) or (not any(lines) and _UNDERLINE.fullmatch(following))
        bare = "" if is_title else _COMMENT.sub("", line).rstrip(" ")
        if line and not bare:
            after_comment = True
            while lines and not lines[-1]:
                lines.pop()
        elif bare or not after_comment:
            after_comment = False
            lines.append(bare)
    return "\n".join(lines).rstrip("\n").splitlines()


def read_lines(lines: Sequence[str]) -> list[Keyword]:
    """Read one keyword from each line, after a header if there is one."""
    first, *rest = [line.strip() for line in lines]
    described = _described([line for line in rest if line])
    # A first line without numbers, above lines that all have them, is a header in any language.
    if (_HEADER.fullmatch(first) or len(described) > 1) and not re.search(rf"(?<!\w)\d+\b|{HEX}", first):
        lines = "\n".join(rest).strip().splitlines()
    filled = [line.strip() for line in lines if line.strip()]
    if not filled or (described := _described(filled)):
        return described
    if len(filled) == 1:
        return [Keyword(_unquoted(name.strip())) for name in re.split(r"[,;\t]", filled[0].rstrip(",;"))]
    numbered = [line for line in filled if re.match(rf"{_VALUE}{_GAP}\S", line)]
    if (
        len(filled) < len(lines)
        or len(numbered) > len(filled) / 2
        or re.search(rf"{HEX}|[{{}}]", "".join(filled))
    ):
        raise ValueError(
            "the file has an empty line, or an index or colour on some lines only, so the indices are "
            "unclear; write each line as an index and a keyword, such as '0 sky'"
        )
    return [Keyword(_unquoted(line.removeprefix("- ").rstrip(",;"))) for line in filled]


def _described(lines: Sequence[str]) -> list[Keyword]:
    """Read lines that each give an index or a colour with the name. Empty if they do not all."""
    for parts in _FORMS:
        form = re.compile(_GAP.join(parts) + "[,;]*")
        matches = [match for line in lines if (match := form.fullmatch(line))]
        if lines and len(matches) == len(lines) and _is_plausible(matches):
            return [_keyword(match.groupdict()) for match in matches]
    return []


def _is_plausible(matches: Sequence[re.Match[str]]) -> bool:
    """Whether a number behind a name is its index."""
    groups = matches[0].re.groupindex
    if "value" not in groups or groups["value"] < groups["name"]:
        return True
    if "counted" in groups:  # in `sky 70 130 180 0`, only counting up tells an index from a blue
        return all(int(b["value"]) == int(a["value"]) + 1 for a, b in pairwise(matches))
    return len({match["name"] for match in matches}) == len(matches)  # not so in `grade 1`, `grade 2`


def _keyword(parts: dict[str, str | None]) -> Keyword:
    value, colour = parts.get("value"), parts.get("colour")
    return Keyword(
        _unquoted(parts["name"] or ""),
        int(value) if value else None,
        parse_colour(colour) if colour else None,
    )


def _unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 1 and name[0] == name[-1] and name[0] in "\"'" else name
