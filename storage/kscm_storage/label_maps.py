"""Reading a keywords file: names, with the mask values and colours that stand for them.

docs/masks.md lists the forms.
"""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from kscm_storage import locations
from kscm_storage.errors import KSCMError
from kscm_storage.file_names import as_label, printable
from kscm_storage.text import read_text

Colour = tuple[int, int, int]

# Headings in lower case and without punctuation, the likeliest first.
_NAME_HEADINGS = re.compile(r"(?:class|label|category)?names?|title|keywords?|class(?:es)?|labels?|category")
_VALUE_HEADINGS = re.compile(
    r"(?:pixel|mask|gr[ae]y|class|label|category)?(?:value|index|idx|id|code|number)|label|class|pixel|"
)
_COLOUR_HEADINGS = re.compile(r"(?:colou?r|hex|rgb)+(?:code|values?)?")
_HEX = r"#[0-9a-fA-F]{6}(?:[0-9a-fA-F]{2})?\b"
_COMMENT = re.compile(rf"(?:^|\s)(?:(?!{_HEX})#(?:\s|$)|//).*|^\s*(?!{_HEX})#.*")
_GAP = r"[\s,;:=|()\[\]]"
_LINE = re.compile(rf"(?P<before>(?:{_GAP}*-?\d+\.?{_GAP})*)(?P<name>.*?)(?P<after>(?:{_GAP}-?\d+|{_GAP})*)")
_CVAT_LINE = re.compile(r"(?P<name>[^:]+):(?P<colour>\d+,\d+,\d+)?:[^:]*:[^:]*")
_LONGEST_LINE = 500


class Keyword(NamedTuple):
    """One entry of a keywords file. `value` and `colour` are None where the file gives none."""

    name: str
    value: int | None = None
    colour: Colour | None = None


def read_label_map(typed: str) -> list[Keyword]:
    """Read the entries of a keywords file, in its order. Either all have a value, or none has."""
    name = printable(typed)
    try:
        content = locations.read_bytes(locations.locate(typed))
    except KSCMError as error:
        raise KSCMError(f"{name}: {error}") from error
    text = read_text(content, name)
    try:
        found = _from_json(json.loads(text)) if typed.lower().endswith(".json") else _from_lines(text)
        return _checked(found)
    except (ValueError, RecursionError, csv.Error) as error:
        raise KSCMError(f"{name}: {error}") from error


def parse_colour(text: str) -> Colour:
    """Read `#3c1098`, `3c1098` or `60,16,152`. Raises ValueError for anything else."""
    if digits := re.fullmatch(r"#?([0-9a-fA-F]{6})(?:[0-9a-fA-F]{2})?", text.strip()):
        red, green, blue = bytes.fromhex(digits[1])
        return red, green, blue
    if len(numbers := re.findall(r"-?[\d.]+", text)) not in (3, 4):
        raise ValueError(f"'{text}' is not a colour such as #3c1098 or 60,16,152")
    if not all(number.isdecimal() and int(number) < 256 for number in numbers[:3]):
        raise ValueError(f"the colour '{text}' is not three whole numbers from 0 to 255")
    return int(numbers[0]), int(numbers[1]), int(numbers[2])


def _checked(keywords: list[Keyword]) -> list[Keyword]:
    keywords = [keyword._replace(name=as_label(keyword.name)) for keyword in keywords]
    if keywords and keywords[0].name == "__ignore__" and keywords[0].value is None:
        del keywords[0]  # LabelMe counts from -1
    if not any(keyword.name for keyword in keywords):
        raise ValueError("the file lists no keywords")
    if len({keyword.value is None for keyword in keywords}) > 1:
        raise ValueError("only some keywords have an index; give each one, as in '0 sky'")
    names: dict[object, str] = {}
    for name, value, colour in keywords:
        # Numbered keywords may share the colour in which they are shown.
        kind, key = ("colour", colour) if value is None else ("index", value)
        if key is not None and names.setdefault(key, name) != name:
            raise ValueError(f"the {kind} {key} has two keywords, {names[key]} and {name}")
    return keywords


def _from_lines(text: str) -> list[Keyword]:
    typed = text.strip().splitlines()
    if any(len(line) > _LONGEST_LINE or "\0" in line for line in typed):
        raise ValueError("the file is not a list of keywords, with one on each line")
    bare = [_COMMENT.sub("", line).strip(" ") for line in typed]
    lines = [line for line in bare if line.strip(",;\t")]
    if not lines:
        return []
    if table := _from_table(lines):
        return table
    if has_header := _is_header(lines[0], lines[1:]):
        del lines[0]
    if described := _from_described(lines):
        return described
    # An empty line between two names may or may not stand for an index.
    body = [
        (line, kept) for line, kept in zip(typed, bare, strict=True) if line.strip() == kept.strip() or kept
    ]
    filled = "".join("x" if kept.strip() else " " for _, kept in body).strip()[has_header:].strip()
    sectioned = any(not a.strip() and _COMMENT.match(b) for a, b in pairwise(typed))
    described_lines = [
        line for line in lines if _parts(line)[0] or len(_parts(line)[2]) > 2 or re.search(_HEX, line)
    ]
    if (" " in filled and not sectioned) or len(described_lines) > len(lines) / 2:
        raise ValueError(
            "the file has an empty line, or an index or colour on some lines only, so the indices are "
            "unclear; write each line as an index and a keyword, such as '0 sky'"
        )
    return [Keyword(_unquoted(line.strip().removeprefix("- ").rstrip(",;"))) for line in lines]


def _is_header(first: str, rest: Sequence[str]) -> bool:
    if _NAME_HEADINGS.fullmatch(_heading(first)) or re.fullmatch(r"[^:]+:", first):
        return True
    return len(rest) > 1 and not re.search(rf"\d|{_HEX}", first) and bool(_from_described(rest))


def _from_described(lines: Sequence[str]) -> list[Keyword]:
    """Read lines that each give an index or a colour with the name. Empty if they do not all."""
    if all(cvat := [_CVAT_LINE.fullmatch(line) for line in lines]):
        return [
            Keyword(m["name"], None, parse_colour(m["colour"]) if m["colour"] else None) for m in cvat if m
        ]
    hexes = [re.search(_HEX, line) for line in lines]
    if all(hexes):
        lines = [re.sub(rf"[\"']?{_HEX}[\"']?", " ", line, count=1).strip() for line in lines]
    parts = [_parts(line) for line in lines]
    leading = min(len(before) for before, _, _ in parts)
    trailing = min(len(after) for _, _, after in parts)
    repeated = len({name for _, name, _ in parts}) < len(parts)
    # A number stays in its name after an index ("0 region 0"), or where it tells names apart ("grade 1").
    if trailing in (1, 4) and (leading == 1 or repeated):
        trailing -= 1
    if trailing == 2 or (leading >= 3 and trailing > 1):
        trailing = 0
    if not (leading or trailing or all(hexes)):
        return []
    keywords = []
    for line, hexadecimal in zip(lines, hexes, strict=True):
        before, name, after = _split(line, leading, trailing)
        numbers = before + after if leading < 3 else after + before
        is_rgba = (
            len(numbers) == 4 and all((b + a)[-1] == "255" for b, _, a in parts) and 4 in (leading, trailing)
        )
        value = (
            None if len(numbers) in (0, 3) or is_rgba else int(numbers.pop(-1 if _index_last(parts) else 0))
        )
        colour = hexadecimal[0] if hexadecimal else ",".join(numbers[:3]) if len(numbers) >= 3 else ""
        keywords.append(Keyword(name, value, parse_colour(colour) if colour else None))
    return keywords


def _index_last(parts: Sequence[tuple[list[str], str, list[str]]]) -> bool:
    """Whether the lines read `sky 70 130 180 0`: only the last of their numbers counts up."""
    lasts = [int(after[-1]) for _, _, after in parts if len(after) == 4]
    return len(lasts) == len(parts) and all(b == a + 1 for a, b in pairwise(lasts))


def _parts(line: str) -> tuple[list[str], str, list[str]]:
    """Split a line into the numbers before the name, the name, and the numbers after it."""
    match = _LINE.fullmatch(line)
    assert match is not None  # every part may be empty
    return re.findall(r"-?\d+", match["before"]), match["name"], re.findall(r"-?\d+", match["after"])


def _split(line: str, leading: int, trailing: int) -> tuple[list[str], str, list[str]]:
    """Take so many numbers from each end of a line. Any others belong to the name."""
    numbers = list(re.finditer(r"-?\d+\.?", line))
    before, after = numbers[:leading], numbers[len(numbers) - trailing :]
    name = line[before[-1].end() if before else 0 : after[0].start() if after else len(line)]
    name = _unquoted(name.lstrip(" \t,;:=|)]").rstrip(" \t,;:=|(["))
    return [m[0].rstrip(".") for m in before], name, [m[0] for m in after]


def _unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 1 and name[0] == name[-1] and name[0] in "\"'" else name


def _heading(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _from_table(lines: Sequence[str]) -> list[Keyword]:
    """Read a CSV whose header has a column of names. Empty if the lines are not one."""
    delimiter = max(",;\t", key=lines[0].count)
    header, *rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    if len(header) < 2 or re.search(r"\b\d+\b", lines[0]) or any(len(row) != len(header) for row in rows):
        return []
    return _from_records([dict(zip(header, row, strict=True)) for row in rows])


def _from_records(records: Sequence[Mapping[str, Any]]) -> list[Keyword]:
    """Read the rows of a table, or JSON objects, by their headings. Empty if none holds the names."""
    if not records:
        return []
    shared = [key for key in records[0] if all(key in record for record in records)]
    columns = {_heading(key): [str(record[key]).strip() for record in records] for key in shared}
    numeric = [key for key, cells in columns.items() if all(re.fullmatch(r"-?\d+", cell) for cell in cells)]
    names = [key for key in columns if _NAME_HEADINGS.fullmatch(key) and key not in numeric]
    if not names:
        return []
    values = [key for key in numeric if _VALUE_HEADINGS.fullmatch(key)]
    value = min(values, key=lambda key: ("value" not in key, not key), default=None)
    channels = [[key] for key in columns if _COLOUR_HEADINGS.fullmatch(key)]
    channels += [keys for keys in (["r", "g", "b"], ["red", "green", "blue"]) if set(keys) <= set(columns)]
    keywords = []
    for row, name in enumerate(columns[min(names, key=lambda key: "name" not in key)]):
        colour = " ".join(columns[key][row] for key in channels[-1]).strip() if channels else ""
        index = None if value is None else int(columns[value][row])
        keywords.append(Keyword(name, index, parse_colour(colour) if colour else None))
    return keywords


def _from_json(content: Any) -> list[Keyword]:
    if isinstance(content, list):
        if all(isinstance(item, str) for item in content):
            return [Keyword(item) for item in content]
        if all(isinstance(item, dict) for item in content) and (keywords := _from_records(content)):
            return keywords
    elif isinstance(content, dict):
        for key in ("id2label", "categories", "classes", "labels", "names"):
            if isinstance(content.get(key), list | dict):
                return _from_json(content[key])
        return [_from_pair(key, item) for key, item in content.items()]
    raise ValueError("the JSON is not a list of keywords, nor a map between keywords and indices or colours")


def _from_pair(key: str, item: Any) -> Keyword:
    if isinstance(item, int):
        return Keyword(key, item)
    if isinstance(item, str) and re.fullmatch(r"-?\d+", key):
        return Keyword(item, int(key))
    if isinstance(item, str) and re.fullmatch(_HEX, key):
        return Keyword(item, None, parse_colour(key))
    if isinstance(item, dict):
        return _from_json([{"index" if key.isdecimal() else "name": key} | item])[0]
    return Keyword(key, None, parse_colour(str(item)))
