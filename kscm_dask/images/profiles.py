"""Converting colours to sRGB by the ICC profile that a file embeds.

As in viewers, a profile that is damaged or made for other bands is ignored.
"""

import io
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.images.memory import join_strips

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

_MODES = {b"GRAY": "L", b"RGB ": "RGB", b"CMYK": "CMYK"}
_COLOUR_SPACE = slice(16, 20)  # in a profile's header
_LIKE_SRGB = 2.5  # mean change in grey levels; a plain gamma of 2.2 stays below it, and Display P3 makes 11
_STEEP = 3  # levels of sRGB between two neighbouring levels of a file


def to_srgb(pixels: Pixels, profile: bytes) -> Pixels:
    """Convert contiguous grey or RGB pixels in place."""
    transform = _transform(profile) if profile else None
    if transform is None:
        return pixels
    if pixels.ndim == 2 and transform.input_mode != "CMYK":
        greys = _grey_curve(profile)
        return join_strips(lambda rows: greys[pixels[rows]], pixels.shape, pixels)
    if transform.input_mode == "RGB":
        return join_strips(lambda rows: _apply(transform, pixels[rows]), pixels.shape, pixels)
    return pixels


def is_steep(profile: bytes) -> bool:
    """Tell whether 8 bits are too few for a profile's samples, as they are for linear light and HDR."""
    transform = _transform(profile) if profile else None
    if transform is None or transform.input_mode == "CMYK":
        return False
    return bool(np.diff(_grey_curve(profile).astype(int)).max() > _STEEP)


def deep_to_srgb(shares: Floats, profile: bytes) -> Pixels:
    """Convert (height, width, 1 or 3) samples from 0 to 1 by a steep profile, without rounding them first."""
    import imagecodecs

    bands, is_rgb = shares.shape[2], profile[_COLOUR_SPACE] == b"RGB "
    if bands == 3 and not is_rgb:
        return np.rint(255 * shares).astype(np.uint8)
    samples = np.broadcast_to(shares, (*shares.shape[:2], 3)) if is_rgb else shares[..., 0]
    pixels = imagecodecs.cms_transform(
        samples.astype(np.float32),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace="rgb" if is_rgb else "gray",
        outcolorspace="rgb",
        outdtype=np.uint8,
    )
    return pixels if bands == 3 else pixels[..., 1:2]


def inks_to_srgb(inks: Pixels, profile: bytes) -> Pixels | None:
    """Convert (height, width, 4) amounts of CMYK ink, or return None if the profile is not for inks."""
    transform = _transform(profile) if profile[_COLOUR_SPACE] == b"CMYK" else None
    return None if transform is None else _apply(transform, inks)


@lru_cache(16)
def _transform(profile: bytes) -> "ImageCmsTransform | None":
    """Build the transform to sRGB, or return None if there is nothing to convert."""
    from PIL import ImageCms

    mode = _MODES.get(profile[_COLOUR_SPACE])
    if mode is None:
        return None
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    if mode == "CMYK":
        return transform
    levels = np.arange(0, 256, 17, dtype=np.uint8)
    probe = np.stack(np.meshgrid(*[levels] * len(mode)), axis=-1).reshape(1, -1, len(mode))
    change = np.abs(_apply(transform, probe).astype(int) - probe).mean()
    return transform if change > _LIKE_SRGB else None


@lru_cache(16)
def _grey_curve(profile: bytes) -> Pixels:
    transform = _transform(profile)
    assert transform is not None
    ramp = np.dstack([np.arange(256, dtype=np.uint8)] * len(transform.input_mode))
    return _apply(transform, ramp)[0, :, 1]


def _apply(transform: "ImageCmsTransform", pixels: Pixels) -> Pixels:
    from PIL import Image

    image = Image.frombytes(transform.input_mode, pixels.shape[1::-1], pixels.tobytes())
    return np.asarray(transform.apply(image))
