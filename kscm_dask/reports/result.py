"""What every result offers."""

import html
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from kscm_dask.errors import SettingsError
from kscm_storage import outputs
from kscm_storage.file_names import image_stem

MARK = '<meta name="generator" content="kscm'


def check_page_target(path: str | os.PathLike[str]) -> None:
    """Refuse a place that holds anything but an earlier page of ours."""
    if image_stem(Path(path).name) or Path(path).suffix.lower() in (".svg", ".pdf", ".csv", ".json"):
        raise SettingsError(f"{os.fspath(path)} would hold a web page; give it a name that ends in .html")
    outputs.check_writable(os.fspath(path), "page", lambda head: MARK.encode() in head)


class Result(ABC):
    """A record that gives plain values and a page, and shows as that page in a notebook."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Give the values that the command prints with --json."""

    @abstractmethod
    def to_html(self) -> str:
        """Make a self-contained page, with no script and no request to anywhere."""

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write the page.

        Parameters
        ----------
        path : path or URL
            A file that is there already is replaced only if it is such a page.
        """
        check_page_target(path)
        outputs.write_bytes(os.fspath(path), self.to_html().encode("utf-8", "replace"))

    def _repr_html_(self) -> str:
        # In a frame, so that the page's styles and the notebook's leave each other alone.
        style = "width: 100%; height: 40em; border: 0; resize: vertical"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'
