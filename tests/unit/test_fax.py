"""Fax compression, which only recent versions of tifffile and imagecodecs read."""

import io

import numpy as np
import pytest
from PIL import Image

from kscm_dask.images.decode import Reading, decode


@pytest.mark.parametrize("compression", ["tiff_ccitt", "group3", "group4"])
def test_a_fax_tiff_is_read_exactly(compression):
    white = np.random.default_rng(0).random((24, 37)) < 0.7
    Image.fromarray(white).save(file := io.BytesIO(), "TIFF", compression=compression)
    np.testing.assert_array_equal(decode(file.getvalue(), Reading()), 255 * white)
