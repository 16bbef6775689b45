"""A picture's detail and grain by library filters, and copies by comparing every pair."""

import numpy as np
from scipy import ndimage

from tests.copy_sets import orientations


def detail(grey):
    """The levelled detail (14, 14) at a root mean square of 1, and its strength."""
    height, width = grey.shape
    pooled = np.kron(grey, np.ones((32, 32))).reshape(32, height, 32, width).mean(axis=(1, 3))
    continued = np.pad(pooled, 8, "reflect", reflect_type="odd")

    def average(values, y, x, sigma):
        rows, columns = np.indices(values.shape)
        return np.average(values, weights=np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / (2 * sigma**2)))

    band, levelled = np.zeros((2, 14, 14))
    for y, x in np.ndindex(14, 14):
        centre = 10.5 + 2 * y, 10.5 + 2 * x
        band[y, x] = average(continued, *centre, 0.9) - average(continued, *centre, 1.5)
    energy = np.mean(band**2)
    for y, x in np.ndindex(14, 14):
        levelled[y, x] = band[y, x] / np.sqrt(average(band**2, y, x, 1.3) + 0.05 * energy + 0.25)
    return levelled / np.sqrt(np.mean(levelled**2)), np.sqrt(energy)


def grain_signs(grey):
    def places(length):
        half = 1 + np.arange(1, 14, 2) * (length - 2) // 28
        return [*half, *(length - 1 - half[::-1])]

    response = ndimage.correlate(grey.astype(int), np.outer([1, -2, 1], [1, -2, 1]))
    return response[np.ix_(*map(places, grey.shape))] > 0


def distances(details):
    """The least root mean square difference of each pair of details, over all orientations."""
    return np.array(
        [
            np.sqrt(((details[:, None] - orientations(each)) ** 2).mean(axis=(2, 3))).min(axis=1)
            for each in details
        ]
    )


def sketch(miniature, size, left, top):
    """A window of a 64 x 64 miniature, shrunk to 16 x 16, less its border and its blur, as a unit vector."""
    places = size * (np.indices((64, 64)) + 0.5) - 0.5 + 64 * np.array([top, left])[:, None, None]
    window = ndimage.map_coordinates(miniature.astype(float), places, order=1, mode="nearest")
    coarse = window.reshape(16, 4, 16, 4).mean(axis=(1, 3))[1:-1, 1:-1]
    detail = (coarse - ndimage.gaussian_filter(coarse, 1.5, mode="mirror")).ravel()
    detail /= np.sqrt(np.abs(detail) + 0.01)
    return detail / (np.linalg.norm(detail) + 0.01)
