"""What `map_raster` returns: the areas, and the labels at a size that fits in memory."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.images.masks import UNLABELLED
from kscm_dask.images.raster import Window
from kscm_dask.images.readers.geotiff import ground_metres
from kscm_dask.images.resize import as_rgb
from kscm_dask.pipeline.map_grid import MapGrid, Piece
from kscm_dask.pipeline.rasters import RasterRef
from kscm_dask.reports import overlays
from kscm_dask.reports.pages import data_url, render
from kscm_dask.reports.result import Result

MOST_CELLS = 2**26  # of the labels that are held in memory


@dataclass(frozen=True, repr=False)
class RasterMap(Result):
    """The map of one raster. In a notebook it shows as an overview with a legend.

    Attributes
    ----------
    names : tuple of str
        The class or keyword of each label.
    labels : uint8 array of shape (rows, columns)
        With 255 where there is no data. A map of over 67 million cells is thinned out here, but not in
        the files.
    step : float
        The side of a cell of `labels`, in the raster's pixels.
    areas : dict
        For each name, its `pixels` of the raster, its `share` of the area with data, and its
        `square_metres` if the raster states its resolution.

    Examples
    --------
    >>> from kscm_dask import map_raster
    >>> result = map_raster("demo/model.kscm", "demo/test/lake/lake-test-00.png", tile=32)
    >>> result.labels.shape, result.step
    ((3, 4), 32.0)
    """

    names: tuple[str, ...]
    labels: Pixels
    step: float
    areas: dict[str, dict[str, float | None]]
    raster: RasterRef
    grid: MapGrid  # whose stored windows are gone once the call has returned
    outputs: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<RasterMap of {self.raster.name}: {', '.join(self._legend().values())}>"

    @staticmethod
    def of(grid: MapGrid, raster: RasterRef, outputs: tuple[str, ...]) -> "RasterMap":
        """Read through a stored map once."""
        thinning = 2 ** max(0, math.ceil(math.log(math.prod(grid.size) / MOST_CELLS, 4)))
        labels = np.empty([-(-n // thinning) for n in grid.size], np.uint8)
        with raster.opened() as reader:
            metres = reader.raster.header.pixel_metres
        totals = np.zeros((2, 256))
        for piece in grid.pieces():
            top, left = piece.cells[:2]
            kept = piece.labels[-top % thinning :: thinning, -left % thinning :: thinning]
            labels[-(-top // thinning) :, -(-left // thinning) :][: len(kept), : kept.shape[1]] = kept
            totals += _pixels_and_ground(piece, grid, metres or 1.0)
        by_name = {grid.names[index]: np.zeros(2) for index in grid.indices}
        for index in grid.indices:
            by_name[grid.names[index]] += totals[:, index]
        total = sum(ground for _, ground in by_name.values()) or 1
        areas: dict[str, dict[str, float | None]] = {
            name: {
                "pixels": round(float(pixels)),
                "share": float(ground / total),
                "square_metres": float(ground) if metres else None,
            }
            for name, (pixels, ground) in by_name.items()
        }
        return RasterMap(grid.names, labels, grid.cell * thinning, areas, raster, grid, outputs)

    def overview(self) -> Pixels:
        """Draw the raster tinted by its labels, with a legend.

        Returns
        -------
        uint8 array of shape (height, width, 3)
        """
        rows, columns = (
            ((np.arange(shown) + 0.5) * side / shown / self.step).astype(int)
            for shown, side in zip(self._picture.shape, self.grid.raster_size, strict=False)
        )
        mask = self.labels.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        legend = self._legend() | ({UNLABELLED: "no data"} if (mask == UNLABELLED).any() else {})
        return overlays.overlay(self._picture, mask, legend, outlined=False)

    def to_dict(self) -> dict[str, Any]:
        """Give the values that `kscm map --json` prints."""
        (height, width), (rows, columns) = self.grid.raster_size, self.grid.size
        return {
            "raster": self.raster.name,
            "height": height,
            "width": width,
            "rows": rows,
            "columns": columns,
            "cell": self.grid.cell,
            "names": list(self.names),
            "areas": self.areas,
            "outputs": list(self.outputs),
        }

    def to_html(self) -> str:
        """Make a page with the overview."""
        return render(
            "map.html", summary=self.to_dict(), overview=data_url("png", overlays.png(self.overview()))
        )

    @cached_property
    def _picture(self) -> Pixels:
        with self.raster.opened() as reader:
            scale = overlays.LONGEST_SIDE / max(reader.size)
            return as_rgb(reader.read(Window(0, 0, *reader.scaled_size(scale)), scale)[0])

    def _legend(self) -> dict[int, str]:
        shares = {index: self.areas[self.names[index]]["share"] for index in self.grid.indices.tolist()}
        return {index: f"{self.names[index]}  {share:.0%}" for index, share in shares.items() if share}


def _pixels_and_ground(piece: Piece, grid: MapGrid, metres: float) -> Floats:
    """Measure the pixels and the square metres under each label. `metres` is the middle pixel's side."""
    top, left, height, width = piece.cells
    rows, middle = (top + np.arange(height) + 0.5) * grid.cell, (left + width / 2) * grid.cell
    sides = ground_metres(grid.raster_georeference, middle, rows)
    sides = sides if sides.any() else np.full(height, metres)
    if grid.cell == 1 and (sides == metres).all():  # far quicker, and float32 holds so few pixels exactly
        return np.outer([1, metres**2], cv2.calcHist([piece.labels], [0], None, [256], [0, 256]))
    down, across = (  # cells at the raster's border count only as far as it reaches
        np.minimum(grid.cell, side - np.arange(start, start + length) * grid.cell)
        for start, length, side in zip(piece.cells[:2], piece.cells[2:], grid.raster_size, strict=True)
    )
    widths = np.array([np.bincount(row, across, 256) for row in piece.labels])  # (rows, labels)
    return np.asarray(np.array([down, down * sides**2]) @ widths)
