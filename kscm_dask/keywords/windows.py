"""Keywords on an image's own pixels, a window at a time. Windows here count blocks, not pixels."""

from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Bools, Floats, Pixels
from kscm_dask.features.statistics import block_statistics, colour_places, looks
from kscm_dask.images.raster import Window
from kscm_dask.images.resize import BLOCK, resize, resize_mask
from kscm_dask.images.windows import WindowReader, grown, inside, magnified, tile_windows
from kscm_dask.keywords.draft import MEASURES, blurred, draft_measures
from kscm_dask.keywords.edges import REACH, follow_edges
from kscm_dask.keywords.mlp import Network, logits
from kscm_dask.keywords.predict import Annotator, smooth_scores

CUE = "statistics"
SIDE = 192  # of a window; even, as the wider surroundings are averaged on every second block
MARGIN = 24  # read around a window: the network's inputs reach about 22 blocks, and the chain soon fades
_CHAIN_MARGIN = 10
_RINGS = ((1.0, 7, False), (1.25, 7, True), (3.0, 13, True))  # as `blurred` takes them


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


def network_inputs(pixels: Pixels, draft: Network | None = None) -> Floats:
    """Build what the network sees of each block: (rows, columns, inputs).

    That is the block's statistics, how they compare with three surroundings, and the measures of any `draft`.
    """
    own = np.ascontiguousarray(block_statistics(pixels))
    rows, columns, count = own.shape
    plain, states = (1 + len(_RINGS)) * count, 0 if draft is None else len(draft.output_bias)
    inputs = np.empty((rows, columns, plain + MEASURES * states), np.float32)
    near, middle, wide = (blurred(own, *ring) for ring in _RINGS)
    # Averages are much alike, so the noise that training adds would drown their differences.
    for place, part in enumerate((own, own - near, middle, near - wide)):
        inputs[..., place * count : (place + 1) * count] = part
    if draft is not None:
        inputs[..., plain:] = draft_measures(logits(draft, inputs[..., : draft_inputs(plain)]), looks(own))
    return inputs


def draft_inputs(inputs: int) -> int:
    """Count the first of so many `network_inputs` that a draft sees. The widest ring would reach too far."""
    return inputs // (1 + len(_RINGS)) * len(_RINGS)


def own_statistics(inputs: Floats) -> Floats:
    """Pick the blocks' own statistics from `network_inputs` that hold no draft."""
    return inputs[..., : inputs.shape[-1] // (1 + len(_RINGS))]


def own_colour(inputs: int) -> list[int]:
    """List the places, among so many `network_inputs`, of a block's own colour."""
    return colour_places(inputs // (1 + len(_RINGS)))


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
    ends = outer.top + outer.height, outer.left + outer.width
    chained, near = grown(window, _CHAIN_MARGIN, ends), grown(window, REACH + 1, ends)
    if valid[inside(magnified(window, BLOCK), magnified(outer, BLOCK))].any():
        scores = logits(annotator.network, network_inputs(pixels, annotator.draft)[inside(chained, outer)])
        posteriors = smooth_scores(annotator, scores, class_probabilities)
    else:
        posteriors = np.zeros((*chained[2:], len(annotator.keywords)))
    fine = inside(magnified(near, BLOCK), magnified(outer, BLOCK))
    return painted(
        posteriors[inside(near, chained)],
        pixels[fine],
        valid[fine],
        detail_at(scale),
        window,
        near,
        on_own_pixels=True,
    )


def painted(
    posteriors: Floats,
    pixels: Pixels,
    valid: Bools,
    detail: int,
    window: Window,
    outer: Window,
    on_own_pixels: bool = False,
) -> Labelled:
    """Paint `detail` × `detail` labels in each block of an `outer` window, and cut out the inner one."""
    height, width = outer.height * detail, outer.width * detail
    states = follow_edges(posteriors, resize(pixels, height, width), on_own_pixels)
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
