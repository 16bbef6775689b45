"""Results for stdout. Users' text is never read as markup or as a terminal command."""

import json
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kscm_dask.text import plain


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


def say_tree(value: Mapping[str, Any], indent: str = "") -> None:
    for name, each in value.items():
        if isinstance(each, Mapping) and each:
            say(f"{indent}{name}:")
            say_tree(each, indent + "  ")
        elif isinstance(each, list | tuple):
            say(f"{indent}{name}: {', '.join(map(str, each))}")
        else:
            say(f"{indent}{name}: {'auto' if each is None else each}")
