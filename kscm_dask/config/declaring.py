"""How a parameter is declared. Options, signatures, docstrings and checks are all made from this."""

import dataclasses
import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NoReturn, Union, get_args, get_origin

import msgspec

from kscm_dask.errors import SettingsError

# Who takes a parameter: every verb; those that compare images; those that also learn classes.
Scope = Literal["any", "features", "learning"]
# The parts that a classifier can have. The kernel method is an SVM, which may also vote beside the SHMMs.
Part = Literal["svm", "dthmm", "shmm"]


@dataclass(frozen=True)
class About:
    """What a parameter's type does not say. It goes into the `Annotated` type of a dataclass field."""

    help: str
    section: str  # of --help
    scope: Scope = "any"
    parts: tuple[Part, ...] = ("svm", "dthmm", "shmm")  # those that it changes
    metavar: str | None = None
    option: str | None = None  # its name on the command line, if that is another
    is_place: bool = False  # a path, which a settings file gives relative to itself


@dataclass(frozen=True)
class Declared:
    """One parameter: its name, type, default and description."""

    name: str
    type: Any
    default: Any
    about: About

    @property
    def option(self) -> str:
        return self.about.option or self.name

    @cached_property
    def alternatives(self) -> list[Any]:
        """The types that it may have, without None and without their ranges."""
        return _alternatives(self.type)

    @cached_property
    def kind(self) -> Any:
        """The first of them without its arguments, such as `int`, `tuple` or `Literal`."""
        return get_origin(self.alternatives[0]) or self.alternatives[0]

    @cached_property
    def choices(self) -> tuple[str, ...]:
        """The words that it may be."""
        literals = (each for each in self.alternatives if get_origin(each) is Literal)
        return tuple(word for each in literals for word in get_args(each))


def _alternatives(kind: Any) -> list[Any]:
    if get_origin(kind) is Annotated:
        return _alternatives(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [found for each in get_args(kind) for found in _alternatives(each)]
    return [] if kind is NoneType else [kind]


def declared(record: Any) -> dict[str, Declared]:
    """List the parameters that the fields of a dataclass declare, by name."""
    defaults = record()
    return {
        field.name: Declared(field.name, field.type, getattr(defaults, field.name), get_args(field.type)[-1])
        for field in dataclasses.fields(record)
    }


def checked[T](record: type[T], values: Mapping[str, Any]) -> T:
    """Make a dataclass from values, which may be numbers as text, and check their types and ranges."""
    try:
        # The copy sets the defaults, which msgspec leaves to the class.
        return dataclasses.replace(msgspec.convert(values, record, strict=False))  # type: ignore[type-var]
    except msgspec.ValidationError as error:
        problem, _, where = str(error).replace("`", "").partition(" - at $.")
        name = where.partition("[")[0]
        if isinstance(value := values.get(name), str) and (choices := declared(record)[name].choices):
            refuse_unknown(name, value, choices)
        raise SettingsError(f"`{name}` cannot be {value!r}: {problem[0].lower()}{problem[1:]}") from error


def refuse_unknown(what: str, name: str, known: Iterable[str]) -> NoReturn:
    """Raise the error for a mistyped name, with the nearest known one."""
    by_lower = {option.lower(): option for option in known}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1)
    advice = f"did you mean {by_lower[close[0]]}?" if close else f"choose from {', '.join(by_lower.values())}"
    raise SettingsError(f"unknown {what} {name!r}; {advice}")
