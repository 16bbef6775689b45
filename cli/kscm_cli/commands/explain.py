"""kscm explain"""

from typing import Annotated, Any

from typer import Argument, Option

from kscm_cli.options import Call, ModelPath, with_options
from kscm_cli.output import note, say, say_json, say_table


@with_options()
def explain(
    model: ModelPath,
    image: Annotated[str, Argument(metavar="IMAGE", help="One image file.")],
    call: Call,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE.html", help="The page with the heat map.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="CLASS", help="Explain this class instead of the predicted one.")
    ] = None,
) -> None:
    """Show which blocks, cues and support images decided an image's class."""
    from kscm_dask.api import explain, pages

    pages.check_target(output)
    explanation = explain.explain(model, image, label, **call.options)
    if output is not None:
        explanation.save_html(output)
    if explanation.is_unfamiliar:
        note("warning: this image is unlike the training images, so the explanation means little")
    say_json(explanation.to_dict()) if call.json else _say_summary(explanation.to_dict(), output)


def _say_summary(summary: dict[str, Any], output: str | None) -> None:
    say("{path}: {label}, with probability {probability:.1%} and novelty {novelty:.2f}\n".format(**summary))
    if summary["predicted"] != summary["label"]:
        say(f"The model's own answer is {summary['predicted']}.\n")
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
