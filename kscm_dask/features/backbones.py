"""A pretrained network as two cues: its grid of patch vectors, and one vector for the whole image."""

import hashlib
import importlib.util
import json
import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.errors import KSCMError
from kscm_dask.images.resize import resize

SIDE = 224
_FILES = ["config.json", "preprocessor_config.json", "model*.safetensors", "model.safetensors.index.json"]
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_loading = threading.Lock()


@dataclass(frozen=True)
class Backbone:
    name: str  # on the hub, or a folder
    weights: str  # SHA-256 of the safetensors files


def identify(name: str) -> Backbone:
    """Fetch the backbone if it is not here yet, and hash its weights. This does not import torch."""
    if missing := [each for each in ("torch", "transformers") if importlib.util.find_spec(each) is None]:
        raise KSCMError(
            f"the deep preset needs {missing[0]}; install kscm with its extra: pip install '.[deep]'"
        )
    folder = _folder(name)
    files = sorted(folder.glob("model*.safetensors"))
    if not files:
        raise KSCMError(f"the backbone {name} has no model.safetensors; other formats can run code")
    weights = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: weights)
    return Backbone(str(folder.resolve()) if Path(name).is_dir() else name, weights.hexdigest())


def require(backbone: Backbone, name: str | None = None) -> Backbone:
    """The same weights, under the recorded name or another."""
    found = identify(name or backbone.name)
    if found.weights != backbone.weights:
        raise KSCMError(
            f"the model was trained with the weights {backbone.weights[:12]} of {backbone.name}, but "
            f"{found.name} has {found.weights[:12]}; pass a copy of the former as --backbone, or train again"
        )
    return found


def _folder(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        if all(
            isinstance(cached := try_to_load_from_cache(name, each), str)
            for each in ("model.safetensors", "config.json")
        ):
            return Path(str(cached)).parent
        return Path(snapshot_download(name, allow_patterns=_FILES))
    except Exception as error:  # the hub's client raises many kinds
        raise KSCMError(
            f"the backbone {name} is no folder, and the hub did not serve it ({type(error).__name__}); "
            "check the name and the network, or download it elsewhere and pass its folder as --backbone"
        ) from None


class Network:
    def __init__(self, backbone: Backbone, device: str) -> None:
        folder = _folder(require(backbone).name)
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        if device != "cpu" and not torch.cuda.is_available():
            raise KSCMError(
                f"--device {device} needs a GPU and a CUDA build of torch, and this machine lacks one"
            )
        # Without instructions for it, bfloat16 is several times slower than float32.
        native = device == "cpu" and (
            torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        )
        self.device, self.dtype = device, torch.bfloat16 if native else torch.float32
        attention = "eager" if native else None  # in bfloat16 the fused kernel takes twice as long
        try:
            model = transformers.AutoModel.from_pretrained(
                folder, use_safetensors=True, trust_remote_code=False, attn_implementation=attention
            )
        except (ValueError, OSError, KeyError) as error:
            raise KSCMError(
                f"cannot load the backbone {backbone.name}: {str(error).splitlines()[0]}"
            ) from error
        self.model = getattr(model, "vision_model", model).to(device, self.dtype).eval()
        if self.model.main_input_name != "pixel_values":
            raise KSCMError(f"the backbone {backbone.name} is not a network for images")
        preprocessing = folder / "preprocessor_config.json"
        about = _IMAGENET | (json.loads(preprocessing.read_bytes()) if preprocessing.exists() else {})
        self.mean, self.deviation = (
            255 * np.array(about[key], np.float32) for key in ("image_mean", "image_std")
        )
        self.side = _input_side(self.model.config)
        _fix_position_embeddings(self.model, self.side)

    def __call__(self, images: Sequence[Pixels]) -> tuple[Floats, Floats]:
        """RGB images -> patches (images, rows, columns, dims) and summaries (images, 1, 1, dims)."""
        import torch

        batch = (
            np.stack([resize(image, self.side, self.side) for image in images]) - self.mean
        ) / self.deviation
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # for the calling thread; the cores belong to the tasks
        try:
            with torch.inference_mode():
                pixels = torch.from_numpy(batch).permute(0, 3, 1, 2).to(self.device, self.dtype)
                # On a CPU one image's activations fit the cache, and no image depends on its batch.
                parts = pixels.split(1) if self.device == "cpu" else [pixels]
                hidden = torch.cat([self.model(pixel_values=part).last_hidden_state for part in parts])
                hidden = hidden.float().cpu().numpy()
        finally:
            torch.set_num_threads(threads)
        if hidden.ndim == 4:  # a convolutional network: (images, dims, rows, columns)
            patches = np.ascontiguousarray(hidden.transpose(0, 2, 3, 1))
            return patches, patches.mean(axis=(1, 2), keepdims=True)
        side = math.isqrt(hidden.shape[1])
        leading = hidden.shape[1] - side * side  # the class token, and any registers
        patches = np.ascontiguousarray(hidden[:, leading:]).reshape(len(images), side, side, -1)
        pooled = [hidden[:, :1, None]] * (leading > 0) + [patches.mean(axis=(1, 2), keepdims=True)]
        return patches, np.concatenate(pooled, axis=3)


def _input_side(config: Any) -> int:
    """DINOv2 takes any size, and its configuration names a far larger one than it needs."""
    size = getattr(config, "image_size", SIDE)
    return size if isinstance(size, int) and not config.model_type.startswith("dinov2") else SIDE


def _fix_position_embeddings(model: Any, side: int) -> None:
    """DINOv2 would interpolate them again for every batch."""
    import torch

    if model.config.model_type.startswith("dinov2"):
        embeddings = model.embeddings
        tokens = torch.empty(1, 1 + (side // model.config.patch_size) ** 2, model.config.hidden_size)
        fixed = embeddings.interpolate_pos_encoding(tokens, side, side).detach()
        embeddings.interpolate_pos_encoding = lambda *_: fixed


_cached = lru_cache(maxsize=1)(Network)


def load_network(backbone: Backbone, device: str) -> Network:
    """Once a process, however many threads ask."""
    with _loading:
        return _cached(backbone, device)
