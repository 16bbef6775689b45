"""Backbones in the layout of transformers, from the hub or a folder."""

from collections.abc import Sequence
from pathlib import Path

from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones.files import find_folder, read_json, require_packages, sha256
from kscm_dask.features.backbones.mobilenet import unsupported_timm
from kscm_dask.features.backbones.normalisation import PREPROCESSOR, PROCESSOR, read_normalisation
from kscm_dask.features.backbones.records import Backbone, Network

DINOV2_SIDE = 140  # 10 × 10 patches; 224 pixels take over twice as long, for half a point
_NETWORK = ("config.json", "model.safetensors")
_PATTERNS = ("config.json", PREPROCESSOR, PROCESSOR, "model*.safetensors", "model.safetensors.index.json")


def identify(name: str, side: int | None) -> Backbone:
    """Hash the weights, and read how the network scales pixels."""
    folder = _folder(name, (*_NETWORK, PREPROCESSOR))
    weights = _hash(name, folder)
    if (normalisation := read_normalisation(folder)) is None:
        raise KSCMError(
            f"the backbone {name} has no {PREPROCESSOR}, so how it scales pixels is unknown; "
            "put that file in a folder with its other files, and pass the folder as `backbone`"
        )
    if side is None and read_json(folder / "config.json").get("model_type") == "dinov2":
        side = DINOV2_SIDE
    return Backbone(name, weights, normalisation.mean, normalisation.deviation, side)


def hash_weights(name: str) -> str:
    """Return the SHA-256 of the safetensors files."""
    return _hash(name, _folder(name))


def load(backbone: Backbone, device: str) -> Network:
    """Import torch, and load the network."""
    from kscm_dask.features.backbones.torch_network import TorchNetwork

    return TorchNetwork(backbone, _folder(backbone.name), device)


def _folder(name: str, needed: Sequence[str] = _NETWORK) -> Path:
    require_packages(name, ["torch", "transformers"])
    folder = find_folder(name, needed, _PATTERNS)
    if "pretrained_cfg" in read_json(folder / "config.json"):
        raise unsupported_timm(name)
    return folder


def _hash(name: str, folder: Path) -> str:
    if not (files := sorted(folder.glob("model*.safetensors"))):
        raise KSCMError(f"the backbone {name} has no model.safetensors; other formats can run code")
    return sha256(files)
