"""Splitting a list into its header and rows: CSV as spreadsheets and people save it, or JSON Lines."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from kscm_storage.columns import names_labels, path_rank
from kscm_storage.errors import KSCMError
from kscm_storage.file_names import image_stem
from kscm_storage.listing import ListOptions, Table

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines


@dataclass(frozen=True)
class Sheet:
    """The cells of a list, without surrounding spaces."""

    name: str
    header: list[str]
    rows: Iterator[tuple[int, list[str]]]  # each with its number
    unit: str = "line"  # what the numbers count
    header_line: int = 0  # 0 if the names are not on a line of their own

    @property
    def where(self) -> str:
        """The place of the header, for messages."""
        return f"{self.name}, line {self.header_line}" if self.header_line else self.name


class _Line(NamedTuple):
    """One way to split a line near the top of a file."""

    number: int
    delimiter: str
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def names_an_image(self) -> bool:
        return any(image_stem(cell) for cell in self.cells)


def read_table(table: Table) -> Sheet:
    """Read a list that is in memory."""
    rows = ([cell.strip() for cell in row] for row in table.rows)
    return Sheet(table.name, [name.strip() for name in table.columns], enumerate(rows, 1), "row")


def read_csv(text: str, name: str, options: ListOptions) -> Sheet:
    """Read a CSV file with any customary delimiter. Titles and `sep=;` may lie above its header."""
    lines = io.StringIO(text, newline="")
    header = _find_header([line[: csv.field_size_limit()] for line in islice(lines, _HEADER_WITHIN)], options)
    if header is None:
        found = f"it begins {text.strip()[:80].splitlines()[0]!r}" if text.strip() else "the file is empty"
        raise KSCMError(
            f"{name}: no header line with a column named '{options.path_column or 'path'}' ({found}); "
            "add one, or name the column of file names with `path_column`"
        )
    lines.seek(0)
    reader = csv.reader(islice(lines, header.number, None), delimiter=header.delimiter, skipinitialspace=True)

    def rows() -> Iterator[tuple[int, list[str]]]:
        number = header.number + 1
        try:
            for cells in reader:
                yield number, [cell.strip() for cell in cells]
                number = header.number + reader.line_num + 1
        except csv.Error as error:
            raise KSCMError(f"{name}, line {number}: {error}; is a quote left open?") from error

    return Sheet(name, header.cells, rows(), header_line=header.number)


def read_json_lines(text: str, name: str) -> Sheet:
    """Read a file with one JSON object on each line, such as Hugging Face's metadata.jsonl."""
    records = {}
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.strip():
            continue
        try:
            records[number] = record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise KSCMError(f"{name}, line {number}: not a JSON object ({error})") from error
        if not isinstance(record, dict):
            raise KSCMError(f"{name}, line {number}: not a JSON object")
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    rows = ((number, [_as_cell(record.get(key)) for key in header]) for number, record in records.items())
    return Sheet(name, header, rows)


def _as_cell(value: object) -> str:
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else None
    if value is None:
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _find_header(top: list[str], options: ListOptions) -> _Line | None:
    """Find the header among a file's first lines. That also settles the delimiter."""
    lines = [
        _Line(number, delimiter, [cell.strip().lstrip("\ufeff") for cell in cells])
        for number, line in enumerate(top, 1)
        for delimiter in _DELIMITERS
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]

    def best_rank(line: _Line) -> int | None:
        return min((r for cell in line.cells if (r := path_rank(cell, options)) is not None), default=None)

    def merit(line: _Line) -> tuple[bool, int, int]:
        has_labels = any(names_labels(cell, options) for cell in line.cells)
        return has_labels, line.filled, -(best_rank(line) or 0) if line.filled == 1 else 0

    first_row = _first_row(lines)
    customary = [line for line in lines if best_rank(line) is not None and not line.names_an_image]
    header = max(customary, key=merit, default=None)
    if options.path_column or first_row is None or (header and header.filled >= min(first_row.filled, 2)):
        return header
    # No customary name: the header is the line above the first file name.
    above = [
        line
        for line in lines
        if line.number < first_row.number and line.delimiter == first_row.delimiter and line.filled
    ]
    if above and above[-1].filled >= first_row.filled:
        return above[-1]
    if header or first_row.filled > 2:
        return header
    names = ["path" if image_stem(cell) else "label" if cell else "" for cell in first_row.cells]
    return _Line(first_row.number - 1, first_row.delimiter, names)  # a path and a label need no header


def _first_row(lines: list[_Line]) -> _Line | None:
    """Find the first line that names an image, split in the way that gives it the most cells."""
    rows = [line for line in lines if line.names_an_image]
    return max(rows, key=lambda line: (-line.number, len(line.cells)), default=None)
