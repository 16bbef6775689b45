"""The pages that set an image beside stored ones: those of `kscm similar` and `kscm explain`."""

from collections.abc import Sequence
from typing import Any

from kscm_cli.report.pages import write_page
from kscm_cli.report.thumbnails import Album, Card, jpeg_url, label_of
from kscm_dask.model.records import Model
from kscm_dask.pipeline.explain import Explanation
from kscm_dask.pipeline.predict import Neighbours
from kscm_dask.runtime.runtime import Runtime
from kscm_storage.sources import Source

GALLERY_PICTURES = 1200


def listed(model: Model, found: Neighbours) -> list[dict[str, Any]]:
    return [
        {"path": model.catalogue.names[row], "label": label_of(model, row), "divergence": round(value, 4)}
        for row, value in zip(found.rows, found.divergences.tolist(), strict=True)
    ]


def _cards(album: Album, model: Model, found: Neighbours) -> list[Card]:
    pairs = list(zip(found.rows, found.divergences, strict=True))[:GALLERY_PICTURES]
    return [album.stored(model, row, f"divergence {value:.2f}") for row, value in pairs]


def write_gallery(
    path: str, runtime: Runtime, model: Model, results: Sequence[tuple[Source, Neighbours | str]], total: int
) -> None:
    """`results` are the first of a `total`."""
    album = Album(model.framing)
    rows = [
        (album.card(source.name, source.url, "", found, True), [])
        if isinstance(found, str)
        else (album.card(source.name, source.url, source.label or ""), _cards(album, model, found))
        for source, found in results
    ]
    album.develop(runtime)
    write_page(path, "similar.html", rows=rows, total=total, stored=len(model.catalogue.names))


def write_explanation(
    path: str, runtime: Runtime, model: Model, explanation: Explanation, summary: dict[str, Any]
) -> None:
    from kscm_cli.report.plots import heat_map

    album = Album(model.framing)
    supports, opponents = (
        _cards(album, model, each) for each in (explanation.supports, explanation.opponents)
    )
    album.develop(runtime)
    write_page(
        path,
        "explanation.html",
        summary=summary,
        picture=jpeg_url(explanation.pixels, 92),
        heat_map=heat_map(explanation.pixels, explanation.heat),
        supports=supports,
        opponents=opponents,
    )
