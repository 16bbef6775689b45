"""The averages over each block's pixels from which its colour and texture are described."""

import cv2
import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.compute.jit import compiled
from kscm_dask.compute.scratch import clear, scratch

LEAST_ENERGY = 20.0  # of a squared Sobel gradient: about what rounding to 8 bits leaves in a flat block
_RUN = 256  # pixels of a row that are summed at a time; a constant, so that the loop over them vectorises


def edge_moments(grey: Pixels, block: int) -> Floats:
    """Average eight measures of edges and lines over blocks of block × block pixels: (rows, columns, 8).

    With the Sobel gradient's length g and angle θ, they are g², g²·cos 2θ and g²·sin 2θ, which form the
    structure tensor; g, g·cos 4θ and g·sin 4θ, in which edges at right angles add up; and the Hessian's
    greater eigenvalue for dark lines and for light ones.
    """
    height, width = grey.shape
    moments = np.empty((height // block, width // block, 8), np.float32)
    _fill_edge_moments(
        np.asarray(cv2.copyMakeBorder(grey, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)), block, moments
    )
    return moments


@compiled
def _fill_edge_moments(padded: Pixels, block: int, moments: Floats) -> None:
    rows, columns, count = moments.shape
    sums, two, least = scratch(1, count * _RUN)[0], np.float32(2), np.float32(LEAST_ENERGY)
    for row in range(rows):
        for left in range(0, columns * block, _RUN):
            length = min(_RUN, columns * block - left)
            clear(sums)
            for y in range(row * block, (row + 1) * block):
                above, own, below = padded[y, left:], padded[y + 1, left:], padded[y + 2, left:]
                for x in range(length):
                    a, b, c = np.float32(above[x]), np.float32(above[x + 1]), np.float32(above[x + 2])
                    d, e, f = np.float32(own[x]), np.float32(own[x + 1]), np.float32(own[x + 2])
                    g, h, i = np.float32(below[x]), np.float32(below[x + 1]), np.float32(below[x + 2])
                    west, east, north, south = (
                        a + two * d + g,
                        c + two * f + i,
                        a + two * b + c,
                        g + two * h + i,
                    )
                    across, down = east - west, south - north
                    energy = across * across + down * down + least
                    cosine, sine, slope = across * across - down * down, two * across * down, np.sqrt(energy)
                    weight = np.float32(1) / (slope * energy)
                    xx = west + east - two * (b + two * e + h)
                    yy, xy = north + south - two * (d + two * e + f), two * (a + i - c - g)
                    gap = np.sqrt((xx - yy) * (xx - yy) + xy * xy)
                    dark, light = gap + xx + yy, gap - xx - yy
                    sums[x] += energy
                    sums[_RUN + x] += cosine
                    sums[2 * _RUN + x] += sine
                    sums[3 * _RUN + x] += slope
                    sums[4 * _RUN + x] += (cosine * cosine - sine * sine) * weight
                    sums[5 * _RUN + x] += two * cosine * sine * weight
                    sums[6 * _RUN + x] += dark if dark > 0 else np.float32(0)
                    sums[7 * _RUN + x] += light if light > 0 else np.float32(0)
            for column in range(length // block):
                for k in range(count):
                    total = np.float32(0)
                    for x in range(block):
                        total += sums[np.uint32(k * _RUN + column * block + x)]
                    moments[row, left // block + column, k] = total * np.float32(1 / block**2)


def band_moments(half: Pixels) -> Floats:
    """Describe the three bands in blocks of 4 × 4 pixels: (rows, columns, 12).

    The values are the means, the variances, the covariances of the bands 0 and 1, 1 and 2, and 2 and 0, and
    the first band's third central moment, least value and greatest value.
    """
    moments = np.empty((half.shape[0] // 4, half.shape[1] // 4, 12), np.float32)
    _fill_band_moments(half, moments)
    return moments


@compiled
def _fill_band_moments(half: Pixels, moments: Floats) -> None:
    for row in range(moments.shape[0]):
        for column in range(moments.shape[1]):
            # Whole numbers, so that the differences below are exact
            a = b = c = aa = bb = cc = ab = bc = ca = aaa = most = np.int64(0)
            least = np.int64(255)
            for y in range(4):
                for x in range(4):
                    pixel = half[np.uint32(4 * row + y), np.uint32(4 * column + x)]
                    u, v, w = np.int64(pixel[0]), np.int64(pixel[1]), np.int64(pixel[2])
                    a, b, c, aa, bb, cc = a + u, b + v, c + w, aa + u * u, bb + v * v, cc + w * w
                    ab, bc, ca, aaa = ab + u * v, bc + v * w, ca + w * u, aaa + u * u * u
                    least, most = u if u < least else least, u if u > most else most
            out = moments[row, column]
            out[0], out[1], out[2] = a / 16, b / 16, c / 16
            out[3], out[4], out[5] = (16 * aa - a * a) / 256, (16 * bb - b * b) / 256, (16 * cc - c * c) / 256
            out[6], out[7], out[8] = (16 * ab - a * b) / 256, (16 * bc - b * c) / 256, (16 * ca - c * a) / 256
            out[9], out[10], out[11] = (256 * aaa - 48 * a * aa + 2 * a * a * a) / 4096, least, most
