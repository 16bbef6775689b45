"""An edited model file is refused by name, or changes nothing that could crash."""

import re
from dataclasses import replace

import numpy as np
import pytest

from kscm_dask.errors import KSCMError
from kscm_dask.images.decode import Reading
from kscm_dask.model.file import load_model, save_model
from tests.model_edits import VARIANTS, Parts, edit_at_random, outputs, paths, pictures

EDITS = 20  # for each variant and format
CHAIN = "gallery.space.encoder.chains.0"


def in_format(name, version, folder):
    if version == 2:
        return VARIANTS[name]
    save_model(load_model(str(VARIANTS[name])), str(folder / "sound.kscm"))
    return folder / "sound.kscm"


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", VARIANTS)
def test_a_random_edit_is_refused_or_leaves_the_answers_finite(name, version, tmp_path):
    sound, refused = in_format(name, version, tmp_path), 0
    for seed in range(EDITS):
        parts = Parts(sound)
        edit = edit_at_random(parts, np.random.default_rng([seed, version, *name.encode()]))
        try:
            model = load_model(parts.write(tmp_path / "edited.kscm"))
        except KSCMError as error:
            assert "edited.kscm is damaged" in str(error), edit
            refused += 1
        else:
            framing = replace(model.framing, reading=Reading())  # an edited limit may refuse the picture
            assert all(np.isfinite(each).all() for each in outputs(model, pictures(framing)[:1])), edit
    assert refused >= EDITS / 3


@pytest.mark.parametrize("name", ["kernel-votes.kscm", "compact.kscm", "dthmm.kscm", "one-class.kscm"])
def test_every_array_is_refused_when_cut_short(name, tmp_path):
    sound = Parts(VARIANTS[name])
    for path in (path for path, is_array in paths(sound.model) if is_array and ".1." not in path):
        holder, key = sound.place(path)
        whole = holder[key]
        if whole["shape"][0] and not path.endswith("doubts"):  # of which any number will do
            sound.change(path, lambda array: array[:-1])
            with pytest.raises(KSCMError, match=r"m\.kscm is damaged"):
                load_model(sound.write(tmp_path / "m.kscm"))
            holder[key] = whole


@pytest.mark.parametrize(
    "name, path, change, message",
    [
        ("default", "machine.coefficients", lambda a: a[:, 1:], "machine.coefficients has the shape (3, 21)"),
        ("default", "machine.intercepts", lambda a: a * np.nan, "absurdly large - at machine.intercepts"),
        ("default", "machine.width", lambda _: np.nan, "machine.width"),
        ("default", "machine.novelty.doubts", lambda a: a[::-1], "machine.novelty.doubts is not sorted"),
        ("default", "machine", lambda _: None, "need ['gallery', 'machine']"),
        ("default", "classes", lambda _: ["a", "b", "a"], "lists a class twice"),
        ("default", "label_type", lambda _: "int", "'city', which is no int"),
        ("default", "catalogue.labels", lambda a: a + 1, "catalogue.labels has values outside 0 to 2"),
        ("default", "catalogue.urls", lambda urls: urls[1:], "catalogue has 21 urls, not 22"),
        ("default", "framing.side", lambda _: 10**6, "framing.side"),
        ("default", "framing.reading.ranges", lambda _: [["float", 1, 1]], "framing.reading has a range"),
        ("default", "settings.states", lambda _: -1, "states cannot be -1"),
        ("default", "settings", lambda s: s | {"sied": 3}, "unknown setting 'sied'"),
        ("default", "settings", lambda s: s | {"priors": {"city": 1}}, "priors for other classes"),
        ("default", "gallery.space.encoder.em_steps", lambda _: 10**9, "gallery.space.encoder.em_steps"),
        ("default", "gallery.signatures.own", lambda a: a.astype("f8"), "float64, not float32"),
        ("default", "gallery.signatures.vectors.edges.1", lambda n: n + 1, "vectors has the edges"),
        ("default", f"{CHAIN}.lens.cues", lambda cues: cues[::-1], "other built-in cues"),
        ("default", f"{CHAIN}.lens.reductions.0.basis", lambda a: a[:, 1:], "basis has the shape (4, 95)"),
        ("default", f"{CHAIN}.model.mixtures.1.variances", lambda a: -a, "mixtures[1].variances has values"),
        ("default", f"{CHAIN}.model.layout.vertical", lambda a: a / 2, "do not sum to 1"),
        ("default", f"{CHAIN}.joint", lambda _: None, "chains[0] lacks its joint term"),
        ("compact", "compact.encoder.chains.0.lens.reductions.0.offset", lambda a: a * 1e4, "too large"),
        ("landmarks", "gallery.rows", lambda a: a + 22, "gallery.rows has values outside 0 to 21"),
        ("paper", "gallery.signatures.bound", lambda _: False, "different divergences"),
        ("shmm", "settings.block_sizes", lambda _: [32, 64], "spatial has [3] models"),
        ("keywords", "keywords.names", lambda names: names[1:], "annotator.keywords has values outside"),
    ],
)
def test_the_error_names_the_part(name, path, change, message, tmp_path):
    parts = Parts(VARIANTS[f"{name}.kscm"])
    parts.change(path, change)
    with pytest.raises(KSCMError, match=rf"m\.kscm is damaged: .*{re.escape(message)}"):
        load_model(parts.write(tmp_path / "m.kscm"))


@pytest.mark.parametrize("name", ["default.kscm", "one-class.kscm"])
def test_a_file_cannot_shed_its_digest_by_claiming_format_2(name, tmp_path):
    parts = Parts(in_format(name, 3, tmp_path))
    parts.attributes["version"] = 2
    del parts.attributes["digest"]
    with pytest.raises(KSCMError, match="says format 2"):
        load_model(parts.write(tmp_path / "m.kscm"))
