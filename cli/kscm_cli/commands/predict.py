"""kscm predict"""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from kscm_cli.options import Call, Inputs, ModelPath, with_options
from kscm_cli.output import note, say, say_json

if TYPE_CHECKING:
    from kscm_dask.api.predict import Row


@with_options()
def predict(
    model: ModelPath,
    inputs: Inputs,
    call: Call,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE.csv", help="Instead of stdout.")
    ] = None,
    reject: Annotated[
        float, Option(min=0, max=1, metavar="RATE", help="Answer unknown, at this rate of false rejections.")
    ] = 0.0,
) -> None:
    """Classify images: one row each, with path, label, probability, novelty and error."""
    from kscm_dask.api import predict
    from kscm_dask.api.inputs import Places

    counts = Counter(images=0, unreadable=0, rejected=0)

    def counted(rows: "Iterable[Row]") -> "Iterator[Row]":
        for row in rows:
            counts.update(images=1, unreadable=row.error is not None, rejected=row.rejected)
            yield row

    rows = counted(predict.predict_rows(model, Places(inputs), reject, **call.options))
    if output is not None and output != "-":
        with predict.table_file(output, Places(inputs)) as stream:
            predict.write_csv(stream, rows)
        say_json({"output": output, **counts}) if call.json else say(
            f"Wrote {output}: {counts['images']} images."
        )
    elif call.json:
        _say_as_json(rows)
    else:
        predict.write_csv(sys.stdout, rows)
    if counts["unreadable"]:
        note(f"{counts['unreadable']} of the images could not be read; the error column says why")
        raise Exit(0 if call.skips_unreadable else 1)


def _say_as_json(rows: "Iterable[Row]") -> None:
    """Print row by row, so that memory stays constant. There is one row at least."""
    for number, row in enumerate(rows):
        sys.stdout.write(("," if number else '{"predictions": [') + "\n  " + json.dumps(row.to_dict()))
    sys.stdout.write("\n]}\n")
