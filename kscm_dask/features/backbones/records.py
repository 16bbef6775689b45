"""What a model file stores about a pretrained network, and what a loaded network offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.errors import SettingsError

DEFAULT_SIDE = 224  # for a network that takes any size and names none
_SIDES = range(16, 2049)

Inputs = NDArray[Any]  # (images, ...), as one network takes them


@dataclass(frozen=True)
class Backbone:
    """A pretrained network's identity, and how images are prepared for it. It holds no weights."""

    name: str  # a name on the hub, or the absolute path of a folder or an ONNX file
    weights: str  # SHA-256 of the files that hold the weights
    # The network gets (pixel - mean) / deviation for red, green and blue from 0 to 255.
    # Only model files of format 2 lack these, and the values in the network's folder then apply.
    mean: tuple[float, ...] | None = None
    deviation: tuple[float, ...] | None = None
    side: int | None = None  # of the network's square input, in pixels; None is the network's own default
    cues: tuple[str, ...] = ("patches", "summary")
    vectors: tuple[str, ...] = ("summary",)  # those of the cues that are no grid, but one vector an image
    at_working_size: bool = False  # in format 2, an image is first scaled as for the built-in cues

    def __post_init__(self) -> None:
        if self.side is not None and self.side not in _SIDES:
            raise SettingsError(f"a backbone's `side` must be from {_SIDES[0]} to {_SIDES[-1]}")
        if self.mean is None and self.deviation is None:
            return
        mean, deviation = self.mean or (), self.deviation or ()
        if not (len(mean) == len(deviation) == 3 and all(map(math.isfinite, mean + deviation))):
            raise SettingsError("a backbone's mean and deviation must be three finite numbers each")
        if min(deviation) <= 0:
            raise SettingsError("a backbone's deviation must be positive")

    @property
    def key(self) -> object:
        """Everything that decides the network's outputs. Where its files are does not."""
        return self.weights, self.mean, self.deviation, self.side, self.at_working_size


class Network(ABC):
    """A loaded backbone. Any number of threads may call it at once."""

    cues: tuple[str, ...]  # the names of its outputs

    def __call__(self, images: Sequence[Pixels]) -> dict[str, Floats]:
        """Describe grey or RGB images of any size, as float32 (images, rows, columns, dims) for each cue."""
        return self.run(self.prepare(images))

    @abstractmethod
    def prepare(self, images: Sequence[Pixels]) -> Inputs:
        """Bring images to the network's size and layout. This part always runs on the CPU."""

    @abstractmethod
    def run(self, inputs: Inputs) -> dict[str, Floats]:
        """Compute the cues of prepared images."""
