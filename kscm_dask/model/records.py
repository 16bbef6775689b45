"""What a trained model holds. These records, field by field, are the model file's format."""

from dataclasses import dataclass
from typing import Literal

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.config import Settings, Symmetry
from kscm_dask.divergence.compact import Folded
from kscm_dask.divergence.encoder import Encoder, ReferenceModel
from kscm_dask.divergence.tile import Metric, Signatures
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.features.backbones import Backbone
from kscm_dask.images.framing import Framing
from kscm_dask.keywords.predict import Annotator
from kscm_dask.learn.svm import FittedSVM
from kscm_dask.learn.voting import Voting
from kscm_dask.shmm.classes import SHMM


@dataclass(frozen=True)
class Space:
    """All that turns an image into signatures that can be compared."""

    encoder: Encoder
    symmetry: Symmetry  # never "auto"
    metric: Metric


@dataclass(frozen=True)
class Catalogue:
    """The training images, in the order of their content's hash. No pixels are kept."""

    names: tuple[str, ...]
    urls: tuple[str, ...]  # empty strings for arrays
    looks: tuple[str, ...]  # digests of the pixels
    groups: tuple[str | None, ...]
    labels: Ints  # indices of classes; empty without labels


@dataclass(frozen=True)
class Gallery:
    """The images that new ones are compared with: all training images, or the landmarks among them."""

    space: Space
    signatures: Signatures
    rows: Ints  # of the catalogue
    typicality: Floats  # of every image of the catalogue
    pairs: Floats | None  # the upper triangle of their divergences, where `add` can use it


@dataclass(frozen=True)
class Compact:
    """In place of a gallery and a machine."""

    encoder: Encoder
    symmetry: Symmetry
    folded: Folded


@dataclass(frozen=True)
class SpatialModels:
    classes: tuple[tuple[SHMM, ...], ...]  # [block size][class]
    regions: SHMM  # of all images, at the smallest block size


@dataclass(frozen=True)
class TreeModels:
    chain: ReferenceModel  # the reference model, with the cues that the others share
    classes: tuple[HMM, ...]


@dataclass(frozen=True)
class Keywords:
    names: tuple[str, ...]  # by index; "" for an index that has none
    cues: tuple[str, ...]
    annotator: Annotator


@dataclass(frozen=True)
class Model:
    """The method decides which parts there are. A kernel store's has a gallery and no classes."""

    settings: Settings
    classes: tuple[str, ...]
    framing: Framing
    catalogue: Catalogue
    backbone: Backbone | None = None
    gallery: Gallery | None = None
    machine: FittedSVM | None = None
    compact: Compact | None = None
    spatial: SpatialModels | None = None
    trees: TreeModels | None = None
    voting: Voting | None = None  # over the spatial or the tree models, and the machine if there is one
    keywords: Keywords | None = None
    label_type: Literal["str", "int", "float", "bool"] = "str"  # what Python callers gave, and get back
