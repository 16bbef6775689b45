"""kscm similar"""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from kscm_cli.options import Call, Inputs, Report, with_options
from kscm_cli.output import note, say_json, say_table


@with_options()
def similar(
    model: Annotated[str, Argument(metavar="MODEL", help="A model file or a kernel store.")],
    inputs: Inputs,
    call: Call,
    k: Annotated[int, Option("-k", min=1, metavar="K", help="How many for each input.")] = 5,
    report: Report = None,
) -> None:
    """Find the nearest stored images."""
    from kscm_dask.api import pages, similar
    from kscm_dask.api.applying import describe_failures
    from kscm_dask.api.inputs import Places

    pages.check_target(report)
    found = similar.similar(model, Places(inputs), k, **call.options)
    if report is not None:
        found.save_html(report)
    results = found.to_dict()["results"]
    say_json({"results": results}) if call.json else _say_results(results, labelled=bool(found.model.classes))
    if failures := describe_failures(results):
        note(f"error: {failures}")
        raise Exit(0 if call.skips_unreadable else 1)


def _say_results(results: list[dict[str, Any]], labelled: bool) -> None:
    header = ("input", "rank", "divergence", "stored image", "label")[: 4 + labelled]
    rows = [
        (result["path"], rank, f"{each['divergence']:.4f}", each["path"], each["label"])[: len(header)]
        for result in results
        for rank, each in enumerate(result["neighbours"], 1)
    ]
    say_table(header, rows)
