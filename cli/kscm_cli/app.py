"""The `kscm` program. Commands import what is slow inside their bodies, so that --help is quick."""

import gc
import inspect
import logging
import os
import sys
import traceback
import warnings
from typing import Annotated

import typer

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
    map_raster,
    predict,
    similar,
    suggest,
    train,
)
from kscm_cli.help import Command
from kscm_cli.options import FLAGS
from kscm_cli.output import note, say
from kscm_dask.errors import SettingsError, for_the_caller, is_expected

FAILED, WRONG_USAGE = 1, 2


app = typer.Typer(
    rich_markup_mode=None,  # panels cut long words short, and take as long to load as all the rest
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
    map_raster.map_raster,
    kernel.kernel,
    similar.similar,
    audit.audit,
    explain.explain,
    suggest.suggest,
    add.add,
    info.info,
):
    name = command.__name__.removesuffix("_raster")
    app.command(name, cls=Command, short_help=inspect.getdoc(command))(
        command
    )  # or the list would cut it short


def _show_version(asked: bool) -> None:
    if asked:
        say(f"kscm {kscm_dask.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(
            ("warning: " if record.levelno >= logging.WARNING else "")
            + for_the_caller(record.getMessage(), FLAGS)
        )


def run() -> int:
    """Run the command that the process was given, and return its exit status."""
    logger, verbose = logging.getLogger("kscm"), "--verbose" in sys.argv
    logger.addHandler(_Notes())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    if not verbose:
        warnings.simplefilter("ignore")
        logging.getLogger().addHandler(logging.NullHandler())  # Dask then adds none for its tracebacks
        os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or it starts threads that we never use
    # Imports make half a million lasting objects, which the default threshold would scan over and over.
    gc.set_threshold(200_000)
    try:
        app(prog_name="kscm")
    except SystemExit as stop:
        return int(stop.code or 0)
    except Exception as error:
        if stopping.asked.is_set():  # a library has made another error of it
            return FAILED
        if verbose:
            traceback.print_exc()
        message = (
            str(error) if is_expected(error) else f"{type(error).__name__}: {error} (--verbose shows where)"
        )
        note(f"error: {for_the_caller(message, FLAGS)}")
        return WRONG_USAGE if isinstance(error, SettingsError) else FAILED
    return 0
