"""Backbones in the layout of transformers, from the hub or a folder.

On a CPU the deep preset's DINOv2-small runs in ONNX Runtime. All else runs in torch.
"""

from collections.abc import Sequence
from pathlib import Path

from kscm_dask.config import DINOV2
from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones.files import (
    ONNX_PACKAGES,
    find_folder,
    read_json,
    require_packages,
    sha256,
)
from kscm_dask.features.backbones.mobilenet import unsupported_timm
from kscm_dask.features.backbones.normalisation import PREPROCESSOR, PROCESSOR, read_normalisation
from kscm_dask.features.backbones.onnx_network import OnnxNetwork
from kscm_dask.features.backbones.records import DEFAULT_SIDE, Backbone, Network

DINOV2_WEIGHTS = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
_TORCH_PACKAGES = ("torch", "transformers")
_FILE = "model.safetensors"
_NETWORK = ("config.json", _FILE)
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
    return Backbone(name, weights, normalisation.mean, normalisation.deviation, side)


def hash_weights(name: str) -> str:
    """Return the SHA-256 of the safetensors files."""
    return _hash(name, _folder(name))


def load(backbone: Backbone, device: str) -> Network:
    """Load the network into ONNX Runtime or torch, whichever runs it."""
    folder = _folder(backbone.name)
    # A model file of format 2 was made in torch, and keeps its answers.
    if device == "cpu" and _has_graph(folder, backbone.weights) and not backbone.at_working_size:
        from safetensors.numpy import load_file

        from kscm_dask.features.backbones.dinov2_graph import PATCH, build_graph

        grid = round((backbone.side or DEFAULT_SIDE) / PATCH)
        return OnnxNetwork(build_graph(load_file(folder / _FILE), grid), backbone, device)
    require_packages(backbone.name, _TORCH_PACKAGES)
    from kscm_dask.features.backbones.torch_network import TorchNetwork

    return TorchNetwork(backbone, folder, device)


def _has_graph(folder: Path, weights: str) -> bool:
    """Tell whether this is the network that `dinov2_graph` builds."""
    return weights == DINOV2_WEIGHTS and read_json(folder / "config.json").get("model_type") == "dinov2"


def _folder(name: str, needed: Sequence[str] = _NETWORK) -> Path:
    """Find the network's files. Missing packages are named before anything is downloaded."""
    if not Path(name).is_dir():
        require_packages(name, ONNX_PACKAGES if name == DINOV2 else _TORCH_PACKAGES)
    folder = find_folder(name, needed, _PATTERNS)
    if "pretrained_cfg" in read_json(folder / "config.json"):
        raise unsupported_timm(name)
    return folder


def _hash(name: str, folder: Path) -> str:
    """Hash the weights, and check that the packages which run them are installed."""
    if not (files := sorted(folder.glob("model*.safetensors"))):
        raise KSCMError(f"the backbone {name} has no {_FILE}; other formats can run code")
    weights = sha256(files)
    require_packages(name, ONNX_PACKAGES if _has_graph(folder, weights) else _TORCH_PACKAGES)
    return weights
