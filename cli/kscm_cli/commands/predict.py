"""kscm predict"""

import json
import os
import sys
from collections.abc import Iterable
from typing import Annotated, Any

from typer import Argument, Exit, Option

from kscm_cli.options import Call, ModelPath, with_options
from kscm_cli.output import note, say, say_json
from kscm_dask.errors import SettingsError
from kscm_dask.text import counted

STANDARD_STREAM = "-"


@with_options()
def predict(
    model: ModelPath,
    inputs: Annotated[
        list[str],
        Argument(metavar="INPUT...", help="Images, folders or CSV lists; or - to answer paths from stdin."),
    ],
    call: Call,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE.csv", help="Instead of stdout.")
    ] = None,
    reject: Annotated[
        float, Option(min=0, max=1, metavar="RATE", help="Answer unknown, at this rate of false rejections.")
    ] = 0.0,
    top: Annotated[int, Option(min=1, metavar="K", help="Give the K likeliest classes.")] = 1,
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class.")] = False,
    sort_into: Annotated[
        str | None, Option(metavar="DIR", help="Also link or copy each image into its class's folder.")
    ] = None,
) -> None:
    """Classify images: one row each, with path, label, probability, novelty and error."""
    from kscm_dask.api import predictions_file
    from kscm_dask.api.inputs import Places
    from kscm_dask.api.predict import Predictor

    if (live := STANDARD_STREAM in inputs) and len(inputs) > 1:
        raise SettingsError("- stands for the paths on stdin, and must be the only INPUT")
    predictor = Predictor(model, reject, top, probabilities, sort_into, **call.options)
    columns = predictor.columns
    rows = predictor.serve(map(os.fsdecode, sys.stdin.buffer)) if live else predictor.rows(Places(inputs))
    if output not in (None, STANDARD_STREAM):
        predictions_file.save_csv(output, columns, rows, Places(inputs))
        if call.json:
            say_json({"output": output, **predictor.counts()})
        else:
            say(f"Wrote {output}: {counted(predictor.images, 'image')}.")
    elif call.json:
        (_say_json_lines if live else _say_as_json)(map(columns.rounded, rows))
    else:
        predictions_file.write_csv(sys.stdout, columns, rows, live)
    if faults := predictor.faults:
        note(
            faults.message(f"{len(faults):,} of the images could not be read", "The error column names each")
        )
        raise Exit(0 if call.skips_unreadable else 1)


def _say_as_json(rows: Iterable[dict[str, Any]]) -> None:
    """Print row by row, so that memory stays constant. There is one row at least."""
    for number, row in enumerate(rows):
        sys.stdout.write(("," if number else '{"predictions": [') + "\n  " + json.dumps(row))
    sys.stdout.write("\n]}\n")


def _say_json_lines(rows: Iterable[dict[str, Any]]) -> None:
    for row in rows:
        print(json.dumps(row), flush=True)
