"""The explanation of one prediction."""

import os
from dataclasses import dataclass
from typing import Any

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.model.gallery import Neighbours
from kscm_dask.model.model import Model
from kscm_dask.pipeline.apply import Prediction
from kscm_dask.reports.explanation_outline import explanation_outline
from kscm_dask.reports.outline import Outline
from kscm_dask.reports.pages import render
from kscm_dask.reports.result import Result
from kscm_dask.reports.similar import listed
from kscm_dask.reports.thumbnails import Album, Card, jpeg_url
from kscm_storage import outputs

UNFAMILIAR = 0.97  # a novelty that three familiar images in a hundred reach
MARK = "written by kscm explain"


def check_png_target(path: str | os.PathLike[str]) -> None:
    """Refuse a place that holds anything but an earlier heat map."""
    outputs.check_writable(os.fspath(path), "heat map", lambda head: MARK.encode() in head)


@dataclass(frozen=True)
class Evidence(Neighbours):
    """Stored images with their parts in a class's score, the largest first."""

    effects: Floats


@dataclass(frozen=True, repr=False)
class Explanation(Result):
    """Why a model gave an image a class. In a notebook it shows as a page, with a heat map.

    Attributes
    ----------
    pixels : uint8 array
        The upright image, at the working size.
    label : str
        The class that is explained.
    score : float
        The SVM's score for it. The class with the highest score wins.
    heat : array of shape (rows, columns)
        What each block adds to the score.
    terms : dict
        What each cue adds to the score.

    Examples
    --------
    >>> from kscm_dask import load_model
    >>> explanation = load_model("demo/model.kscm").explain("demo/test/lake/lake-test-00.png")
    >>> explanation.label, explanation.heat.ndim
    ('lake', 2)
    >>> explanation.save_png("heat.png")
    """

    model: Model
    path: str
    pixels: Pixels
    label: str
    prediction: Prediction
    score: float
    heat: Floats
    terms: dict[str, float]
    supports: Evidence  # those that add most to the score
    opponents: Evidence  # those that take most from it
    n_jobs: int | None = None

    def __repr__(self) -> str:
        return f"<Explanation of {self.label!r} for {self.path}: score {self.score:+.2f}>"

    @property
    def is_unfamiliar(self) -> bool:
        """Whether the image is so unlike the training images that the explanation means little."""
        return self.prediction.is_rejected(1 - UNFAMILIAR)

    def to_dict(self) -> dict[str, Any]:
        """Give the values that `kscm explain --json` prints."""
        classes, probabilities = self.model.classes, self.prediction.probabilities
        chances, order = probabilities.round(4).tolist(), (-probabilities).argsort(kind="stable")
        whole = sum(map(abs, self.terms.values())) or 1.0
        return {
            "path": self.path,
            "label": self.label,
            "predicted": classes[order[0]],
            "probability": chances[classes.index(self.label)],
            "novelty": round(self.prediction.novelty or 0.0, 4),
            "score": round(self.score, 4),
            "probabilities": {classes[label]: chances[label] for label in order},
            "terms": {
                name: {"effect": round(effect, 4), "share": round(effect / whole, 4)}
                for name, effect in self.terms.items()
            },
            "supports": self._listed(self.supports),
            "opponents": self._listed(self.opponents),
            "heat": self.heat.round(6).tolist(),
        }

    def outline(self) -> Outline:
        """Give what the terminal and the page say."""
        stored = len(self.model.gallery("explaining").rows)
        return explanation_outline(self.to_dict(), self.is_unfamiliar, stored)

    def to_html(self) -> str:
        """Make the page that `kscm explain -o FILE.html` writes."""
        from kscm_dask.reports.plots import overlay

        album = Album(self.model.framing)
        supports, opponents = self._cards(album, self.supports), self._cards(album, self.opponents)
        album.read_pictures(self.n_jobs)
        return render(
            "explanation.html",
            outline=self.outline(),
            label=self.label,
            unfamiliar=self.is_unfamiliar,
            supports=supports,
            opponents=opponents,
            picture=jpeg_url(self.pixels, 92),
            heat_map=jpeg_url(overlay(self.pixels, self.heat), 90),
        )

    def save_png(self, path: str | os.PathLike[str]) -> None:
        """Write the heat map over the image: blue speaks for the class, and orange against it.

        Parameters
        ----------
        path : path or URL
            A file that is there already is replaced only if it is such a heat map.
        """
        from kscm_dask.reports.overlays import png
        from kscm_dask.reports.plots import overlay

        check_png_target(path)
        outputs.write_bytes(os.fspath(path), png(overlay(self.pixels, self.heat), MARK))

    def _listed(self, found: Evidence) -> list[dict[str, Any]]:
        pairs = zip(listed(self.model, found), found.effects.tolist(), strict=True)
        return [each | {"effect": round(effect, 4)} for each, effect in pairs]

    def _cards(self, album: Album, found: Evidence) -> list[Card]:
        detail = "adds {effect:+.2f}\ndivergence {divergence:.2f}"
        pairs = zip(found.rows, self._listed(found), strict=True)
        return [album.stored(self.model, row, detail.format(**each)) for row, each in pairs]
