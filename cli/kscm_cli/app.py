"""The `kscm` program. Commands import what is slow inside their bodies, so that --help is quick."""

import gc
import logging
import os
import sys
import traceback
import warnings
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

import kscm_dask
from kscm_cli import stopping
from kscm_cli.commands import (
    add,
    annotate,
    audit,
    demo,
    evaluate,
    explain,
    info,
    kernel,
    predict,
    similar,
    train,
)
from kscm_cli.options import with_groups
from kscm_cli.output import note, say
from kscm_dask.errors import KSCMError, SettingsError
from kscm_storage.faults import is_remote

FAILED, WRONG_USAGE = 1, 2


class _Commands(TyperGroup):
    """The list of commands needs no panels, and loading what draws them would double its time."""

    def format_help(self, *arguments: Any) -> None:
        self.rich_markup_mode = None
        super().format_help(*arguments)


app = typer.Typer(
    cls=_Commands,
    help="Learn to classify images from a folder of labelled pictures, on a CPU.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    train.train,
    predict.predict,
    evaluate.evaluate,
    annotate.annotate,
    kernel.kernel,
    similar.similar,
    audit.audit,
    explain.explain,
    add.add,
    info.info,
):
    app.command()(with_groups(command))


def _show_version(asked: bool) -> None:
    if asked:
        say(f"kscm {kscm_dask.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True)] = False,
) -> None:
    pass


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def _run() -> int:
    verbose = "--verbose" in sys.argv
    if not verbose:
        warnings.simplefilter("ignore")
        logging.getLogger().addHandler(logging.NullHandler())  # Dask then adds none for its tracebacks
        os.environ.setdefault("PYTHONWARNINGS", "ignore")  # for the workers' processes
        os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
    try:
        app(prog_name="kscm")
    except SystemExit as stop:
        return int(stop.code or 0)
    except Exception as error:
        if stopping.asked.is_set():  # a library has made another error of it
            return FAILED
        if verbose:
            traceback.print_exc()
        expected = isinstance(error, KSCMError | OSError) or is_remote(error)
        note(
            f"error: {error}"
            if expected
            else f"error: {type(error).__name__}: {error} (--verbose shows where)"
        )
        return WRONG_USAGE if isinstance(error, SettingsError) else FAILED
    return 0


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    logger = logging.getLogger("kscm")
    logger.addHandler(_Notes())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or it starts threads that we never use
    # Imports make half a million lasting objects, which the default threshold would scan over and over.
    gc.set_threshold(200_000)
    stopping.listen()
    try:
        status = _run()
        sys.stdout.flush()
    except (OSError, KeyboardInterrupt):
        status = FAILED
    stopping.leave(status)
