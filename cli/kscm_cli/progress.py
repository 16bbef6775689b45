"""Progress on stderr, as a few phases in plain words. With --verbose, each stage is a phase of its own.

There is no thread and no timer: a line is drawn only when a task ends, so it takes no time from the work.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING

from kscm_cli.output import note, status
from kscm_dask.text import counted

if TYPE_CHECKING:
    from kscm_dask.runtime.runtime import Load, Progress

NAME, BAR = 24, 15  # characters
TERMINAL_PAUSE, LOG_PAUSE = 0.2, 30.0  # seconds between two lines, at least

# The stages that do the bulk of a phase, and whose progress is therefore the phase's.
MAIN_STAGES = {
    "check-images": "Checking images",
    "adapt-images": "Describing images",
    "extract-blocks": "Describing images",
    "kernel-tiles": "Comparing images",
    "fit-classes": "Training the classifier",
    "find-copies": "Looking for copies",
    "match-copies": "Looking for copies",
    "predict-images": "Classifying images",
    "search-images": "Finding similar images",
    "annotate-images": "Labelling regions",
    "map-windows": "Mapping",
    "map-tiles": "Mapping",
}
# Other stages that begin a phase. A stage in neither table belongs to the phase under way.
FIRST_STAGES = {
    "measure-noise": "Studying a sample",
    "describe-images": "Studying a sample",
    "fit-pca": "Studying a sample",
    "adapt-degraded": "Choosing settings",
    "fit-projection": "Choosing settings",
    "compare-sample": "Choosing settings",
    "tune-kernel": "Choosing settings",
    "project-vectors": "Comparing images",
    "extract-degraded": "Training the classifier",
    "pool-blocks": "Training the classifier",
    "fit-svm": "Training the classifier",
    "check-masks": "Checking masks",
    "sample-pictures": "Learning the regions",
    "sample-windows": "Learning the regions",
    "shrink-images": "Looking for copies",
    "choose-images": "Choosing images",
    "write-map": "Writing the map",
}


def duration(seconds: float) -> str:
    """Write a time with as many digits as a person wants: 0.4 s, 35 s, 12 min, 2.5 h."""
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class _Count:
    """How far one stage has come. `unit` names its items, and `before` counts those of its earlier runs."""

    def __init__(self, load: "Load", unit: str, before: int) -> None:
        self.load, self.unit, self.before = load, unit, before
        self.items = load.tasks if unit == "task" else load.items if unit else 0
        self.done, self.began = 0, monotonic()

    @property
    def is_done(self) -> bool:
        return self.done == self.load.tasks

    @property
    def so_far(self) -> int:
        return self.before + self.items * self.done // self.load.tasks

    def describe(self, now: float) -> str:
        if self.load.more:  # how many follow is not known
            return f"{counted(self.so_far, self.unit)} so far"
        share = self.done / self.load.tasks
        total = counted(self.before + self.items, self.unit)
        amount = f"{self.so_far:,} of {total}" if self.items else f"{share:.0%}"
        left = f", {duration((now - self.began) * (1 / share - 1))} left" if 0 < share < 1 else ""
        return f"[{'#' * int(BAR * share):<{BAR}}] {amount}{left}"


class _Phases:
    """Prints a line when a phase ends. Until then a terminal gets a live line, and a log one now and then."""

    def __init__(self, verbose: bool) -> None:
        self.verbose, self.is_live = verbose, sys.stderr.isatty()
        self.name = ""  # of the phase under way
        self.count: _Count | None = None  # of its main stage, once that has begun
        self.began = self.ended = self.drawn = monotonic()

    def start(self, stage: str, load: "Load") -> Callable[[], None]:
        name = stage if self.verbose else MAIN_STAGES.get(stage) or FIRST_STAGES.get(stage)
        if (name := name or self.name or "Preparing") != self.name:
            self.finish(monotonic())
            self.name, self.began = name, monotonic()
        count = None
        if self.verbose or stage in MAIN_STAGES:
            unit = "task" if self.verbose else "image" * stage.endswith(("-images", "-blocks"))
            before = self.count.so_far if self.count and self.count.is_done else 0  # else it starts again
            count = self.count = _Count(load, unit, before)
        self._draw(count, at_once=self.is_live)
        return lambda: self._advance(count)

    def finish(self, now: float) -> None:
        """End the phase under way, with a line that sums it up."""
        if self.name:
            count, seconds = self.count, now - self.began
            amount = f"{counted(count.so_far, count.unit)} in " if count and count.items else ""
            note(f"{self.name:<{NAME}} {amount}{f'{seconds:.1f} s' if self.verbose else duration(seconds)}")
            self.name, self.count, self.drawn = "", None, now

    def _advance(self, count: _Count | None) -> None:
        self.ended = monotonic()
        if count:
            count.done += 1
        if not count or not count.is_done:
            self._draw(count)
        elif count.unit == "image" and not count.load.more:
            self.finish(self.ended)
        else:
            status.erase()  # results may follow on stdout

    def _draw(self, count: _Count | None, at_once: bool = False) -> None:
        now = monotonic()
        if at_once or now - self.drawn >= (TERMINAL_PAUSE if self.is_live else LOG_PAUSE):
            self.drawn = now
            detail = count.describe(now) if count else f"{duration(now - self.began)} so far"
            (status.show if self.is_live else note)(f"{self.name:<{NAME}} {detail}")


@contextmanager
def progress_lines(verbose: bool = False) -> "Iterator[Progress]":
    """Show the progress of the stages that run in this block."""
    phases = _Phases(verbose)
    try:
        yield phases.start
        phases.finish(phases.ended)
    finally:
        status.erase()
