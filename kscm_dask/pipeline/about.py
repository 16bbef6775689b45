"""What a model, a kernel store or a workspace holds, as plain values."""

from typing import Any

import msgspec
import numpy as np

from kscm_dask.errors import KSCMError
from kscm_dask.model.records import Model
from kscm_dask.pipeline.stored import read_model
from kscm_storage import locations
from kscm_storage.matrix_store import MatrixStore
from kscm_storage.workspace import Workspace


def describe_model(model: Model) -> dict[str, Any]:
    counts = np.bincount(model.catalogue.labels, minlength=len(model.classes)).tolist()
    fitted: dict[str, Any] = {"side": model.framing.side}
    if model.framing.reading.ranges:
        fitted["ranges"] = {kind: [black, white] for kind, black, white in model.framing.reading.ranges}
    if model.backbone is not None:
        fitted |= {"backbone": model.backbone.name, "backbone_sha256": model.backbone.weights}
    if (gallery := model.gallery) is not None:
        space, encoder = gallery.space, gallery.space.encoder
        fitted |= {
            "symmetry": space.symmetry,
            "projection": any(each is not None for each in space.metric.directions),
            "model_sizes": [
                "{} x {}".format(*chain.model.mixtures[0].weights.shape) for chain in encoder.chains
            ],
            "em_steps": encoder.em_steps,
            "vector_length": gallery.signatures.vectors.edges[-1],
            "stored_images": len(gallery.rows),
        }
        if not space.metric.bound:
            fitted["weights"] = dict(
                zip(encoder.term_titles(), (round(w, 4) for w in space.metric.weights), strict=True)
            )
    if (machine := model.machine) is not None:
        fitted |= {"gamma": machine.gamma, "C": machine.C, "diagonal_shift": round(machine.shift, 4)}
    if model.compact is not None:
        fitted["symmetry"] = model.compact.symmetry
    if model.keywords is not None:
        fitted["keywords"] = list(model.keywords.names)
    if (voting := model.voting) is not None:  # P(class | vote), with classes in their order
        fitted["accuracy_tables"] = {
            voter: {vote: row.round(3).tolist() for vote, row in zip(model.classes, table, strict=True)}
            for voter, table in zip(voting.voters, voting.combiner.tables, strict=True)
        }
    return {
        "kind": "model",
        "images": len(model.catalogue.names),
        "classes": dict(zip(model.classes, counts, strict=True)),
        "fitted": fitted,
        "settings": msgspec.to_builtins(model.settings),
    }


def describe(typed: str) -> dict[str, Any]:
    url, store = locations.locate(typed), MatrixStore(typed)
    if (attributes := store.attributes()) is not None:
        about = {"kind": "kernel store", "complete": bool(attributes.get("complete")), **store.progress()}
        return describe_model(read_model(typed)) | about if about["complete"] else about
    if not locations.is_folder(url):
        return describe_model(read_model(typed))
    if not Workspace(url).exists():
        raise KSCMError(f"{typed} is neither a model, a kernel store nor a workspace")
    return {"kind": "workspace", "stages": Workspace(url).progress()}
