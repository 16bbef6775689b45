"""kscm annotate"""

from typing import Annotated

from typer import Exit, Option

from kscm_cli.options import Call, Inputs, ModelPath, with_options
from kscm_cli.output import note, say, say_json
from kscm_dask.text import counted


@with_options()
def annotate(
    model: ModelPath,
    inputs: Inputs,
    output: Annotated[str, Option("--output", "-o", metavar="DIR", help="Where the files go.")],
    call: Call,
    keywords: Annotated[str | None, Option(metavar="FILE", help="Names for the regions or keywords.")] = None,
) -> None:
    """Name each part of each image: an index PNG, a coloured overlay and JSON."""
    from kscm_dask.api import annotate
    from kscm_dask.api.applying import describe_failures
    from kscm_dask.api.inputs import Places

    options = {name: value for name, value in call.options.items() if name != "keywords"}  # those of training
    written = annotate.write_annotations(model, Places(inputs), output, keywords, **options)
    if failures := describe_failures(written.to_dict()["errors"]):
        note(f"error: {failures}")
    if call.json:
        say_json(written.to_dict())
    else:
        say(f"Wrote the annotations of {counted(written.images, 'image')} to {output}.")
        if (names := written.names_file) and not keywords:
            say(f"Name the regions in {names} after the sheets beside it, then pass it as --keywords.")
    if written.errors and not call.skips_unreadable:
        raise Exit(1)
