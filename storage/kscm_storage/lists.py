"""Turning the rows of a list, from a file or from memory, into images with labels and groups."""

import logging
from collections.abc import Iterator
from itertools import chain, islice

from kscm_storage import csv_lists, locations
from kscm_storage.columns import Header, plain
from kscm_storage.errors import KSCMError
from kscm_storage.folders import Place
from kscm_storage.listed_files import FileFinder
from kscm_storage.listing import ListOptions, Source, Table
from kscm_storage.summaries import RowError, RowErrors
from kscm_storage.text import read_text

log = logging.getLogger("kscm")

_ROWS_AHEAD = 1000  # of a list to predict, by which its columns are judged; the rest stream


class ImageList:
    """A list whose columns have been chosen. Its rows can be read once.

    With `labelled`, columns that cannot be told apart are an error. Otherwise only the paths matter.
    """

    def __init__(self, given: Place | Table, options: ListOptions, labelled: bool) -> None:
        self.options, self.labelled = options, labelled
        if isinstance(given, Table):
            self.sheet, self.folder = csv_lists.read_table(given), Place(locations.locate("."), "")
        else:
            self.sheet, self.folder = _read_file(given, options), given.parent
        self._rest = self._filled_rows()
        self._ahead = list(islice(self._rest, None if labelled else _ROWS_AHEAD))
        self.header = Header(self.sheet.where, self.sheet.header, [row for _, row in self._ahead], options)
        self.columns = self.header.choose(strict=labelled)
        self.unlabelled = 0  # rows that `sources` has left out

    @property
    def group_column(self) -> str | None:
        return None if self.columns.group is None else self.sheet.header[self.columns.group]

    def sources(self) -> Iterator[Source]:
        """Yield the rows' images up to the first faulty row, and then report all the faulty rows."""
        finder, errors = self._finder(), RowErrors(self.sheet.name, self.sheet.unit)
        for number, cells in chain(self._ahead, self._rest):
            try:
                source = self._source(cells, finder)
            except RowError as error:
                errors.add(number, error)
                continue
            if source and not errors.kinds:
                yield source
        errors.raise_any()
        if finder.missing and not finder.found:
            self._report_no_files(finder)

    def _filled_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Pad the rows to the header's length. Skip empty ones, and the headers of lists that were joined."""
        names = [plain(name) for name in self.sheet.header]
        first = [name.casefold() for name in self.sheet.header[:1]]
        for number, cells in self.sheet.rows:
            cells += [""] * (len(names) - len(cells))
            may_be_header = [cell.lstrip('\ufeff"').rstrip('"').casefold() for cell in cells[:1]] == first
            if any(cells) and not (may_be_header and list(map(plain, cells)) == names):
                yield number, cells

    def _finder(self) -> FileFinder:
        folder = self.folder
        if self.options.images is not None:
            folder = Place.of(self.options.images)
            if not locations.holds_files(folder.url):
                raise KSCMError(f"`images` must be a folder or an archive, and {folder.name} is neither")
        paths = [path for _, cells in self._ahead if (path := cells[self.columns.path])]
        name = locations.split(self.sheet.name)[1]
        return FileFinder(folder, paths, name, is_named=self.options.images is not None)

    def _source(self, cells: list[str], finder: FileFinder) -> Source | None:
        columns = self.columns
        if any(cells[len(self.sheet.header) :]):
            raise RowError("more cells than columns", "quote any text that holds the separator")
        used = [cells[at] for at in (columns.path, columns.label, columns.group) if at is not None]
        if any("\n" in cell or "\r" in cell or "\0" in cell for cell in used):
            raise RowError("a cell runs over several lines", "is a quote left open?")
        if not cells[columns.path]:
            raise RowError("the path is empty", "fill it in, or delete the row")
        try:
            label = columns.label_of(cells)
        except RowError:
            if self.labelled:
                raise
            label = None
        if self.labelled and columns.has_labels and label is None:
            self.unlabelled += 1
            return None
        file = finder.source(cells[columns.path])
        return Source(file.url, file.name, file.relative, label, columns.group_of(cells))

    def _report_no_files(self, finder: FileFinder) -> None:
        files = f"none of the {finder.missing:,} files of {self.sheet.name}"
        example = finder.sample[0].partition("?")[0] if finder.sample else ""
        if finder.is_named:
            raise KSCMError(f"{files}, such as {example}, is in {finder.folder.name}; check `images`")
        log.warning("%s, such as %s, was found; name their folder with `images`", files, example)


def _read_file(file: Place, options: ListOptions) -> csv_lists.Sheet:
    try:
        content = locations.read_bytes(file.url)
    except KSCMError as error:
        raise KSCMError(f"{file.name}: {error}") from error
    text = read_text(content, file.name)
    if locations.file_name(file.url).lower().endswith(".jsonl"):
        return csv_lists.read_json_lines(text, file.name)
    return csv_lists.read_csv(text, file.name, options)
