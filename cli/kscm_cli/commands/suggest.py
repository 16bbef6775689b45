"""kscm suggest"""

from typing import Annotated

from typer import Option

from kscm_cli.options import Call, Inputs, with_options
from kscm_cli.output import say, say_json
from kscm_dask.text import counted


@with_options("features")
def suggest(
    inputs: Inputs,
    output: Annotated[str, Option("--output", "-o", metavar="FILE.csv", help="The list to fill in.")],
    call: Call,
    n: Annotated[int, Option("-n", min=1, metavar="K", help="How many images to suggest.")] = 50,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="The model of the labels so far.")
    ] = None,
    report: Annotated[
        str | None, Option(metavar="FILE.html", help="The page of the pictures; beside the list by default.")
    ] = None,
) -> None:
    """Pick the images that are worth labelling next."""
    from kscm_dask.api import pages, suggest
    from kscm_dask.api.inputs import Places

    suggest.check_target(output, Places(inputs))
    pages.check_target(page := report or suggest.page_beside(output))
    chosen = suggest.suggest(
        Places(inputs), n, model=model, **(call.beside_a_model() if model else call.options)
    )
    chosen.save_csv(output)
    chosen.save_html(page)
    summary = chosen.to_dict()
    if call.json:
        say_json({"output": output, "report": page} | summary)
        return
    say(f"Wrote {output}: {len(chosen.paths)} of {counted(summary['images'], 'image')}. {page} shows them.")
    if expected := summary["expected_accuracy"]:
        say(f"The model expects to be right on about {expected:.0%} of the images that it does not hold.")
    say("Fill in the labels, then pass the list to train or add. Rows that stay empty are left out.")
    say(f"Keep {suggest.pool_beside(output)} beside it, so that training can use the other images too.")
