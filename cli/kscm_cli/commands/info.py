"""kscm info"""

from typing import Annotated

from typer import Argument

from kscm_cli.options import Json, Verbose
from kscm_cli.output import say_json, say_tree


def info(
    path: Annotated[str, Argument(metavar="MODEL_OR_STORE", help="A model, a kernel store or a workspace.")],
    json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Show settings, classes, sizes and progress."""
    from kscm_dask.api import models

    (say_json if json else say_tree)(models.info(path))
