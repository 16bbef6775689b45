"""Bringing the JSON of an earlier format up to the present schema."""

import base64
from typing import Any

from kscm_dask.diagnostics.copy_hash import HASH_BYTES


def upgrade(content: Any, version: int) -> None:
    """Change the `model` attribute of a file of that version, in place."""
    try:
        if version < 3:
            _from_format_2(content)
    except KeyError as error:
        raise ValueError(f"it lacks the field {error}") from error
    except (TypeError, AttributeError) as error:
        raise ValueError(f"it is not laid out as format {version} is ({error})") from error


def _from_format_2(model: dict[str, Any]) -> None:
    catalogue, settings = model["catalogue"], model["settings"]
    if "copy_hashes" in catalogue:
        raise ValueError("it says format 2, but holds the fields of a later one")
    unknown = base64.b64encode(bytes((images := len(catalogue["names"])) * HASH_BYTES)).decode()
    catalogue["copy_hashes"] = {"dtype": "|u1", "shape": [images, HASH_BYTES], "base64": unknown}
    model["framing"]["reading"]["colour_managed"] = False
    if backbone := model.get("backbone"):
        backbone["at_working_size"] = True
    if gallery := model.get("gallery"):  # format 2 names the divergence three times
        space, metric = gallery["space"], gallery["space"]["metric"]
        kind = space["encoder"].pop("divergence")
        if not metric.pop("bound") == gallery["signatures"].pop("bound") == (kind == "bound"):
            raise ValueError("the parts of gallery name different divergences")
        space["metric"] = {"kind": kind} | ({} if kind == "bound" else metric)
    if compact := model.get("compact"):
        del compact["encoder"]["divergence"]
    if machine := model.get("machine"):  # these were always empty
        machine.pop("spread", None)
        machine.pop("straying_weight", None)
    if spatial := model.get("spatial"):
        spatial["block_sizes"] = settings["block_sizes"]
    if trees := model.get("trees"):
        trees["temper"] = settings["temper"]
