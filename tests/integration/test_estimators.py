import subprocess
import sys

import cv2
import numpy as np
import PIL.Image
import pytest
import zarr
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score

from kscm_dask import KSCMClassifier, KSCMError, MultiScaleSHMM, connect, load_model, pairwise_divergence
from kscm_dask.config import SETTINGS
from kscm_dask.features import degrade
from kscm_dask.images import scenes
from kscm_dask.pipeline import pairwise
from tests.runs import SMALL


def drawn(count, seed, classes=("city", "coast", "lake")):
    rng = np.random.default_rng(seed)
    labels = [scene for _ in range(count) for scene in classes]
    return [scenes.draw(scene, rng)[0] for scene in labels], labels


TRAIN, LABELS = drawn(8, 0)
TEST, TRUTH = drawn(6, 1)


@pytest.fixture(scope="module")
def fitted():
    return KSCMClassifier().fit(TRAIN, LABELS)


@pytest.mark.parametrize(
    "estimator",
    [
        KSCMClassifier(side=96),
        KSCMClassifier(side=96, preset="paper"),
        KSCMClassifier(side=96, loss="hinge", symmetry="full", em_steps=2),
        KSCMClassifier(side=96, divergence="bound", states=2, gaussians=2),
        KSCMClassifier(side=96, exact_limit=10, landmarks=12),
        KSCMClassifier(side=96, compact=True),
        KSCMClassifier(side=96, method="dthmm"),
        MultiScaleSHMM(),
        MultiScaleSHMM(block_sizes=[40], kernel_votes=True, table_share=0.4),
    ],
    ids=repr,
)
def test_every_method_learns_and_its_file_predicts_the_same(estimator, tmp_path):
    estimator.fit(TRAIN, LABELS).save(tmp_path / "model.kscm")
    probabilities, loaded = estimator.predict_proba(TEST), load_model(tmp_path / "model.kscm")
    assert np.mean(estimator.classes_[probabilities.argmax(axis=1)] == TRUTH) > 0.8
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(loaded.predict_proba(TEST), probabilities, atol=1e-6)
    assert type(loaded) is type(estimator)
    assert loaded.predict(TEST[:2]).tolist() == estimator.classes_[probabilities[:2].argmax(axis=1)].tolist()


def test_it_works_in_the_model_selection_of_scikit_learn(tmp_path):
    estimator = KSCMClassifier(**SMALL, work=tmp_path)
    assert clone(estimator).get_params() == estimator.get_params()
    assert cross_val_score(estimator, TRAIN, LABELS, cv=2).min() > 0.8
    search = GridSearchCV(estimator, {"C": np.array([1.0, 30.0])}, cv=2, scoring="neg_log_loss").fit(
        TRAIN, LABELS
    )
    assert search.best_estimator_.info()["fitted"]["C"] == search.best_params_["C"]
    with pytest.raises(NotFittedError):
        estimator.predict(TEST)


def test_labels_keep_their_type_and_order(tmp_path):
    numbers = {"city": 10, "coast": 2, "lake": -1}
    KSCMClassifier(**SMALL).fit(np.stack(TRAIN), [numbers[label] for label in LABELS]).save(tmp_path / "m")
    loaded = load_model(tmp_path / "m")
    assert loaded.classes_.tolist() == [-1, 2, 10]
    assert loaded.predict(TRAIN[:3]).tolist() == [10, 2, -1]
    assert loaded.predict_proba(TRAIN[:3]).argmax(axis=1).tolist() == [2, 1, 0]


def test_the_model_is_the_same_from_files_in_any_order_and_on_any_workers(fitted, tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(len(TRAIN))]
    for path, image in zip(paths, TRAIN, strict=True):
        cv2.imwrite(str(path), image[..., ::-1])
    with connect(workers=3):
        again = KSCMClassifier().fit(paths[::-1], LABELS[::-1]).predict_proba(TEST)
    np.testing.assert_allclose(again, fitted.predict_proba(TEST), atol=1e-5)


def test_an_image_gets_the_same_row_alone_or_among_others(fitted):
    together = fitted.predict_proba(TEST[::-1] * 4)[: len(TEST)][::-1]
    np.testing.assert_allclose(
        np.vstack([fitted.predict_proba([image]) for image in TEST]), together, atol=1e-4
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_divergences_do_not_depend_on_tiles_or_order_and_vanish_only_for_copies(preset, monkeypatch):
    images = [*TRAIN, TRAIN[0].copy()]
    whole = pairwise_divergence(images, preset=preset, side=64)
    np.testing.assert_array_equal(whole, whole.T)
    assert np.argwhere(np.triu(whole == 0, 1)).tolist() == [[0, len(TRAIN)]]
    assert not whole.diagonal().any()
    monkeypatch.setattr(pairwise, "LARGEST_TILE", 7)
    np.testing.assert_allclose(
        pairwise_divergence(images[::-1], preset=preset, side=64)[::-1, ::-1], whole, rtol=1e-4
    )
    np.testing.assert_allclose(
        pairwise_divergence(images[:9], images, preset=preset, side=64), whole[:9], rtol=1e-4
    )


def test_twelve_bit_images_give_the_model_of_their_eight_bit_twins(fitted):
    def deep(images):
        return [np.rint(image * (4095 / 255)).astype(np.uint16) for image in images]

    found = KSCMClassifier().fit(deep(TRAIN), LABELS).predict_proba(deep(TEST))
    np.testing.assert_allclose(found, fitted.predict_proba(TEST), atol=1e-4)


def test_odd_sizes_and_flat_images_give_finite_answers(fitted):
    half = TEST[0].copy()
    half[:48] = 255
    odd = [
        np.zeros((1, 1), np.uint8),
        np.full((8, 8, 3), 255, np.uint8),
        cv2.resize(TEST[0], (400, 16)),
        half,
    ]
    assert np.isfinite(fitted.predict_proba(odd)).all()
    for estimator in (
        KSCMClassifier(),
        KSCMClassifier(preset="paper"),
        MultiScaleSHMM(),
        KSCMClassifier(method="dthmm"),
    ):
        flat = [np.full((8, 8), level, np.uint8) for level in (0, 1, 2, 253, 254, 255)]
        assert estimator.fit(flat, [0, 0, 0, 1, 1, 1]).predict(flat[::5]).tolist() == [0, 1]
        assert np.isfinite(estimator.predict_proba(odd)).all()


def test_accuracy_holds_on_worse_pictures(fitted):
    for harm in (
        lambda p: degrade.dim(p, 0.6),
        lambda p: degrade.blur(p, 1),
        lambda p: degrade.shrink(p, 0.5),
    ):
        assert fitted.score([harm(image) for image in TEST], TRUTH) > 0.8


def test_the_mirror_goes_where_left_and_right_are_the_classes(fitted):
    def facing(images):
        marked = [cv2.line(image.copy(), (20, 20), (100, 80), (0, 0, 0), 6) for image in images]
        return [image[:, ::-1] if row % 2 else image for row, image in enumerate(marked)], np.arange(
            len(images)
        ) % 2

    estimator = KSCMClassifier(side=96).fit(*facing(TRAIN))
    assert (estimator.info()["fitted"]["symmetry"], fitted.info()["fitted"]["symmetry"]) == ("none", "mirror")
    assert estimator.score(*facing(TEST)) > 0.9


@pytest.mark.parametrize("harm", [lambda p: degrade.blur(p, 1), lambda p: degrade.dim(p, 0.45)])
def test_image_quality_is_learned_where_it_is_the_label(harm):
    def labelled(images):
        return [harm(image) if row % 2 else image for row, image in enumerate(images)], np.arange(
            len(images)
        ) % 2

    assert KSCMClassifier(side=96).fit(*labelled(drawn(20, 2)[0])).score(*labelled(TEST)) > 0.85


def test_full_symmetry_makes_turned_images_alike():
    square = [np.ascontiguousarray(image[:, :96]) for image in TRAIN]
    matrix = pairwise_divergence([*square, np.rot90(square[0]), square[0][::-1]], symmetry="full", side=96)
    assert matrix[0, -2:].max() < 0.01 * np.median(matrix)


def test_adding_equals_a_rebuild_with_the_same_reference_and_settings(tmp_path):
    more, more_labels = drawn(3, 3, ("forest", "city"))
    fixed = {"side": 64, "symmetry": "mirror", "projection": "off", "gamma": 0.5, "C": 100}
    fixed["weights"] = dict.fromkeys(("opponent", "sift64", "lbp", "lbp3", "colour", "layout", "joint"), 1.0)
    KSCMClassifier(**fixed).fit(TRAIN, LABELS).save(tmp_path / "m")
    added = load_model(tmp_path / "m").add(more, more_labels)
    rebuilt = KSCMClassifier(**fixed).fit(TRAIN + more, LABELS + more_labels, reference=TRAIN)
    assert added.classes_.tolist() == ["city", "coast", "forest", "lake"]
    np.testing.assert_allclose(added.predict_proba(TEST), rebuilt.predict_proba(TEST), atol=1e-4)
    np.testing.assert_allclose(added.novelty(TEST), rebuilt.novelty(TEST), atol=1e-3)
    assert added.add(TRAIN[:1], ["lake"]).info()["classes"] == {
        "city": 10,
        "coast": 8,
        "forest": 3,
        "lake": 9,
    }


def test_a_compact_model_agrees_with_the_full_one_and_cannot_search(fitted):
    compact = KSCMClassifier(compact=True).fit(TRAIN, LABELS)
    np.testing.assert_allclose(compact.predict_proba(TEST), fitted.predict_proba(TEST), atol=0.1)
    with pytest.raises(KSCMError, match="without `compact`"):
        compact.similar(TEST)


def test_a_model_file_records_every_setting(fitted, tmp_path):
    fitted.save(tmp_path / "m")
    assert set(
        zarr.open_group(zarr.storage.ZipStore(tmp_path / "m"), mode="r").attrs["model"]["settings"]
    ) == set(SETTINGS)


def test_pillow_images_are_read_as_their_files_are(fitted, tmp_path):
    (exif := PIL.Image.Exif())[274] = 6
    PIL.Image.fromarray(TEST[0]).rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    found = fitted.predict_proba([TEST[0], tmp_path / "turned.png", PIL.Image.open(tmp_path / "turned.png")])
    np.testing.assert_allclose(found, found[[0, 0, 0]], atol=1e-5)


def test_a_class_that_cannot_be_learned_is_named(caplog):
    estimator = KSCMClassifier(**SMALL, symmetry="mirror").fit(TRAIN, [len(label) for label in LABELS])
    assert "by chance" not in caplog.text
    estimator.add(TEST[:7], [7.0] * 3 + [4.0, 5.0, 4.0, 4.0])  # one picture of each scene
    assert "by chance: 7" in caplog.text
    assert estimator.classes_.tolist() == [4, 5, 7]


def test_similar_finds_the_image_itself_first(fitted):
    names, divergences = fitted.similar(TRAIN[4:6], k=3)
    assert names[:, 0].tolist() == ["X[4]", "X[5]"]
    assert (divergences[:, 0] == 0).all()
    assert (np.diff(divergences) > 0).all()


class Hue:
    name = "hue"

    def __call__(self, image):
        return cv2.resize(image, (6, 6), interpolation=cv2.INTER_AREA) / 255


class Mean:
    name = "mean"

    def __call__(self, image):
        return image.mean(axis=(0, 1), keepdims=True)


def test_a_users_cues_get_models_of_their_own_and_must_be_passed_again(tmp_path):
    estimator = KSCMClassifier(cues=["lbp", Hue(), Mean()], side=64).fit(TRAIN, LABELS)
    titles = ["lbp", "layout", "joint", "hue", "hue layout", "hue joint", "mean"]
    assert list(estimator.info()["fitted"]["weights"]) == titles
    estimator.save(tmp_path / "m")
    with pytest.raises(KSCMError, match="'hue'"):
        load_model(tmp_path / "m")
    np.testing.assert_allclose(
        load_model(tmp_path / "m", cues=[Mean(), Hue()]).predict_proba(TEST), estimator.predict_proba(TEST)
    )
    assert KSCMClassifier(cues=[Hue()]).fit(TRAIN, LABELS).score(TEST, TRUTH) > 0.8


@pytest.mark.parametrize(
    "X, y, groups, message",
    [
        (TRAIN[:3], ["a"] * 3, None, "only one class, 'a'"),
        (TRAIN[:2], ["a", "b"], None, "only one image or group; some class needs at least 2"),
        (TRAIN[:4], list("aabb"), [1, 1, 3, 3], "only one image or group"),
        (TRAIN[:3], ["a", "b"], None, "3 images but 2 labels"),
        (TRAIN[:2], ["a", None], None, "none missing"),
        (TRAIN[:2], ["a", float("nan")], None, "none missing"),
        (TRAIN[:2], [1.0, float("inf")], None, "infinity"),
        ([None, None], ["a", "b"], None, r"X\[0\] is a NoneType"),
        (np.zeros((4, 100)), list("aabb"), None, "no flattening"),
        (["nowhere.png", *TRAIN[:3]], list("aabb"), None, "nowhere.png: no such file"),
    ],
)
def test_bad_input_is_refused_with_the_cause(X, y, groups, message):
    with pytest.raises(KSCMError, match=message):
        KSCMClassifier().fit(X, y, groups)


def test_a_script_needs_no_main_guard(demo, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, kscm_dask, psutil\n"
        "model = kscm_dask.KSCMClassifier(side=32).fit(sys.argv[1])\n"
        "print(len(model.predict(sys.argv[1])), psutil.Process().children())\n"
    )
    assert subprocess.check_output([sys.executable, script, demo / "test"], text=True) == "60 []\n"
