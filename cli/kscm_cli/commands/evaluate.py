"""kscm evaluate"""

from typing import Annotated, Any

from typer import Option

from kscm_cli.options import Call, Data, Report, with_options
from kscm_cli.output import say_json, say_outline, warn_of


@with_options("features", "learning")
def evaluate(
    data: Data,
    call: Call,
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="Test this model on DATA.")] = None,
    test: Annotated[list[str] | None, Option(metavar="DATA", help="Train on DATA and test on this.")] = None,
    train_per_class: Annotated[
        int | None, Option(min=2, metavar="N", help="Train on N random images a class.")
    ] = None,
    repeats: Annotated[
        int | None, Option(min=1, metavar="R", help="How many such splits; 1 by default.")
    ] = None,
    folds: Annotated[
        int | None, Option(min=2, metavar="K", help="Cross-validate; the default, with 5.")
    ] = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE.csv", help="Also write a row for each prediction.")
    ] = None,
    report: Report = None,
) -> None:
    """Measure accuracy on held-out images."""
    from kscm_dask.api import evaluate, pages
    from kscm_dask.api.inputs import Places

    pages.check_target(report)
    evaluate.check_target(output)
    options = call.options if model is None else call.beside_a_model("masks", "keywords", "unlabelled")
    protocol: dict[str, Any] = {
        "folds": folds,
        "train_per_class": train_per_class,
        "repeats": repeats,
        "model": model,
    }
    evaluation = evaluate.evaluate(Places(data), test=test and Places(test), **protocol, **options)
    if output is not None:
        evaluation.save_csv(output)
    if report is not None:
        evaluation.save_html(report)
    outline = evaluation.outline(cues=report is not None)
    warn_of(outline, already=evaluation.warned)
    say_json(evaluation.to_dict()) if call.json else say_outline(outline)
