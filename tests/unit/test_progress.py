"""The lines of progress, on a clock that the test moves."""

import sys

import pytest

from kscm_cli import progress
from kscm_cli.output import StatusLine, note
from kscm_dask.runtime.runtime import Load
from kscm_dask.text import counted

TRAINING = [
    ("check-images", Load(4, 1200)),
    ("fit-pca", Load(2, 100)),
    ("fit-reference", Load(2)),
    ("fit-reference", Load(2)),
    ("adapt-images", Load(4, 1200)),
    ("kernel-tiles", Load(3)),
]


@pytest.fixture
def lines(monkeypatch, capsys):
    """Run stages whose tasks each take some seconds, and return the lines that were printed."""
    clock = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: clock[0])

    def run(stages, seconds=1, terminal=False, verbose=False, meanwhile=lambda: None):
        monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
        with progress.progress_lines(verbose) as start:
            for stage, load in stages:
                done = start(stage, load)
                for _ in range(load.tasks):
                    clock[0] += seconds
                    meanwhile()
                    done()
        printed = capsys.readouterr().err.replace(StatusLine.ERASE, "<erase>\n")
        return [" ".join(line.split()) for line in printed.splitlines()]

    return run


def test_a_log_gets_a_line_for_each_phase(lines):
    assert lines(TRAINING) == [
        "Checking images 1,200 images in 4.0 s",
        "Studying a sample 6.0 s",
        "Describing images 1,200 images in 4.0 s",
        "Comparing images 3.0 s",
    ]


def test_verbose_names_every_stage(lines):
    assert lines(TRAINING[1:4], verbose=True) == [
        "fit-pca 2 tasks in 2.0 s",
        "fit-reference 4 tasks in 4.0 s",
    ]


def test_a_long_phase_tells_the_time_left(lines):
    assert lines(TRAINING[:1], seconds=60)[0] == "Checking images [### ] 300 of 1,200 images, 3 min left"


def test_a_stream_has_no_time_left_until_its_last_window(lines):
    found = lines([("predict-images", Load(2, 100, True)), ("predict-images", Load(2, 40))], seconds=40)
    assert found[0] == "Classifying images 50 images so far"
    assert found[-2].endswith("120 of 140 images, 40 s left")
    assert found[-1] == "Classifying images 140 images in 3 min"


def test_a_warning_takes_the_place_of_a_terminals_live_line(lines):
    found = lines([("adapt-images", Load(2, 10))], terminal=True, meanwhile=lambda: note("warning"))
    assert found[3:6] == [
        "<erase>",
        "Describing images [####### ] 5 of 10 images, 1.0 s left<erase>",
        "warning",
    ]


def test_nouns_agree_with_their_numbers():
    found = [counted(*each) for each in [(1, "class"), (2, "class"), (0, "copy"), (1200, "image")]]
    assert found == ["1 class", "2 classes", "0 copies", "1,200 images"]
