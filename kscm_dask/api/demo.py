"""A first run, on images that are drawn for it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from kscm_dask.api.evaluate import evaluate
from kscm_dask.api.models import Place
from kscm_dask.api.request import Request
from kscm_dask.api.train import train
from kscm_dask.errors import KSCMError
from kscm_dask.images import scenes
from kscm_dask.reports.evaluation import Evaluation

FOLDER = "kscm-demo"
MARK = ".kscm-demo"
MODEL = "model.kscm"


def demo(output: Place = FOLDER, **options: Any) -> tuple[Path, Evaluation]:
    """Draw a small set, train on it, save the model beside it and test it. Also returns the folder."""
    folder = Path(output) if _is_free(Path(output)) else Path(output, FOLDER)
    if not _is_free(folder):
        raise KSCMError(f"{folder} holds other files; choose a new folder with -o")
    request = Request(options)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARK).touch()
    scenes.write_set(folder, request.settings().seed)
    train(folder / "train", **options).save(folder / MODEL)
    tested = evaluate(folder / "test", model=folder / MODEL, **vars(request.run))
    return folder, replace(tested, protocol="images that the model had not seen")


def _is_free(folder: Path) -> bool:
    return not folder.exists() or (
        folder.is_dir() and ((folder / MARK).exists() or not any(folder.iterdir()))
    )
