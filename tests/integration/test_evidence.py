"""What an explanation shows is what the model saw."""

import shutil

import numpy as np
import pytest

from kscm_dask import KSCMClassifier, KSCMError
from tests.runs import SMALL, draw_set


def test_a_training_file_that_changed_or_moved_is_not_shown(tmp_path):
    model = KSCMClassifier(**SMALL).fit(draw_set(tmp_path) / "train")
    explanation = model.explain(tmp_path / "test/city/0.png")
    assert 'class="gone"' not in explanation.to_html()
    assert "unlike the training images, so" not in explanation.to_html()
    changed, moved = (each["path"] for each in explanation.to_dict()["supports"][:2])
    shutil.copy(tmp_path / "test/lake/0.png", changed)
    shutil.move(moved, tmp_path)
    page = explanation.to_html()
    assert (page.count("changed since training"), page.count("moved or deleted")) == (1, 1)

    blank = model.explain(np.zeros((96, 128, 3), np.uint8))
    assert "unlike the training images, so" in blank.to_html()
    with pytest.raises(KSCMError, match=r"heat\.png would hold a web page"):
        blank.save_html(tmp_path / "heat.png")
