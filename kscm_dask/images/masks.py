"""A mask file as an array of keyword indices."""

import io
from collections.abc import Sequence

import numpy as np

from kscm_dask.compute.arrays import Pixels
from kscm_dask.errors import ImageError

UNLABELLED = 255


def decode_mask(data: bytes, size: tuple[int, int], keywords: Sequence[str]) -> Pixels:
    """`size` is the upright image's (height, width). A palette's colours have no meaning; its indices do."""
    from PIL.PngImagePlugin import PngImageFile

    try:
        file = PngImageFile(io.BytesIO(data))
        if file.size[::-1] != size:
            raise ImageError(f"the mask is {file.width} x {file.height}, and its image {size[1]} x {size[0]}")
        values = np.asarray(file)
    except (OSError, SyntaxError, ValueError) as error:
        raise ImageError(f"not a whole PNG file ({error})") from error
    if values.ndim == 3:
        if file.mode in ("RGB", "RGBA") and np.any(values[..., 1:3] != values[..., :1]):
            raise ImageError("the mask is in colour; save it as grey indices, or with a palette")
        hidden = values[..., -1] == 0 if file.mode.endswith("A") else False
        values = np.where(hidden, UNLABELLED, values[..., 0])
    for index in np.flatnonzero(np.bincount(values.ravel())).tolist():
        if index != UNLABELLED and (index >= len(keywords) or not keywords[index]):
            raise ImageError(f"the mask holds the index {index}, which has no keyword")
    return values.astype(np.uint8)
