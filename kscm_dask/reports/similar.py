"""The result of a search for similar images."""

from dataclasses import dataclass
from typing import Any

from kscm_dask.model.gallery import Neighbours
from kscm_dask.model.model import Model
from kscm_dask.pipeline.apply import Applied
from kscm_dask.pipeline.images import Unreadable
from kscm_dask.reports.pages import render
from kscm_dask.reports.result import Result
from kscm_dask.reports.thumbnails import Album, Card

PICTURES = 1200  # on a page


def listed(model: Model, found: Neighbours) -> list[dict[str, Any]]:
    """Give stored images as plain values."""
    return [
        {"path": model.catalogue.names[row], "label": model.label_of(row), "divergence": round(value, 4)}
        for row, value in zip(found.rows, found.divergences.tolist(), strict=True)
    ]


def neighbour_cards(album: Album, model: Model, found: Neighbours) -> list[Card]:
    """Show stored images with their divergences."""
    pairs = list(zip(found.rows, found.divergences, strict=True))[:PICTURES]
    return [album.stored(model, row, f"divergence {value:.2f}") for row, value in pairs]


@dataclass(frozen=True, repr=False)
class SimilarImages(Result):
    """The nearest stored images of each input."""

    model: Model
    found: list[Applied[Neighbours]]
    n_jobs: int | None = None

    def to_dict(self) -> dict[str, Any]:
        def entry(each: Applied[Neighbours]) -> dict[str, Any]:
            if isinstance(each.result, Unreadable):
                return {"path": each.result.path, "neighbours": [], "error": each.result.reason}
            return {
                "path": each.image.source.name,
                "neighbours": listed(self.model, each.result),
                "error": None,
            }

        return {"results": [entry(each) for each in self.found]}

    def to_html(self) -> str:
        album, rows = Album(self.model.framing), list[tuple[Card, list[Card]]]()
        for each in self.found:
            if len(album.cards) >= PICTURES:
                break
            if isinstance(each.result, Unreadable):
                rows.append((album.card(each.image, "", each.result.reason, True), []))
            else:
                asked = album.card(each.image, each.image.source.label or "")
                rows.append((asked, neighbour_cards(album, self.model, each.result)))
        album.read_pictures(self.n_jobs)
        return render(
            "similar.html", rows=rows, total=len(self.found), stored=len(self.model.catalogue.names)
        )
