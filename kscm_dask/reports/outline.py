"""A result in words and tables. The terminal and the page both show this one record, so they agree."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]\d+)?%?|")


class Figure(NamedTuple):
    """A headline number."""

    name: str
    value: str
    note: str = ""
    alarming: bool = False
    section: str = ""  # the key of the section that it sums up


@dataclass(frozen=True)
class Table:
    """Rows of text. A page can draw a bar for each row, after the column `bar_column`."""

    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    bars: Sequence[float] = ()  # from −1 to 1
    bar_column: int = 1
    brief: int | None = None  # the rows that a terminal shows; all by default

    def numeric(self) -> list[bool]:
        """Tell for each column whether it holds numbers. The first names the rows."""
        columns = list(zip(*self.rows, strict=True))[1:]
        return [False, *(any(column) and all(map(_NUMBER.fullmatch, column)) for column in columns)]


@dataclass(frozen=True)
class Section:
    """A heading, a few sentences and a table."""

    key: str
    title: str
    text: str = ""
    table: Table | None = None


@dataclass(frozen=True)
class Outline:
    """All that is said of a result. A page adds pictures to it."""

    title: str
    facts: Sequence[tuple[str, str]] = ()  # what the result is about, as names and values
    warnings: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    sections: Sequence[Section] = ()

    def __getitem__(self, key: str) -> Section:
        return {section.key: section for section in self.sections}[key]

    def __contains__(self, key: str) -> bool:
        return any(section.key == key for section in self.sections)
