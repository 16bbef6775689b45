"""The masks of a set: finding them, and reading each as keyword indices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import KSCMError
from kscm_dask.images.masks import decode_mask
from kscm_storage.sources import Source, read_bytes


@dataclass(frozen=True)
class Masks:
    keywords: tuple[str, ...]
    of_image: Mapping[str, Source]  # by the image's URL


class MaskFile:
    """Not a dataclass: fingerprints see `key` alone."""

    def __init__(self, source: Source, size: tuple[int, int], key: str = "") -> None:
        self.source, self.size, self.key = source, size, key

    def read(self, keywords: Sequence[str]) -> Pixels:
        try:
            return decode_mask(read_bytes(self.source.url), self.size, keywords)
        except KSCMError as error:
            raise KSCMError(f"{self.source.name}: {error}") from error
