"""Filling a template and writing the page."""

import base64
from typing import Any

import kscm_dask
from kscm_cli.output import plain
from kscm_storage import outputs

MARK = '<meta name="generator" content="kscm'


def check_target(path: str) -> None:
    outputs.check_writable(path, "page", lambda head: MARK.encode() in head)


def data_url(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def write_page(path: str, template: str, **values: Any) -> None:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kscm_cli.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = "{:.1%}".format
    environment.filters["number"] = "{:,}".format
    page = environment.get_template(template).render(version=kscm_dask.__version__, **values)
    outputs.write_bytes(path, plain(page).encode("utf-8", "replace"))
