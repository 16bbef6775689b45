"""The answer for one image, and the columns of a table of such answers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.errors import SettingsError
from kscm_storage.sources import Source

COLUMNS = ("path", "label", "probability", "novelty", "error")
OPTIONAL = r"best_guess|(label|probability)_\d+|p_.*"  # the columns that may follow them
UNKNOWN = "unknown"


class Row(NamedTuple):
    """The answer for one image. An unreadable one has only a source and an error."""

    source: Source
    label: str | None = None
    probability: float | None = None  # of the likeliest class
    novelty: float | None = None
    error: str | None = None
    probabilities: Floats | None = None  # in the order of the model's classes
    best_guess: str | None = None  # the likeliest class of a rejected image

    @property
    def path(self) -> str:
        return self.source.name

    @property
    def rejected(self) -> bool:
        return self.best_guess is not None


@dataclass(frozen=True)
class Columns:
    """The columns of a table of predictions: always `COLUMNS`, and then those that options ask for."""

    classes: tuple[str, ...]
    reject: float = 0.0
    top: int = 1
    probabilities: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.top, int | np.integer) or self.top < 1:
            raise SettingsError(f"`top` must be a whole number of at least 1, not {self.top}")

    def ranks(self) -> range:
        """Number the runners-up, from 2."""
        return range(2, min(self.top, len(self.classes)) + 1)

    def names(self) -> list[str]:
        return [
            *COLUMNS,
            *["best_guess"] * (self.reject > 0),
            *(f"{name}_{rank}" for rank in self.ranks() for name in ("label", "probability")),
            *(f"p_{name}" for name in self.classes if self.probabilities),
        ]

    def cells(self, row: Row) -> dict[str, Any]:
        """Give a row's value in each column, or None where it has none."""
        values: list[Any] = [row.path, row.label, row.probability, row.novelty, row.error]
        if row.probabilities is not None:
            chances, order = row.probabilities.tolist(), np.argsort(-row.probabilities, kind="stable")
            values += [row.best_guess] * (self.reject > 0)
            for label in order[1 : self.top]:
                values += [self.classes[label], chances[label]]
            values += chances * self.probabilities
        names = self.names()
        return dict.fromkeys(names) | dict(zip(names, values, strict=False))

    def rounded(self, row: Row) -> dict[str, Any]:
        """Give a row's cells as they are printed."""
        cells = self.cells(row).items()
        return {name: round(value, 4) if isinstance(value, float) else value for name, value in cells}
