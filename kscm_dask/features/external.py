"""The cues that are not built in: a pretrained network's, and the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones import Backbone, load_network
from kscm_dask.features.extractor import Extractor, Grids, ImageBatch, extract
from kscm_dask.images.resize import as_rgb

CPU_BATCH, GPU_BATCH = 8, 32  # images that a task passes to a network together
DIMENSIONS = 128  # principal components
SMALL_SIDE, SMALL_DIMENSIONS = 160, 96  # so small an input has about 100 blocks, too few to gain from more


class Cue(Protocol):
    """A cue of your own: any callable with a name, which turns an image into a grid of vectors.

    It gets an HMM of its own and a tuned weight. A cue with a 1 × 1 grid is compared directly. Several
    threads call it at once, and on a cluster it must pickle.

    Attributes
    ----------
    name : str
        Identifies the cue in models and workspaces. Change it when the output changes.

    Examples
    --------
    >>> class MeanColour:
    ...     name = "mean-colour"
    ...
    ...     def __call__(self, image):
    ...         return image.mean(axis=(0, 1), keepdims=True)
    >>> from kscm_dask import KSCMClassifier
    >>> model = KSCMClassifier(cues=["lbp", MeanColour()]).fit("demo/train")
    >>> model.info()["settings"]["cues"]
    ('lbp', 'mean-colour')
    """

    @property
    def name(self) -> str:
        """The cue's name in models and workspaces."""

    def __call__(self, image: Pixels, /) -> Floats:
        """Describe one image.

        Parameters
        ----------
        image : uint8 array of shape (height, width, 3)
            In RGB order, at the working size.

        Returns
        -------
        array of shape (rows, columns, dimensions)
        """


@dataclass(frozen=True)
class _OnItsOwnGrid:
    name: str
    mirror = None

    @property
    def dimensions(self) -> int:
        return DIMENSIONS

    @property
    def grid(self) -> str:
        return self.name


@dataclass(frozen=True)
class UserCue(_OnItsOwnGrid):
    """The extractor for a user's cue, which checks what that returns."""

    cue: Cue

    def __call__(self, batch: ImageBatch) -> list[Floats]:
        grids: list[Floats] = [np.ascontiguousarray(self.cue(as_rgb(i)), np.float32) for i in batch.images]
        for grid in grids:
            if grid.ndim != 3 or not grid.size:
                raise KSCMError(
                    f"the cue {self.name!r} returned shape {grid.shape}, not (rows, columns, dimensions)"
                )
            if not np.isfinite(grid).all():
                raise KSCMError(f"the cue {self.name!r} returned values that are not finite")
        return grids


@dataclass(frozen=True)
class NetworkPass:
    """Runs images through a backbone, which loads on first use."""

    backbone: Backbone
    device: str

    def __call__(self, batch: ImageBatch) -> dict[str, Floats]:
        images = batch.images if self.backbone.at_working_size else batch.decoded
        return load_network(self.backbone, self.device)(images)


@dataclass(frozen=True)
class NetworkCue(_OnItsOwnGrid):
    """The extractor for one output of a network. All its outputs come from one pass."""

    network: NetworkPass

    @property
    def dimensions(self) -> int:
        side = self.network.backbone.side
        return SMALL_DIMENSIONS if side is not None and side <= SMALL_SIDE else DIMENSIONS

    def __call__(self, batch: ImageBatch) -> list[Floats]:
        return list(batch.shared(self.network)[self.name])


class ExternalCues:
    """The extractors of a model's external cues. They hold code, so a model file keeps only their names.

    They run once on the image as it is. The built-in cues also run on its turned and degraded copies.
    """

    def __init__(
        self,
        names: Sequence[str] = (),
        own: Sequence[Cue] = (),
        backbone: Backbone | None = None,
        device: str = "cpu",
    ) -> None:
        self.names, self.own, self.backbone, self.device = tuple(names), tuple(own), backbone, device
        self.extractors = [self._extractor(name) for name in names]

    def _extractor(self, name: str) -> Extractor:
        for cue in self.own:
            if cue.name == name:
                return UserCue(name, cue)
        if self.backbone is not None and name in self.backbone.cues:
            return NetworkCue(name, NetworkPass(self.backbone, self.device))
        raise KSCMError(
            f"the model was trained with the user's own cue {name!r}; "
            "in Python, pass it again as load_model(path, cues=[...])"
        )

    def with_backbone(self, backbone: Backbone | None) -> "ExternalCues":
        """Return the same cues for another record of the network, such as one with its side chosen."""
        return ExternalCues(self.names, self.own, backbone, self.device)

    @property
    def key(self) -> object:
        """What a workspace knows these cues by."""
        return self.names, self.backbone and (self.backbone.key, self.device)

    @property
    def vectors(self) -> tuple[str, ...]:
        """The network's cues that are one vector an image."""
        return self.backbone.vectors if self.backbone else ()

    @property
    def batch(self) -> int:
        """The number of images to describe in one call."""
        if self.backbone is None:
            return 1
        return CPU_BATCH if self.device == "cpu" else GPU_BATCH

    def __call__(self, images: Sequence[Pixels], decoded: Sequence[Pixels] | None = None) -> list[Grids]:
        """Describe images at their working size. A network takes them as `decoded`, if those are given."""
        return extract(self.extractors, images, decoded) if images else []
