"""MobileNetV3-large as a backbone: its pinned weights, and the cache of the graph that is built from them.

With that cache a run needs neither the hub nor the `onnx` package, which are slow to import.
"""

import tempfile
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import xxhash

from kscm_dask.compute.cache import cache_folder
from kscm_dask.config import MOBILENET
from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones.files import ONNX_PACKAGES, find_folder, read_json, require_packages, sha256
from kscm_dask.features.backbones.normalisation import IMAGENET
from kscm_dask.features.backbones.onnx_network import OnnxNetwork
from kscm_dask.features.backbones.records import DEFAULT_SIDE, Backbone, Network

NAME = MOBILENET
REVISION = "96f46a1c52932f27492dff66c72378eb99b443a7"
FILE = "model.safetensors"
SHA256 = "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85"
VECTORS = ("texture", "summary")
CUES = ("patches", *VECTORS)
_BUILT_BY = ("mobilenet_graph.py", "onnx_builder.py")
_CHECKSUM_BYTES = 16


def identify(name: str, side: int | None) -> Backbone:
    """Fetch the weights if need be, and check that they are the pinned ones."""
    if (weights := hash_weights(name)) != SHA256:
        config = read_json(Path(name) / "config.json")
        if config.get("architecture", "mobilenetv3_large_100") != "mobilenetv3_large_100":
            raise unsupported_timm(name)
        raise KSCMError(
            f"the backbone {name} has the weights {weights[:12]}, not the {SHA256[:12]} of {NAME}; "
            "any other network needs a config.json for transformers, or must be an ONNX file"
        )
    return Backbone(name, SHA256, IMAGENET.mean, IMAGENET.deviation, side, CUES, VECTORS)


def hash_weights(name: str) -> str:
    """Return the SHA-256 of the folder's weights, or of the hub's after fetching them."""
    is_folder = Path(name).is_dir()
    if not is_folder and name != NAME:
        raise unsupported_timm(name)
    require_packages(name, ONNX_PACKAGES)
    if is_folder:
        return sha256([Path(name) / FILE])
    if not ((cached := _cache_path()) and cached.exists()):
        _weights_file(name)  # so that the download, or its failure, comes before any work
    return SHA256


def load(backbone: Backbone, device: str) -> Network:
    """Start a session on the cached graph, which is built first if need be."""
    if (graph := _read_cache()) is None:
        from safetensors.numpy import load_file

        from kscm_dask.features.backbones.mobilenet_graph import build_graph

        graph = build_graph(load_file(_weights_file(backbone.name)))
        _write_cache(graph)
    side = backbone.side or DEFAULT_SIDE
    sizes = {"height": side, "width": side} | ({"images": 1} if device == "cpu" else {})
    return OnnxNetwork(graph, backbone, device, sizes)


def unsupported_timm(name: str) -> KSCMError:
    """Return the error for any other network of timm's."""
    return KSCMError(
        f"the backbone {name} is a timm network, and of those only {NAME} loads directly; "
        "export it with torch.onnx.export, and pass the ONNX file as `backbone`"
    )


def _weights_file(name: str) -> Path:
    path = find_folder(name, [FILE], [FILE], REVISION) / FILE
    if sha256([path]) != SHA256:
        raise KSCMError(f"{path} is damaged: its SHA-256 is not {SHA256}; delete {path.resolve()} and retry")
    return path


def _cache_path() -> Path | None:
    """Name the cached graph after all that it is made from, so that it cannot go stale."""
    package = files("kscm_dask.features.backbones")
    builder = b"".join(package.joinpath(name).read_bytes() for name in _BUILT_BY)
    version = xxhash.xxh3_64_hexdigest(builder + repr((SHA256, IMAGENET)).encode())
    folder = cache_folder()
    return folder / f"mobilenet-{version}.graph" if folder else None


def _read_cache() -> bytes | None:
    """Return the cached graph, or None if it is missing or fails its checksum."""
    if path := _cache_path():
        with suppress(OSError), path.open("rb", buffering=0) as file:
            checksum, graph = file.read(_CHECKSUM_BYTES), file.read()
            if xxhash.xxh3_128_digest(graph) == checksum:
                return graph
    return None


def _write_cache(graph: bytes) -> None:
    """Store the graph after its checksum. Where that fails, each run builds it again."""
    if path := _cache_path():
        with suppress(OSError), tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            written = Path(scratch, "graph")
            written.write_bytes(xxhash.xxh3_128_digest(graph) + graph)
            written.replace(path)
