"""kscm train"""

from collections.abc import Sequence
from typing import Any

from kscm_cli.options import Call, Data, ModelOutput, with_options
from kscm_cli.output import say, say_json
from kscm_dask.text import counted


@with_options("features", "learning")
def train(data: Data, output: ModelOutput, call: Call) -> None:
    """Fit a model to labelled images."""
    from kscm_dask.api import inputs, models, train

    models.check_model_target(output)
    trained = train.train(inputs.Places(data), **call.options)
    trained.save(output)
    say_model(output, trained.model.describe(), call.json, data)


def say_model(output: str, about: dict[str, Any], as_json: bool, data: Sequence[str]) -> None:
    if as_json:
        say_json({"model": output} | about)
    else:
        classes, images = counted(len(about["classes"]), "class"), counted(about["images"], "image")
        say(f"Wrote {output}: {classes}, learned from {images}.")
        say(f"Grouping: {about['grouping']['description']}.")
        if "cross_validation" in about:
            _say_validation(about["cross_validation"], any(each.lower().endswith(".csv") for each in data))


def _say_validation(found: dict[str, Any], may_be_suggested: bool) -> None:
    from kscm_dask.api.models import describe_validation

    say(f"Cross-validated accuracy: {describe_validation(found)}.")
    if may_be_suggested:  # a filled-in list of suggestions cannot be told from any other
        say(
            "If a model suggested these images, they are its hardest, and others will do better: "
            "kscm suggest --model estimates how well."
        )
    if weakest := [f"{name} {found['recall'][name]:.1%}" for name in found["weakest_classes"]]:
        say(f"Weakest classes: {', '.join(weakest)}.")
