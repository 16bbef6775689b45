"""Text for people. A user's text is never read as a terminal command, or as a spreadsheet's formula."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def plain(text: object) -> str:
    """Replace control characters."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", str(text))


def counted(count: int, noun: str) -> str:
    """Write a number with its noun: 1 class, 2 classes, 1,200 images, 3 copies."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} " + re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|ch)$", r"\1e", noun)) + "s"


def csv_text(text: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run. Our CSV reader drops it."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def csv_path(path: str) -> str:
    """Put ./ before a path that a spreadsheet would run."""
    return f"./{path}" if _FORMULA.match(path) else path
