"""What each part of one image shows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kscm_dask.compute.arrays import Pixels
from kscm_dask.images.decode import decode
from kscm_dask.model.model import Model
from kscm_dask.pipeline.annotate import BlockLabels
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.reports import overlays
from kscm_dask.reports.pages import data_url, render
from kscm_dask.reports.result import Result
from kscm_storage.file_names import printable


@dataclass(frozen=True, repr=False)
class Annotation(Result):
    """A keyword, or a numbered region, for each pixel of an image. In a notebook it shows as an overlay.

    Attributes
    ----------
    names : tuple of str
        The keyword of each index.
    mask : uint8 array of shape (height, width)
        Each pixel's index, at the upright image's size. Indices with one name merge into the first.
    shares : dict
        The share of the image that each index covers, the largest first.

    Examples
    --------
    >>> from kscm_dask import load_model
    >>> (annotation,) = load_model("demo/model.kscm").annotate(["demo/test/lake/lake-test-00.png"])
    >>> annotation.mask.shape
    (96, 128)
    """

    model: Model
    image: ImageRef
    blocks: BlockLabels
    names: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<Annotation of {self.path}: {', '.join(self._legend().values())}>"

    @property
    def path(self) -> str:
        """The image's path as it was given."""
        return self.image.source.name

    @cached_property
    def mask(self) -> Pixels:
        """Each pixel's index."""
        return self._merged.mask(self.image.size(self.model.framing))

    @cached_property
    def shares(self) -> dict[int, float]:
        """The share of the image that each index covers."""
        shares = np.bincount(self.mask.ravel()) / self.mask.size
        return {i: float(shares[i]) for i in np.argsort(-shares, kind="stable").tolist() if shares[i]}

    @cached_property
    def picture(self) -> Pixels:
        """The image in RGB, at a size for viewing."""
        least_area = overlays.LONGEST_SIDE**2 // 4
        return overlays.for_viewing(decode(self.image.data(), self.model.framing.reading, least_area))

    def overlay(self) -> Pixels:
        """Draw the image tinted by keyword, with a legend.

        Returns
        -------
        uint8 array of shape (height, width, 3)
        """
        height, width = self.picture.shape[:2]
        return overlays.overlay(self.picture, self._merged.mask((height, width)), self._legend())

    def to_dict(self) -> dict[str, Any]:
        """Give the values that `kscm annotate` writes as NAME.json."""
        probabilities, merged = self.blocks.prediction.probabilities, self._merged
        return {
            "about": overlays.MARK,
            "path": self.path,
            "url": printable(self.image.source.url),
            "label": self.model.classes[probabilities.argmax()] if self.model.classes else None,
            "probability": round(float(probabilities.max()), 4),
            "height": self.mask.shape[0],
            "width": self.mask.shape[1],
            "keywords": [
                {"index": index, "keyword": self.names[index], "share": round(share, 4)}
                for index, share in self.shares.items()
            ],
            "blocks": merged.indices[merged.winners].tolist(),
        }

    def to_html(self) -> str:
        """Make a page with the overlay."""
        return render(
            "annotation.html", summary=self.to_dict(), overlay=data_url("png", overlays.png(self.overlay()))
        )

    @cached_property
    def _merged(self) -> BlockLabels:
        first = np.array([self.names.index(name) for name in self.names])
        return replace(self.blocks, indices=first[self.blocks.indices])

    def _legend(self) -> dict[int, str]:
        return {index: f"{self.names[index]}  {share:.0%}" for index, share in self.shares.items()}
