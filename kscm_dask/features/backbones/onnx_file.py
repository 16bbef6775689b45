"""A user's own ONNX file as a backbone.

A network that takes bytes gets the pixels as they are. One that takes floats gets them scaled as a
preprocessor_config.json beside it says, or else with ImageNet's mean and deviation.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones.files import first_line, require_packages, sha256
from kscm_dask.features.backbones.normalisation import IMAGENET, UNSCALED, read_normalisation
from kscm_dask.features.backbones.onnx_network import OnnxNetwork
from kscm_dask.features.backbones.records import Backbone, Network
from kscm_dask.features.backbones.trial import TRIAL_IMAGE, is_repeatable


def identify(name: str, side: int | None) -> Backbone:
    """Hash the network, and try it on one image to check its input and outputs."""
    weights = hash_weights(name)
    scaling = read_normalisation(Path(name).parent) or IMAGENET
    network = OnnxNetwork(name, Backbone(name, weights, scaling.mean, scaling.deviation, side), "cpu")
    if not is_repeatable(network):
        raise KSCMError(
            f"the backbone {name} gives other features each time for the same image; export it in eval mode"
        )
    if network.input.dtype is np.uint8:
        scaling = UNSCALED
    if network.input.height and network.input.width:
        side = None
    outputs = network([TRIAL_IMAGE])
    vectors = tuple(cue for cue, grid in outputs.items() if grid.shape[1:3] == (1, 1))
    return Backbone(name, weights, scaling.mean, scaling.deviation, side, network.cues, vectors)


def hash_weights(name: str) -> str:
    """Return the SHA-256 of the file and its external data, which must lie within the file's folder."""
    require_packages(name, ["onnx", "onnxruntime"])
    path = Path(name)
    if not path.is_file():
        raise KSCMError(f"the backbone {name} does not exist; pass the ONNX file's path as `backbone`")
    import onnx

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # protobuf's or the system's
        raise KSCMError(f"cannot read the backbone {name} as ONNX: {first_line(error)}") from error
    data = [_within_folder(path, location) for location in sorted(set(_external_locations(model)))]
    return sha256([path, *data])


def load(backbone: Backbone, device: str) -> Network:
    """Start a session on the file. No library of custom operators is ever loaded for it."""
    return OnnxNetwork(backbone.name, backbone, device)


def _external_locations(message: Any) -> Iterator[str]:
    """Yield the files that tensors refer to, anywhere in a protobuf message: subgraphs and functions too."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _external_locations(child)


def _within_folder(network: Path, location: str) -> Path:
    # ONNX Runtime looks beside the name that it was given. Links are followed before the check.
    path = network.parent / location
    if not (path.is_file() and path.resolve().is_relative_to(network.parent)):
        raise KSCMError(
            f"the backbone {network} keeps weights in {location!r}, which is not a file within its own folder"
        )
    return path
