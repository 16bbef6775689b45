"""How a network wants its pixels scaled, read from the preprocessor file that comes with it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones.files import read_json
from kscm_dask.features.backbones.records import Backbone
from kscm_dask.images.resize import as_rgb, resize

PREPROCESSOR = "preprocessor_config.json"
PROCESSOR = "processor_config.json"  # where a network for images and text keeps the same values


class Normalisation(NamedTuple):
    """The network gets (pixel - mean) / deviation, for red, green and blue from 0 to 255."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]


IMAGENET = Normalisation(mean=(123.675, 116.28, 103.53), deviation=(58.395, 57.12, 57.375))
UNSCALED = Normalisation(mean=(0.0, 0.0, 0.0), deviation=(1.0, 1.0, 1.0))


class _Preprocessor(msgspec.Struct):
    """The entries that change a pixel's value. A default here is the same in all of transformers."""

    do_rescale: bool = True
    rescale_factor: float = 1 / 255
    do_normalize: bool = True
    image_mean: float | tuple[float, float, float] | None = None
    image_std: float | tuple[float, float, float] | None = None
    rescale_offset: bool = False  # EfficientNet: subtract 1 after rescaling
    include_top: bool = False  # EfficientNet: divide by image_std once more
    do_flip_channel_order: bool = False
    do_color_quantize: bool = False


def read_normalisation(folder: Path) -> Normalisation | None:
    """Read the folder's preprocessor file, and return None if there is none."""
    path = folder / PROCESSOR
    if not (entries := read_json(path).get("image_processor")):
        path = folder / PREPROCESSOR
        if not path.exists():
            return None
        entries = read_json(path)
    try:
        return _combine(msgspec.convert(entries, _Preprocessor))
    except (msgspec.ValidationError, ValueError) as error:
        raise KSCMError(f"cannot tell from {path} how to scale pixels: {error}") from error


def _combine(steps: _Preprocessor) -> Normalisation:
    """Reduce rescaling and normalising to one subtraction and one division."""
    if steps.do_flip_channel_order or steps.do_color_quantize:
        raise ValueError("it reorders or quantises colours, which is not supported")
    mean, deviation = np.zeros(3), np.ones(3)
    if steps.do_normalize or steps.include_top:
        if steps.image_mean is None or steps.image_std is None:
            raise ValueError("it needs image_mean and image_std, or do_normalize set to false")
        mean += np.multiply(steps.image_mean, steps.do_normalize)
        deviation *= np.power(steps.image_std, steps.do_normalize + steps.include_top)
    factor = steps.rescale_factor if steps.do_rescale else 1
    if not (np.isfinite([*mean, *deviation, factor]).all() and deviation.min() > 0 and factor > 0):
        raise ValueError("its values must be finite, and image_std and rescale_factor positive")
    mean += steps.do_rescale and steps.rescale_offset
    return Normalisation(tuple((mean / factor).tolist()), tuple((deviation / factor).tolist()))


def resized(images: Sequence[Pixels], height: int, width: int) -> Pixels:
    """Resize grey or RGB images, as RGB (images, height, width, 3)."""
    return np.stack([as_rgb(resize(image, height, width)) for image in images])


def normalised(images: Sequence[Pixels], height: int, width: int, backbone: Backbone) -> Floats:
    """Resize and scale images for the backbone, as (images, height, width, 3)."""
    pixels = resized(images, height, width)
    scaled: Floats = (pixels - np.array(backbone.mean, np.float32)) / np.array(backbone.deviation, np.float32)
    return scaled
