"""Results for stdout. Users' text is never read as markup or as a terminal command."""

import json
import shutil
import sys
import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from kscm_dask.text import plain

if TYPE_CHECKING:
    from kscm_dask.reports.outline import Outline, Section

WIDTH = 100  # of a paragraph, at most


class StatusLine:
    """The last line of a terminal, which is drawn again and again, and gives way to all other text."""

    ERASE = "\r\x1b[K"

    def __init__(self) -> None:
        self.is_shown = False

    def show(self, text: str) -> None:
        self.is_shown = True
        sys.stderr.write(self.ERASE + text[: shutil.get_terminal_size().columns - 1])
        sys.stderr.flush()

    def erase(self) -> None:
        if self.is_shown:
            self.is_shown = False
            sys.stderr.write(self.ERASE)
            sys.stderr.flush()


status = StatusLine()


def say(text: str = "") -> None:
    status.erase()
    print(plain(text))


def note(text: str) -> None:
    status.erase()
    print(plain(text), file=sys.stderr)


def say_json(value: Mapping[str, Any]) -> None:
    print(json.dumps(value, indent=2))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. Columns are padded, never cut or wrapped, so that paths can be copied."""
    from rich.cells import cell_len

    lines = [[plain(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say(
            "  ".join(
                cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
            ).rstrip()
        )


def warn_of(outline: "Outline", already: Collection[str] = ()) -> None:
    """Print an outline's warnings, but for those that were printed `already`."""
    for warning in outline.warnings:
        if warning not in already:
            note(f"warning: {warning}")


def say_outline(outline: "Outline") -> None:
    """Print what a page would say. The figures come last, where a terminal still shows them."""
    for section in outline.sections:
        if section.table is not None:
            _say_section(section)
    figures = [(each.name, each.value + f" ({each.note})" * bool(each.note)) for each in outline.figures]
    first, *others = [*figures, *outline.facts]
    say_table(first, others)


def _say_section(section: "Section") -> None:
    assert section.table is not None
    table, width = section.table, min(WIDTH, shutil.get_terminal_size((WIDTH, 0)).columns)
    say(section.title)
    for line in textwrap.wrap(section.text, width, break_long_words=False, break_on_hyphens=False):
        say(line)
    say_table(table.header, shown := table.rows[: table.brief])
    if rest := len(table.rows) - len(shown):
        say(f"and {rest:,} more, which --json and the page list")
    say()
