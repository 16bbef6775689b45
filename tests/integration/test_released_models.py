"""Models and stores of each released format must keep their answers. Never write these files again."""

import json
from pathlib import Path

import pytest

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
