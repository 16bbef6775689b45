"""Errors that name their cause, so that no traceback is needed.

A message names a parameter in backticks, as Python knows it. The command line has its options shown instead.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from kscm_storage.errors import KSCMError
from kscm_storage.faults import is_remote

__all__ = [
    "ImageError",
    "KSCMError",
    "LabelError",
    "SettingsError",
    "for_the_caller",
    "is_expected",
    "parameters_shown_as",
]

_shown: ContextVar[Mapping[str, str] | None] = ContextVar("shown", default=None)


class SettingsError(KSCMError, ValueError):
    """A setting is unknown, out of range or at odds with another."""


class LabelError(KSCMError, ValueError):
    """The labels cannot be learned from. It is a ValueError, as scikit-learn expects."""


class ImageError(KSCMError):
    """One image cannot be used. The message gives the cause; the caller adds the file's name."""


def is_expected(error: Exception) -> bool:
    """Tell an error of the input, the disk or the network from a fault of ours."""
    return isinstance(error, KSCMError | OSError) or is_remote(error)


@contextmanager
def parameters_shown_as(names: Mapping[str, str]) -> Iterator[None]:
    """Have `for_the_caller` put these names in place of the parameters', for the length of a block."""
    token = _shown.set(names)
    try:
        yield
    finally:
        _shown.reset(token)


def for_the_caller(message: str, names: Mapping[str, str] | None = None) -> str:
    """Name each parameter in a message as the caller knows it."""
    shown = names or _shown.get() or {}
    return re.sub(r"`(\w+)`", lambda found: shown.get(found[1], found[0]), message)
