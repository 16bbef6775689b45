"""What `evaluate` says of pixels, against a count made from the annotations themselves."""

import numpy as np
import pytest

from kscm_cli.output import say_outline
from kscm_dask import evaluate
from kscm_dask.api.annotate import annotate
from kscm_dask.api.train import train
from kscm_dask.diagnostics.metrics import intersection_over_union

NAMES = ["dark", "light", "absent"]


def test_iou_counts_answers_that_are_never_the_truth():
    iou = intersection_over_union(np.array([[6, 2, 0, 1], [1, 3, 0, 0], [0, 0, 0, 0]]))
    np.testing.assert_allclose(iou, [6 / 10, 3 / 6, np.nan])


def test_one_class_leads_with_the_mean_iou(tmp_path, capsys):
    random = np.random.default_rng(0)
    masks = [np.tile(np.arange(48) > edge, (40, 1)).astype(np.uint8) for edge in (12, 20, 30, 36, 25)]
    images = [(60 + 120 * mask + random.integers(40, size=mask.shape)).astype(np.uint8) for mask in masks]
    train(images[:3], ["a"] * 3, masks=masks[:3], keywords=NAMES, side=64).save(tmp_path / "m.kscm")
    truth = np.array(masks[3:])
    truth[:, :5], truth[:, 5:9] = 255, 1
    said = np.array([each.mask for each in annotate(tmp_path / "m.kscm", images[3:])])[truth != 255]
    wanted = truth[truth != 255]
    iou = [np.sum((said == k) & (wanted == k)) / np.sum((said == k) | (wanted == k)) for k in (0, 1)]

    result = evaluate(images[3:], ["a"] * 2, model=tmp_path / "m.kscm", masks=list(truth))
    summary = result.to_dict()
    assert summary["iou"] == pytest.approx({"dark": iou[0], "light": iou[1]})
    assert summary["mean_iou"] == pytest.approx(np.mean(iou))
    assert summary["area_ratio"]["light"] == pytest.approx(np.sum(said == 1) / np.sum(wanted == 1))
    say_outline(result.outline())
    text, page = capsys.readouterr().out, result.to_html()
    assert "\nMean IoU" in text and "Mean IoU" in page
    assert "Balanced accuracy" not in text + page
    assert page.count('alt="The answer"') == 2
