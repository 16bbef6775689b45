"""Opening a raster of any size wherever it lies: an image file, a GDAL virtual raster or OME-Zarr."""

import importlib
import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from kscm_dask.errors import ImageError, KSCMError, SettingsError
from kscm_dask.images.decode import Reading
from kscm_dask.images.raster import Alpha, Header, Raster, Samples, Window
from kscm_dask.images.readers import open_raster
from kscm_dask.images.readers.tiff import TiffRaster
from kscm_dask.images.readers.tiff_layouts import Level
from kscm_dask.images.readers.whole import WholeRaster
from kscm_dask.images.scales import Span
from kscm_dask.images.windows import WindowReader
from kscm_storage import cache, locations
from kscm_storage.errors import DamagedWorkError
from kscm_storage.file_names import printable
from kscm_storage.raster_versions import raster_version
from kscm_storage.records import fingerprint
from kscm_storage.zarr_rasters import OmeImage


def require_geo(purpose: str, module: str = "rasterio") -> ModuleType:
    """Import a library of the extra `geo`, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SettingsError(f"{purpose} needs the extra geo: pip install 'kscm[geo]'") from error


def is_composite(url: str) -> bool:
    """Tell by its name whether a raster is made of other files, as VRT and OME-Zarr are."""
    return url.rstrip("/").lower().endswith((".vrt", ".zarr"))


class _ZarrLevel:
    """One level of an OME-Zarr image, whose channels are the bands."""

    def __init__(self, array: Any, axes: list[str]) -> None:
        sizes = dict(zip(axes, array.shape, strict=True))
        if stacked := [axis for axis in axes[:-2] if axis != "c" and sizes[axis] > 1]:
            raise ImageError(f"it has {sizes[stacked[0]]} planes along {stacked[0]}; save one of them")
        self.array, self.axes = array, axes
        self.shape, self.segment_rows = (sizes["y"], sizes["x"], sizes.get("c", 1)), array.chunks[-2]

    def read(self, window: Window, bands: Sequence[int]) -> Samples:
        top, left, height, width = window
        planes = [slice(None) if axis == "c" else 0 for axis in self.axes[:-2]]
        samples = self.array[(*planes, slice(top, top + height), slice(left, left + width))]
        return np.dstack(list(samples.reshape(-1, height, width)[list(bands)].astype(self.dtype(bands))))

    def dtype(self, bands: Sequence[int]) -> np.dtype:
        stored: np.dtype = self.array.dtype
        return stored.newbyteorder("=")

    def memory(self, bands: Sequence[int]) -> int:
        return int(np.prod(self.array.chunks)) * self.dtype(bands).itemsize


class _GdalLevel:
    """The bands of a rasterio dataset."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self.segment_rows = dataset, dataset.block_shapes[0][0]
        self.shape = dataset.height, dataset.width, dataset.count

    def read(self, window: Window, bands: Sequence[int]) -> Samples:
        top, left, height, width = window
        span = (top, top + height), (left, left + width)
        return np.dstack(
            [self.dataset.read(band + 1, window=span, out_dtype=self.dtype(bands)) for band in bands]
        )

    def dtype(self, bands: Sequence[int]) -> np.dtype:
        return np.result_type(*self.dataset.dtypes)

    def memory(self, bands: Sequence[int]) -> int:
        return 0


def _open_zarr(url: str) -> Raster:
    image = OmeImage(url)
    first, *others = (_ZarrLevel(array, image.axes) for array in image.levels)
    levels: dict[int, Level] = {1: first}
    for level in others:
        factor = round(first.shape[1] / level.shape[1])
        if all(abs(a / factor - b) <= 1 for a, b in zip(first.shape[:2], level.shape, strict=False)):
            levels.setdefault(factor, level)
    return TiffRaster(levels, Header(deep=first.dtype(()) != np.uint8, pixel_metres=image.pixel_metres), None)


def _open_virtual(url: str, stack: ExitStack) -> Raster:
    rasterio = require_geo("a VRT file")
    # GDAL's own clients would know nothing of the endpoint and the credentials that all other reads use.
    opener, path = locations.open_filesystem(url) if locations.is_url(url) else (None, url)
    try:
        level = _GdalLevel(dataset := stack.enter_context(rasterio.open(path, driver="VRT", opener=opener)))
    except rasterio.errors.RasterioError as error:
        raise ImageError(str(error)) from error
    # GDAL spells any coordinate system as GeoTIFF keys, in a file of one pixel.
    profile = {"crs": dataset.crs, "transform": dataset.transform, "nodata": dataset.nodata}
    with rasterio.MemoryFile() as file:
        file.open(driver="GTiff", width=1, height=1, count=1, dtype=level.dtype(()), **profile).close()
        like = open_raster(io.BytesIO(file.read()))
    has_alpha = dataset.colorinterp[-1] == rasterio.enums.ColorInterp.alpha
    header = like.header._replace(alpha=Alpha.STRAIGHT if has_alpha else Alpha.NONE)
    return TiffRaster({1: level}, header, like.georeference)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Put a file's name before any fault that is found in this block."""
    try:
        yield
    except SettingsError, DamagedWorkError:
        raise
    except KSCMError as error:
        raise KSCMError(f"{name}: {error}") from error


@contextmanager
def opened_raster(url: str) -> Iterator[Raster]:
    """Open a raster. One that must be decoded whole is kept for the next window."""
    key = f"raster {url} {locations.version(url)}"
    with ExitStack() as stack:
        if url.rstrip("/").lower().endswith(".zarr") or locations.is_folder(url):
            raster = _open_zarr(url)
        elif url.lower().endswith(".vrt"):
            raster = _open_virtual(url, stack)
        elif (raster := cache.recall(key)) is None:
            raster = open_raster(stack.enter_context(locations.open_binary(url)))
            if isinstance(raster, WholeRaster):
                cache.keep(key, raster, min(raster.memory(), cache.CACHE_BYTES // 2))
        yield raster


@dataclass(frozen=True)
class RasterRef:
    """A raster as tasks pass it around. Its `key` changes with its content."""

    name: str
    url: str
    reading: Reading
    rule: Span | None = None  # the black and white of deep samples
    key: str = ""

    @staticmethod
    def of(typed: str, reading: Reading) -> "RasterRef":
        """Open a raster once, and settle how its samples become pixels."""
        name, url = printable(typed), locations.locate(typed)
        if locations.is_folder(url) is None:
            raise KSCMError(f"{name}: no such file or folder")
        with RasterRef(name, url, reading).opened() as reader:
            # Reading all of it to hash it would double the time.
            key = fingerprint(raster_version(url), reader.raster.shape, reader.typical_samples())
            return RasterRef(name, url, reading, reader.rule, key)

    @contextmanager
    def opened(self) -> Iterator[WindowReader]:
        """Open the raster. Any fault in it is reported under its name."""
        with naming(self.name), opened_raster(self.url) as raster:
            yield WindowReader(raster, self.reading, self.rule)
