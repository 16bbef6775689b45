"""The presets, and making settings that agree with each other."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kscm_dask.config.declaring import checked, declared, refuse_unknown
from kscm_dask.config.settings import (
    DEFAULT_CUES,
    DINOV2,
    GRID_CUES,
    GROUP_TERMS,
    MOBILENET,
    NETWORK_CUES,
    Settings,
)
from kscm_dask.errors import SettingsError

# A preset lists only its built-in cues. Those of a backbone are added to them.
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
        "temper": 1.0,
        "adaptation": "interpolate",
        "em_steps": None,
        "symmetry": "none",
        "divergence": "bound",
        "projection": "off",
        "loss": "hinge",
    },
    "mobilenet": {"cues": (), "backbone": MOBILENET},
    "deep": {"backbone": DINOV2},
}
CLASS_MODEL_SIZES = {"states": 8, "gaussians": 4}  # every image is scored under every class's model
_SETTINGS = declared(Settings)
_OF_BUILT_IN_CUES = ("dimensions", "states", "gaussians", "relevance", "projection", "copies")


def wanted_network(given: Mapping[str, Any]) -> tuple[str | None, int | None]:
    """Name the backbone that these settings ask for, if any, and the side that they ask of it."""
    typed = checked(Settings, chosen := _chosen(given))
    if typed.backbone is not None:
        return typed.backbone, typed.side
    if "cues" in chosen and set(typed.cues) <= set(GRID_CUES):
        return None, None
    implied = DINOV2 if set(typed.cues) & set(NETWORK_CUES) else None
    return PRESETS[typed.preset].get("backbone", implied), typed.side


def make_settings(
    given: Mapping[str, Any], own_cues: Iterable[str] = (), network_cues: Sequence[str] = NETWORK_CUES
) -> Settings:
    """Make the preset's settings, with each given value that is not None in place of the preset's.

    `network_cues` are the outputs of the backbone that `wanted_network` names.
    """
    chosen, own_cues = _chosen(given), tuple(own_cues)
    preset, (backbone, _) = PRESETS[checked(Settings, chosen).preset], wanted_network(given)
    offered = tuple(network_cues) if backbone is not None else ()
    if shared := set(own_cues) & set(offered):
        raise SettingsError(f"the name {min(shared)!r} belongs to a cue of the backbone {backbone}")
    cues = (*preset.get("cues", DEFAULT_CUES), *offered)
    sizes = CLASS_MODEL_SIZES if chosen.get("method") == "dthmm" else {}
    settings = checked(Settings, preset | sizes | {"cues": cues, "backbone": backbone} | chosen)
    _check_names(settings, (*GRID_CUES, *(offered or NETWORK_CUES), *own_cues))
    _check_agreement(settings)
    if set(offered) & set(settings.cues):
        return settings
    if "backbone" in chosen:
        raise SettingsError(f"`cues` names none of the backbone's, which are {', '.join(offered)}")
    return replace(settings, backbone=None)


def _chosen(given: Mapping[str, Any]) -> dict[str, Any]:
    for name in given:
        if name not in _SETTINGS:
            refuse_unknown("setting", name, _SETTINGS)
    return {name: value for name, value in given.items() if value is not None}


def idle_settings(settings: Settings) -> list[str]:
    """Name the settings that were changed, and that concern only parts or cues which the classifier lacks."""
    parts = {settings.method, *(["svm"] if settings.has_svm else [])}
    usual = PRESETS[settings.preset] | (CLASS_MODEL_SIZES if settings.method == "dthmm" else {})
    return [
        name
        for name, setting in _SETTINGS.items()
        if (parts.isdisjoint(setting.about.parts) or (name in _OF_BUILT_IN_CUES and not settings.grid_cues))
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
