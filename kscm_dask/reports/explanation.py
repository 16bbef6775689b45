"""The explanation of one prediction."""

from dataclasses import dataclass
from typing import Any

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.model.gallery import Neighbours
from kscm_dask.model.model import Model
from kscm_dask.pipeline.apply import Prediction
from kscm_dask.reports.pages import render
from kscm_dask.reports.result import Result
from kscm_dask.reports.similar import listed, neighbour_cards
from kscm_dask.reports.thumbnails import Album, jpeg_url

UNFAMILIAR = 0.99  # a novelty that one familiar image in a hundred reaches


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
        The SVM's score for it. Above 0 speaks for the class.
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
    """

    model: Model
    path: str
    pixels: Pixels
    label: str
    prediction: Prediction
    score: float
    heat: Floats
    terms: dict[str, float]
    supports: Neighbours  # of the class
    opponents: Neighbours  # of other classes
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
            "supports": listed(self.model, self.supports),
            "opponents": listed(self.model, self.opponents),
            "heat": self.heat.round(6).tolist(),
        }

    def to_html(self) -> str:
        """Make the page that `kscm explain -o` writes."""
        from kscm_dask.reports.plots import heat_map

        album = Album(self.model.framing)
        supports, opponents = (
            neighbour_cards(album, self.model, each) for each in (self.supports, self.opponents)
        )
        album.read_pictures(self.n_jobs)
        pictures = {"picture": jpeg_url(self.pixels, 92), "heat_map": heat_map(self.pixels, self.heat)}
        return render(
            "explanation.html",
            summary=self.to_dict(),
            unfamiliar=self.is_unfamiliar,
            supports=supports,
            opponents=opponents,
            **pictures,
        )
