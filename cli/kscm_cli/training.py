"""What the commands that learn from images share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kscm_cli.output import note, say, say_json
from kscm_cli.running import input_images
from kscm_cli.settings import settings_from
from kscm_dask.config import NETWORK_CUES, Settings
from kscm_dask.errors import SettingsError
from kscm_dask.model.records import Model
from kscm_dask.pipeline.about import describe_model
from kscm_dask.pipeline.images import Image
from kscm_dask.pipeline.masks import Masks
from kscm_dask.pipeline.survey import Pool, readable
from kscm_dask.pipeline.train import Plan, outside_for
from kscm_dask.runtime.runtime import Runtime
from kscm_storage import model_file
from kscm_storage.masks import match_masks, read_keywords

_OF_THE_SVM = (
    "gamma",
    "C",
    "loss",
    "weights",
    "divergence",
    "adaptation",
    "em_steps",
    "exact_limit",
    "landmarks",
)
_OF_THE_TREES = ("preset", "cues", "states", "gaussians", "symmetry", "projection", "reference")


def plan_from(values: dict[str, Any], images: Sequence[Image] = ()) -> Plan:
    """Everything that can be checked before a cluster starts. Masks are looked up for the `images`."""
    settings = settings_from(values)
    _warn_of_idle(values, settings)
    masks = masks_from(values, images) if images else None
    return Plan(settings, outside_for(settings, (), values.get("device", "cpu")), masks=masks)


def _warn_of_idle(values: dict[str, Any], settings: Settings) -> None:
    method, has_svm = settings.method, settings.method == "kernel" or settings.kernel_votes
    idle = [
        *(() if has_svm else _OF_THE_SVM),
        *(() if has_svm or method == "dthmm" else _OF_THE_TREES),
        *(() if method == "shmm" else ("block_sizes",)),
        *(("table_share",) if method == "kernel" else ()),
        *(() if set(NETWORK_CUES) & set(settings.cues) else ("device",)),
    ]
    if given := [f"--{name.replace('_', '-')}" for name in idle if name in values]:
        note(f"warning: with this method and preset, {', '.join(given)} will not change the classifier")


def masks_from(values: dict[str, Any], images: Sequence[Image], known: tuple[str, ...] = ()) -> Masks | None:
    """`known` are a model's keywords, which serve unless a file names others."""
    if ("masks" in values) != ("keywords" in values or bool(known and "masks" in values)):
        raise SettingsError("--masks and --keywords go together")
    if "masks" not in values:
        return None
    keywords = read_keywords(values["keywords"]) if "keywords" in values else known
    if known and keywords != known:
        note("warning: the keywords differ from the model's, and are matched with them by name")
    return Masks(keywords, match_masks(values["masks"], [image.source for image in images]))


def check_images(
    runtime: Runtime, images: list[Image], plan: Plan, values: dict[str, Any]
) -> tuple[Pool, Plan]:
    """The readable images, and the plan with its reference images."""
    pool = readable(runtime, images, plan.settings, values.get("skip_unreadable", False))
    return pool, with_reference(runtime, plan, values)


def with_reference(runtime: Runtime, plan: Plan, values: dict[str, Any]) -> Plan:
    if "reference" not in values:
        return plan
    images = input_images(values["reference"])
    return replace(
        plan, reference=readable(runtime, images, plan.settings, values.get("skip_unreadable", False))
    )


def save_and_say(model: Model, output: str, as_json: bool) -> None:
    model_file.save(model, output)
    if as_json:
        say_json({"model": output} | describe_model(model))
    else:
        say(
            f"Wrote {output}: {len(model.classes)} classes, learned from {len(model.catalogue.names)} images."
        )
