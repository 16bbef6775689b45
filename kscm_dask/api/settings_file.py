"""Reading options from a TOML file, as people type it."""

import tomllib
from typing import Any

from kscm_dask.config import NO_POOL, PARAMETERS, RUN_OPTIONS, Declared, refuse_unknown
from kscm_dask.errors import KSCMError, SettingsError
from kscm_storage import locations

_BY_SPELLING = {each.option.lower(): each for each in PARAMETERS.values()}


def read_settings(typed: str) -> dict[str, Any]:
    """Read a file whose keys are the command line's options, and return the values by their Python names."""
    url = locations.locate(typed)
    try:
        values: dict[str, Any] = {}
        for key, value in _entries(tomllib.loads(locations.read_bytes(url).decode("utf-8-sig"))):
            if (parameter := _parameter(key)).name in values:
                raise SettingsError(f"{parameter.option} is set twice")
            values[parameter.name] = _value(parameter, value, locations.split(url)[0])
        return values
    except UnicodeDecodeError as error:
        raise SettingsError(f"{typed}: not UTF-8 text; save it as UTF-8") from error
    except (KSCMError, tomllib.TOMLDecodeError) as error:
        raise SettingsError(f"{typed}: {error}") from error


def _entries(table: dict[str, Any]) -> list[tuple[str, Any]]:
    """List the settings, which may stand at the top or under the heading [kscm]."""
    nested = {key: value for key, value in table.items() if key.lower() == "kscm" and isinstance(value, dict)}
    top = [(key, value) for key, value in table.items() if key not in nested]
    return top + [entry for inner in nested.values() for entry in inner.items()]


def _parameter(key: str) -> Declared:
    spelled = key.strip().lower().replace("-", "_").replace(" ", "_")
    return _BY_SPELLING.get(spelled) or refuse_unknown(
        "setting", key, (each.option for each in PARAMETERS.values())
    )


def _value(parameter: Declared, value: Any, folder: str) -> Any:
    name, is_place = parameter.name, parameter.about.is_place
    kind = str if is_place else parameter.kind
    if (is_place or name in RUN_OPTIONS) and type(value) is not kind:
        raise SettingsError(f"{parameter.option} takes a value of the type {kind.__name__}, not {value!r}")
    if name == "n_jobs" and value < 1:
        raise SettingsError("workers must be at least 1")
    if is_place and (name, value) != ("pool", NO_POOL):  # like the paths of a CSV list, relative to the file
        return locations.resolve(folder, value)
    if name == "weights" and isinstance(value, dict):
        return {key.lower(): each for key, each in value.items()}
    if name == "cues" and isinstance(value, list):
        return [str(each).strip().lower() for each in value]
    is_word = name in ("cues", "device") or str(value).strip().lower() in parameter.choices
    return str(value).strip().lower() if is_word else value
