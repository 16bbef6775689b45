"""Tables of images as CSV. No cell can run as a formula, and a file's paths work from any folder."""

import csv
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from kscm_dask.text import csv_path, csv_text
from kscm_storage import locations, outputs
from kscm_storage.file_names import printable
from kscm_storage.sources import Source

Cells = Mapping[str, Any]


def check_target(typed: str, what: str, first_columns: Sequence[str]) -> None:
    """Refuse a place that holds anything but a table whose header begins with these columns."""
    header = ",".join(first_columns).encode()
    outputs.check_writable(
        typed, what, lambda head: head.startswith(tuple(header + end for end in (b"\n", b"\r", b",")))
    )


def paths_from(typed: str) -> Callable[[Source], str]:
    """Make the function that spells an image's path for a list that is saved at `typed`.

    A path that was given as relative becomes relative to the list, so that both can be moved together.
    """
    url = locations.locate(typed)
    folder = None if locations.is_url(url) else Path(url).parent.resolve()  # `..` follows the real parents

    def spell(source: Source) -> str:
        if folder is None or not source.url or locations.is_absolute(source.name):
            return printable(source.url) or source.name
        shares_a_folder = Path(source.url).parts[:2] == folder.parts[:2]
        return printable(
            Path(os.path.relpath(source.url, folder)).as_posix() if shares_a_folder else source.url
        )

    return spell


def write_rows(stream: TextIO, columns: Sequence[str], rows: Iterable[Cells], live: bool = False) -> None:
    """Write the header and the rows. If `live`, each line is flushed before the next row is asked for."""
    writer, remaining = csv.DictWriter(stream, columns, lineterminator="\n"), iter(rows)
    first = [] if live else list(islice(remaining, 1))  # so that a run that fails at once prints nothing
    for cells in chain([dict(zip(columns, columns, strict=True))], first, remaining):
        writer.writerow({name: _as_text(name, value) for name, value in cells.items()})
        if live:
            stream.flush()


def save_rows(typed: str, columns: Sequence[str], rows: Iterable[Cells]) -> None:
    """Write a file, whole or not at all."""
    with outputs.replacing(typed) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        write_rows(stream, columns, rows)


def _as_text(column: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return csv_path(value) if column == "path" else csv_text(value)
