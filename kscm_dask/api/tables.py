"""Predictions as a pandas DataFrame."""

from typing import TYPE_CHECKING, Any

import numpy as np

from kscm_dask.api.labels import as_values
from kscm_dask.api.models import LoadedModel, Place
from kscm_dask.api.predict import Predictor

if TYPE_CHECKING:
    import pandas as pd


def predict_table(
    model: LoadedModel,
    X: Any,
    reject: float = 0.0,
    top: int = 1,
    sort_into: Place | None = None,
    **options: Any,
) -> "pd.DataFrame":
    """Give a row for each image, with its labels in the caller's own type and a column for each class."""
    import pandas as pd

    predictor = Predictor(model, reject, top, probabilities=True, sort_into=sort_into, **options)
    classes, values = model.model.classes, as_values(model.model.classes, model.model.label_type)
    typed = dict(zip(classes, values.tolist(), strict=True))
    rows = [predictor.columns.cells(row) for row in predictor.rows(X)]

    def column(name: str) -> Any:
        cells = [row[name] for row in rows]
        if name.startswith(("probability", "novelty", "p_")):
            return np.array(cells, float)
        if name in ("path", "error"):
            return cells if name == "path" else np.array(cells, object)
        labels = [typed.get(cell, cell) for cell in cells]
        return labels if typed.keys() >= set(cells) else np.array(labels, object)  # or 1 would become 1.0

    names = predictor.columns.names()[: -len(classes)] + [f"p_{classes[at]}" for at in np.argsort(values)]
    indexed = isinstance(X, pd.DataFrame | pd.Series) and len(X) == len(rows)
    return pd.DataFrame({name: column(name) for name in names}, index=X.index if indexed else None)
