"""Each setting and option, declared once. Nothing slow is imported here, so that `kscm --help` is quick."""

from kscm_dask.config.declaring import About, Declared, declared, refuse_unknown
from kscm_dask.config.options import NO_POOL, ExtraInputs, RunOptions
from kscm_dask.config.presets import PRESETS, idle_settings, make_settings, wanted_network
from kscm_dask.config.settings import (
    BLOCK_SIZES,
    DEFAULT_CUES,
    DINOV2,
    GRID_CUES,
    GROUP_TERMS,
    LARGEST_SIDE,
    MOBILENET,
    NETWORK_CUES,
    SPATIAL_SIDE,
    Adaptation,
    Priors,
    Settings,
    Symmetry,
)

SETTINGS, RUN_OPTIONS, EXTRA_INPUTS = declared(Settings), declared(RunOptions), declared(ExtraInputs)
PARAMETERS = SETTINGS | EXTRA_INPUTS | RUN_OPTIONS

__all__ = [
    "BLOCK_SIZES",
    "DEFAULT_CUES",
    "DINOV2",
    "EXTRA_INPUTS",
    "GRID_CUES",
    "GROUP_TERMS",
    "LARGEST_SIDE",
    "MOBILENET",
    "NETWORK_CUES",
    "NO_POOL",
    "PARAMETERS",
    "PRESETS",
    "RUN_OPTIONS",
    "SETTINGS",
    "SPATIAL_SIDE",
    "About",
    "Adaptation",
    "Declared",
    "ExtraInputs",
    "Priors",
    "RunOptions",
    "Settings",
    "Symmetry",
    "idle_settings",
    "make_settings",
    "refuse_unknown",
    "wanted_network",
]
