"""kscm predict"""

import csv
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TextIO

from typer import Exit, Option

from kscm_cli.options import Inputs, ModelPath, Run
from kscm_cli.output import csv_path, csv_text, note, say, say_json
from kscm_dask.errors import SettingsError

COLUMNS = ("path", "label", "probability", "novelty", "error")
UNKNOWN = "unknown"


def predict(
    model: ModelPath,
    inputs: Inputs,
    run: Run,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE.csv", help="Instead of stdout.")
    ] = None,
    reject: Annotated[
        float, Option(min=0, max=1, metavar="RATE", help="Answer unknown, at this rate of false rejections.")
    ] = 0.0,
) -> None:
    """Classify images: one row each, with path, label, probability, novelty and error."""
    from kscm_cli.running import applying, open_model
    from kscm_cli.settings import merge
    from kscm_dask.pipeline import predict as pipeline
    from kscm_storage import locations, outputs

    values = merge(run)
    output = None if output == "-" else output
    if output is not None:
        if locations.identity(locations.locate(output)) in [
            locations.identity(locations.locate(each)) for each in inputs
        ]:
            raise SettingsError(f"{output} is an input too; choose another name for the predictions")
        header = ",".join(COLUMNS).encode() + b"\n"
        outputs.check_writable(output, "list of predictions", lambda head: head.startswith(header))
    trained, outside = open_model(model, values)
    if reject and UNKNOWN in trained.classes:
        raise SettingsError(
            f"a class is called {UNKNOWN}, so --reject would be ambiguous; use the novelty column"
        )
    counts = {"images": 0, "unreadable": 0, "rejected": 0}

    def rows(results: Iterable[Any]) -> Iterator[dict[str, Any]]:
        for image, verdict in results:
            row = dict.fromkeys(COLUMNS) | {"path": image.source.name}
            counts["images"] += 1
            if isinstance(verdict, str):
                counts["unreadable"] += 1
                yield row | {"error": verdict}
                continue
            counts["rejected"] += (rejected := pipeline.is_rejected(verdict.novelty, reject))
            label = UNKNOWN if rejected else trained.classes[verdict.probabilities.argmax()]
            probability = round(float(verdict.probabilities.max()), 4)
            novelty = verdict.novelty and round(verdict.novelty, 4)
            yield row | {"label": label, "probability": probability, "novelty": novelty}

    with applying(values, inputs) as (runtime, images), _destination(output) as stream:
        write = _write_json if run.json and output is None else _write_csv
        write(stream, rows(pipeline.predict(runtime, trained, outside, images)))
    if output is not None:
        say_json({"output": output, **counts}) if run.json else say(
            f"Wrote {output}: {counts['images']} images."
        )
    if counts["unreadable"]:
        note(f"{counts['unreadable']} of the images could not be read; the error column says why")
        raise Exit(0 if values.get("skip_unreadable") else 1)


@contextmanager
def _destination(output: str | None) -> Iterator[TextIO]:
    from kscm_storage.outputs import replacing

    if output is None:
        yield sys.stdout
    else:
        with replacing(output) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
            yield stream


def _write_csv(stream: TextIO, rows: Iterable[dict[str, Any]]) -> None:
    writer = csv.DictWriter(stream, COLUMNS, lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow(
            row | {"path": csv_path(row["path"])} | {n: csv_text(row[n] or "") for n in ("label", "error")}
        )


def _write_json(stream: TextIO, rows: Iterable[dict[str, Any]]) -> None:
    """Row by row, so that memory stays constant."""
    stream.write('{"predictions": [')
    for number, row in enumerate(rows):
        stream.write(("," if number else "") + "\n  " + json.dumps(row))
    stream.write("\n]}\n")
