"""Filling a page's template."""

import base64
import re
from typing import Any

import kscm_dask
from kscm_dask.text import counted, plain


def data_url(kind: str, content: bytes) -> str:
    """Embed a picture of a kind such as "png"."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def sentence(text: str) -> str:
    """Give a message of the log, which starts with a word of ours, a capital and a full stop."""
    return text[:1].upper() + text[1:] + "." * (not text.endswith("."))


def pieces(name: str) -> list[str]:
    """Cut a name or a path where a line may break: after a slash or an underscore, or before a suffix."""
    return re.split(r"(?<=[/\\_])(?=.)|(?=\.[a-z])", name)


def is_unbreakable(text: str) -> bool:
    """Tell whether text has a piece that may break anywhere: a hash, a run of Chinese, or a huge word."""
    found = (piece for word in text.split() for piece in pieces(word))
    return any(len(piece) > (16 if re.search(r"[\d\u2e80-\uffff]", piece) else 40) for piece in found)


def render(template: str, **values: Any) -> str:
    """Fill a template. All text is escaped."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kscm_dask.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": "{:.1%}".format, "number": "{:,}".format}
    environment.filters |= {"counted": counted, "sentence": sentence, "pieces": pieces}
    environment.tests["unbreakable"] = is_unbreakable
    return plain(environment.get_template(template).render(version=kscm_dask.__version__, **values))
