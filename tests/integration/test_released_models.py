"""A model of each released format must keep its answers. Never write these files again."""

from pathlib import Path

import numpy as np

from kscm_dask import load_model

MODELS = Path(__file__).parents[1] / "models"


def test_a_model_of_version_1_gives_the_answers_that_it_gave_then():
    rows, columns = np.mgrid[:60, :80]
    image = np.uint8(np.dstack([rows * columns % 256, 3 * columns, (7 * rows + columns) % 256]))
    model = load_model(MODELS / "version-1.kscm")
    assert model.classes_.tolist() == ["city", "coast", "lake"]
    np.testing.assert_allclose(model.predict_proba([image]), [[0.3253, 0.2785, 0.3962]], atol=0.01)
    np.testing.assert_allclose(model.similar([image], 3)[1], [[1.448, 1.4655, 1.6108]], rtol=0.01)
