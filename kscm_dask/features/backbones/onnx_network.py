"""A network in ONNX Runtime, with one image as its input and a cue for each output."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.config import GRID_CUES, GROUP_TERMS
from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones.files import first_line
from kscm_dask.features.backbones.normalisation import normalised, resized
from kscm_dask.features.backbones.onnx_session import start_session
from kscm_dask.features.backbones.records import DEFAULT_SIDE, Backbone, Inputs, Network
from kscm_dask.features.backbones.tokens import split_tokens

_TYPES: dict[str, type[np.generic]] = {
    "tensor(uint8)": np.uint8,
    "tensor(float16)": np.float16,
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
}


class ImageInput(NamedTuple):
    """What a network says about its input."""

    name: str
    dtype: type[np.generic]
    channels_first: bool
    takes_batches: bool
    height: int | None  # None if the network takes any
    width: int | None


class OnnxNetwork(Network):
    """Runs one session from any number of threads. It holds no GIL while it computes."""

    def __init__(
        self, graph: bytes | str, backbone: Backbone, device: str, sizes: Mapping[str, int] | None = None
    ) -> None:
        """Start the session. `sizes` fixes free sizes of the graph by name, so that more layers are fused."""
        self.backbone = backbone
        self.session = start_session(graph, backbone.name, device, sizes or {})
        self.input = _image_input(self.session, backbone.name)
        self.outputs: list[str] = [output.name for output in self.session.get_outputs()]
        self.cues = _cue_names(self.outputs)
        # On a CPU a batch gains little, and an image that runs alone cannot depend on the others.
        self.batched = device != "cpu" and self.input.takes_batches

    def run(self, inputs: Inputs) -> dict[str, Floats]:
        batches = [inputs] if self.batched else inputs[:, None]
        grids = zip(*map(self._run, batches), strict=True)
        return {cue: np.concatenate(parts) for cue, parts in zip(self.cues, grids, strict=True)}

    def _run(self, pixels: Inputs) -> list[Floats]:
        try:
            results = self.session.run(None, {self.input.name: pixels})
        except Exception as error:  # its errors share no base class
            raise KSCMError(
                f"the backbone {self.backbone.name} fails on an input of shape {pixels.shape}: "
                f"{first_line(error)}"
            ) from error
        return [self._grid(name, each, len(pixels)) for name, each in zip(self.outputs, results, strict=True)]

    def prepare(self, images: Sequence[Pixels]) -> Inputs:
        side = self.backbone.side or DEFAULT_SIDE
        height, width = self.input.height or side, self.input.width or side
        pixels: Any
        if self.input.dtype is np.uint8:  # the network scales them itself
            pixels = resized(images, height, width)
        else:
            pixels = normalised(images, height, width, self.backbone)
        if self.input.channels_first:
            pixels = pixels.transpose(0, 3, 1, 2)
        return np.ascontiguousarray(pixels, self.input.dtype)

    def _grid(self, name: str, result: Any, images: int) -> Floats:
        """Bring a vector, a sequence of tokens or a feature map to (images, rows, columns, dims)."""
        what = f"the output {name!r} of the backbone {self.backbone.name}"
        if not isinstance(result, np.ndarray) or result.dtype.kind not in "fiu":
            raise KSCMError(f"{what} is not an array of numbers")
        if result.ndim not in (2, 3, 4) or len(result) != images or not result.size:
            raise KSCMError(
                f"{what} has the shape {result.shape}, not a vector, tokens or a feature map for each image"
            )
        grid = result.astype(np.float32, copy=False)
        if not np.isfinite(grid).all():
            raise KSCMError(f"{what} has values that are not finite")
        if grid.ndim == 2:
            return grid[:, None, None]
        if grid.ndim == 3:
            return split_tokens(grid)[1]
        return np.ascontiguousarray(grid.transpose(0, 2, 3, 1)) if self._channels_first(grid.shape) else grid

    def _channels_first(self, shape: tuple[int, ...]) -> bool:
        """Tell a feature map's layout: a square image gives a square map, or else it follows the input."""
        _, first, middle, last = shape
        if self.input.height == self.input.width and (first == middle) != (middle == last):
            return middle == last
        return self.input.channels_first


def _image_input(session: Any, name: str) -> ImageInput:
    inputs = session.get_inputs()
    if len(inputs) == 1 and len(inputs[0].shape) == 4 and inputs[0].type in _TYPES:
        # A free dimension has a name or nothing in place of its size.
        images, *sizes = (size if isinstance(size, int) and size > 0 else None for size in inputs[0].shape)
        # A network that leaves even its channels free is taken to have ONNX's own layout.
        channels_first = sizes[0] == 3 or sizes == [None] * 3
        if images in (None, 1) and (channels_first or sizes[2] == 3):
            height, width = sizes[1:] if channels_first else sizes[:2]
            dtype = _TYPES[inputs[0].type]
            return ImageInput(inputs[0].name, dtype, channels_first, images is None, height, width)
    found = " and ".join(f"{each.type} {each.shape}" for each in inputs) or "nothing"
    raise KSCMError(
        f"the backbone {name} takes {found}; it must take one RGB image of floats or bytes, "
        "as [1, 3, height, width] or [1, height, width, 3], and these sizes may be free"
    )


def _cue_names(outputs: Sequence[str]) -> tuple[str, ...]:
    """Name a cue after each output, in a form that can be typed in a list and that no other cue has."""
    names: list[str] = []
    for output in outputs:
        name = re.sub(r"\W+", "_", output, flags=re.ASCII).strip("_")
        while not name.isidentifier() or name in (*GRID_CUES, *GROUP_TERMS, *names):
            name = f"output_{name}"
        names.append(name)
    return tuple(names)
