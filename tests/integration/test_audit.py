import json

import cv2
import numpy as np
import pytest

from kscm_dask import audit
from kscm_dask.config import RunOptions, make_settings
from kscm_dask.diagnostics.copy_hash import copy_hash, find_copies
from kscm_dask.features.degrade import compress, shrink
from kscm_dask.images import scenes
from kscm_dask.learn.splits import sharing
from kscm_dask.pipeline.check import readable
from kscm_dask.pipeline.dataset import Dataset
from kscm_dask.pipeline.duplicates import find_copy_sets
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.runtime.session import session
from kscm_storage.sources import Source
from tests.copy_sets import LOOK_ALIKES, texture

SMALL = {
    "side": 80,
    "states": 2,
    "gaussians": 4,
    "dimensions": 12,
    "projection": "off",
    "gamma": 0.5,
    "C": 10,
}


def image(name, label, content, group=None):
    return ImageRef(Source("", name, name, label, group), content)


def drawn(names, count, rng):
    return [image(f"{name}{i}", name, scenes.draw(name, rng)[0]) for name in names for i in range(count)]


def with_labels(images):
    return images, [each.source.label for each in images], [each.source.group for each in images]


def run(images, test=None, **settings):
    return audit(*with_labels(images), test=test and with_labels(test), **SMALL | settings)


def names(found):
    return [{each["path"].removeprefix("test ") for each in one["images"]} for one in found]


def pairs_among(pictures):
    """List the rows of each set of copies, and then whether they are exact."""
    settings, images = make_settings({}), [image("", None, np.ascontiguousarray(each)) for each in pictures]
    with session(RunOptions()) as runtime:
        data = readable(runtime, Dataset(images), settings, False)
        sets = sharing(find_copy_sets(runtime, data, data.framing(settings)).tolist())
    return {(*rows, len({data.images[row].pixel_hash for row in rows}) == 1) for rows in sets}


@pytest.mark.parametrize("settings", [{}, {"exact_limit": 10, "landmarks": 40}], ids=["exact", "landmarks"])
def test_every_planted_fault_is_found_and_nothing_else(settings):
    rng = np.random.default_rng(1)  # a draw in which no true label lies close to the limit of suspicion
    train = drawn(["city", "coast", "forest"], 16, rng)
    test = [
        image("leaked", "city", compress(shrink(train[0].content, 0.7), 60)),
        image("twin", "coast", train[17].content),
        image("ours", "coast", scenes.draw("coast", rng)[0], "beach"),
    ]
    train += [
        image("theirs", "coast", scenes.draw("coast", rng)[0], "beach"),
        image("flipped", "forest", scenes.draw("city", rng)[0]),
        image("two labels", "coast", train[1].content),
        image("black", "forest", np.zeros((96, 128), np.uint8)),
        image("broken", "city", b""),
    ]
    found = json.loads(json.dumps(run(train, test, **settings).to_dict()))
    assert found["unreadable"] == [{"path": "broken", "error": "the file is empty"}]
    assert names(found["duplicates"]) == [{"city0", "leaked"}, {"city1", "two labels"}, {"coast1", "twin"}]
    assert [each["exact"] for each in found["duplicates"]] == [False, True, True]
    assert names(found["conflicts"]) == [{"city1", "two labels"}]
    assert names(found["leaks"]) == [{"city0", "leaked"}, {"coast1", "twin"}, {"ours", "theirs"}]
    assert found["leaks"][2]["shares"] == "the group beach"
    suggested = {each["path"]: each["suggested"] for each in found["suspect_labels"]}
    assert suggested["flipped"] == "city"
    most_suspect = {each["path"] for each in found["label_ranking"][:3]}
    assert {*suggested, "flipped", "two labels"} <= most_suspect
    assert {*suggested} <= {"flipped", "two labels", "black"}
    assert len(found["label_ranking"]) == found["images"] == 55
    assert ("black", "blank") in [(each["path"], each["reason"]) for each in found["outliers"]]


def test_one_class_is_still_searched_for_outliers():
    rng = np.random.default_rng(1)
    stripes = np.where(np.indices((96, 128)).sum(axis=0) % 32 < 16, 250, 5).astype(np.uint8)
    found = run([*drawn(["coast"], 24, rng), image("stripes", "coast", stripes)]).to_dict()
    assert found["outliers"][0]["path"] == "stripes"
    assert found["label_ranking"] == []
    assert "Labels were not checked" in found["notes"][0]


def test_a_class_of_one_is_named_and_the_others_are_checked():
    rng = np.random.default_rng(2)
    found = run(drawn(["lake"], 1, rng) + drawn(["city", "mountain"], 6, rng)).to_dict()
    assert "'lake'" in found["notes"][0]
    assert {(each["label"], each["suggested"]) for each in found["label_ranking"]} == {
        ("city", "mountain"),
        ("mountain", "city"),
    }


@pytest.mark.parametrize("readable_images", [0, 1])
def test_a_set_with_next_to_nothing_still_gets_its_page(readable_images, tmp_path):
    found = run([image("<b>", "a", b"text"), *drawn(["city"], readable_images, np.random.default_rng(0))])
    found.save_html(tmp_path / "page.html")
    assert found.to_dict()["images"] == readable_images
    assert "<td>&lt;b&gt;<td>" in (tmp_path / "page.html").read_text("utf-8")


def test_changed_copies_are_paired_with_their_originals_alone():
    originals = [each.content for each in drawn(scenes.SCENES, 14, np.random.default_rng(3))]
    changes = [
        lambda p: shrink(p, 0.5),
        lambda p: compress(p, 40),
        lambda p: p[5:, 6:],
        lambda p: p[:, :-6],
        lambda p: p[5:-5, 6:-6],
        lambda p: cv2.cvtColor(p, cv2.COLOR_RGB2GRAY) // 2,
    ]
    changed = [changes[i % 6](originals[3 * i]) for i in range(24)]
    assert pairs_among(originals + changed) == {(3 * i, 70 + i, False) for i in range(24)}


def test_pictures_that_share_only_a_frame_or_a_flat_colour_are_no_copies():
    rng = np.random.default_rng(4)
    calm = [np.rint(rng.normal(60, 1, (64, 64))).astype(np.uint8) for _ in range(20)]
    framed = [np.pad(each[4:-4, 4:-4] + 100, 4) for each in reversed(calm)]
    flat = [np.full((64, 64), level, np.uint8) for level in (0, 60, 255)]
    assert pairs_among([np.rot90(each) for each in framed] + flat) == set()
    assert pairs_among([*calm, calm[2][3:, 3:], calm[5]]) == {(2, 20, False), (5, 21, True)}


def test_the_shots_of_a_fixed_camera_are_no_copies_unless_they_are_equal():
    shots = LOOK_ALIKES["board, shaken, JPEG"](8)
    assert pairs_among([*shots, shots[0]]) == {(0, 8, True)}


def test_several_slight_crops_of_one_size_are_copies_though_they_look_like_shots():
    picture = texture(np.random.default_rng(0))
    corners = (0, 0), (3, 0), (0, 4), (2, 2)
    crops = [cv2.resize(picture[y : y + 125, x : x + 156], (160, 128)) for y, x in corners]
    assert find_copies(np.array([copy_hash(each) for each in (picture, *crops)])).among_look_alikes.any()
    assert pairs_among([picture, *crops]) == {(0, 1, 2, 3, 4, False)}
