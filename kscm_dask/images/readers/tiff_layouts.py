"""The two ways in which the pages of a TIFF make up one image."""

from collections import defaultdict
from typing import Protocol

import numpy as np

from kscm_dask.errors import ImageError
from kscm_dask.images.raster import Samples, Window
from kscm_dask.images.readers.tiff_page import PageReader


class Level(Protocol):
    """One resolution of an image. Bands count from 0."""

    @property
    def shape(self) -> tuple[int, int, int]: ...

    @property
    def segment_rows(self) -> int:
        """How many rows are decoded together."""

    def read(self, window: Window, bands: list[int]) -> Samples: ...

    def dtype(self, bands: list[int]) -> np.dtype: ...

    def memory(self, bands: list[int]) -> int:
        """Estimate the bytes that reading takes beside the result."""


class PagesAsBands:
    """An image whose bands are those of its pages, in order. Bands are counted from 0."""

    def __init__(self, pages: list[PageReader]) -> None:
        self._places = [(page, band) for page in pages for band in range(page.bands)]
        self.shape = pages[0].height, pages[0].width, len(self._places)
        self.segment_rows = pages[0].segment_rows

    def dtype(self, bands: list[int]) -> np.dtype:
        """Return the number type that holds these bands."""
        return np.result_type(*{page.dtype for page in self._by_page(bands)})

    def memory(self, bands: list[int]) -> int:
        """Estimate the bytes that `read` takes beside its result."""
        return max(page.memory(list(own.values())) for page, own in self._by_page(bands).items())

    def read(self, window: Window, bands: list[int]) -> Samples:
        """Decode a window of these bands."""
        out = np.empty((window.height, window.width, len(bands)), self.dtype(bands))
        for page, own in self._by_page(bands).items():
            page.read_into(out, list(own), window, list(own.values()))
        return out

    def _by_page(self, bands: list[int]) -> dict[PageReader, dict[int, int]]:
        """For each page that is needed, map places in the result to the page's own bands."""
        found: dict[PageReader, dict[int, int]] = defaultdict(dict)
        for place, band in enumerate(bands):
            page, own = self._places[band]
            if (page.height, page.width) != self.shape[:2]:
                raise ImageError(f"band {band + 1} is on a page of another size than the first")
            found[page][place] = own
        return found


class PagesAsRows:
    """An image with one page for each row, as `tifffile.imwrite` stores (height, width, many bands)."""

    segment_rows = 1

    def __init__(self, pages: list[PageReader]) -> None:
        self._pages = pages
        self.shape = len(pages), pages[0].height, pages[0].width

    def dtype(self, bands: list[int]) -> np.dtype:
        """Return the number type that holds these bands."""
        return self._pages[0].dtype

    def memory(self, bands: list[int]) -> int:
        """Estimate the bytes that `read` takes beside its result."""
        return self._pages[0].memory([0]) + self._pages[0].page.nbytes

    def read(self, window: Window, bands: list[int]) -> Samples:
        """Decode a window of these bands."""
        out = np.empty((window.height, window.width, len(bands)), self.dtype(bands))
        row = np.empty((window.width, self.shape[2], 1), out.dtype)
        for place, page in enumerate(self._pages[window.top : window.top + window.height]):
            page.read_into(row, [0], Window(window.left, 0, window.width, self.shape[2]), [0])
            out[place] = row[:, bands, 0]
        return out
