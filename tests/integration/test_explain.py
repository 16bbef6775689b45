from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import PIL.Image
import pytest

from kscm_dask import KSCMClassifier, KSCMError
from kscm_dask.diagnostics.attribution import windows_of, without_each
from kscm_dask.divergence.adapting import turns
from kscm_dask.dthmm.inference import EStep
from kscm_dask.images.resize import BLOCK
from kscm_dask.reports.plots import overlay
from tests.naive.attribution import moments_without

HEIGHT, WIDTH, OBJECT = 64, 96, 24
TOP, LEFT = 10, 62  # no turn or flip leaves this place where it is


class Means:
    """A user's cue: the mean colour and spread of each cell of a grid."""

    def __init__(self, name, rows, columns):
        self.name, self.size = name, (columns, rows)

    def __call__(self, image):
        values = np.dstack([image / 255, (image / 255) ** 2]).astype(np.float32)
        return cv2.resize(values, self.size, interpolation=cv2.INTER_AREA)


COARSE, FINE, WHOLE = Means("coarse", 4, 6), Means("fine", 8, 12), Means("whole", 1, 1)
RECIPES = {
    "none": {"symmetry": "none"},
    "mirror": {"symmetry": "mirror"},
    "full": {"symmetry": "full"},
    "landmarks": {"exact_limit": 10, "landmarks": 16},
    "bound": {"divergence": "bound", "em_steps": 3, "cues": ("lbp", "colour"), "coordinates": 0},
    "external": {"cues": ("lbp", COARSE, FINE, WHOLE)},
}


def draw(rng, place=None):
    ground = cv2.resize(rng.normal((90, 140, 80), 18, (16, 24, 3)), (WIDTH, HEIGHT))
    if place is not None:
        checks = np.indices((OBJECT, OBJECT)) // 3
        patch = np.where((checks.sum(axis=0) % 2)[..., None], (230, 40, 40), (250, 240, 230))
        ground[place[0] : place[0] + OBJECT, place[1] : place[1] + OBJECT] = patch
    return np.clip(ground + rng.normal(0, 4, ground.shape), 0, 255).astype(np.uint8)


@cache
def trained(recipe, **more):
    rng = np.random.default_rng(0)
    small = {
        "side": 78,
        "states": 2,
        "gaussians": 4,
        "dimensions": 8,
        "projection": "off",
        "gamma": 0.5,
        "C": 10,
    }
    images = [draw(rng) for _ in range(12)] + [draw(rng, rng.integers(0, (40, 72))) for _ in range(12)]
    return KSCMClassifier(**small | RECIPES[recipe] | more).fit(images, ["empty"] * 12 + ["marked"] * 12)


def planted():
    return draw(np.random.default_rng(1), (TOP, LEFT))


def is_on_the_object(heat):
    row, column = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape * (HEIGHT, WIDTH)
    return max(abs(row - TOP - OBJECT / 2), abs(column - LEFT - OBJECT / 2)) < (OBJECT + BLOCK) / 2


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_map_finds_a_planted_object(recipe):
    found = trained(recipe).explain(planted())
    assert found.label == "marked"
    assert found.heat.shape == (8, 12)
    assert is_on_the_object(found.heat)
    assert found.heat[1:4, 8:11].mean() > 3 * np.abs(found.heat[:, :5]).mean()
    assert sum(found.terms.values()) > 0
    assert is_on_the_object(-trained(recipe).explain(planted(), "empty").heat)


def test_every_cue_has_its_effect():
    terms = trained("bound", preset="paper", cues=("sift", "moments", WHOLE)).explain(planted()).terms
    assert list(terms) == ["sift", "moments", "layout", "whole"]
    terms = trained("external").explain(planted()).terms
    assert {"lbp", "layout", "coarse", "coarse layout", "fine", "whole"} <= set(terms)
    found = trained("external", cues=(WHOLE,)).explain(planted())
    assert found.terms["whole"] > 0.5
    assert found.heat.tolist() == [[0]]


def test_the_explanation_agrees_with_the_prediction():
    model = trained("landmarks")
    found = model.explain(planted())
    assert found.prediction.probabilities == pytest.approx(model.predict_proba([planted()])[0])
    assert found.prediction.novelty == pytest.approx(model.novelty([planted()])[0])
    assert {each["label"] for each in found.to_dict()["supports"]} == {"marked"}
    assert {each["label"] for each in found.to_dict()["opponents"]} == {"empty"}
    assert (np.diff(found.supports.effects) <= 0).all()


@pytest.mark.parametrize(
    "symmetry, folded", [("none", False), ("mirror", False), ("mirror", True), ("full", False)]
)
def test_taking_a_window_out_equals_leaving_its_blocks_out(symmetry, folded):
    encoder = trained("mirror").model_.model.classifier.gallery.space.encoder
    pixels, window = planted(), np.zeros((8, 12), bool)
    reference, window[1:4, 6:10] = encoder.references[0], True
    reference = replace(reference, model=replace(reference.model, folds=reference.group.odd() * folded))
    views = [reference.group.features(turned, {}) for turned in turns(pixels, symmetry)]
    ((seen, _),) = without_each(reference, EStep(reference.model, encoder.temper), views, symmetry, [window])
    expected = moments_without(reference, encoder.temper, pixels, window, symmetry)
    for fast, slow in zip(seen.moments, expected, strict=True):
        states, gaussians, length = fast.shape  # a folded model leaves out the twins
        np.testing.assert_allclose(
            fast, slow.reshape(states, -1, length)[:, :gaussians], rtol=0.02, atol=0.05
        )


@pytest.mark.parametrize("grid", [(1, 2), (2, 2), (2, 512), (7, 7), (33, 250)])
def test_a_bounded_number_of_windows_covers_every_block_and_none_covers_all(grid):
    windows = np.array(windows_of(*grid))
    assert len(windows) <= 400
    assert windows.any(axis=0).all()
    assert not windows.all(axis=(1, 2)).any()


def test_the_overlay_of_a_turned_file_is_upright(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(np.rot90(planted())).save(tmp_path / "turned.png", exif=exif)
    found = trained("mirror").explain(tmp_path / "turned.png")
    picture = overlay(found.pixels, found.heat).astype(int)
    assert picture.shape == (341, 512, 3)
    assert is_on_the_object(picture[..., 2] - picture[..., 0])


def test_what_cannot_be_explained_is_refused_with_the_cause(tmp_path):
    (tmp_path / "empty.png").touch()
    with pytest.raises(KSCMError, match=r"empty\.png: the file is empty"):
        trained("mirror").explain(tmp_path / "empty.png")
    with pytest.raises(KSCMError, match="did you mean marked"):
        trained("mirror").explain(planted(), "market")
    with pytest.raises(KSCMError, match="kernel method"):
        trained("mirror", compact=True).explain(planted())
