"""Opening a model file or a kernel store, with the outside cues that it needs."""

from collections.abc import Sequence

from kscm_dask.errors import KSCMError
from kscm_dask.features.cues import Cue
from kscm_dask.features.outside import Outside
from kscm_dask.model.records import Gallery, Model
from kscm_storage import model_file
from kscm_storage.matrix_store import MatrixStore


def read_model(typed: str) -> Model:
    store = MatrixStore(typed)
    if (attributes := store.attributes()) is None:
        return model_file.load(typed, Model)
    if not attributes.get("complete"):
        raise KSCMError(f"{typed} is unfinished; run the kscm kernel command again")
    return model_file.load(store.gallery, Model)


def outside_of(
    model: Model, own: Sequence[Cue] = (), backbone: str | None = None, device: str = "cpu"
) -> Outside:
    """`backbone` says where else the model's own backbone is to be found."""
    found = None
    if model.backbone is not None:
        from kscm_dask.features.backbones import require

        found = require(model.backbone, backbone)
    return Outside(model.settings.outside_cues, own, found, device)


def gallery_of(model: Model, doing: str) -> Gallery:
    if model.gallery is None:
        raise KSCMError(f"{doing} needs a model of the kernel method, trained without --compact")
    return model.gallery
