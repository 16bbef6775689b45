"""kscm info"""

from typing import Annotated

from typer import Argument, Option

from kscm_cli.output import say_json, say_tree


def info(
    path: Annotated[str, Argument(metavar="MODEL_OR_STORE", help="A model, a kernel store or a workspace.")],
    json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    verbose: Annotated[bool, Option("--verbose", help="Show tracebacks.")] = False,
) -> None:
    """Show settings, classes, sizes and progress."""
    from kscm_dask.pipeline.about import describe

    (say_json if json else say_tree)(describe(path))
