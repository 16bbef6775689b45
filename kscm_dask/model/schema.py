"""The model file's format: the names, types and ranges of its fields.

These names are released, and never follow a renaming in the code. To store a new field, add it here with a
default for the files that lack it. A change that a default cannot cover needs a new VERSION, and a step in
`upgrade`. `checks` holds the arrays' shapes, and how the parts must agree.
"""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

VERSION = 3
LARGEST = 1e15  # of any float; its square still fits in float32

UInt8 = np.ndarray[Any, np.dtype[np.uint8]]
Int64 = np.ndarray[Any, np.dtype[np.int64]]
Float32 = np.ndarray[Any, np.dtype[np.float32]]
Float64 = np.ndarray[Any, np.dtype[np.float64]]
Int8OrFloat32 = np.ndarray[Any, np.dtype[np.int8 | np.float32]]

Real = Annotated[float, Meta(ge=-LARGEST, le=LARGEST)]
NotNegative = Annotated[float, Meta(ge=0, le=LARGEST)]
Positive = Annotated[float, Meta(gt=0, le=LARGEST)]
Share = Annotated[float, Meta(gt=0, le=1)]
Sample = Annotated[float, Meta(ge=-np.finfo(float).max.item(), le=np.finfo(float).max.item())]
Side = Annotated[int, Meta(ge=16, le=2048)]
Symmetry = Literal["none", "mirror", "full"]


class Part(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A JSON object in the file."""


class Reading(Part, frozen=True):
    bands: tuple[Annotated[int, Meta(ge=1, lt=2**31)], ...]
    max_megapixels: Positive
    ranges: tuple[tuple[str, Sample, Sample], ...]  # (sample kind, black, white)
    spans: tuple[tuple[Sample, Sample], ...] = ()  # of each band, unless the images are grey or RGB
    colour_managed: bool = True


class Noise(Part, frozen=True):
    brightness: NotNegative
    colour: NotNegative


class Framing(Part, frozen=True):
    reading: Reading
    side: Side
    cap: Side
    noise_limit: Noise | None = None


class Catalogue(Part, frozen=True):
    names: Annotated[tuple[str, ...], Meta(min_length=1)]
    urls: tuple[str, ...]
    looks: tuple[str, ...]  # hashes of the pixels
    groups: tuple[str | None, ...]
    labels: Int64
    copy_hashes: UInt8
    group_columns: tuple[str, ...] = ()


class Backbone(Part, frozen=True):
    name: str
    weights: str
    mean: Annotated[tuple[Real, ...], Meta(min_length=3, max_length=3)] | None = None
    deviation: Annotated[tuple[Positive, ...], Meta(min_length=3, max_length=3)] | None = None
    side: Annotated[int, Meta(ge=1, le=4096)] | None = None
    cues: tuple[str, ...] = ("patches", "summary")
    vectors: tuple[str, ...] = ("summary",)
    at_working_size: bool = False


class Reduction(Part, frozen=True):
    basis: Float32
    offset: Float32
    odd_components: Annotated[int, Meta(ge=0)]
    coordinates: Annotated[float, Meta(ge=0, le=10)]


class CueGroup(Part, frozen=True):
    cues: Annotated[tuple[str, ...], Meta(min_length=1)]
    reductions: tuple[Reduction, ...]


class Layout(Part, frozen=True):
    initial: Float32
    horizontal: Float32
    vertical: Float32
    usage: Float32


class Mixture(Part, frozen=True):
    weights: Float32
    means: Float32
    variances: Float32


class HMM(Part, frozen=True):
    layout: Layout
    mixtures: tuple[Mixture, ...]
    folds: tuple[int, ...] = ()


class Joint(Part, frozen=True):
    prior: tuple[Float32, Float32]
    centre: Float32
    scale: Float32


class ReferenceModel(Part, frozen=True):
    lens: CueGroup
    model: HMM
    relevance: Annotated[float, Meta(gt=0, le=1e9)]
    joint: Joint | None
    regions: HMM | None = None


class Summary(Part, frozen=True):
    cue: str
    centre: Float32


class Encoder(Part, frozen=True):
    chains: tuple[ReferenceModel, ...]
    summaries: tuple[Summary, ...]
    temper: Share
    adaptation: Literal["map", "interpolate"]
    em_steps: Annotated[int, Meta(ge=1, le=100)]


class Vectors(Part, frozen=True):
    values: Int8OrFloat32
    scales: Float32
    edges: tuple[int, ...]


class LocalDivergence(Part, frozen=True, tag_field="kind", tag="local"):
    weights: tuple[NotNegative, ...]
    directions: tuple[Vectors | None, ...]
    levels: Annotated[int, Meta(ge=1, le=127)] = 127


class BoundDivergence(Part, frozen=True, tag_field="kind", tag="bound"):
    pass


class Space(Part, frozen=True):
    encoder: Encoder
    symmetry: Symmetry
    metric: LocalDivergence | BoundDivergence


class Signatures(Part, frozen=True):
    vectors: Vectors
    ignored: Float32
    own: Float32


class Gallery(Part, frozen=True):
    space: Space
    signatures: Signatures
    rows: Int64
    typicality: Float64
    pairs: Float32 | None


class Calibration(Part, frozen=True):
    slope: Positive
    offsets: Float64


class Novelty(Part, frozen=True):
    doubts: Float64
    least_likelihood: Real
    most_likelihood: Real
    formless: Float64


class SVM(Part, frozen=True):
    gamma: Positive
    C: Positive
    width: Annotated[float, Meta(ge=1e-30, le=1e30)]
    shift: NotNegative
    coefficients: Float64
    intercepts: Float64
    calibration: Calibration
    novelty: Novelty
    own_weights: Float64 | None = None


class Folded(Part, frozen=True):
    weights: Vectors
    intercepts: Float64
    calibration: Calibration
    novelty: Novelty


class Compact(Part, frozen=True):
    """In place of a gallery and an SVM. Its divergence is the local one."""

    encoder: Encoder
    symmetry: Symmetry
    folded: Folded


class Transitions(Part, frozen=True):
    horizontal: Float64
    vertical: Float64
    initial: Float64


class Gaussians(Part, frozen=True):
    whitening: Float32
    log_peak: Float64


class SHMM(Part, frozen=True):
    transitions: Transitions
    emissions: Gaussians


class Spatial(Part, frozen=True):
    block_sizes: Annotated[tuple[Annotated[int, Meta(ge=8, le=256)], ...], Meta(min_length=1)]
    classes: tuple[tuple[SHMM, ...], ...]  # [block size][class]
    regions: SHMM


class Trees(Part, frozen=True):
    chain: ReferenceModel
    classes: tuple[HMM, ...]
    temper: Share


class Combiner(Part, frozen=True):
    calibrations: tuple[Calibration, ...]
    tables: Float64
    exponent: Share


class Voting(Part, frozen=True):
    voters: tuple[str, ...]
    combiner: Combiner
    novelty: Novelty


class Network(Part, frozen=True):
    hidden: Float32
    hidden_bias: Float32
    output: Float32
    output_bias: Float32


class Annotator(Part, frozen=True):
    keywords: Int64
    reductions: tuple[Reduction, ...]
    network: Network
    shares: Float64
    class_shares: Float64
    chains: tuple[Transitions, ...]
    scale: Annotated[float, Meta(ge=0.01, le=8)] | None = None
    area_weights: Float64 | None = None
    follows_edges: bool = False
    draft: Network | None = None


class Keywords(Part, frozen=True):
    names: tuple[str, ...]
    cues: Annotated[tuple[str, ...], Meta(min_length=1)]
    annotator: Annotator
    mask_codes: tuple[tuple[Annotated[int, Meta(ge=-(2**40), lt=2**40 + 2**24)], int], ...] = ()


class Validation(Part, frozen=True):
    tested: Int64
    right: Int64


class Footprint(Part, frozen=True):
    side: Annotated[float, Meta(ge=1, le=1e9)]
    pixel_metres: NotNegative


class FlawLimits(Part, frozen=True):
    enlargement: Annotated[float, Meta(ge=1, le=8)]
    levels: Float64


class LearnedPool(Part, frozen=True, tag_field="kind", tag="learned"):
    catalogue: Catalogue
    share: Share


class MeasuredPool(Part, frozen=True, tag_field="kind", tag="measured"):
    novelties: Float64


class Model(Part, frozen=True):
    """The root. The kind of classifier decides which of the parts from `gallery` to `voting` are there."""

    settings: dict[str, Any]  # by their public names; one that is missing has its default
    classes: tuple[str, ...]
    framing: Framing
    catalogue: Catalogue
    backbone: Backbone | None = None
    gallery: Gallery | None = None
    machine: SVM | None = None
    compact: Compact | None = None
    spatial: Spatial | None = None
    trees: Trees | None = None
    voting: Voting | None = None
    keywords: Keywords | None = None
    label_type: Literal["str", "int", "float", "bool"] = "str"
    validation: Validation | None = None
    footprint: Footprint | None = None
    flaw_limits: FlawLimits | None = None
    pool: LearnedPool | MeasuredPool | None = None


CLASSIFIER_PARTS = ("gallery", "machine", "compact", "spatial", "trees", "voting")
