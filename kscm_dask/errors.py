"""Errors that name their cause, so that no traceback is needed."""

from kscm_storage.errors import KSCMError

__all__ = ["ImageError", "KSCMError", "SettingsError"]


class SettingsError(KSCMError, ValueError):
    """A setting is unknown, out of range or at odds with another."""


class ImageError(KSCMError):
    """One image cannot be used. The message gives the cause; the caller adds the file's name."""
