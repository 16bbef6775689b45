"""TIFF of every kind. Microscopes store channels as pages, so bands are counted through the pages."""

import io
from functools import cache

import cv2
import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffPage

from kscm_dask.errors import ImageError
from kscm_dask.images.raster import TRUNCATED, Alpha, Raster, Samples, to_8_bits
from kscm_dask.images.readers import unsupported

_RAW = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_AS_STORED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_STATED_DEPTHS = range(1, 16)  # bits a sample at which the file says what white is


def open_tiff(data: bytes) -> Raster:
    tiff = TiffFile(io.BytesIO(data))
    stored = [page.aspage() for page in tiff.pages]
    if not stored:
        raise ImageError(TRUNCATED)
    _refuse_raw_and_slides(data, stored[0])
    pages = _without_previews(stored)
    for page in pages:
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0) > len(data):
            raise ImageError(TRUNCATED)
    first = pages[0]
    described = tiff.is_shaped or tiff.is_imagej or tiff.is_stk
    if described and (stack := _described_stack(tiff, pages)):
        return stack

    places = [(number, band) for number, page in enumerate(pages) for band in range(_band_count(page))]
    load_page = cache(lambda number: _load(pages[number]))

    def load_band(index: int) -> Samples:
        number, band = places[index]
        if (pages[number].imagelength, pages[number].imagewidth) != (first.imagelength, first.imagewidth):
            raise ImageError(f"band {index + 1} is on a page of another size than the first")
        return load_page(number)[..., band]

    orientation = int(first.tags.valueof("Orientation", 1))
    return Raster(
        first.imagelength,
        first.imagewidth,
        bands=len(places),
        load=lambda _: _load(first),
        deep=any(map(_is_deep, pages)),
        alpha=_alpha(first),
        orientation=orientation if 1 <= orientation <= 8 else 1,
        nodata=float(first.nodata) if "GDAL_NODATA" in first.tags else None,
        pages=len(pages),
        load_band=load_band,
    )


def _refuse_raw_and_slides(data: bytes, first: TiffPage) -> None:
    """Both are TIFF files, whose thumbnails must not pass for the picture."""
    parts = [first, *(part.aspage() for part in first.pages or ())]
    if data[8:11] == b"CR\x02" or first.is_dng or any(part.photometric in _RAW for part in parts):
        raise unsupported("camera raw")
    if (first.is_tiled and first.is_svs) or first.is_ndpi or first.is_scn or first.is_bif or first.is_philips:
        raise ImageError("whole-slide files are not supported; cut the slide into tiles")


def _without_previews(stored: list[TiffPage]) -> list[TiffPage]:
    pages = [page for page in stored if not (page.is_reduced or page.is_mask)] or stored
    full = max(pages, key=lambda page: page.imagelength * page.imagewidth)

    def is_shrunken(page: TiffPage) -> bool:  # many writers do not mark thumbnails and pyramid levels
        scale = page.imagewidth / max(full.imagewidth, 1)
        return scale <= 0.55 and abs(page.imagelength - scale * full.imagelength) <= 2

    return [page for page in pages if not is_shrunken(page)]


def _described_stack(tiff: TiffFile, pages: list[TiffPage]) -> Raster | None:
    """The layouts that only a file's description reveals."""
    first, series = pages[0], tiff.series[0]
    if tiff.is_shaped and len(pages) > 1 and len(series.shape) == 3:
        # tifffile.imwrite stores a (height, width, bands) array as one page a row.
        height, width, bands = series.shape
        if bands <= 16 < min(height, width) or height == width != bands:
            return Raster(height, width, bands, lambda _: series.asarray(maxworkers=1), _is_deep(first))
    planes = series.size // max(first.size, 1)
    if len(pages) > 1 or planes <= 1:
        return None
    height, width = first.imagelength, first.imagewidth

    def load(_shrink: int) -> Samples:  # MetaMorph and ImageJ put further planes behind a single page
        stack = series.asarray(maxworkers=1).reshape(planes, height, width, -1)
        return stack.transpose(1, 2, 0, 3).reshape(height, width, -1)

    return Raster(height, width, planes * first.samplesperpixel, load, _is_deep(first), pages=planes)


def _band_count(page: TiffPage) -> int:
    """After conversion to RGB."""
    gained = {int(PHOTOMETRIC.PALETTE): 2, int(PHOTOMETRIC.SEPARATED): -1}.get(page.photometric, 0)
    return page.samplesperpixel * page.imagedepth + gained


def _alpha(page: TiffPage) -> Alpha:
    if page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4 and not page.extrasamples:
        return Alpha.CLAIMED  # as OpenCV writes RGBA
    if len(page.extrasamples) != 1 or page.extrasamples[0] == EXTRASAMPLE.UNSPECIFIED:
        return Alpha.NONE
    return Alpha.PREMULTIPLIED if page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA else Alpha.CLAIMED


def _is_deep(page: TiffPage) -> bool:
    if page.photometric in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB):
        return False
    return page.sampleformat != 1 or page.bitspersample not in _STATED_DEPTHS


def _load(page: TiffPage) -> Samples:
    stored = page.asarray(squeeze=False, maxworkers=1)  # (planes, depth, height, width, samples)
    samples = stored.transpose(2, 3, 1, 0, 4).reshape(page.imagelength, page.imagewidth, -1)
    if page.photometric == PHOTOMETRIC.PALETTE:
        return np.dstack([_palette(page)[samples[..., 0].astype(np.intp)], samples[..., 1:].astype(np.uint8)])
    if page.photometric == PHOTOMETRIC.CIELAB:
        return _lab_to_rgb(samples)
    if not _is_deep(page) and page.bitspersample != 8:
        samples = to_8_bits(samples, 2**page.bitspersample - 1)
    if page.photometric in _AS_STORED or "PhotometricInterpretation" not in page.tags:
        return samples
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        grey = samples[..., 0]
        return np.dstack([1 - grey if grey.dtype.kind == "f" else ~grey, samples[..., 1:]])
    if page.photometric == PHOTOMETRIC.SEPARATED and samples.shape[2] >= 4:
        light = (~samples[..., :4]).astype(np.uint32)
        return np.dstack([to_8_bits(light[..., :3] * light[..., 3:], 255 * 255), samples[..., 4:]])
    if page.photometric == PHOTOMETRIC.YCBCR:
        converted = page.compression in _JPEG and page.planarconfig == PLANARCONFIG.CONTIG
        if converted or samples.shape[2] == 1:
            return samples
        return cv2.cvtColor(samples[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
    raise unsupported(f"{getattr(page.photometric, 'name', page.photometric)} TIFF")


def _palette(page: TiffPage) -> Samples:
    if page.colormap is None:
        raise ImageError("the TIFF's palette is missing")
    colours = page.colormap.T  # meant to be 16-bit, but some writers store 8
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _lab_to_rgb(samples: Samples) -> Samples:
    top_bytes = (samples >> 8 * (samples.itemsize - 1)).astype(np.uint8)
    lab = top_bytes[..., :3] ^ np.array([0, 128, 128], np.uint8)  # TIFF's a and b are signed, OpenCV's offset
    return np.dstack([cv2.cvtColor(lab, cv2.COLOR_Lab2RGB), top_bytes[..., 3:]])
