"""Models and stores of each released format must keep their answers. Never write these files again."""

import json
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from kscm_dask import load_model
from tests.models.freeze import answers

FROZEN = [
    pytest.param(file.parent / name, expected, id=f"{file.parent.name}/{name}")
    for file in sorted(Path(__file__).parents[1].glob("models/format-*/answers.json"))
    for name, expected in json.loads(file.read_text()).items()
]


def assert_holds(found, expected, where=""):
    """Later releases may add fields, and another processor rounds differently."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(found[name], value, f"{where}/{name}")
    elif isinstance(expected, list):
        for place, (each, value) in enumerate(zip(found, expected, strict=True)):
            assert_holds(each, value, f"{where}/{place}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=0.01, abs=0.01), where
    else:
        assert found == expected, where


@pytest.mark.parametrize("model, expected", FROZEN)
def test_a_model_gives_the_answers_that_it_gave_when_written(model, expected):
    assert_holds(answers(model), expected)


def test_a_model_of_format_2_still_ignores_what_a_file_says_of_its_colours(tmp_path):
    folder, linear = Path(__file__).parents[1] / "models", PngImagePlugin.PngInfo()
    linear.add(b"gAMA", (100_000).to_bytes(4))
    Image.open(plain := folder / "pictures/city.png").save(tmp_path / "linear.png", pnginfo=linear)
    first, second = load_model(folder / "format-2/default.kscm").predict_proba(
        [plain, tmp_path / "linear.png"]
    )
    assert second == pytest.approx(first, abs=1e-5)
