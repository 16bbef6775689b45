"""kscm info"""

from typing import Annotated

from typer import Argument

from kscm_cli.options import Json, Verbose
from kscm_cli.output import say_json, say_outline


def info(
    path: Annotated[str, Argument(metavar="MODEL_OR_STORE", help="A model, a kernel store or a workspace.")],
    json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Show settings, classes, sizes and progress."""
    from kscm_dask.api import models

    about = models.info(path)
    say_json(about) if json else say_outline(models.info_outline(about))
