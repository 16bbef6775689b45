"""Identifying a backbone by its name, finding it again, and loading it."""

import dataclasses
import threading
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones import mobilenet, onnx_file, transformers_folder
from kscm_dask.features.backbones.files import read_json
from kscm_dask.features.backbones.pooling import PooledNetwork
from kscm_dask.features.backbones.records import Backbone, Network

_loading = threading.Lock()


class _Kind(Protocol):
    """What the module for each kind of backbone offers."""

    def identify(self, name: str, side: int | None) -> Backbone: ...
    def hash_weights(self, name: str) -> str: ...
    def load(self, backbone: Backbone, device: str) -> Network: ...


def identify(name: str, side: int | None = None) -> Backbone:
    """Fetch a backbone if it is not here yet, and describe it for a model file. This imports no torch.

    Parameters
    ----------
    name : str
        A name on the Hugging Face hub, a folder with such a repository's files, or a file that ends in
        ``.onnx``.
    side : int, optional
        Images are resized to this many pixels square for the network. The default is the network's own,
        until `fit_side` chooses one for a training set.
        A vision transformer rounds it to whole patches, and an ONNX file of a fixed size keeps that size.

    Returns
    -------
    Backbone
        The network's name, the hash of its weights, its pixel scaling and its cues.
    """
    name = _absolute(name)
    return _kind(name).identify(name, side)


def require(backbone: Backbone, name: str | None = None) -> Backbone:
    """Find the weights that a model was trained with, and refuse any others.

    Parameters
    ----------
    backbone : Backbone
        As the model stores it.
    name : str, optional
        Where the weights are now, if not under the stored name.

    Returns
    -------
    Backbone
        The same record with that name. The stored pixel scaling and side stay.
    """
    name = _absolute(name or backbone.name)
    if (weights := _kind(name).hash_weights(name)) != backbone.weights:
        raise KSCMError(
            f"the model was trained with the weights {backbone.weights[:12]} of {backbone.name}, but "
            f"{name} has {weights[:12]}; pass a copy of the former as `backbone`, or train again"
        )
    if backbone.mean is None:  # a model file of format 2
        found = identify(name)
        backbone = dataclasses.replace(backbone, mean=found.mean, deviation=found.deviation)
    return dataclasses.replace(backbone, name=name)


def load_network(backbone: Backbone, device: str) -> Network:
    """Load a backbone once a process, however many threads ask.

    Parameters
    ----------
    backbone : Backbone
        From `identify` or `require`.
    device : str
        ``"cpu"``, ``"cuda"``, or a GPU by number such as ``"cuda:1"``.

    Returns
    -------
    Network
        Call it with images for their feature maps. On a CPU it uses only the calling thread, and an
        image's features do not depend on the others in the call. On a GPU the calls of all threads are
        joined into batches.
    """
    with _loading:
        return _load(backbone, device)


@lru_cache(maxsize=1)
def _load(backbone: Backbone, device: str) -> Network:
    found = require(backbone)
    network = _kind(found.name).load(found, device)
    if network.cues != backbone.cues:
        raise KSCMError(f"the model expects the cues {backbone.cues}, but {found.name} has {network.cues}")
    return network if device == "cpu" else PooledNetwork(network)


def _absolute(name: str) -> str:
    """Make a path absolute, and leave a name on the hub as it is."""
    path = Path(name)
    if path.is_dir():
        return str(path.resolve())
    # A link to a file is not followed, as its target may have another suffix and other neighbours.
    return str(path.parent.resolve() / path.name) if path.suffix.lower() == ".onnx" else name


def _kind(name: str) -> _Kind:
    path = Path(name)
    if path.is_dir():
        # Only transformers names a model type. MobileNet's weights need no configuration at all.
        if "model_type" not in read_json(path / "config.json") and (path / mobilenet.FILE).exists():
            return mobilenet
    elif path.suffix.lower() == ".onnx":
        return onnx_file
    elif name.startswith("timm/"):
        return mobilenet
    return transformers_folder
