"""How training finds the images from which `suggest` chose, and what a model then does with them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from kscm_dask import KSCMClassifier, KSCMError, evaluate, load_model, suggest
from kscm_dask.api.inputs import Places, labelled
from kscm_dask.api.pool import find_pool
from kscm_dask.api.request import Request
from kscm_dask.api.settings_file import read_settings
from kscm_dask.model.model import Model
from kscm_dask.pipeline import pool as stages
from kscm_storage import records
from tests.integration.test_labelling import drawn, fill_in, here, images  # noqa: F401
from tests.model_edits import Parts
from tests.runs import SMALL

pytestmark = pytest.mark.usefixtures("here")


def found(*lists, **options):
    request = Request(options)
    return find_pool(Places(lists), labelled(Places(lists), None, None, request)[0], request)


def test_the_pool_follows_its_suggestions_and_no_other_list():
    suggest("train", 6, **SMALL).save_csv("lists/1.csv")
    fill_in("lists/1.csv")
    header, *rows = Path("lists/1.csv").read_text().splitlines()
    Path("lists/renamed.csv").write_text("\n".join([header, *rows[2:]]))
    for name in ("1.csv", "other.csv"):
        Path("lists", name).write_text("\n".join([header, *rows[:2]]))
    Path("moved").mkdir()
    for folder in ("lists", "train"):
        shutil.move(folder, "moved")
    everything = set(Path("moved/train").resolve().glob("*/*"))
    for name in ("1.csv", "renamed.csv"):
        assert {
            Path(each.source.url).resolve() for each in found(f"moved/lists/{name}").data.images
        } == everything
    assert found("moved/lists/other.csv") is None
    Path("kscm.toml").write_text('pool = "none"')
    assert found("moved/lists/1.csv", **read_settings("kscm.toml")) is None
    assert len(found("moved/lists/1.csv", pool="test").data) == 12

    Path("moved/lists/1.pool.json").write_text("[]")
    with pytest.raises(KSCMError, match=r"1\.pool\.json is no pool file"):
        found("moved/lists/1.csv")


def test_a_model_learns_from_the_pool_and_shows_only_labelled_images(caplog):
    suggest("train", 9, **SMALL).save_csv("1.csv")
    fill_in("1.csv")
    listed = {line.partition(",")[0] for line in Path("1.csv").read_text().splitlines()[1:]}
    gone, *others = (path for path in images("train/*/*")[0] if str(path) not in listed)
    gone.unlink()
    model = KSCMClassifier(**SMALL).fit("1.csv")
    assert "skipping 1 unreadable image" in caplog.text
    model.save("m.kscm")
    (damaged := Parts("m.kscm")).change("machine.own_weights", lambda weights: weights[1:])
    with pytest.raises(KSCMError, match="own_weights has the shape"):
        load_model(damaged.write(Path("damaged.kscm")))
    sent = records.decode(records.encode(model.model_.model).data, Model)  # as a cluster's workers get it
    assert sent.pool.catalogue.names == model.model_.model.pool.catalogue.names
    model, before = load_model("m.kscm"), model.predict_proba(others)
    assert model.predict_proba(others) == pytest.approx(before)
    assert (model.info()["images"], model.info()["pool"]) == (9, {"images": 8, "learned_from": True})
    assert set(model.similar(others[:1], 20)[0][0]) == listed
    assert {each["path"] for each in model.explain(others[0]).to_dict()["supports"]} <= listed
    assert "<img" in evaluate("test", model=model).to_html()
    assert "pool" not in model.add(others, [path.parent.name for path in others]).info()


@pytest.mark.parametrize("settings", [{"compact": True}, {"method": "dthmm"}], ids=str)
def test_other_classifiers_reject_their_rate_of_the_pool_and_claim_no_accuracy(settings, monkeypatch):
    monkeypatch.setattr(stages, "LEAST_MEASURED", 10)
    KSCMClassifier(**SMALL | settings).fit(*images("train/*/[0-2]"), pool="test").save("m.kscm")
    model = load_model("m.kscm")
    novelty = model.predict_table("test")["novelty"]
    assert np.sum((novelty > 0.75) & (novelty < 1)) == pytest.approx(np.sum(novelty < 1) / 4, abs=1)
    assert "cross_validation" not in model.info()


def test_a_large_pool_is_sampled_and_a_blank_in_it_stays_novel(monkeypatch):
    blank = np.full((128, 128, 3), 128, np.uint8)
    model = KSCMClassifier(**SMALL).fit("train", pool=[*images("test/*/0")[0], blank])
    assert (model.info()["pool"]["images"], model.predict_table([blank])["novelty"][0]) == (3, 1)
    monkeypatch.setattr(stages, "POOL_IMAGES", 3)
    sample = found("train", pool="test").bounded(0)
    assert (len(sample.data), sample.share) == (3, 0.25)


def test_a_pool_that_is_gone_stops_training_only_if_it_was_named():
    suggest("test", 6, **SMALL).save_csv("1.csv")
    fill_in("1.csv")
    listed = Path("1.csv").read_text()
    for path in images("test/*/*")[0]:
        if str(path) not in listed:
            path.unlink()
    assert "pool" not in KSCMClassifier(**SMALL).fit("1.csv").info()
    with pytest.raises(KSCMError, match="nowhere: no such file"):
        KSCMClassifier(**SMALL).fit("1.csv", pool="nowhere")
    assert "pool" not in KSCMClassifier(**SMALL, skip_unreadable=True).fit("1.csv", pool="nowhere").info()


def test_test_images_are_left_out_of_the_pool(caplog):
    labelled_ones, tested = images("train/*/[0-2]"), images("test/*/[01]")
    trained = evaluate(*labelled_ones, test=tested, pool="test", **SMALL).model
    assert len(trained.pool) == 6
    assert not set(trained.pool.catalogue.names) & set(map(str, tested[0]))
    folded = evaluate(*images("train/*/[0-3]"), folds=2, pool="train", **SMALL).model
    assert len(folded.pool) == 6
    assert "in its pool" not in caplog.text
    evaluate(*tested, model=KSCMClassifier(**SMALL).fit(*labelled_ones, pool="test"))
    assert "6 test images without their labels, in its pool" in caplog.text
