"""Giving a function that takes **options the signature and the documentation of those options."""

import inspect
import textwrap
from collections.abc import Callable, Iterable
from typing import Any

from kscm_dask.config import PARAMETERS, RUN_OPTIONS, Declared

PLACEHOLDER = "    {options}\n"
_STATED = ("method", "preset", "seed", *RUN_OPTIONS)  # every other default is None, for "the preset's"


def in_scope(*scopes: str) -> list[str]:
    """Name the parameters that every verb takes, and those of more scopes."""
    return [name for name, each in PARAMETERS.items() if each.about.scope in ("any", *scopes)]


def keywords(names: Iterable[str]) -> list[inspect.Parameter]:
    """Make a keyword-only parameter of each name."""
    return [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=PARAMETERS[name].default if name in _STATED else None,
        )
        for name in names
    ]


def documented(docstring: str | None, names: Iterable[str]) -> str:
    """Put the parameters' numpydoc entries in place of the line {options} in a docstring."""
    lines = [line for each in keywords(names) for line in _entry(PARAMETERS[each.name], each.default)]
    return inspect.cleandoc(docstring or "").replace(PLACEHOLDER.lstrip(), "\n".join([*lines, ""]))


def _entry(parameter: Declared, default: Any) -> list[str]:
    kinds = {tuple: "sequence", dict: "dict", Any: "path, or what its description says"}
    kind = kinds.get(parameter.kind, getattr(parameter.kind, "__name__", ""))
    if parameter.choices:
        kind = (
            "{"
            + ", ".join(map(repr, parameter.choices))
            + "}"
            + "".join(f" or {each.__name__}" for each in parameter.alternatives[1:])
        )
    text = textwrap.wrap(parameter.about.help, 100, initial_indent="    ", subsequent_indent="    ")
    return [f"{parameter.name} : {kind}, {'optional' if default is None else f'default={default!r}'}", *text]


def takes[Documented: Callable[..., Any]](names: Iterable[str]) -> Callable[[Documented], Documented]:
    """Show these parameters in place of a function's **options, in `help` and in editors."""

    def decorate(function: Any) -> Any:
        signature, listed = inspect.signature(function), list(names)
        own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
        function.__signature__ = signature.replace(parameters=[*own, *keywords(listed)])
        function.__doc__ = documented(function.__doc__, listed)
        return function

    return decorate
