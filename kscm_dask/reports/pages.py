"""Filling a page's template."""

import base64
from typing import Any

import kscm_dask
from kscm_dask.text import plain


def data_url(kind: str, content: bytes) -> str:
    """Embed a picture of a kind such as "png"."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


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
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["number"] = "{:,}".format
    return plain(environment.get_template(template).render(version=kscm_dask.__version__, **values))
