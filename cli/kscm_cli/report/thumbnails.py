"""Small pictures for the pages, read from the images' own files."""

import posixpath
from dataclasses import dataclass, replace

import cv2

from kscm_cli.report.pages import data_url
from kscm_dask.compute.arrays import Pixels
from kscm_dask.images.framing import Framing, open_frame
from kscm_dask.images.resize import resize
from kscm_dask.model.records import Model
from kscm_dask.runtime.runtime import Runtime
from kscm_dask.runtime.threads import one_thread
from kscm_storage.sources import read_bytes

SIDE = 128


@dataclass
class Card:
    """A picture with its caption."""

    name: str
    url: str
    title: str
    detail: str = ""
    alarming: bool = False
    picture: str = ""  # a data URL; empty if the file is gone or cannot be read

    @property
    def short_name(self) -> str:
        return posixpath.basename(self.name)


def jpeg_url(pixels: Pixels, quality: int = 72) -> str:
    ordered = pixels if pixels.ndim == 2 else pixels[..., ::-1]
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return data_url("jpeg", cv2.imencode(".jpg", ordered, options)[1].tobytes())


class Album:
    """Collects a page's cards, so that their files are read together and each only once."""

    def __init__(self, framing: Framing) -> None:
        self.framing = replace(framing, cap=SIDE)
        self.cards: list[Card] = []

    def card(self, name: str, url: str, title: str, detail: str = "", alarming: bool = False) -> Card:
        self.cards.append(Card(name, url, title, detail, alarming))
        return self.cards[-1]

    def stored(self, model: Model, row: int, detail: str = "") -> Card:
        """An image of the model's catalogue."""
        return self.card(
            model.catalogue.names[row], model.catalogue.urls[row], label_of(model, row) or "", detail
        )

    def develop(self, runtime: Runtime) -> None:
        urls = list({card.url for card in self.cards} - {""})
        with one_thread():
            pictures = dict(zip(urls, runtime.map_on_driver(self._thumbnail, urls), strict=True))
        for card in self.cards:
            card.picture = pictures.get(card.url, "")

    def _thumbnail(self, url: str) -> str:
        try:
            pixels = open_frame(read_bytes(url), self.framing).pixels
        except Exception:  # a model outlives its images, and no store's error is worth the page
            return ""
        scale = min(1, SIDE / max(pixels.shape[:2]))
        return jpeg_url(resize(pixels, *(max(1, round(scale * side)) for side in pixels.shape[:2])))


def label_of(model: Model, row: int) -> str | None:
    return model.classes[model.catalogue.labels[row]] if model.classes else None
