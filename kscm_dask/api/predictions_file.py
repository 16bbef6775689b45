"""Writing predictions as CSV, to a stream or to a file that reads back as a labelled list."""

import os
from collections.abc import Iterable
from typing import TextIO

from kscm_dask.api.inputs import Places, refuse_as_output
from kscm_dask.api.models import Place
from kscm_dask.api.rows import COLUMNS, OPTIONAL, Columns, Row
from kscm_dask.reports import csv_files


def write_csv(stream: TextIO, columns: Columns, rows: Iterable[Row], live: bool = False) -> None:
    """Print predictions, with their paths as typed. If `live`, each line is flushed at once."""
    csv_files.write_rows(stream, columns.names(), (columns.rounded(row) for row in rows), live)


def save_csv(output: Place, columns: Columns, rows: Iterable[Row], inputs: Places) -> None:
    """Write predictions to a file, which replaces only an earlier one, and only once all rows are in."""
    refuse_as_output(typed := os.fspath(output), inputs, "predictions")
    csv_files.check_target(typed, "list of predictions", COLUMNS, OPTIONAL)
    path_of = csv_files.paths_from(typed)
    cells = (columns.rounded(row) | {"path": path_of(row.source)} for row in rows)
    csv_files.save_rows(typed, columns.names(), cells)
