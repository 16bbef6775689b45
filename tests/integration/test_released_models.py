"""A model of each released format must keep its answers. Never write these files again."""

from pathlib import Path

import numpy as np
import pytest

from kscm_dask import load_model

MODELS = Path(__file__).parents[1] / "models"


@pytest.mark.parametrize(
    "version, probabilities, divergences, novelty",
    [
        (1, [0.3253, 0.2785, 0.3962], [1.448, 1.4655, 1.6108], 0.8914),
        (2, [0.0951, 0.2889, 0.616], [1.8181, 1.9946, 2.029], 0.9467),
    ],
)
def test_a_model_gives_the_answers_that_it_gave_when_written(version, probabilities, divergences, novelty):
    rows, columns = np.mgrid[:60, :80]
    image = np.uint8(np.dstack([rows * columns % 256, 3 * columns, (7 * rows + columns) % 256]))
    model = load_model(MODELS / f"version-{version}.kscm")
    assert model.classes_.tolist() == ["city", "coast", "lake"]
    np.testing.assert_allclose(model.predict_proba([image]), [probabilities], atol=0.01)
    np.testing.assert_allclose(model.similar([image], 3)[1], [divergences], rtol=0.01)
    np.testing.assert_allclose(model.novelty([image]), novelty, atol=0.01)
