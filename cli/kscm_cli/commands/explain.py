"""kscm explain"""

from typing import Annotated

from typer import Argument, Option

from kscm_cli.options import Call, ModelPath, with_options
from kscm_cli.output import say, say_json, say_outline, warn_of


@with_options()
def explain(
    model: ModelPath,
    image: Annotated[str, Argument(metavar="IMAGE", help="One image file.")],
    call: Call,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="A page (.html), or the heat map alone (.png)."),
    ] = None,
    label: Annotated[
        str | None, Option(metavar="CLASS", help="Explain this class instead of the predicted one.")
    ] = None,
) -> None:
    """Show which blocks, cues and training images decided an image's class."""
    from kscm_dask.api import explain

    explain.check_target(output)
    explanation = explain.explain(model, image, label, **call.options)
    if output is not None:
        explain.save(explanation, output)
    outline = explanation.outline()
    if call.json:
        say_json(explanation.to_dict())
    else:
        say_outline(outline)
        say(f"\nThe heat map is in {output}." if output else "\nAdd -o FILE.html to see the heat map.")
    warn_of(outline)
