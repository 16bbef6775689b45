"""A network that transformers loads, as two cues: a grid of patch vectors, and one vector for the image."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from llvmlite.binding import get_host_cpu_features

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones.files import first_line
from kscm_dask.features.backbones.normalisation import normalised
from kscm_dask.features.backbones.records import DEFAULT_SIDE, Backbone, Inputs, Network
from kscm_dask.features.backbones.tokens import split_tokens
from kscm_dask.features.backbones.torch_state import one_thread, quiet_loading
from kscm_dask.features.backbones.trial import is_repeatable


class TorchNetwork(Network):
    """Runs a vision transformer or a convolutional network in torch."""

    cues = ("patches", "summary")

    def __init__(self, backbone: Backbone, folder: Path, device: str) -> None:
        if device != "cpu" and not torch.cuda.is_available():
            raise KSCMError(
                f"`device` {device} needs a GPU and a CUDA build of torch, and this machine lacks one"
            )
        self.backbone, self.device = backbone, device
        self.dtype = torch.bfloat16 if device == "cpu" and cpu_has_bfloat16() else torch.float32
        try:
            with quiet_loading():
                self.model, missing = _load(folder, self.dtype)
                self.model.to(device, self.dtype).eval()
                self.side = _input_side(self.model.config, backbone.side)
                self.options = _prepare(self.model, self.side, device)
                self._check_outputs(missing)
        except Exception as error:  # each architecture fails in its own way
            raise KSCMError(f"cannot load the backbone {backbone.name}: {first_line(error)}") from error

    def prepare(self, images: Sequence[Pixels]) -> Inputs:
        return normalised(images, self.side, self.side, self.backbone)

    def run(self, inputs: Inputs) -> dict[str, Floats]:
        """Return `patches` (images, rows, columns, dims) and `summary` (images, 1, 1, dims)."""
        with one_thread, torch.inference_mode():
            pixels = torch.from_numpy(inputs).permute(0, 3, 1, 2).to(self.device, self.dtype)
            # On a CPU one image's activations fit the cache, and no image depends on its batch.
            parts = pixels.split(1) if self.device == "cpu" else [pixels]
            hidden = torch.cat([self._forward(part) for part in parts]).float().cpu().numpy()
        if hidden.ndim == 4:  # a convolutional network: (images, dims, rows, columns)
            patches = np.ascontiguousarray(hidden.transpose(0, 2, 3, 1))
            return {"patches": patches, "summary": patches.mean(axis=(1, 2), keepdims=True)}
        leading, patches = split_tokens(hidden)
        summary = patches.mean(axis=(1, 2), keepdims=True)
        if leading.size:  # the first is the class token
            summary = np.concatenate([leading[:, :1, None], summary], axis=3)
        return {"patches": patches, "summary": summary}

    def _forward(self, pixels: Any) -> Any:
        options = self.options
        if "noise" in options:
            options = options | {"noise": options["noise"].expand(len(pixels), -1)}
        return self.model(pixel_values=pixels, **options).last_hidden_state

    def _check_outputs(self, missing: Sequence[str]) -> None:
        if is_repeatable(self):
            return
        if np.isfinite(self([np.zeros((self.side, self.side, 3), np.uint8)])["patches"]).all():
            raise ValueError("it gives other features each time for the same image")
        raise ValueError(f"its files lack {missing[0]}" if missing else "its outputs are not finite")


def cpu_has_bfloat16() -> bool:
    """Tell whether the CPU has bfloat16 instructions. Without them it is far slower than float32."""
    features = get_host_cpu_features()
    return bool(features.get("avx512bf16") or features.get("amx-bf16"))


def _load(folder: Path, dtype: Any) -> tuple[Any, list[str]]:
    """Load the part of the network that sees images, and name the weights that its files lack."""
    model, report = transformers.AutoModel.from_pretrained(
        folder,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
        # In bfloat16 the fused attention kernel takes twice as long.
        attn_implementation="eager" if dtype == torch.bfloat16 else None,
    )
    # transformers fills missing weights at random. As NaN they show in the outputs if they matter,
    # which those of an unused pooler do not.
    missing = []
    for name, weight in model.state_dict().items():
        if name in report["missing_keys"] and weight.is_floating_point():
            weight.fill_(torch.nan)
            missing.append(name)
    model = getattr(model, "vision_model", model)
    if model.main_input_name != "pixel_values":
        raise ValueError("it is not a network for images")
    return model, missing


def _input_side(config: Any, wanted: int | None) -> int:
    """Choose the input's side: the wanted one in whole patches, or else the network's own."""
    if wanted is not None:
        patch = getattr(config, "patch_size", None)
        return patch * max(1, round(wanted / patch)) if isinstance(patch, int) else wanted
    size = getattr(config, "image_size", None)
    # DINOv2 takes any size, and its configuration names a far larger one than it needs.
    return size if isinstance(size, int) and not config.model_type.startswith("dinov2") else DEFAULT_SIDE


def _prepare(model: Any, side: int, device: str) -> dict[str, Any]:
    """Set the network up for inputs of this side, and return the options to call it with."""
    config = model.config
    options: dict[str, Any] = {}
    if config.model_type.startswith("dinov2"):
        # Resize the position embeddings once, or it would be done again for every image.
        tokens = torch.empty(1, 1 + (side // config.patch_size) ** 2, config.hidden_size)
        resized = model.embeddings.interpolate_pos_encoding(tokens, side, side)
        model.embeddings.position_embeddings = torch.nn.Parameter(resized.detach())
    elif "interpolate_pos_encoding" in inspect.signature(model.forward).parameters:
        options["interpolate_pos_encoding"] = side != getattr(config, "image_size", side)
    if config.model_type == "vit_mae":
        # It drops patches and sorts the rest by random noise. Drop none, and keep their order.
        config.mask_ratio = model.embeddings.config.mask_ratio = 0.0
        options["noise"] = torch.arange((side // config.patch_size) ** 2, device=device)[None]
    return options
