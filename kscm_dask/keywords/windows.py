"""Keywords on an image's own pixels, a window at a time. Windows here count blocks, not pixels."""

from dataclasses import dataclass

import cv2
import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Pixels
from kscm_dask.features.statistics import block_statistics, colour_places
from kscm_dask.images.raster import Window
from kscm_dask.images.resize import BLOCK, resize, resize_mask
from kscm_dask.images.windows import WindowReader, grown, inside, magnified, tile_windows
from kscm_dask.keywords.edges import REACH, follow_edges
from kscm_dask.keywords.mlp import logits
from kscm_dask.keywords.predict import Annotator, smooth_scores

CUE = "statistics"
SIDE = 192  # of a window; even, as the wider surroundings are averaged on every second block
MARGIN = 20  # read around a window: the surroundings reach 18 blocks, and the chain fades sooner
_RINGS = ((1.25, 7), (3.0, 13))  # Gaussians' σ and taps, in pairs of blocks


@dataclass(frozen=True)
class Labelled:
    """What a model says of a window."""

    posteriors: Floats  # (rows, columns, states)
    states: Pixels  # (rows · detail, columns · detail)
    valid: Bools  # likewise: where the raster holds data


def block_grid(reader: WindowReader, scale: float) -> tuple[int, int]:
    """Count the rows and columns of blocks that cover a raster at some scale."""
    height, width = reader.scaled_size(scale)
    return -(-height // BLOCK), -(-width // BLOCK)


def detail_at(scale: float) -> int:
    """Return how many labels go along a block's side: one for each of the raster's pixels, if that fits."""
    return round(BLOCK / scale) if scale >= 1 and (BLOCK / scale).is_integer() else BLOCK


def network_inputs(pixels: Pixels) -> Floats:
    """Join each block's statistics with their averages over three surroundings: (rows, columns, inputs)."""
    own = block_statistics(pixels)
    rows, columns, count = own.shape
    inputs = np.empty((rows, columns, 2 + len(_RINGS), count), np.float32)
    inputs[:, :, 0] = own
    for first in range(0, count, 64):  # OpenCV limits the number of channels
        planes, part = np.ascontiguousarray(own[..., first : first + 64]), inputs[..., first : first + 64]
        part[:, :, 1] = cv2.GaussianBlur(planes, (7, 7), 1).reshape(rows, columns, -1)
        pairs = cv2.resize(planes, (columns // 2, rows // 2))
        for ring, (sigma, taps) in enumerate(_RINGS, 2):
            blurred = cv2.GaussianBlur(pairs, (taps, taps), sigma)
            part[:, :, ring] = cv2.resize(blurred, (columns, rows)).reshape(rows, columns, -1)
    return inputs.reshape(rows, columns, -1)


def own_colour(inputs: int) -> list[int]:
    """List the places, among so many `network_inputs`, of a block's own colour."""
    return colour_places(inputs // (2 + len(_RINGS)))


def with_margin(reader: WindowReader, scale: float, window: Window) -> Window:
    """Add the margin to a window, as far as the raster reaches, in whole pairs of blocks."""
    rows, columns = block_grid(reader, scale)
    return grown(window, MARGIN, (rows + rows % 2, columns + columns % 2))


def label_window(
    annotator: Annotator, reader: WindowReader, scale: float, window: Window, class_probabilities: Floats
) -> Labelled:
    """Label the blocks and the pixels of one window."""
    outer = with_margin(reader, scale, window)
    pixels, valid = reader.read(magnified(outer, BLOCK), scale)
    if valid.any():
        inputs = network_inputs(pixels)
        scores = logits(annotator.network, inputs.reshape(-1, inputs.shape[2])).reshape(*outer[2:], -1)
        posteriors = smooth_scores(annotator, scores, class_probabilities)
    else:
        posteriors = np.zeros((*outer[2:], len(annotator.keywords)))
    near = grown(window, REACH + 1, (outer.top + outer.height, outer.left + outer.width))
    fine = inside(magnified(near, BLOCK), magnified(outer, BLOCK))
    return painted(posteriors[inside(near, outer)], pixels[fine], valid[fine], detail_at(scale), window, near)


def painted(
    posteriors: Floats, pixels: Pixels, valid: Bools, detail: int, window: Window, outer: Window
) -> Labelled:
    """Paint `detail` × `detail` labels in each block of an `outer` window, and cut out the inner one."""
    height, width = outer.height * detail, outer.width * detail
    states = follow_edges(posteriors, resize(pixels, height, width))
    valid = resize_mask(valid.view(np.uint8), (height, width)).view(np.bool_)
    fine = inside(magnified(window, detail), magnified(outer, detail))
    return Labelled(posteriors[inside(window, outer)], states[fine], valid[fine])


def label_image(annotator: Annotator, pixels: Pixels, class_probabilities: Floats) -> tuple[Pixels, Pixels]:
    """Return the state of each block of an image, and that of each pixel."""
    scale = annotator.scale
    assert scale is not None
    reader, detail = WindowReader.of_pixels(pixels), detail_at(scale)
    whole = Window(0, 0, *block_grid(reader, scale))
    blocks, states = np.empty(whole[2:], np.uint8), np.empty(magnified(whole, detail)[2:], np.uint8)
    for window in tile_windows(whole[2:], SIDE):
        found = label_window(annotator, reader, scale, window, class_probabilities)
        blocks[inside(window, whole)] = found.posteriors.argmax(axis=2)
        states[inside(magnified(window, detail), whole)] = found.states
    height, width = reader.scaled_size(scale * detail / BLOCK)
    return blocks, resize_mask(states[:height, :width], reader.size)
