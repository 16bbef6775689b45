"""Predictions as a pandas DataFrame."""

from typing import TYPE_CHECKING, Any

import numpy as np

from kscm_dask.api.labels import as_values
from kscm_dask.api.models import LoadedModel
from kscm_dask.api.predict import predict_rows

if TYPE_CHECKING:
    import pandas as pd


def predict_table(model: LoadedModel, X: Any, reject: float = 0.0, **options: Any) -> "pd.DataFrame":
    """Give a row for each image, with its label in the caller's own type and a column for each class."""
    import pandas as pd

    rows, classes = list(predict_rows(model, X, reject, **options)), model.model.classes
    values = as_values(classes, model.model.label_type)
    typed: dict[str | None, Any] = dict(zip(classes, values.tolist(), strict=True))
    labels = [row.label if row.rejected else typed.get(row.label) for row in rows]
    chances = np.array([np.full(len(classes), np.nan) if row.error else row.probabilities for row in rows])
    columns = {
        "path": [row.path for row in rows],
        "label": np.array(labels, object) if any(row.error or row.rejected for row in rows) else labels,
        "probability": np.array([row.probability for row in rows], float),
        "novelty": np.array([row.novelty for row in rows], float),
        "error": np.array([row.error for row in rows], object),
        **{
            f"p_{classes[label]}": chances.reshape(-1, len(classes))[:, label] for label in np.argsort(values)
        },
    }
    indexed = isinstance(X, pd.DataFrame | pd.Series) and len(X) == len(rows)
    return pd.DataFrame(columns, index=X.index if indexed else None)
