"""The layout of a confusion matrix."""

import numpy as np
import pytest

from kscm_dask.reports.matrix import NAME, WEAKEST, WHOLE, rows_and_columns, short_names


def test_a_small_matrix_is_whole_but_for_the_rows_of_untested_classes():
    assert rows_and_columns(np.diag([3, 0, 1])) == ([0, 2], [0, 1, 2])


def test_a_weak_class_has_a_row_though_its_errors_are_few_and_scattered():
    confusion = 100 * np.eye(200, dtype=int) + 9 * np.eye(200, k=1, dtype=int)
    confusion[150] = 0
    confusion[150, [120, 180]] = 1
    rows, columns = rows_and_columns(confusion)
    assert (len(rows), columns[:WEAKEST]) == (WEAKEST, rows)
    assert 150 in rows and {120, 180} < set(columns) and len(columns) <= WHOLE


@pytest.mark.parametrize(
    "names",
    [
        [f"adenocarcinoma of the lung, grade {grade}" for grade in (1, 2, 10)],
        [f"{'a long start ' * 3}{middle}{' and a long end' * 3}" for middle in "xyz"],
        ["a name that is the start of another", "a name that is the start of another one", "short"],
    ],
)
def test_long_names_with_a_shared_start_become_short_and_stay_apart(names):
    short = short_names(names)
    assert len(set(short)) == len(names)
    assert max(map(len, short)) <= NAME


def test_names_that_no_short_form_tells_apart_stay_whole():
    names = [f"specimen {site} of the second cohort, slide {slide}" for site in "AB" for slide in "12"]
    assert short_names(names) == names
