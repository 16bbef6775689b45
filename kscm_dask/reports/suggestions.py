"""The images that are worth labelling next: a list to fill in, and a page of their pictures."""

import os
from dataclasses import dataclass
from typing import Any

from kscm_dask.errors import KSCMError
from kscm_dask.pipeline.suggest import Choice
from kscm_dask.reports import csv_files
from kscm_dask.reports.pages import render
from kscm_dask.reports.result import Result
from kscm_dask.reports.thumbnails import Album
from kscm_storage import locations, pool_files

COLUMNS = ("path", "label")
GROUP = "group"
PICTURES = 2000  # on a page


def check_list_target(path: str | os.PathLike[str]) -> None:
    """Refuse a place that holds anything but an earlier list in which nothing has been filled in."""
    csv_files.check_target(typed := os.fspath(path), "list of suggestions", COLUMNS, GROUP)
    pool_files.check_target(typed)
    if locations.is_folder(locations.locate(typed)) is None:
        return
    header, *rows = list(csv_files.read_rows(typed)) or [[]]
    if any(any(row[1:2] + row[len(header) :]) for row in rows):
        raise KSCMError(f"{typed} has been filled in; choose another name for the new list")


@dataclass(frozen=True, repr=False)
class Suggestions(Result):
    """What `suggest` chose. In a notebook it shows as a page, with the pictures.

    Attributes
    ----------
    paths : list of str
        The images to label, the most useful first. An array is named X[0], X[1] and so on.
    indices : list of int
        Their places among the images of X.

    Examples
    --------
    >>> from kscm_dask import suggest
    >>> chosen = suggest("demo/test", 5)
    >>> chosen.save_csv("to-label.csv")
    >>> chosen.save_html("to-label.html")
    """

    choice: Choice
    indices: list[int]
    classes: tuple[str, ...] = ()  # of the model, if there was one
    n_jobs: int | None = None

    def __repr__(self) -> str:
        return f"<Suggestions: {len(self.indices)} of {self.choice.readable} images>"

    @property
    def paths(self) -> list[str]:
        """The images to label, the most useful first."""
        return [image.source.name for image in self.choice.images]

    def to_dict(self) -> dict[str, Any]:
        """Give the values that `kscm suggest --json` prints."""
        return {
            "images": self.choice.readable,
            "copies": self.choice.copies,
            "already_in_model": self.choice.known,
            "expected_accuracy": self.choice.expected_accuracy,
            "suggestions": self.paths,
        }

    def save_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the list to fill in: each image's path, an empty label, and its group if it has one.

        Beside NAME.csv it writes NAME.pool.json, by which training finds the images that were not chosen.

        Parameters
        ----------
        path : path or URL
            A file that is there already is replaced only if it is such a list, with no label filled in.
        """
        check_list_target(typed := os.fspath(path))
        path_of, sources = csv_files.paths_from(typed), [image.source for image in self.choice.images]
        rows = [{"path": path_of(each)} | ({GROUP: each.group} if each.group else {}) for each in sources]
        csv_files.save_rows(typed, [*COLUMNS, *[GROUP] * any(GROUP in row for row in rows)], rows)
        pool = self.choice.pool
        if others := [
            (path_of(each.source), each.source.group) for each in pool.data.images if each.source.url
        ]:
            pool_files.save(typed, pool_files.PoolFile([row["path"] for row in rows], others, pool.share))

    def to_html(self) -> str:
        """Make the page that `kscm suggest` writes beside the list."""
        album = Album(self.choice.framing)
        for line, image in enumerate(self.choice.images[:PICTURES], 2):
            album.card(image, f"line {line}")
        album.read_pictures(self.n_jobs)
        return render("suggestions.html", summary=self.to_dict(), pictures=album.cards, classes=self.classes)
