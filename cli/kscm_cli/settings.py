"""One set of values from the command's options and the settings file."""

import tomllib
from typing import Any

from kscm_cli.options import Features, Learning, Run
from kscm_dask.config import NAMES, Settings, make_settings, refuse_unknown
from kscm_dask.errors import KSCMError, SettingsError
from kscm_storage import locations

_LISTS = ("cues", "bands", "block_sizes")
_WORDS = ("method", "preset", "symmetry", "projection", "divergence", "adaptation", "loss", "cues", "device")
_PLACES = ("work", "masks", "keywords", "reference")
_OF_THE_RUN: dict[str, type] = {
    "workers": int,
    "scheduler": str,
    "device": str,
    "skip_unreadable": bool,
    **dict.fromkeys(_PLACES, str),
}


def merge(run: Run, *groups: Features | Learning) -> dict[str, Any]:
    """Options override the file. What neither gives is absent."""
    values = _read(run.config) if run.config else {}
    for group in (run, *groups):
        values |= {
            name: value for name, value in vars(group).items() if value is not None and value is not False
        }
    for name in _LISTS:
        if isinstance(value := values.get(name), str | int):
            values[name] = str(value).replace(",", " ").split()
    if isinstance(weights := values.get("weights"), str):
        if not all("=" in pair for pair in weights.split(",")):
            raise SettingsError("weights are given as name=number, such as colour=3,layout=0")
        values["weights"] = dict(pair.strip().partition("=")[::2] for pair in weights.split(","))
    return values


def settings_from(values: dict[str, Any]) -> Settings:
    return make_settings({name: value for name, value in values.items() if name in NAMES})


def _read(typed: str) -> dict[str, Any]:
    url = locations.locate(typed)
    try:
        table = tomllib.loads(locations.read_bytes(url).decode("utf-8-sig"))
        values: dict[str, Any] = {}
        for key, value in _entries(table):
            if (name := _name(key)) in values:
                raise SettingsError(f"{name} is set twice")
            values[name] = _value(name, value, locations.split(url)[0])
        return values
    except UnicodeDecodeError as error:
        raise SettingsError(f"{typed}: not UTF-8 text; save it as UTF-8") from error
    except (KSCMError, tomllib.TOMLDecodeError) as error:
        raise SettingsError(f"{typed}: {error}") from error


def _entries(table: dict[str, Any]) -> list[tuple[str, Any]]:
    """Settings may stand at the top, or under the heading [kscm]."""
    nested = {key: value for key, value in table.items() if key.lower() == "kscm" and isinstance(value, dict)}
    top = [(key, value) for key, value in table.items() if key not in nested]
    return top + [entry for inner in nested.values() for entry in inner.items()]


def _name(key: str) -> str:
    known = {name.lower(): name for name in (*NAMES, *_OF_THE_RUN)}
    spelled = key.strip().lower().replace("-", "_").replace(" ", "_")
    return known.get(spelled) or refuse_unknown("setting", key, known.values())


def _value(name: str, value: Any, folder: str) -> Any:
    if name in _OF_THE_RUN and type(value) is not _OF_THE_RUN[name]:
        raise SettingsError(f"{name} takes a value of the type {_OF_THE_RUN[name].__name__}, not {value!r}")
    if name == "workers" and value < 1:
        raise SettingsError("workers must be at least 1")
    if name in _PLACES:  # like the paths of a CSV list, relative to the file
        place = locations.resolve(folder, value)
        return [place] if name == "reference" else place
    if name in _WORDS:
        return (
            [str(each).strip().lower() for each in value]
            if isinstance(value, list)
            else str(value).strip().lower()
        )
    return {key.lower(): each for key, each in value.items()} if isinstance(value, dict) else value
