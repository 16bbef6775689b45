"""The presets, and making settings that agree with each other."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from kscm_dask.config.declaring import checked, declared, refuse_unknown
from kscm_dask.config.settings import DEFAULT_CUES, GRID_CUES, GROUP_TERMS, NETWORK_CUES, Settings
from kscm_dask.errors import SettingsError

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
_SETTINGS = declared(Settings)


def make_settings(given: Mapping[str, Any], own_cues: Iterable[str] = ()) -> Settings:
    """Make the preset's settings, with each given value that is not None in place of the preset's."""
    for name in given:
        if name not in _SETTINGS:
            refuse_unknown("setting", name, _SETTINGS)
    chosen = {name: value for name, value in given.items() if value is not None}
    preset = PRESETS[checked(Settings, chosen).preset]
    sizes = CLASS_MODEL_SIZES if chosen.get("method") == "dthmm" else {}
    settings = checked(Settings, preset | sizes | chosen)
    _check_names(settings, (*GRID_CUES, *NETWORK_CUES, *own_cues))
    _check_agreement(settings)
    if "backbone" in chosen and not settings.has_network:
        raise SettingsError("a backbone needs the deep preset")
    return settings


def idle_settings(settings: Settings) -> list[str]:
    """Name the settings that were changed, and that concern only parts which the classifier lacks."""
    parts = {settings.method, *(["svm"] if settings.has_svm else [])}
    usual = PRESETS[settings.preset] | (CLASS_MODEL_SIZES if settings.method == "dthmm" else {})
    return [
        name
        for name, setting in _SETTINGS.items()
        if parts.isdisjoint(setting.about.parts)
        and getattr(settings, name) != usual.get(name, setting.default)
    ]


def _check_names(settings: Settings, known_cues: tuple[str, ...]) -> None:
    for cue in settings.cues:
        if cue not in known_cues:
            refuse_unknown("cue", cue, known_cues)
    for name in ("cues", "block_sizes"):
        if len(set(values := getattr(settings, name))) < len(values):
            raise SettingsError(f"`{name}` lists a value twice")
    terms = (*settings.cues, *GROUP_TERMS)
    for term in settings.weights:
        if term not in terms:
            refuse_unknown("weight", term, terms)
    if not math.fsum(settings.weights.get(term, 1) for term in terms):
        raise SettingsError("every weight is zero")


def _check_agreement(settings: Settings) -> None:
    if settings.divergence == "bound" and (settings.weights or settings.projection == "on"):
        raise SettingsError("weights and the projection need the local divergence")
    if settings.compact and (settings.method != "kernel" or settings.divergence != "local"):
        raise SettingsError("a compact model needs the kernel method with the local divergence")
    if settings.method != "shmm" and settings.kernel_votes:
        raise SettingsError("`kernel_votes` needs the shmm method")
    if settings.method == "dthmm" and settings.external_cues:
        raise SettingsError(f"the dthmm method takes only the built-in cues: {', '.join(GRID_CUES)}")
    if settings.method == "shmm" and settings.external_cues and not settings.kernel_votes:
        raise SettingsError("the shmm method has its own features; add `kernel_votes` to use other cues")
