"""kscm train"""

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
    say_model(output, trained.model.describe(), call.json)


def say_model(output: str, about: dict[str, Any], as_json: bool) -> None:
    from kscm_dask.api.models import training_facts

    if as_json:
        say_json({"model": output} | about)
        return
    classes, images = counted(len(about["classes"]), "class"), counted(about["images"], "image")
    say(f"Wrote {output}: {classes}, learned from {images}.")
    say(f"Grouping: {about['grouping']['description']}.")
    for name, fact in training_facts(about):
        say(f"{name}: {fact}.")
    if (found := about.get("cross_validation")) and found["weakest_classes"]:
        weakest = [f"{name} {found['recall'][name]:.1%}" for name in found["weakest_classes"]]
        say(f"Weakest classes: {', '.join(weakest)}.")
