"""Opening and saving models, and describing them and other stores."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from kscm_dask.api.inputs import is_path, relabelled
from kscm_dask.api.labels import named_priors, reconcile
from kscm_dask.api.request import Request
from kscm_dask.config import PARAMETERS, Settings
from kscm_dask.config.declaring import checked
from kscm_dask.errors import KSCMError, SettingsError
from kscm_dask.features.backbones import require
from kscm_dask.features.external import Cue, ExternalCues
from kscm_dask.model.file import load_model, save_model
from kscm_dask.model.model import LabelType, Model
from kscm_dask.pipeline.dataset import Dataset
from kscm_dask.reports.model_outline import info_outline as info_outline
from kscm_dask.reports.model_outline import training_facts as training_facts
from kscm_storage import locations, model_file
from kscm_storage.kernel_store import KernelStore
from kscm_storage.workspace import Workspace

Place = str | os.PathLike[str]

_ADJUSTABLE = ("bands", "max_megapixels", "priors")  # the settings that need no new training


@dataclass(frozen=True)
class LoadedModel:
    """A model with the code of its external cues, ready to be applied."""

    model: Model
    external: ExternalCues
    backbone: str | None = None  # as the caller named it

    def adjusted(self, request: Request) -> "LoadedModel":
        """Take on the request's bands, size limit, priors, device, and place of the backbone."""
        model, external = self.model, self.external
        if given := {name: request.given[name] for name in _ADJUSTABLE if name in request.given}:
            given["priors"] = named_priors(
                given.get("priors", model.settings.priors), model.classes, model.label_type
            )
            valid = checked(Settings, given)
            settings = replace(model.settings, **{name: getattr(valid, name) for name in given})
            reading = replace(
                model.framing.reading, bands=settings.bands, max_megapixels=settings.max_megapixels
            )
            model = replace(model, settings=settings, framing=replace(model.framing, reading=reading))
        name, backbone = request.given.get("backbone", self.backbone), external.backbone
        if backbone is not None and (
            name not in (self.backbone, backbone.name) or request.run.device != external.device
        ):
            external = ExternalCues(external.names, external.own, require(backbone, name), request.run.device)
        return LoadedModel(model, external, name)

    def with_classes(self) -> "LoadedModel":
        """Return this model, or refuse one that cannot predict."""
        if not self.model.classes:
            raise KSCMError("a kernel store has no classes to predict; train a model")
        return self

    def parameters(self) -> dict[str, Any]:
        """Give the parameters with which the model would be trained again."""
        own, backbone = {cue.name: cue for cue in self.external.own}, self.external.backbone
        return vars(self.model.settings) | {
            "cues": [own.get(name, name) for name in self.model.settings.cues],
            "backbone": backbone and backbone.name,
            "device": self.external.device,
        }

    def save(self, path: Place) -> None:
        save_model(self.model, os.fspath(path))


def check_model_target(path: Place) -> None:
    """Refuse, before any work, a place to which a model cannot be saved."""
    model_file.check_target(os.fspath(path))


def read_model(path: Place) -> Model:
    """Read a model file, or the one in a kernel store."""
    store = KernelStore(typed := os.fspath(path))
    if (attributes := store.attributes()) is None:
        return load_model(typed)
    if not attributes.complete:
        raise KSCMError(f"{typed} is unfinished; write it again with the same command")
    model = load_model(store.gallery)
    store.check_shapes(len(model.catalogue.names))
    return model


def open_model(model: Place | LoadedModel, request: Request, cues: Sequence[Cue] = ()) -> LoadedModel:
    """Make a model ready for a request, with the user's own `cues` if it was trained with some."""
    if not isinstance(model, LoadedModel):
        read, name = read_model(model), request.given.get("backbone")
        backbone = read.backbone and require(read.backbone, name)
        model = LoadedModel(
            read, ExternalCues(read.settings.external_cues, cues, backbone, request.run.device), name
        )
    return model.adjusted(request)


def open_trained(model: Any, request: Request) -> LoadedModel:
    """Open the `model` of a verb that would otherwise fit its own: a file or an estimator, with classes."""
    for name in [
        *request.given,
        *(each for each in ("reference", "pool") if getattr(request.extra, each) is not None),
    ]:
        if PARAMETERS[name].about.scope != "any" and not (name == "cues" and request.own_cues):
            raise SettingsError(f"`{name}` is for training, and `model` trains nothing")
    loaded = open_model(model if is_path(model) else model._adjusted(), request, request.own_cues)
    return loaded.with_classes()


def info(path: Place) -> dict[str, Any]:
    """Describe a model, a kernel store or a workspace, as plain values."""
    url, store = locations.locate(typed := os.fspath(path)), KernelStore(typed)
    if (attributes := store.attributes()) is not None:
        about = {"kind": "kernel store", "complete": attributes.complete, **store.progress()}
        return read_model(typed).describe() | about if attributes.complete else about
    if not locations.is_folder(url):
        return read_model(typed).describe()
    if not Workspace(url).exists():
        raise KSCMError(f"{typed} is neither a model, a kernel store nor a workspace")
    return {"kind": "workspace", "stages": Workspace(url).progress()}


def with_shared_labels(
    loaded: LoadedModel, data: Dataset, label_type: LabelType
) -> tuple[LoadedModel, Dataset]:
    """Spell the classes of a model and of a set alike."""
    model = loaded.model
    own, other, shared_type = reconcile(model.classes, model.label_type, data.classes(), label_type)
    if isinstance(priors := model.settings.priors, dict):
        model = replace(
            model, settings=replace(model.settings, priors={own.get(n, n): priors[n] for n in priors})
        )
    model = replace(model, classes=tuple(own.values()), label_type=shared_type)
    return replace(loaded, model=model), relabelled(data, other)
