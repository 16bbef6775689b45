"""Reading a window of one TIFF page from only the tiles or strips that it touches."""

import math
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF, TiffPage

from kscm_dask.errors import ImageError
from kscm_dask.images.memory import strips
from kscm_dask.images.raster import TRUNCATED, Samples, Window
from kscm_dask.images.readers import geotiff, jpeg_stream, tiff_colour, unsupported
from kscm_dask.images.readers.jpeg import check_jpeg

_RAW_BYTES = 2**22  # read at a time from an uncompressed page
_SKIPPED_BYTES = 2**14  # of a row, above which seeking past them beats reading them


class PageReader:
    """Reads the bands of one page. A tile or strip is called a segment, as in tifffile.

    Parameters
    ----------
    page : TiffPage
        The page.
    lock : threading.Lock
        Guards the file's position. Segments are decoded outside it.
    offset : int, optional
        Where uncompressed samples start, for a plane that has no page of its own.
    convert : bool
        Whether to apply the page's colour space, or give the samples as they are stored.
    """

    def __init__(
        self, page: TiffPage, lock: threading.Lock, offset: int | None = None, convert: bool = True
    ) -> None:
        self.page, self._lock, self._convert = page, lock, convert
        self._planes, self._depth, self.height, self.width, self._contiguous = map(int, page.shaped)
        self._stored = self._planes * self._depth * self._contiguous
        self.bands = tiff_colour.band_count(page) if convert else self._stored
        self._separable = not convert or tiff_colour.bands_are_samples(page)
        self._offset = page.dataoffsets[0] if offset is None and _is_raw(page) else offset
        self._pixel_bytes = self._contiguous * (page.dtype.itemsize if page.dtype else 1)
        if self._offset is not None:
            self._size = max(_RAW_BYTES // max(self.width * self._pixel_bytes, 1), 1), self.width
        elif page.is_tiled:
            self._size = page.tilelength, page.tilewidth
        else:
            self._size = page.rowsperstrip, self.width

    @property
    def segment_rows(self) -> int:
        """How many rows are decoded together."""
        return self._size[0]

    @cached_property
    def dtype(self) -> np.dtype:
        """The number type of the bands."""
        if self.page.dtype is None:
            raise unsupported(f"{self.page.bitspersample}-bit TIFF")
        if not self._convert:
            return self.page.dtype
        probe = np.zeros((1, 1, 1 if self._separable else self._stored), self.page.dtype)
        return tiff_colour.to_bands(self.page, probe).dtype

    def memory(self, bands: Sequence[int]) -> int:
        """Estimate the bytes that reading these bands takes beside the result."""
        rows, columns = self._size
        if self._offset is not None:
            rows = min(rows, self.height)
        size = rows * columns * self.page.tiledepth * self._pixel_bytes
        held = len(self._sources(bands))
        if self._offset is not None:
            return (held + 2) * size
        # Codecs of whole images work in wider numbers. The others make at most one copy.
        working = 7 if self.page.compression in TIFF.IMAGE_COMPRESSIONS else 1
        return (held + working) * size + 2 * max(self.page.databytecounts, default=0)

    def read_into(self, out: Samples, places: Sequence[int], window: Window, bands: Sequence[int]) -> None:
        """Decode the window's `bands`, counted from 0, into the bands `places` of `out`."""
        sources = self._sources(bands)
        wanted = bands if self._separable else range(self._stored)
        # Where each wanted sample lies once the sources are stacked.
        picks = [
            sources.index(i // self._contiguous) * self._contiguous + i % self._contiguous for i in wanted
        ]
        pick, place = _as_index(picks), _as_index(places)
        for cell in self._cells(window):
            pieces = [self._read_cell(source, cell) for source in sources]
            top, left = cell.top - window.top, cell.left - window.left
            target = out[top : top + cell.height, left : left + cell.width]
            for rows in strips(cell.height, cell.width):
                samples = np.dstack([piece[rows] for piece in pieces]) if pieces[1:] else pieces[0][rows]
                samples = samples[..., pick]
                if self._convert:
                    samples = tiff_colour.to_bands(self.page, samples)
                target[rows, :, place] = samples if self._separable else samples[..., _as_index(bands)]
            del pieces, samples  # or two segments would be held at once

    def _sources(self, bands: Sequence[int]) -> list[int]:
        """List the planes that hold these bands. Those of a volume count through its slices."""
        if self._separable:
            return sorted({band // self._contiguous for band in bands})
        return list(range(self._planes * self._depth))

    def _cells(self, window: Window) -> Iterator[Window]:
        """Cut a window along the edges of the segments."""
        rows, columns = self._size
        bottom, right = window.top + window.height, window.left + window.width
        for y in range(window.top - window.top % rows, bottom, rows):
            for x in range(window.left - window.left % columns, right, columns):
                top, left = max(y, window.top), max(x, window.left)
                yield Window(top, left, min(y + rows, bottom) - top, min(x + columns, right) - left)

    def _read_cell(self, source: int, cell: Window) -> Samples:
        depth, plane = divmod(source, self._planes)
        if self._offset is not None:
            first_row = (plane * self._depth + depth) * self.height + cell.top
            return self._read_raw(self._offset + first_row * self.width * self._pixel_bytes, cell)
        page, size = self.page, (self.page.tiledepth, *self._size)
        counts = [-(-whole // each) for whole, each in zip(page.shaped[1:4], size, strict=True)]
        (z, layer), (y, top), (x, left) = map(divmod, (depth, cell.top, cell.left), size, strict=False)
        index = ((plane * counts[0] + z) * counts[1] + y) * counts[2] + x
        if index >= min(len(page.dataoffsets), len(page.databytecounts)):
            raise ImageError(TRUNCATED)
        if not (page.dataoffsets[index] and page.databytecounts[index]):  # GDAL leaves out empty tiles
            return np.full((cell.height, cell.width, self._contiguous), geotiff.nodata(page) or 0, page.dtype)
        data = self._read_bytes(page.dataoffsets[index], page.databytecounts[index])
        rows = size[1] if page.is_tiled else min(size[1], self.height - y * size[1])
        segment = _decode(page, data, index, plane, (rows, size[2]))
        return segment[layer, top : top + cell.height, left : left + cell.width]

    def _read_raw(self, start: int, cell: Window) -> Samples:
        row_bytes, wanted = self.width * self._pixel_bytes, cell.width * self._pixel_bytes
        if row_bytes - wanted > _SKIPPED_BYTES:
            first, left = start + cell.left * self._pixel_bytes, 0
            data = b"".join(self._read_bytes(first + row * row_bytes, wanted) for row in range(cell.height))
        else:
            data, left = self._read_bytes(start, cell.height * row_bytes), cell.left
        dtype = np.dtype(self.page.dtype)
        samples = np.frombuffer(data, dtype.newbyteorder(self.page.parent.byteorder)).astype(
            dtype, copy=False
        )
        return samples.reshape(cell.height, -1, self._contiguous)[:, left : left + cell.width]

    def _read_bytes(self, start: int, count: int) -> bytes:
        file = self.page.parent.filehandle
        with self._lock:
            file.seek(start)
            data = file.read(count)
        if len(data) < count:
            raise ImageError(TRUNCATED)
        return data


def _is_raw(page: TiffPage) -> bool:
    """Tell whether the page's samples lie in the file as one plain array."""
    return page.is_final and all(page.dataoffsets) and all(page.databytecounts)


def _as_index(numbers: Sequence[int]) -> slice | list[int]:
    """Give consecutive numbers as a slice, which NumPy takes without a copy."""
    run = range(numbers[0], numbers[0] + len(numbers))
    return slice(run.start, run.stop) if list(numbers) == list(run) else list(numbers)


def _decode(page: TiffPage, data: bytes, index: int, plane: int, size: tuple[int, int]) -> Samples:
    """Decode one segment to (depth, rows, columns, samples), also in the layouts that tifffile lacks."""
    planar, jpeg = page.shaped[0] > 1, page.compression in tiff_colour.JPEG
    if page.compression == COMPRESSION.JPEG and page.jpegheader is None:
        _check_jpeg(page, data)
    subsampled = page.photometric == PHOTOMETRIC.YCBCR and page.samplesperpixel == 3
    across, down = (page.subsampling or (2, 2)) if subsampled else (1, 1)
    if jpeg and planar:
        samples: Samples = imagecodecs.jpeg8_decode(data, tables=page.jpegtables)
        if plane and samples.shape[1] < size[1]:
            samples = samples.repeat(down, axis=0).repeat(across, axis=1)
        return samples[None, ..., None]
    if page.is_subsampled and not jpeg:
        return _decode_subsampled(page, data, plane, size, down, across)[None]
    segment = page.decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0]
    assert segment is not None
    return segment


def _check_jpeg(page: TiffPage, data: bytes) -> None:
    """Refuse a damaged segment, or one that claims more pixels than the memory was reserved for."""
    stream = page.jpegtables[:-2] + data[2:] if page.jpegtables else data
    frame = jpeg_stream.frame_header(stream, jpeg_stream.segments(stream))
    rows, columns = (
        (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
    )
    if frame.height * frame.width > 2 * (rows + 16) * (columns + 16):
        raise ImageError(f"a JPEG of {frame.width} x {frame.height} stands for a tile of {columns} x {rows}")
    if len(frame.sampling) != 2:  # grey with alpha, which only tifffile's decoder takes
        check_jpeg(stream, frame)


def _decode_subsampled(
    page: TiffPage, data: bytes, plane: int, size: tuple[int, int], down: int, across: int
) -> Samples:
    """Decode YCbCr that has one Cb and one Cr sample for each block of down × across pixels."""
    if page.compression in TIFF.IMAGE_COMPRESSIONS:  # these codecs restore the full size themselves
        return np.atleast_3d(np.asarray(TIFF.DECOMPRESSORS[page.compression](data)))
    if page.bitspersample != 8 or page.predictor != 1:
        raise unsupported("subsampled 16-bit or differenced YCbCr TIFF")
    planar = page.shaped[0] > 1
    if planar and plane == 0:
        down = across = 1
    luma = down * across
    shape = -(-size[0] // down), -(-size[1] // across), 1 if page.shaped[4] == 1 else luma + 2
    if page.compression != COMPRESSION.NONE:
        data = TIFF.DECOMPRESSORS[page.compression](data, out=2 * math.prod(shape) + 2**16)
    blocks = np.frombuffer(data, np.uint8, math.prod(shape)).reshape(shape)
    samples = np.empty((shape[0], down, shape[1], across, page.shaped[4]), np.uint8)
    if page.shaped[4] == 1:
        samples[:] = blocks[:, None, :, None]
    else:
        samples[..., 0] = blocks[..., :luma].reshape(*shape[:2], down, across).swapaxes(1, 2)
        samples[..., 1:] = blocks[:, None, :, None, luma:]
    return samples.reshape(shape[0] * down, shape[1] * across, -1)
