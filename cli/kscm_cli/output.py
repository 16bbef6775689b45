"""Results for stdout. Users' text is never read as markup or as a terminal command."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kscm_dask.text import plain


def say(text: str = "") -> None:
    print(plain(text))


def note(text: str) -> None:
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
