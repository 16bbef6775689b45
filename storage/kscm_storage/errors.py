"""The root of every error that is the user's to act on."""


class KSCMError(Exception):
    """A problem with the input, the settings or a store. The message names the file and the cause.

    Examples
    --------
    >>> from kscm_dask import KSCMError, load_model
    >>> try:
    ...     load_model("missing.kscm")
    ... except KSCMError as error:
    ...     print(error)
    missing.kscm: no such file
    """


class NoLabelsError(KSCMError, ValueError):
    """A folder or a list gives its images no labels. They can still be read without."""


class DamagedWorkError(KSCMError):
    """A result that was in the workspace has gone or changed. Running its stage again restores it."""
