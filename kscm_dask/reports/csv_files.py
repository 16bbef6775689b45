"""Tables of images as CSV. No cell can run as a formula, and a file's paths work from any folder."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from kscm_dask.errors import KSCMError
from kscm_dask.text import csv_path, csv_text
from kscm_storage import locations, outputs
from kscm_storage.file_names import printable
from kscm_storage.sources import Source

Cells = Mapping[str, Any]

LONGEST_HEADER = 2**20  # bytes; there may be a column for each class


def check_target(typed: str, what: str, columns: Sequence[str], optional: str = "") -> None:
    """Refuse a place that holds anything but a table with these columns, and any that match `optional`.

    So a table to which the user has added a column is kept.
    """

    def is_ours(_head: bytes) -> bool:
        header = next(read_rows(typed, LONGEST_HEADER))
        first, rest = header[: len(columns)], header[len(columns) :]
        return first == list(columns) and all(re.fullmatch(optional, name) for name in rest)

    outputs.check_writable(typed, what, is_ours)


def read_rows(typed: str, limit: int = -1) -> Iterator[list[str]]:
    """Split a table of ours, or its first `limit` bytes, into cells."""
    text = locations.read_bytes(locations.locate(typed), limit).decode(errors="replace")
    try:
        yield from csv.reader(io.StringIO(text, newline=""))
    except csv.Error as error:
        raise KSCMError(f"{typed} exists and is no table of ours ({error}); choose another name") from error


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
