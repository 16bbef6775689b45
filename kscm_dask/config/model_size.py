"""The size of the reference HMM, where the user leaves it open."""

import math

from kscm_dask.config.settings import Settings

# (most classes, states, Gaussians). Few classes are told apart as well by a small model, which is quicker.
SIZES_BY_CLASSES = ((20, 2, 30), (40, 4, 24), (math.inf, 8, 16))
# A folded model is quicker still. It loses a little where data is scarce, and a small job is quick anyway.
FOLDED_SIZE, FOLDED_FROM = (2, 48), 1_000_000  # blocks in all training images
TUNED_SIZES = ((4, 2), (2, 2), (4, 4))  # (states, Gaussians) of the paper preset; the first is the start


def open_sizes(settings: Settings, classes: float) -> list[tuple[int, int]]:
    """List the (states, Gaussians) to choose from. There are several only under the paper preset.

    A set without labels has 0 classes.
    """
    by_rule = next((states, gaussians) for most, states, gaussians in SIZES_BY_CLASSES if classes <= most)
    sizes = TUNED_SIZES if settings.preset == "paper" else [by_rule]
    return list(dict.fromkeys((settings.states or s, settings.gaussians or g) for s, g in sizes))


def is_folded(settings: Settings, classes: int, blocks: float) -> bool:
    """Tell whether the reference model is a folded one of FOLDED_SIZE, in place of the smallest by rule."""
    is_open = settings.states is None and settings.gaussians is None and settings.preset != "paper"
    is_small = classes <= SIZES_BY_CLASSES[0][0]
    return is_open and is_small and blocks >= FOLDED_FROM and settings.symmetry != "none"
