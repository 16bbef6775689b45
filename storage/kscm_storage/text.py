"""Turning the bytes of a user's text file into text."""

from kscm_storage.errors import KSCMError


def read_text(content: bytes, name: str) -> str:
    """Decode UTF-8, UTF-16 with a byte order mark, or Windows' cp1252. `name` is for messages."""
    from bs4.dammit import UnicodeDammit  # slow to import, and most runs read no text

    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise KSCMError(f'{name} is not plain text; save it as UTF-8 ("CSV UTF-8" in Excel)')
    return text
