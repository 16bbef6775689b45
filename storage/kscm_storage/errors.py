"""The root of every error that is the user's to act on."""


class KSCMError(Exception):
    """A problem with the input, the settings or a store. The message names the cause."""
