"""Lists of images in CSV files, as spreadsheets and people save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from kscm_storage.errors import KSCMError
from kscm_storage.file_names import as_label

_ESCAPED = re.compile(r"^'(?=[=+\-@])")  # how a label that starts like a formula is kept as text
_COLUMNS = ("path", "label", "group")
_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines


class Row(NamedTuple):
    path: str
    label: str | None
    group: str | None


def read_rows(content: bytes, name: str, labelled: bool) -> Iterator[Row]:
    """`name` is for messages. With `labelled`, every row needs a label."""
    lines = io.StringIO(_text(content, name), newline="")
    header_line, delimiter, header = _find_header(lines, name)
    for column in _COLUMNS:
        if header.count(column) > 1:
            raise KSCMError(f"{name}, line {header_line}: two columns are named '{column}'")
    if labelled and "label" not in header:
        raise KSCMError(f"{name}, line {header_line}: no column is named 'label' (found {', '.join(header)})")
    places = [header.index(column) if column in header else None for column in _COLUMNS]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    while True:
        where = f"{name}, line {header_line + reader.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise KSCMError(f"{where}: {error}; is a quote left open?") from error
        path, label, group = (cells[at] if at is not None and at < len(cells) else "" for at in places)
        if not any(cells) or (path.lower() == "path" and _column_names(cells) == header):  # joined lists
            continue
        if any(cells[len(header) :]):
            raise KSCMError(f"{where}: more cells than columns; quote any text that holds {delimiter!r}")
        if any("\n" in cell or "\r" in cell for cell in (path, label, group)):
            raise KSCMError(f"{where}: a cell runs over several lines; is a quote left open?")
        if not path:
            raise KSCMError(f"{where}: the path is empty")
        if labelled and not label:
            raise KSCMError(f"{where}: {path} has no label")
        yield Row(path, as_label(_ESCAPED.sub("", label)) or None, as_label(group) or None)


def _text(content: bytes, name: str) -> str:
    advice = 'save it as "CSV UTF-8"'
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise KSCMError(f"{name}, line {line}: the text is not UTF-8; {advice}") from error
    if "\0" in text:
        raise KSCMError(f"{name}: the file is not UTF-8 text; {advice}")
    return text


def _find_header(lines: io.StringIO, name: str) -> tuple[int, str, list[str]]:
    """The first line with a `path` cell, which also settles the delimiter. Titles and `sep=;` lie above."""
    first = ""
    for number, line in enumerate(islice(lines, _HEADER_WITHIN), 1):
        line = line[: csv.field_size_limit()]
        first = first or line.strip()
        for delimiter in _DELIMITERS:
            header = _column_names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
            if "path" in header:
                return number, delimiter, header
    found = f"it begins {first[:80]!r}" if first else "the file is empty"
    raise KSCMError(f"{name}: no header line with a column named 'path' ({found})")


def _column_names(cells: list[str]) -> list[str]:
    return [cell.strip().lstrip("\ufeff").lower() for cell in cells]
