"""What the commands that learn from images share."""

from dataclasses import replace
from typing import Any

from kscm_cli.output import say, say_json
from kscm_cli.running import input_images
from kscm_cli.settings import settings_from
from kscm_dask.model import Model
from kscm_dask.pipeline.about import describe_model
from kscm_dask.pipeline.images import Image
from kscm_dask.pipeline.runner import Runner
from kscm_dask.pipeline.survey import Pool, readable
from kscm_dask.pipeline.train import Plan, outside_for
from kscm_storage import model_file


def plan_from(values: dict[str, Any]) -> Plan:
    """Everything that can be checked before a cluster starts."""
    settings = settings_from(values)
    return Plan(settings, outside_for(settings, (), values.get("device", "cpu")))


def check_images(
    runner: Runner, images: list[Image], plan: Plan, values: dict[str, Any]
) -> tuple[Pool, Plan]:
    """The readable images, and the plan with its reference images."""
    skip = values.get("skip_unreadable", False)
    pool = readable(runner, images, plan.settings, skip)
    if "reference" in values:
        plan = replace(
            plan, reference=readable(runner, input_images(values["reference"]), plan.settings, skip)
        )
    return pool, plan


def save_and_say(runner: Runner, model: Model, output: str, as_json: bool) -> None:
    runner.persist(lambda: model_file.save(model, output))
    if as_json:
        say_json({"model": output} | describe_model(model))
    else:
        say(
            f"Wrote {output}: {len(model.classes)} classes, learned from {len(model.catalogue.names)} images."
        )
