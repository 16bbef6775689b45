"""The keyword arguments of one call, checked and sorted, and the runtime that they ask for."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from kscm_dask import config
from kscm_dask.config import PARAMETERS, ExtraInputs, RunOptions, Settings
from kscm_dask.config.declaring import checked
from kscm_dask.errors import SettingsError
from kscm_dask.features.external import Cue
from kscm_dask.runtime.rehearsal import rehearsing
from kscm_dask.runtime.runtime import Progress, Runtime
from kscm_dask.runtime.session import session
from kscm_storage.records import digest

log = logging.getLogger("kscm")

_watcher: ContextVar[Callable[[], AbstractContextManager[Progress]] | None] = ContextVar(
    "watcher", default=None
)


@contextmanager
def watched(progress: Callable[[], AbstractContextManager[Progress]]) -> Iterator[None]:
    """Run the calls in this block as commands: with progress, a dashboard, and resuming after a failure."""
    token = _watcher.set(progress)
    try:
        yield
    finally:
        _watcher.reset(token)


class Request:
    """The options of a call. One that is None counts as not given."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        for name in options:
            if name not in PARAMETERS:
                config.refuse_unknown("setting", name, PARAMETERS)
        given = {name: value for name, value in options.items() if value is not None}
        self.extra = ExtraInputs(**{name: given[name] for name in given if name in config.EXTRA_INPUTS})
        self.run = checked(
            RunOptions, {name: _plain(given[name]) for name in given if name in config.RUN_OPTIONS}
        )
        self.given = {name: _parsed(name, _plain(given[name])) for name in given if name in config.SETTINGS}
        self.own_cues = [_checked_cue(cue) for cue in self.given.get("cues", ()) if not isinstance(cue, str)]
        if self.own_cues:
            self.given["cues"] = [cue if isinstance(cue, str) else cue.name for cue in self.given["cues"]]

    def settings(self, network_cues: Sequence[str] = config.NETWORK_CUES) -> Settings:
        """Make the settings to train with, and warn of any that will have no effect."""
        settings = config.make_settings(self.given, [cue.name for cue in self.own_cues], network_cues)
        idle = config.idle_settings(settings)
        idle += ["device"] * (self.run.device != RunOptions.device and not settings.has_network)
        idle += ["reference"] * (
            self.extra.reference is not None and settings.method == "shmm" and not settings.has_svm
        )
        idle += ["scale"] * (self.extra.masks is None and settings.scale != Settings.scale)
        if idle:
            names = ", ".join(f"`{name}`" for name in idle)
            log.warning("with this method and preset, %s will not change the classifier", names)
        return settings

    @contextmanager
    def session(self, inputs: object, stores: bool = True) -> Iterator[Runtime]:
        """Start the runtime. A watched call's temporary workspace is named after its `inputs`."""
        if (watcher := _watcher.get()) is None:
            with session(self.run, stores=stores) as runtime:
                yield runtime
            return
        job = digest(os.fsencode(f"{Path.cwd()} {inputs}"))
        with session(self.run, stores=stores, job=job) as runtime, watcher() as runtime.progress:
            is_usual = stores and self.given.keys().isdisjoint({"cues", "preset", "method", "backbone"})
            with rehearsing() if is_usual and not runtime.client and runtime.cores() > 1 else nullcontext():
                yield runtime

    @property
    def is_watched(self) -> bool:
        return _watcher.get() is not None


def _plain(value: Any) -> Any:
    """Turn NumPy values, paths and other sequences into the plain values that the checks take."""
    if type(value) in (str, int, float, bool):
        return value
    if isinstance(value, np.generic | np.ndarray):  # as a parameter grid supplies them
        return value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(each) for each in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _parsed(name: str, value: Any) -> Any:
    """Read a list or a table that was typed as text, such as 4,3,2 or colour=3,layout=0."""
    declared = PARAMETERS[name]
    if declared.kind is tuple and isinstance(value, str | int):
        return str(value).replace(",", " ").split()
    if name == "scale" and isinstance(value, str) and value[:1] in tuple("0123456789.-"):
        try:
            return float(value)
        except ValueError:
            raise SettingsError(f"`scale` is auto, fit or a factor such as 0.5, not {value!r}") from None
    if isinstance(value, str) and (declared.kind is dict or (name == "priors" and "=" in value)):
        pairs = [pair.rpartition("=") for pair in value.split(",")]
        if not all(key.strip() for key, _, _ in pairs):
            raise SettingsError(f"`{name}` are given as name=number, such as A=3,B=0.5")
        return {key.strip(): number.strip() for key, _, number in pairs}
    return value


def _checked_cue(cue: Any) -> Cue:
    if not callable(cue) or not isinstance(getattr(cue, "name", None), str) or not cue.name:
        raise SettingsError(f"the cue {cue!r} must be callable, and have a name")
    if cue.name in (*config.GRID_CUES, *config.NETWORK_CUES, *config.GROUP_TERMS):
        raise SettingsError(f"the name {cue.name!r} belongs to a built-in cue")
    checked_cue: Cue = cue
    return checked_cue
