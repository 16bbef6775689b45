"""The cues, pixel by pixel and block by block."""

import cv2
import numpy as np


def orientation_cells(grey):
    padded = np.pad(grey.astype(float), 1, "edge")
    across, down = (padded[1:-1, 2:] - padded[1:-1, :-2]) / 2, (padded[2:, 1:-1] - padded[:-2, 1:-1]) / 2
    angle = np.arctan2(down, across) / (np.pi / 4)
    apart = np.abs((angle[..., None] - np.arange(8) + 4) % 8 - 4)
    planes = np.hypot(across, down)[..., None] * np.maximum(0, 1 - apart)
    planes = np.pad(planes, ((2, 2), (2, 2), (0, 0)), "edge")
    triangle = (1 - np.abs(np.arange(8) - 3.5) / 4) / 4
    cells = np.zeros((grey.shape[0] // 4, grey.shape[1] // 4, 8))
    for i, j in np.ndindex(cells.shape[:2]):
        cells[i, j] = np.einsum("y,x,yxk", triangle, triangle, planes[4 * i : 4 * i + 8, 4 * j : 4 * j + 8])
    return cells


def window(cells, rows, columns):
    rows, columns = np.clip(rows, 0, len(cells) - 1), np.clip(columns, 0, cells.shape[1] - 1)
    return cells[np.ix_(rows, columns)]


def smoothed(cells, shape, first):
    """Weights 1, 3, 3, 1 on the four cells from first(i) on."""
    taps, four = np.array([1, 3, 3, 1]) / 8, np.arange(4)
    return per_block(
        shape, lambda i, j: np.einsum("y,x,yxk", taps, taps, window(cells, first(i) + four, first(j) + four))
    )


def per_block(shape, describe):
    return np.array([[np.ravel(describe(i, j)) for j in range(shape[1])] for i in range(shape[0])])


def rooted(histograms, floor):
    return np.sqrt(histograms / (histograms.sum(axis=2, keepdims=True) + floor))


def grey_of(pixels):
    return (pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)) / 255


def luv_of(pixels):
    luv = cv2.cvtColor(pixels, cv2.COLOR_RGB2Luv).astype(float)
    return (luv - [0, 96, 136]) * [1, 3, 3] / 255


def blocks_in(pixels):
    return pixels.shape[0] // 8, pixels.shape[1] // 8


def coarse_cells(plane):
    rows, columns = blocks_in(plane)
    return smoothed(orientation_cells(plane), (rows + 1, columns + 1), lambda i: 2 * i - 2)


def _sift(cells, shape, offsets, stride=1, floor=0.015):
    offsets = np.array(offsets)
    return rooted(
        per_block(shape, lambda i, j: window(cells, stride * i + offsets, stride * j + offsets)), floor
    )


def sift16(pixels):
    return _sift(orientation_cells(grey_of(pixels)), blocks_in(pixels), [-1, 0, 1, 2], stride=2)


def sift32(pixels):
    return _sift(coarse_cells(grey_of(pixels)), blocks_in(pixels), [-1, 0, 1, 2])


def sift64(pixels):
    cells = smoothed(coarse_cells(grey_of(pixels)), blocks_in(pixels), lambda i: i - 1)
    return _sift(cells, blocks_in(pixels), [-3, -1, 1, 3])


def opponent(pixels):
    planes = grey_of(pixels), luv_of(pixels)[..., 1], luv_of(pixels)[..., 2]
    return _sift(
        np.dstack([coarse_cells(plane) for plane in planes]), blocks_in(pixels), [0, 1], floor=0.0075
    )


def lines(pixels):
    grey, (rows, columns) = grey_of(pixels), blocks_in(pixels)
    across, down = cv2.Scharr(grey, -1, 1, 0) / 32, cv2.Scharr(grey, -1, 0, 1) / 32
    apart = np.abs((np.arctan2(down, across)[..., None] / (np.pi / 12) - np.arange(12) + 6) % 12 - 6)
    planes = np.hypot(across, down)[..., None] * np.maximum(0, 1 - apart)
    cells = planes.reshape(2 * rows, 4, 2 * columns, 4, 12).mean(axis=(1, 3))
    coarse = smoothed(cells, (rows + 1, columns + 1), lambda i: 2 * i - 2)
    return _sift(coarse, (rows, columns), [0, 1], floor=0.0075)


def lbp3(pixels):
    return lbp(pixels, 3, 2, 1.0, 1 / 255)


def lbp(pixels, r=1, s=1, sigma=0.4, threshold=0.5 / 255):
    smooth = np.pad(cv2.GaussianBlur(grey_of(pixels), (2 * r + 1,) * 2, sigma), r, "edge")
    ring = [(-r, 0), (-s, s), (0, r), (s, s), (r, 0), (s, -s), (0, -r), (-s, -s)]
    bits = [[code >> k & 1 for k in range(8)] for code in range(256)]
    uniform = [each for each in bits if sum(each[k] != each[k - 1] for k in range(8)) <= 2]
    rows, columns = blocks_in(pixels)
    cells = np.zeros((rows + 1, columns + 1, 59))
    for y, x in np.ndindex(pixels.shape[:2]):
        code = [int(smooth[y + r + dy, x + r + dx] > smooth[y + r, x + r] + threshold) for dy, dx in ring]
        cells[(y + 4) // 8, (x + 4) // 8, uniform.index(code) if code in uniform else 58] += 1
    return per_block((rows, columns), lambda i, j: rooted(cells, 0)[i : i + 2, j : j + 2])


def colour(pixels):
    luv = luv_of(pixels)

    def cell(y, x):
        values = luv[y : y + 4, x : x + 4].reshape(16, 3)
        return np.column_stack([values.mean(axis=0), 2 * values.std(axis=0)])

    return per_block(
        blocks_in(pixels), lambda i, j: [cell(8 * i + y, 8 * j + x) for y in (0, 4) for x in (0, 4)]
    )


def moments(pixels):
    rows, columns = blocks_in(pixels)
    cells = luv_of(pixels).reshape(2 * rows, 4, 2 * columns, 4, 3).swapaxes(1, 2)

    def nine(i, j):
        values = window(cells, 2 * i + np.arange(-1, 3), 2 * j + np.arange(-1, 3)).reshape(-1, 3)
        mean = values.mean(axis=0)
        return [mean, values.std(axis=0), np.cbrt(((values - mean) ** 3).mean(axis=0))]

    return per_block(blocks_in(pixels), nine)


def coherence_and_contrast(grey, cell):
    cells = grey.reshape(len(grey) // cell, cell, -1, cell).mean(axis=(1, 3))
    cells -= cells.mean()
    products = np.r_[np.ravel(cells[:, 1:] * cells[:, :-1]), np.ravel(cells[1:] * cells[:-1])]
    return products.mean() / np.mean(cells**2), grey.std()


def sift(pixels):
    """Lowe's descriptor: unit length, clipped at 0.2, unit length again."""
    cells, offsets = orientation_cells(grey_of(pixels)), np.arange(-1, 3)

    def descriptor(i, j):
        histograms = window(cells, 2 * i + offsets, 2 * j + offsets)
        clipped = np.minimum(histograms / np.linalg.norm(histograms), 0.2)
        return clipped / np.linalg.norm(clipped)

    return per_block(blocks_in(pixels), descriptor)


def reduce(grid, reduction):
    """Each block's components, between its column and its row if the reduction has coordinates."""
    rows, columns, _ = grid.shape

    def features(i, j):
        components = reduction.basis.astype(float) @ grid[i, j] + reduction.offset
        across, down = reduction.coordinates * (2 * (np.array([j, i]) + 0.5) / [columns, rows] - 1)
        return [across, *components, down] if reduction.coordinates else components

    return np.moveaxis(per_block((rows, columns), features), 2, 0)


def bands(pixels):
    planes = np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels
    height, width, count = planes.shape
    half = np.floor(planes.reshape(height // 2, 2, width // 2, 2, count).mean(axis=(1, 3)) + 0.5)
    blocks = half.reshape(height // 8, 4, width // 8, 4, count)
    mean, deviation = blocks.mean(axis=(1, 3)), blocks.std(axis=(1, 3))
    contrast = (mean[..., :-1] - mean[..., 1:]) / (mean[..., :-1] + mean[..., 1:] + 16)
    return np.dstack([mean / 128, np.log(deviation + 0.5) / 4, contrast])


def edge_moments(grey, block):
    across, down, xx, yy, xy = (
        cv2.Sobel(grey, cv2.CV_64F, *order) for order in ((1, 0), (0, 1), (2, 0), (0, 2), (1, 1))
    )
    energy, turned = across**2 + down**2 + 20, (across + 1j * down) ** 2
    fourfold = turned**2 / energy**1.5
    low, high = np.moveaxis(np.linalg.eigvalsh(np.dstack([xx, xy, xy, yy]).reshape(*grey.shape, 2, 2)), 2, 0)
    planes = [energy, turned.real, turned.imag, np.sqrt(energy), fourfold.real, fourfold.imag]
    planes += [np.maximum(2 * high, 0), np.maximum(-2 * low, 0)]
    return np.dstack(planes).reshape(len(grey) // block, block, -1, block, 8).mean(axis=(1, 3))


def band_moments(pixels):
    """Of one block."""
    bands = pixels.reshape(-1, 3).T.astype(float)
    covariance, first = np.cov(bands, bias=True), bands[0]
    extras = np.mean((first - first.mean()) ** 3), first.min(), first.max()
    return [*bands.mean(axis=1), *covariance.diagonal(), *covariance[[0, 1, 2], [1, 2, 0]], *extras]


def follow_edges(posteriors, guide, colours, sigma, contrast):
    """`guide` is the blurred image, and `colours` holds its mean in each block."""
    sides, states = np.divide(guide.shape[:2], posteriors.shape[:2]), np.empty(guide.shape[:2], int)
    for pixel in np.ndindex(states.shape):
        own, votes, rivals = np.floor(pixel / sides + 1e-9), 0, set()
        for block in np.ndindex(posteriors.shape[:2]):
            if np.abs(own - block).max() <= 1:
                distance = np.linalg.norm(np.add(block, 0.5) - np.add(pixel, 0.5) / sides)
                gap = contrast**2 + np.sum((guide[pixel] - colours[block].astype(float)) ** 2)
                votes = votes + np.exp(-0.5 * (distance / sigma) ** 2) / gap * posteriors[block]
                rivals.add(posteriors[block].argmax())
        states[pixel] = max(rivals, key=votes.__getitem__)
    return states


def noise_powers(grey, count):
    """The mean power in three bands of frequencies, of count × count patches: (bands, patches)."""
    tops, lefts = (np.arange(count) * (length - 8) // (count - 1) for length in grey.shape)
    frequency = np.add.outer(np.arange(8), np.arange(8))
    powers = [cv2.dct(grey[y : y + 8, x : x + 8].astype(float)) ** 2 for y in tops for x in lefts]
    bands = [(low <= frequency) & (frequency <= high) for low, high in ((2, 5), (6, 8), (11, 14))]
    return np.array([[power[band].mean() for power in powers] for band in bands])
