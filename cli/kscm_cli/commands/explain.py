"""kscm explain"""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from kscm_cli.options import ModelPath, Run
from kscm_cli.output import say, say_json, say_table
from kscm_dask.errors import SettingsError

if TYPE_CHECKING:
    from kscm_dask.model.records import Model
    from kscm_dask.pipeline.explain import Explanation


def explain(
    model: ModelPath,
    image: Annotated[str, Argument(metavar="IMAGE", help="One image file.")],
    run: Run,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE.html", help="The page with the heat map.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="CLASS", help="Explain this class instead of the predicted one.")
    ] = None,
) -> None:
    """Show which blocks, cues and support images decided an image's class."""
    from itertools import islice

    from kscm_cli.report.neighbours import write_explanation
    from kscm_cli.report.pages import check_target
    from kscm_cli.running import open_model
    from kscm_cli.settings import merge
    from kscm_dask.pipeline import explain as pipeline
    from kscm_dask.pipeline.images import Image
    from kscm_dask.runtime.runtime import Runtime
    from kscm_storage.sources import iter_inputs

    values = merge(run)
    if output is not None:
        check_target(output)
    sources = list(islice(iter_inputs([image]), 2))
    if len(sources) != 1:
        raise SettingsError(f"explain takes one image, and {image} holds {'several' if sources else 'none'}")
    trained, outside = open_model(model, values)
    explanation = pipeline.explain(trained, outside, Image(sources[0]), label)
    summary = {"path": sources[0].name} | summarise(trained, explanation)
    if output is not None:
        write_explanation(output, Runtime(None, threads=values.get("workers")), trained, explanation, summary)
    say_json(summary) if run.json else _say_summary(summary, output)


def summarise(model: "Model", explanation: "Explanation") -> dict[str, Any]:
    from kscm_cli.report.neighbours import listed

    chances = explanation.probabilities.round(4).tolist()
    order = (-explanation.probabilities).argsort(kind="stable")
    whole = sum(map(abs, explanation.terms.values())) or 1.0
    return {
        "label": model.classes[explanation.label],
        "predicted": model.classes[order[0]],
        "probability": chances[explanation.label],
        "novelty": round(explanation.novelty, 4),
        "score": round(explanation.score, 4),
        "probabilities": {model.classes[i]: chances[i] for i in order},
        "terms": {
            name: {"effect": round(effect, 4), "share": round(effect / whole, 4)}
            for name, effect in explanation.terms.items()
        },
        "supports": listed(model, explanation.supports),
        "opponents": listed(model, explanation.opponents),
        "heat": explanation.heat.round(6).tolist(),
    }


def _say_summary(summary: dict[str, Any], output: str | None) -> None:
    say("{path}: {label}, with probability {probability:.1%} and novelty {novelty:.2f}\n".format(**summary))
    say_table(
        ("term", "adds to the score", "share"),
        [(name, f"{term['effect']:+.2f}", f"{term['share']:.0%}") for name, term in summary["terms"].items()],
    )
    say()
    say_table(
        ("speaks", "divergence", "nearest support image", "label"),
        [
            (side, f"{each['divergence']:.4f}", each["path"], each["label"])
            for side, key in (("for", "supports"), ("against", "opponents"))
            for each in summary[key][:3]
        ],
    )
    say(f"\nThe heat map is in {output}." if output else "\nAdd -o FILE.html to see the heat map.")
