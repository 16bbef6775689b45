"""Models come back from their files as they were, and those of format 2 keep their answers."""

import dataclasses
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones import Backbone
from kscm_dask.model import gallery as galleries
from kscm_dask.model.classifiers import SearchIndex
from kscm_dask.model.conversion import to_schema
from kscm_dask.model.file import load_model, save_model
from tests.model_edits import ANSWERS, VARIANTS, Parts, pictures

DEFAULT = str(VARIANTS["default.kscm"])


def contents(value):
    """List every type and value in a record, and require arrays that the kernels can take."""
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous and value.flags.writeable and value.flags.aligned
        return value.dtype, value.shape, value.tobytes()
    if dataclasses.is_dataclass(value):
        return type(value), [contents(getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, msgspec.Struct):
        return type(value), contents(msgspec.structs.astuple(value))
    return type(value), [contents(each) for each in value] if isinstance(value, tuple) else value


def saved_and_loaded(model, folder):
    save_model(model, path := str(folder / "m.kscm"))
    return load_model(path)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_file_of_format_2_gives_its_answers(name):
    model, expected = load_model(str(VARIANTS[name])), ANSWERS[name]
    images = pictures(model.framing)
    assert len(model.catalogue.names) == expected["info"]["images"]
    assert not model.catalogue.copy_hashes.any()
    if model.classes:
        answers = model.classifier.predict(images)
        for at, row in enumerate(expected["predict"]["predictions"]):
            assert model.classes[answers.probabilities[at].argmax()] == row["label"]
            assert answers.probabilities[at].max() == pytest.approx(row["probability"], abs=0.01)
            if len(model.classes) > 1:
                assert answers.novelty[at] == pytest.approx(row["novelty"], abs=0.01)
    if gallery := model.classifier.stored():
        nearest = gallery.nearest(gallery.sign(images)[0], 3)
        for found, row in zip(nearest, expected["similar"]["results"], strict=True):
            divergences = [each["divergence"] for each in row["neighbours"]]
            assert found.divergences == pytest.approx(divergences, rel=0.01, abs=0.01)


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_comes_back_exactly(name, tmp_path):
    model = load_model(str(VARIANTS[name]))
    assert contents(saved_and_loaded(model, tmp_path)) == contents(model)


def test_the_fields_of_format_3_come_back(tmp_path):
    model = load_model(DEFAULT)
    catalogue = replace(
        model.catalogue,
        names=("not UTF-8 \udcff.png", *model.catalogue.names[1:]),
        copy_hashes=np.random.default_rng(0).integers(
            256, size=model.catalogue.copy_hashes.shape, dtype=np.uint8
        ),
        group_columns=("patient_id",),
    )
    model = replace(
        model,
        settings=replace(model.settings, priors={"city": 9.0, "coast": 1.0, "lake": 0.5}),
        catalogue=catalogue,
        backbone=Backbone("net", "0" * 64, (1.0, 2.0, 3.0), (4.0, 5.0, 6.0), 224, ("patches",)),
    )
    assert contents(saved_and_loaded(model, tmp_path)) == contents(model)


def test_the_documented_fields_keep_their_names(tmp_path):
    model = load_model(DEFAULT)
    save_model(model, str(tmp_path / "m.kscm"))
    parts, svm = Parts(tmp_path / "m.kscm"), model.classifier.svm
    assert parts.attributes["version"] == 3
    assert parts.model["classes"] == ["city", "coast", "lake"]
    assert parts.model["machine"]["width"] == svm.width
    for name in ("coefficients", "intercepts"):
        np.testing.assert_array_equal(parts.array(parts.model["machine"][name]), getattr(svm, name))


def test_fields_that_an_earlier_file_lacks_take_their_defaults(tmp_path):
    parts = Parts(DEFAULT)
    parts.model["backbone"] = {"name": "net", "weights": "0" * 64}
    model = load_model(parts.write(tmp_path / "m.kscm"))
    assert model.backbone == Backbone("net", "0" * 64, at_working_size=True)
    assert model.describe()["settings"]["priors"] == "equal"


def test_strips_are_saved_without_a_copy_and_in_their_order(tmp_path, monkeypatch):
    monkeypatch.setattr(galleries, "STRIP", 8)
    model = load_model(str(VARIANTS["store.zarr"]))
    gallery = model.classifier.stored()
    first, second, last = gallery.strips
    assert np.shares_memory(to_schema(model).gallery.signatures.vectors.values, last.vectors.values)
    model = replace(model, classifier=SearchIndex(replace(gallery, strips=(second, first, last))))
    assert contents(saved_and_loaded(model, tmp_path)) == contents(model)


def test_a_model_that_could_not_be_loaded_is_not_written(tmp_path):
    model = load_model(DEFAULT)
    model.classifier.svm.intercepts[0] = np.nan
    with pytest.raises(KSCMError, match=r"cannot write .*m\.kscm.*not finite.*machine\.intercepts"):
        save_model(model, str(tmp_path / "m.kscm"))
    assert not list(tmp_path.iterdir())
