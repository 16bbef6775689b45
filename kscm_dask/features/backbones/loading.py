"""Identifying a backbone by its name, finding it again, and loading it."""

import dataclasses
import threading
from functools import lru_cache
from pathlib import Path

from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones.files import find_folder, read_json, require_packages, sha256
from kscm_dask.features.backbones.normalisation import PREPROCESSOR, PROCESSOR, read_normalisation
from kscm_dask.features.backbones.records import Backbone, Network

_NETWORK_FILES = ["config.json", "model.safetensors"]
_PATTERNS = ["config.json", PREPROCESSOR, PROCESSOR, "model*.safetensors", "model.safetensors.index.json"]
_loading = threading.Lock()


def identify(name: str, side: int | None = None) -> Backbone:
    """Fetch a backbone if it is not here yet, and describe it for a model file. This imports no torch."""
    folder = _folder(name, [*_NETWORK_FILES, PREPROCESSOR])
    weights = _weights(name, folder)
    if (normalisation := read_normalisation(folder)) is None:
        raise KSCMError(
            f"the backbone {name} has no {PREPROCESSOR}, so how it scales pixels is unknown; "
            "put that file in a folder with its other files, and pass the folder as `backbone`"
        )
    return Backbone(_absolute(name), weights, *normalisation, side)


def require(backbone: Backbone, name: str | None = None) -> Backbone:
    """Find the same weights under the recorded name or another."""
    name = name or backbone.name
    if backbone.mean is None:
        found = identify(name)
        backbone = dataclasses.replace(backbone, mean=found.mean, deviation=found.deviation)
        weights = found.weights
    else:
        weights = _weights(name, _folder(name, _NETWORK_FILES))
    if weights != backbone.weights:
        raise KSCMError(
            f"the model was trained with the weights {backbone.weights[:12]} of {backbone.name}, but "
            f"{name} has {weights[:12]}; pass a copy of the former as `backbone`, or train again"
        )
    return dataclasses.replace(backbone, name=_absolute(name))


def load_network(backbone: Backbone, device: str) -> Network:
    """Load a backbone once a process, however many threads ask."""
    with _loading:
        return _load(backbone, device)


@lru_cache(maxsize=1)
def _load(backbone: Backbone, device: str) -> Network:
    backbone = require(backbone)
    from kscm_dask.features.backbones.torch_network import TorchNetwork

    return TorchNetwork(backbone, _folder(backbone.name, _NETWORK_FILES), device)


def _absolute(name: str) -> str:
    return str(Path(name).resolve()) if Path(name).is_dir() else name


def _folder(name: str, needed: list[str]) -> Path:
    require_packages(name, ["torch", "transformers"])
    folder = find_folder(name, needed, _PATTERNS)
    if "pretrained_cfg" in read_json(folder / "config.json"):
        raise KSCMError(f"the backbone {name} is a timm network, which is not supported")
    return folder


def _weights(name: str, folder: Path) -> str:
    if not (files := sorted(folder.glob("model*.safetensors"))):
        raise KSCMError(f"the backbone {name} has no model.safetensors; other formats can run code")
    return sha256(files)
