"""Small pictures for the pages, read from the images' own files."""

import math
from dataclasses import dataclass

import cv2

from kscm_dask.compute.arrays import Pixels
from kscm_dask.images.framing import Framing
from kscm_dask.images.resize import resize
from kscm_dask.model.model import Model
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.reports.pages import data_url
from kscm_dask.runtime.runtime import Runtime
from kscm_storage import locations
from kscm_storage.records import fingerprint
from kscm_storage.sources import Source

LEAST_SIDE, MOST_SIDE = 128, 384  # of a picture: as a card shows it, and as it is when enlarged
PAGE_PIXELS = 10_000_000  # so a page with few pictures has sharper ones


@dataclass
class Card:
    """A picture with its caption."""

    image: ImageRef
    title: str
    detail: str = ""
    alarming: bool = False
    style: str = ""  # for a card that is shown many times: the CSS class that holds its picture once
    picture: str = ""  # a data URL
    absence: str = ""  # why there is none

    @property
    def name(self) -> str:
        return self.image.source.name

    @property
    def short_name(self) -> str:
        """The file with its folder, since many sets have the same names in every folder."""
        return "/".join(self.name.split("/")[-2:])


def jpeg_url(pixels: Pixels, quality: int = 72) -> str:
    """Embed pixels in a page."""
    ordered = pixels if pixels.ndim == 2 else pixels[..., 2::-1]
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return data_url("jpeg", cv2.imencode(".jpg", ordered, options)[1].tobytes())


class Album:
    """Collects a page's cards, so that their files are read together and each only once."""

    def __init__(self, framing: Framing) -> None:
        self.framing = framing
        self.cards: list[Card] = []

    def card(
        self, image: ImageRef, title: str, detail: str = "", alarming: bool = False, repeated: bool = False
    ) -> Card:
        """Make a card, whose picture `read_pictures` fills in."""
        self.cards.append(Card(image, title, detail, alarming, f"picture-{len(self.cards)}" * repeated))
        return self.cards[-1]

    def stored(self, model: Model, row: int, detail: str = "", repeated: bool = False) -> Card:
        """Make the card of an image of the model's catalogue."""
        source = Source(model.catalogue.urls[row], model.catalogue.names[row], "")
        image = ImageRef(source).but(pixel_hash=model.catalogue.pixel_hashes[row])
        return self.card(image, model.label_of(row) or "", detail, repeated=repeated)

    def read_pictures(self, n_jobs: int | None) -> None:
        """Give each card its picture, or the reason why it has none."""
        keys = [
            (card.image.source.url or id(card.image.content), card.image.pixel_hash) for card in self.cards
        ]
        images = {key: card.image for key, card in zip(keys, self.cards, strict=True)}
        found = dict(
            zip(images, Runtime(n_jobs=n_jobs).map_on_driver(self._thumbnail, images.values()), strict=True)
        )
        for key, card in zip(keys, self.cards, strict=True):
            card.picture, card.absence = found[key]

    def _thumbnail(self, image: ImageRef) -> tuple[str, str]:
        if not image.source.url and image.content is None:
            return "", "given as an array"
        try:
            if image.content is None and locations.is_folder(image.source.url) is None:
                return "", "moved or deleted"
            image = ImageRef(image.source, image.content).hashed().but(pixel_hash=image.pixel_hash)
            frame = image.frame(self.framing, keep=False)
            if image.pixel_hash not in ("", fingerprint(image.unscaled(self.framing, frame))):
                return "", "changed since training"
        except Exception:  # a model outlives its images, and no store's error is worth the page
            return "", "cannot be read"
        room = min(MOST_SIDE, max(LEAST_SIDE, math.sqrt(PAGE_PIXELS / len(self.cards))))
        scale = min(1, room / max(frame.pixels.shape[:2]))
        return jpeg_url(
            resize(frame.pixels, *(max(1, round(scale * side)) for side in frame.pixels.shape[:2]))
        ), ""
