"""Labels are text in a model. Python callers give numbers or truth values too, and get them back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kscm_dask.errors import LabelError, SettingsError
from kscm_dask.model.model import LabelType
from kscm_dask.text import counted

_PARSERS: dict[str, Callable[[str], Any]] = {"str": str, "int": int, "float": float, "bool": "True".__eq__}
_TYPES: dict[str, LabelType] = {"i": "int", "u": "int", "f": "float", "b": "bool"}


def is_missing(value: object) -> bool:
    """Tell None, NaN, NaT and pandas' NA. NaN and NaT differ from themselves, and NA has no truth value."""
    same = value == value
    return value is None or not isinstance(same, bool | np.bool_ | np.ndarray) or not np.all(same)


def as_texts(y: Any) -> tuple[list[str], LabelType]:
    """Spell each label, and say which type they had."""
    given = np.asarray(y, object) if hasattr(y, "__array__") else np.array(list(y), object)
    given = given[:, 0] if given.shape[1:] == (1,) else given
    if given.ndim != 1 or any(map(is_missing, given)):
        raise LabelError("y must hold one label for each image, with none missing")
    values = np.array(given.tolist())
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise LabelError("Input y contains infinity, which is no class")
    return [str(value) for value in values.tolist()], _TYPES.get(values.dtype.kind, "str")


def as_values(classes: Sequence[str], label_type: LabelType) -> np.ndarray:
    """Turn a model's classes back into the caller's labels."""
    return np.array([_PARSERS[label_type](name) for name in classes])


def type_in_table(table: Any, classes: Sequence[str]) -> LabelType:
    """Find the type of the DataFrame's column from which these classes came."""
    for _, column in table.items():
        if set(map(str, present := column.dropna().unique().tolist())) == set(classes):
            return as_texts(present)[1]
    return "str"


def reconcile(
    old: Sequence[str], old_type: LabelType, new: Sequence[str], new_type: LabelType
) -> tuple[dict[str, str], dict[str, str], LabelType]:
    """Spell two sets of classes alike, so that 1, 1.0 and True are one class.

    Returns the new spelling of each old class, that of each new class, and the type of all.
    """
    own = {name: _number(name) for name in old}
    other = {name: _number(name) for name in new}
    if old_type == "str":  # text is taken as it stands, and only a caller's number is matched by value
        by_value = (
            {} if new_type == "str" else {value: name for name, value in own.items() if value is not None}
        )
        return {n: n for n in old}, {n: n if n in own else by_value.get(other[n], n) for n in new}, "str"  # type: ignore[arg-type]
    values = {value for value in (*own.values(), *other.values()) if value is not None}
    kind: LabelType = old_type
    if kind == "bool" and not values <= {0, 1}:
        kind = "int"
    if not all(value == int(value) for value in values):
        kind = "float"
    spell = {"bool": bool, "int": int, "float": float}[kind]
    spelled = [
        {n: n if value is None else str(spell(value)) for n, value in each.items()} for each in (own, other)
    ]
    return spelled[0], spelled[1], "str" if None in other.values() else kind


def _number(name: str) -> float | None:
    for parse in ({"True": 1, "False": 0}.__getitem__, int, float):
        try:
            number = parse(name)
        except KeyError, ValueError:
            continue
        return number if abs(number) < float("inf") else None
    return None


def named_priors(priors: Any, classes: Sequence[str], label_type: LabelType) -> Any:
    """Key priors by the classes' names. They may come by label, or in the sorted labels' order."""
    if isinstance(priors, Mapping):
        keys = [as_texts([key]) for key in priors]
        names = (reconcile(classes, label_type, text, kind)[1][text[0]] for text, kind in keys)
        return dict(zip(names, priors.values(), strict=True))
    if not isinstance(priors, list):
        return priors
    if len(priors) != len(classes):
        raise SettingsError(
            f"`priors` has {counted(len(priors), 'share')} for {counted(len(classes), 'class')}"
        )
    return {
        classes[label]: share
        for label, share in zip(np.argsort(as_values(classes, label_type)), priors, strict=True)
    }
