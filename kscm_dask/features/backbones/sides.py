"""The side at which a preset's network sees the images, where the user leaves it open."""

from dataclasses import replace

from kscm_dask.features.backbones.mobilenet import SHA256 as MOBILENET_WEIGHTS
from kscm_dask.features.backbones.records import Backbone
from kscm_dask.features.backbones.transformers_folder import DINOV2_WEIGHTS

# By the hash of the weights: the small, the middle and the full side. Each step takes 30 to 40% longer.
SIDES = {MOBILENET_WEIGHTS: (160, 192, 224), DINOV2_WEIGHTS: (168, 196, 224)}
FEW_IMAGES = 1000
FEW_A_CLASS = 50
MANY_CLASSES = 20


def fit_side(backbone: Backbone, images: int, classes: int) -> Backbone:
    """Choose the side for a training set. A set without labels has 0 classes.

    More pixels help most with few examples and with fine distinctions, and a small set is quick at any
    side. Networks other than the presets' keep their own.
    """
    if backbone.weights not in SIDES:
        return backbone
    small, middle, full = SIDES[backbone.weights]
    is_hard = images < FEW_A_CLASS * classes or classes > MANY_CLASSES
    return replace(backbone, side=full if images < FEW_IMAGES else middle if is_hard else small)
