"""Reading a keywords file: names, with the mask values and colours that stand for them.

docs/masks.md lists the forms.
"""

import csv
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from kscm_storage import locations
from kscm_storage.errors import KSCMError
from kscm_storage.file_names import as_label, printable
from kscm_storage.keyword_lines import HEX, Keyword, parse_colour, read_lines, without_comments
from kscm_storage.text import read_text

# Headings in lower case and without punctuation. pandas gives its column of indices none.
_NAME_HEADINGS = re.compile(r"(?:class|label|category)?names?|title|keywords?|class(?:es)?|labels?|category")
_VALUE_HEADINGS = re.compile(
    r"(?:pixel|mask|gr[ae]y|class|label|category)?(?:value|index|idx|id|code|number)|label|class|pixel|"
)
_COLOUR_HEADINGS = re.compile(r"(?:colou?r|hex|rgb)+(?:code|values?)?")
_LONGEST_LINE = 500


def read_label_map(typed: str) -> list[Keyword]:
    """Read the entries of a keywords file, in its order. Either all have a value, or none has."""
    name = printable(typed)
    try:
        content = locations.read_bytes(locations.locate(typed))
    except KSCMError as error:
        raise KSCMError(f"{name}: {error}") from error
    text = read_text(content, name)
    try:
        if typed.lower().endswith(".json"):
            return _checked(_from_json(msgspec.json.decode(text)))
        if typed.lower().endswith((".yaml", ".yml")):
            return _checked(_from_json(msgspec.yaml.decode(text)))
        return _checked(_from_text(text))
    except (ValueError, RecursionError, csv.Error, msgspec.DecodeError) as error:
        raise KSCMError(f"{name}: {error}") from error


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


def _from_text(text: str) -> list[Keyword]:
    lines = without_comments(text)
    if any(len(line) > _LONGEST_LINE for line in lines):
        raise ValueError("the file is not a list of keywords, with one on each line")
    return (_from_table(lines) or read_lines(lines)) if lines else []


def _heading(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _from_table(lines: Sequence[str]) -> list[Keyword]:
    """Read a CSV whose header has a column of names. Empty if the lines are not one."""
    delimiter = max(",;\t", key=lines[0].count)
    header, *rows = csv.reader(filter(None, lines), delimiter=delimiter, skipinitialspace=True)
    if len(header) < 2 or re.search(r"\b\d+\b", lines[0]):
        return []
    last = len(header) - 1  # its cell may be missing, or hold a colour without quotes
    cells = ([*(row + [""] * last)[:last], delimiter.join(row[last:])] for row in rows)
    return _from_records([dict(zip(header, row, strict=True)) for row in cells])


def _from_records(records: Sequence[Mapping[str, Any]]) -> list[Keyword]:
    """Read the rows of a table, or JSON objects, by their headings. Empty if none holds the names."""
    if not records:
        return []
    shared = [key for key in records[0] if all(key in record for record in records)]
    columns = {_heading(str(key)): [str(record[key]).strip() for record in records] for key in shared}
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
        is_colour = re.search(r"\d|^#?[a-fA-F]{6}$", colour)  # a word such as "red" fits no exact colour
        keywords.append(Keyword(name, index, parse_colour(colour) if is_colour else None))
    return keywords


def _from_json(content: Any) -> list[Keyword]:
    """Read the content of a JSON or YAML file."""
    if isinstance(content, list):
        if all(isinstance(item, str) for item in content):
            return [Keyword(item) for item in content]
        if all(isinstance(item, dict) for item in content) and (keywords := _from_records(content)):
            return keywords
    elif isinstance(content, dict):
        for key in ("id2label", "categories", "classes", "labels", "names"):
            if isinstance(content.get(key), list | dict):
                return _from_json(content[key])
        return [_from_pair(str(key), item) for key, item in content.items()]
    raise ValueError("the file is not a list of keywords, nor a map between keywords and indices or colours")


def _from_pair(key: str, item: Any) -> Keyword:
    if isinstance(item, int):
        return Keyword(key, item)
    if isinstance(item, str) and re.fullmatch(r"-?\d+", key):
        return Keyword(item, int(key))
    if isinstance(item, str) and re.fullmatch(HEX, key):
        return Keyword(item, None, parse_colour(key))
    if isinstance(item, dict):
        return _from_json([{"index" if key.isdecimal() else "name": key} | item])[0]
    return Keyword(key, None, parse_colour(str(item)))
