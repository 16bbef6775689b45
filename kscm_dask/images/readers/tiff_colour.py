"""Turning a TIFF page's stored samples into grey or RGB bands."""

import cv2
import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffPage

from kscm_dask.errors import ImageError
from kscm_dask.images.profiles import inks_to_srgb
from kscm_dask.images.raster import Alpha, Samples, to_8_bits
from kscm_dask.images.readers import unsupported

JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_STATED_DEPTHS = range(1, 16)  # bits a sample at which the file says what white is
_FULL_RANGE = (0, 255, 128, 255, 128, 255)  # black and white of Y, Cb and Cr


def band_count(page: TiffPage) -> int:
    """Count the bands that `to_bands` gives."""
    gained = {int(PHOTOMETRIC.PALETTE): 2, int(PHOTOMETRIC.SEPARATED): -1}.get(page.photometric, 0)
    return page.samplesperpixel * page.imagedepth + gained


def alpha(page: TiffPage) -> Alpha:
    """Tell what the page's last band is."""
    if page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4 and not page.extrasamples:
        return Alpha.CLAIMED  # as OpenCV writes RGBA
    if len(page.extrasamples) != 1 or page.extrasamples[0] == EXTRASAMPLE.UNSPECIFIED:
        return Alpha.NONE
    return Alpha.PREMULTIPLIED if page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA else Alpha.CLAIMED


def is_deep(page: TiffPage) -> bool:
    """Tell whether `to_bands` gives anything but 8-bit samples."""
    if page.photometric in (PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB):
        return False
    return page.sampleformat != 1 or page.bitspersample not in _STATED_DEPTHS


def bands_are_samples(page: TiffPage) -> bool:
    """Tell whether each band depends on its own sample alone, so that `to_bands` takes any choice of them."""
    as_stored = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
    return as_stored or "PhotometricInterpretation" not in page.tags


def profile(page: TiffPage) -> bytes:
    """Return the page's ICC profile, which is empty if it has none."""
    value = page.tags.valueof("InterColorProfile")
    return value if isinstance(value, bytes) else b""


def to_bands(page: TiffPage, samples: Samples) -> Samples:
    """Convert (height, width, samples) from the page's colour space."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        return np.dstack([_palette(page)[samples[..., 0].astype(np.intp)], samples[..., 1:].astype(np.uint8)])
    if page.photometric == PHOTOMETRIC.CIELAB:
        return _lab_to_rgb(samples)
    if page.bitspersample != 8 and not is_deep(page):
        samples = to_8_bits(samples, 2**page.bitspersample - 1)
    if bands_are_samples(page):
        return samples
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return np.dstack([inverted(samples[..., 0]), samples[..., 1:]])
    if page.photometric == PHOTOMETRIC.SEPARATED and samples.shape[2] >= 4:
        return np.dstack([_inks_to_rgb(samples[..., :4], profile(page)), samples[..., 4:]])
    if page.photometric == PHOTOMETRIC.YCBCR:
        converted = page.compression in JPEG and page.planarconfig == PLANARCONFIG.CONTIG
        return samples if converted or samples.shape[2] == 1 else _ycbcr_to_rgb(page, samples)
    raise unsupported(f"{getattr(page.photometric, 'name', page.photometric)} TIFF")


def inverted(grey: Samples) -> Samples:
    """Swap black and white."""
    return 1 - grey if grey.dtype.kind == "f" else ~grey


def _palette(page: TiffPage) -> Samples:
    if page.colormap is None:
        raise ImageError("the TIFF's palette is missing")
    colours = page.colormap.T  # meant to be 16-bit, but some writers store 8
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _inks_to_rgb(inks: Samples, icc: bytes) -> Samples:
    if (converted := inks_to_srgb(inks, icc)) is not None:
        return converted
    light = (~inks).astype(np.uint32)
    return to_8_bits(light[..., :3] * light[..., 3:], 255 * 255)


def _lab_to_rgb(samples: Samples) -> Samples:
    top_bytes = (samples >> 8 * (samples.itemsize - 1)).astype(np.uint8)
    lab = top_bytes[..., :3] ^ np.array([0, 128, 128], np.uint8)  # TIFF's a and b are signed, OpenCV's offset
    return np.dstack([cv2.cvtColor(lab, cv2.COLOR_Lab2RGB), top_bytes[..., 3:]])


def _ycbcr_to_rgb(page: TiffPage, samples: Samples) -> Samples:
    ycbcr = samples[..., :3]
    fractions = np.ravel(page.tags.valueof("ReferenceBlackWhite", ()))
    if ycbcr.dtype == np.uint8 and len(fractions) == 12 and fractions[1::2].all():
        black, white = (fractions[::2] / fractions[1::2]).reshape(3, 2).T
        full_black, full_white = np.reshape(_FULL_RANGE, (3, 2)).T
        if (white > black).all() and black[1:].all():  # some writers leave the values for RGB here
            stretched = full_black + (ycbcr - black) * (full_white - full_black) / (white - black)
            ycbcr = np.clip(np.rint(stretched), 0, 255).astype(np.uint8)
    return np.dstack([cv2.cvtColor(ycbcr[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB), samples[..., 3:]])
