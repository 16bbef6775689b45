"""The settings that decide a model. A model file stores them."""

from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta

from kscm_dask.config.declaring import About

Symmetry = Literal["auto", "none", "mirror", "full"]
Adaptation = Literal["map", "interpolate"]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
Priors = Literal["equal", "training"] | dict[str, Positive]

DEFAULT_CUES = ("opponent", "sift64", "lbp", "lbp3", "colour")
GRID_CUES = (*DEFAULT_CUES, "lines", "sift16", "sift32", "sift", "moments", "bands")
NETWORK_CUES = ("patches", "summary")  # of any network that transformers loads
DINOV2, MOBILENET = "facebook/dinov2-small", "timm/mobilenetv3_large_100.ra_in1k"
GROUP_TERMS = ("layout", "joint")  # the terms of a group of cues, beside one for each cue
LARGEST_SIDE = 256  # unless the user sets `side`
BLOCK_SIZES = (32, 48, 64)
SPATIAL_SIDE = 314  # √(384 × 256): the images of Wang and Ip, to which block sizes refer

_reading = partial(About, section="Reading images")
_learning = partial(About, section="Learning")
_of_the_hmm = partial(About, section="The kernel method", scope="features", parts=("svm", "dthmm"))
_of_the_kernel = partial(About, section="The kernel method", scope="features", parts=("svm",))
_of_the_svm = partial(About, section="The kernel method", scope="learning", parts=("svm",))
_of_the_shmm = partial(About, section="Spatial HMMs", scope="learning", parts=("shmm",))


@dataclass(frozen=True)
class Settings:
    """All that decides a model, beside its images. None stands for "choose from the training images"."""

    method: Annotated[
        Literal["kernel", "shmm", "dthmm"],
        _learning("The kind of classifier; kernel by default.", scope="learning"),
    ] = "kernel"
    preset: Annotated[
        Literal["default", "accurate", "paper", "mobilenet", "deep"],
        _learning("A named set of settings.", scope="features", parts=("svm", "dthmm")),
    ] = "default"
    seed: Annotated[int, Meta(ge=0, lt=2**32), _learning("Decides every random choice; 0 by default.")] = 0
    priors: Annotated[
        Priors,
        _learning(
            "How common the classes are, for the probabilities: equal (the default), training, "
            "or a share for each class.",
            metavar="equal|training|A=9,B=1",
        ),
    ] = "equal"

    # From a file to an image
    bands: Annotated[
        tuple[int, ...], _reading("The bands to use, counted from 1; all by default.", metavar="4,3,2")
    ] = ()
    max_megapixels: Annotated[Positive, _reading("Refuse larger images; 250 by default.")] = 250.0
    side: Annotated[
        Annotated[int, Meta(ge=16, le=2048)] | None,
        _learning(
            "Work at about side x side pixels; by default at most 256. A network has its own default.",
            scope="features",
        ),
    ] = None

    # From an image to its own HMM
    cues: Annotated[
        tuple[str, ...],
        Meta(min_length=1),
        _of_the_hmm(f"The kinds of descriptor: any of {', '.join(GRID_CUES)}.", metavar="A,B"),
    ] = DEFAULT_CUES
    dimensions: Annotated[
        Annotated[int, Meta(ge=1, le=256)] | None,
        _of_the_hmm("Principal components for each built-in cue; 32 or 48 by default."),
    ] = None
    coordinates: Annotated[
        float, Meta(ge=0, le=10), _of_the_hmm("The weight of a block's position; 0.6 by default.")
    ] = 0.6
    states: Annotated[
        Annotated[int, Meta(ge=1, le=64)] | None,
        _of_the_hmm("Hidden states; by default 2 to 8, more for more classes."),
    ] = None
    gaussians: Annotated[
        Annotated[int, Meta(ge=1, le=256)] | None,
        _of_the_hmm("Gaussians for each state and cue; by default 16 to 48, fewer for more classes."),
    ] = None
    temper: Annotated[
        float, Meta(gt=0, le=1), _of_the_hmm("The power to which likelihoods are raised; 0.1 by default.")
    ] = 0.1
    adaptation: Annotated[Adaptation, _of_the_kernel("Relevance MAP, or the paper's equation 24.")] = "map"
    relevance: Annotated[
        Positive, _of_the_kernel("The blocks that move a Gaussian half way; 16 by default.")
    ] = 16.0
    em_steps: Annotated[
        Annotated[int, Meta(ge=1, le=100)] | None, _of_the_kernel("EM steps on each image.")
    ] = 1
    symmetry: Annotated[
        Symmetry,
        _learning(
            "Use full for images that have no up; auto by default.", scope="features", parts=("svm", "dthmm")
        ),
    ] = "auto"
    backbone: Annotated[
        str | None,
        _learning(
            "A pretrained network, whose outputs become cues: a hub name, a folder or an ONNX file.",
            metavar="NAME",
        ),
    ] = None

    # From HMMs to a classifier
    divergence: Annotated[Literal["local", "bound"], _of_the_kernel("The form of the KL divergence.")] = (
        "local"
    )
    projection: Annotated[
        Literal["auto", "on", "off"],
        _of_the_hmm("Ignore image quality; auto by default.", parts=("svm", "dthmm", "shmm")),
    ] = "auto"
    copies: Annotated[
        int,
        Meta(ge=1, le=5000),
        _of_the_kernel("Degraded copies to learn from, at most; 600 by default.", parts=("svm", "shmm")),
    ] = 600
    weights: Annotated[
        dict[str, Annotated[float, Meta(ge=0, le=1e6)]],
        _of_the_kernel("Fix the weights of cues, layout or joint.", metavar="A=1,B=2"),
    ] = field(default_factory=dict)
    loss: Annotated[Literal["squared", "hinge"], _of_the_svm("The SVM's loss; squared by default.")] = (
        "squared"
    )
    gamma: Annotated[Positive | None, _of_the_svm("Fix the kernel's inverse width.")] = None
    C: Annotated[Positive | None, _of_the_svm("Fix the SVM's penalty.")] = None
    exact_limit: Annotated[
        int, Meta(ge=1), _of_the_svm("Use landmarks above this many images; 12000 by default.")
    ] = 12_000
    landmarks: Annotated[
        int, Meta(ge=2, le=16_384), _of_the_svm("How many landmark images; 4096 by default.")
    ] = 4096
    compact: Annotated[bool, _of_the_svm("Make a small model that predicts, but cannot add or search.")] = (
        False
    )

    # The spatial HMMs
    block_sizes: Annotated[
        tuple[Annotated[int, Meta(ge=8, le=256)], ...],
        Meta(min_length=1),
        _of_the_shmm("The blocks' sides, in pixels of a 384 x 256 image.", metavar="32,48,64"),
    ] = BLOCK_SIZES
    kernel_votes: Annotated[bool, _of_the_shmm("Let the kernel SVM vote in the combiner.")] = False
    table_share: Annotated[
        Annotated[float, Meta(gt=0, lt=1)] | None,
        _of_the_shmm("Keep this share of the images for the accuracy tables.", parts=("shmm", "dthmm")),
    ] = None

    # Block keywords
    scale: Annotated[
        Literal["auto", "fit"] | Annotated[float, Meta(ge=0.01, le=8)],
        About(
            "Put the keywords' blocks on the whole picture (fit), or on its own pixels times a factor. "
            "By default, held-out masks choose.",
            "Block keywords",
            "learning",
            metavar="auto|fit|FACTOR",
        ),
    ] = "auto"

    @property
    def grid_cues(self) -> tuple[str, ...]:
        """The built-in cues, which share one grid."""
        return tuple(cue for cue in self.cues if cue in GRID_CUES)

    @property
    def external_cues(self) -> tuple[str, ...]:
        """The cues of a network or of the user."""
        return tuple(cue for cue in self.cues if cue not in GRID_CUES)

    @property
    def has_network(self) -> bool:
        return self.backbone is not None and bool(self.external_cues)

    @property
    def has_svm(self) -> bool:
        return self.method == "kernel" or self.kernel_votes
