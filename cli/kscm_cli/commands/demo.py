"""kscm demo"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from kscm_cli.options import Call, with_options
from kscm_cli.output import say, say_json, say_outline


@with_options()
def demo(
    call: Call,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where everything goes.")] = Path(
        "kscm-demo"
    ),
) -> None:
    """Draw a small image set, train on it and evaluate. Nothing is downloaded."""
    from kscm_dask.api import demo

    folder, evaluation = demo.demo(output, **call.options)
    model = str(folder / demo.MODEL)
    if call.json:
        say_json({"folder": str(folder), "model": model} | evaluation.to_dict())
        return
    say_outline(evaluation.outline())
    say(f"\nThe images and the model are in {folder}. Try next:")
    say("  " + shlex.join(["kscm", "predict", model, str(folder / "test")]))
