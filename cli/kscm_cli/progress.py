"""A progress bar for each stage, on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kscm_cli.output import note

Start = Callable[[str, int], Callable[[], None]]
BAR = 20


@contextmanager
def progress_bars() -> Iterator[Start]:
    with _live() if sys.stderr.isatty() else _logged() as start:
        yield start


@contextmanager
def _live() -> Iterator[Start]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bars = Progress(
        *columns,
        console=Console(stderr=True),
        refresh_per_second=4,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    shown: dict[str, TaskID] = {}

    def start(stage: str, tasks: int) -> Callable[[], None]:
        if stage in shown:
            bars.reset(shown[stage], total=tasks)
        else:
            shown[stage] = bars.add_task(stage, total=tasks)
        return lambda: bars.advance(shown[stage])

    with bars:
        yield start


@contextmanager
def _logged() -> Iterator[Start]:
    """Print a line when a stage ends, and every half minute until then, as suits a log file."""
    current, done, total = "", 0, 0
    began = ended = printed = time.monotonic()

    def show() -> None:
        nonlocal printed
        if total:
            note(f"{current:<16} [{'#' * (BAR * done // total):<{BAR}}] {done}/{total} {ended - began:.1f} s")
        printed = time.monotonic()

    def advance() -> None:
        nonlocal done, ended
        done, ended = done + 1, time.monotonic()
        if ended - printed > 30:
            show()

    def start(stage: str, tasks: int) -> Callable[[], None]:
        nonlocal current, done, total, began, ended
        if stage != current:
            show()
            current, done, total = stage, 0, 0
            began = ended = time.monotonic()
        total += tasks
        return advance

    yield start
    show()
