"""Cues that are not built in: a pretrained network's, and the user's own."""

from collections.abc import Sequence

import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.config import NETWORK_CUES
from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones import Backbone, load_network
from kscm_dask.features.cues import Cue
from kscm_dask.images.resize import as_rgb

GROUP = 8  # images that go through the network together


class Outside:
    """What a task needs to compute these cues. It holds code, so it is never stored."""

    def __init__(
        self,
        names: Sequence[str] = (),
        own: Sequence[Cue] = (),
        backbone: Backbone | None = None,
        device: str = "cpu",
    ) -> None:
        given = {cue.name: cue for cue in own}
        if missing := [name for name in names if name not in given and name not in NETWORK_CUES]:
            raise KSCMError(
                f"the model was trained with the user's own cue {missing[0]!r}; "
                "in Python, pass it again as load_model(path, cues=[...])"
            )
        self.names, self.backbone, self.device = tuple(names), backbone, device
        self.own = [given[name] for name in names if name in given]

    @property
    def key(self) -> object:
        return self.names, self.backbone and (self.backbone.key, self.device)

    def describe(self, pictures: Sequence[Pixels]) -> list[dict[str, Floats]]:
        """For each picture, float32 (rows, columns, dims) by cue."""
        described = [{cue.name: _checked(cue, as_rgb(pixels)) for cue in self.own} for pixels in pictures]
        if self.backbone is not None and pictures:
            outputs = load_network(self.backbone, self.device)([as_rgb(pixels) for pixels in pictures])
            for index, grids in enumerate(described):
                grids.update({cue: batch[index] for cue, batch in outputs.items()})
        return described


def _checked(cue: Cue, image: Pixels) -> Floats:
    grid = np.ascontiguousarray(cue(image), np.float32)
    if grid.ndim != 3 or not grid.size:
        raise KSCMError(f"the cue {cue.name!r} returned shape {grid.shape}, not (rows, columns, dimensions)")
    if not np.isfinite(grid).all():
        raise KSCMError(f"the cue {cue.name!r} returned values that are not finite")
    return grid
