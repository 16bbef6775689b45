"""Settings and presets. This module imports nothing slow, so that `kscm --help` is quick."""

import dataclasses
import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NoReturn, get_args, get_origin

import msgspec
from msgspec import Meta

from kscm_dask.errors import SettingsError

Method = Literal["kernel", "shmm", "dthmm"]
Preset = Literal["default", "accurate", "paper", "deep"]
Symmetry = Literal["auto", "none", "mirror", "full"]
Projection = Literal["auto", "on", "off"]
Divergence = Literal["local", "bound"]
Adaptation = Literal["map", "interpolate"]
Loss = Literal["squared", "hinge"]
Positive = Annotated[float, Meta(gt=0, le=1e9)]

DEFAULT_CUES = ("opponent", "sift64", "lbp", "lbp3", "colour")
GRID_CUES = (*DEFAULT_CUES, "lines", "sift16", "sift32", "sift", "moments")
CHAIN_TERMS = ("layout", "joint")  # beside one term for each cue
NETWORK_CUES = ("patches", "summary")
LARGEST_SIDE = 256  # unless the user sets `side`
BLOCK_SIZES = (32, 48, 64)
SPATIAL_SIDE = 314  # √(384 × 256): the images of Wang and Ip, to which block sizes refer


@dataclass(frozen=True)
class Settings:
    """None stands for "choose from the training images". docs/commands.md describes each field."""

    method: Method = "kernel"
    preset: Preset = "default"
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    # From a file to an image
    bands: tuple[int, ...] = ()
    max_megapixels: Positive = 250.0
    side: Annotated[int, Meta(ge=16, le=2048)] | None = None
    # From an image to a model
    cues: Annotated[tuple[str, ...], Meta(min_length=1)] = DEFAULT_CUES
    dimensions: Annotated[int, Meta(ge=1, le=256)] | None = None
    coordinates: Annotated[float, Meta(ge=0, le=10)] = 0.6
    states: Annotated[int, Meta(ge=1, le=64)] | None = 8
    gaussians: Annotated[int, Meta(ge=1, le=256)] | None = 16
    temper: Annotated[float, Meta(gt=0, le=1)] = 0.1
    adaptation: Adaptation = "map"
    relevance: Positive = 16.0
    em_steps: Annotated[int, Meta(ge=1, le=100)] | None = 1
    symmetry: Symmetry = "auto"
    backbone: str = "facebook/dinov2-small"
    # From models to a classifier
    divergence: Divergence = "local"
    projection: Projection = "auto"
    copies: Annotated[int, Meta(ge=1, le=5000)] = 600
    weights: dict[str, Annotated[float, Meta(ge=0, le=1e6)]] = field(default_factory=dict)
    loss: Loss = "squared"
    gamma: Positive | None = None
    C: Positive | None = None
    exact_limit: Annotated[int, Meta(ge=1)] = 12_000
    landmarks: Annotated[int, Meta(ge=2, le=16_384)] = 4096
    compact: bool = False
    # The spatial HMMs
    block_sizes: Annotated[tuple[Annotated[int, Meta(ge=8, le=256)], ...], Meta(min_length=1)] = BLOCK_SIZES
    kernel_votes: bool = False
    table_share: Annotated[float, Meta(gt=0, lt=1)] | None = None

    @property
    def grid_cues(self) -> tuple[str, ...]:
        return tuple(cue for cue in self.cues if cue in GRID_CUES)

    @property
    def outside_cues(self) -> tuple[str, ...]:
        """Those of a network or of the user."""
        return tuple(cue for cue in self.cues if cue not in GRID_CUES)


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "accurate": {
        "cues": (*DEFAULT_CUES, "lines"),
        "dimensions": 64,
        "states": 2,
        "gaussians": 64,
        "copies": 900,
    },
    "paper": {
        "cues": ("sift", "moments"),
        "dimensions": 50,
        "coordinates": 0.0,
        "states": None,
        "gaussians": None,
        "temper": 1.0,
        "adaptation": "interpolate",
        "em_steps": None,
        "symmetry": "none",
        "divergence": "bound",
        "projection": "off",
        "loss": "hinge",
    },
    "deep": {"cues": (*DEFAULT_CUES, *NETWORK_CUES)},
}
CLASS_MODEL_SIZES = {"states": 8, "gaussians": 4}  # every image is scored under every class's model
NAMES = tuple(entry.name for entry in dataclasses.fields(Settings))


def refuse_unknown(what: str, name: str, known: Iterable[str]) -> NoReturn:
    by_lower = {option.lower(): option for option in known}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1)
    advice = f"did you mean {by_lower[close[0]]}?" if close else f"choose from {', '.join(by_lower.values())}"
    raise SettingsError(f"unknown {what} {name!r}; {advice}")


def make_settings(given: Mapping[str, Any], own_cues: Iterable[str] = ()) -> Settings:
    """The preset's settings, with each given value that is not None in place of the preset's."""
    for name in given:
        if name not in NAMES:
            refuse_unknown("setting", name, NAMES)
    chosen = {name: value for name, value in given.items() if value is not None}
    for entry in dataclasses.fields(Settings):
        if get_origin(entry.type) is Literal and chosen.get(entry.name, entry.default) not in get_args(
            entry.type
        ):
            refuse_unknown(entry.name, str(chosen[entry.name]), get_args(entry.type))
    preset = PRESETS[chosen.get("preset", "default")]
    sizes = CLASS_MODEL_SIZES if chosen.get("method") == "dthmm" else {}
    try:
        settings = msgspec.convert(preset | sizes | chosen, Settings, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        raise SettingsError(f"setting {where.rstrip('`')}: {problem}") from error
    _check(settings, chosen, (*GRID_CUES, *NETWORK_CUES, *own_cues))
    return dataclasses.replace(settings)  # msgspec leaves defaults unset, and would then not store them


def _check(settings: Settings, chosen: Mapping[str, Any], known_cues: tuple[str, ...]) -> None:
    for cue in settings.cues:
        if cue not in known_cues:
            refuse_unknown("cue", cue, known_cues)
    for name in ("cues", "block_sizes"):
        if len(set(values := getattr(settings, name))) < len(values):
            raise SettingsError(f"{name} lists a value twice")
    for term in settings.weights:
        if term not in (*settings.cues, *CHAIN_TERMS):
            refuse_unknown("weight", term, (*settings.cues, *CHAIN_TERMS))
    if not math.fsum(settings.weights.get(term, 1) for term in (*settings.cues, *CHAIN_TERMS)):
        raise SettingsError("every weight is zero")
    if settings.divergence == "bound" and (settings.weights or settings.projection == "on"):
        raise SettingsError("weights and the projection need the local divergence")
    if settings.compact and (settings.method != "kernel" or settings.divergence != "local"):
        raise SettingsError("a compact model needs the kernel method with the local divergence")
    if "backbone" in chosen and not set(NETWORK_CUES) & set(settings.cues):
        raise SettingsError("a backbone needs the deep preset")
    if settings.method != "shmm" and settings.kernel_votes:
        raise SettingsError("kernel votes need the shmm method")
    if settings.method == "dthmm" and settings.outside_cues:
        raise SettingsError(f"the dthmm method takes only the built-in cues: {', '.join(GRID_CUES)}")
    if settings.method == "shmm" and settings.outside_cues and not settings.kernel_votes:
        raise SettingsError("the shmm method has its own features; add kernel votes to use other cues")
