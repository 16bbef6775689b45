"""What `predict` and `annotate` write: more columns, sorted folders, answers to stdin, and short messages."""

import csv
import io
import json
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from kscm_cli.app import app
from kscm_dask import KSCMClassifier, KSCMError, load_model
from kscm_dask.api.sorting import folder_names
from kscm_dask.compute.batching import as_they_come
from kscm_storage.sources import list_labelled
from kscm_storage.summaries import FileFaults
from tests.runs import CLASSES, KSCM, SMALL, draw_set

FIVE = ["path", "label", "probability", "novelty", "error"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = draw_set(tmp_path_factory.mktemp("set"))
    KSCMClassifier(**SMALL).fit(root / "train").save(root / "m.kscm")
    return root


@pytest.fixture
def here(trained, tmp_path, monkeypatch):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(*arguments, status=0, stdin=None):
    done = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def test_options_add_columns_after_the_five(here):
    plain = table(run("predict", "m.kscm", "test").stdout)
    full = table(run("predict", "m.kscm", "test", "--top", 9, "--probabilities", "--reject", 1).stdout)
    assert list(plain[0]) == FIVE
    ranks = ["label_2", "probability_2", "label_3", "probability_3"]
    assert list(full[0]) == [*FIVE, "best_guess", *ranks, *(f"p_{name}" for name in CLASSES)]
    assert any(row["label"] == "unknown" for row in full)
    for short, row in zip(plain, full, strict=True):
        assert (row["label"], row["best_guess"]) in [("unknown", short["label"]), (short["label"], "")]
        chances = [row[f"p_{name}"] for name in (short["label"], row["label_2"], row["label_3"])]
        assert chances == [row["probability"], row["probability_2"], row["probability_3"]]
        assert list(map(float, chances)) == sorted(map(float, chances), reverse=True)


def test_the_table_keeps_the_labels_type_and_sorts(here):
    paths = sorted(Path("train").glob("*/*.png"))
    model = KSCMClassifier(**SMALL).fit(paths, [10 - CLASSES.index(path.parent.name) for path in paths])
    found = model.predict_table([paths[0], "gone.png"], top=2, sort_into="sorted")
    assert list(found.columns) == [*FIVE, "label_2", "probability_2", "p_8", "p_9", "p_10"]
    assert found.label.tolist() == [10, None]
    assert found.probability_2[0] == found[f"p_{found.label_2[0]}"][0]
    assert files("sorted") == ["10/0.png"]
    with pytest.raises(KSCMError, match="`top`"):
        model.predict_table(paths, top=0)


@pytest.mark.parametrize("output", ["p.csv", "out/deep/p.csv", "link/p.csv"])
def test_a_file_reads_back_from_any_folder(here, monkeypatch, output):
    Path("far/away").mkdir(parents=True)
    Path("link").symlink_to("far/away")
    Path("bad.png").write_bytes(b"")
    inputs = ["test/city", here / "test/lake/0.png", "bad.png", "--skip-unreadable"]
    said = table(run("predict", "m.kscm", *inputs).stdout)
    run("predict", "m.kscm", *inputs, "-o", output, "--top", 2)
    run("predict", "m.kscm", *inputs, "-o", output)  # it replaces a file with other columns
    monkeypatch.chdir("train")
    listed = list_labelled([str(here / output)]).sources
    assert said[0]["path"] == "test/city/0.png"
    assert [(Path(each.url), each.label) for each in listed] == [
        (here / row["path"], row["label"]) for row in said[:-1]
    ]


def test_sorting_links_or_copies_and_never_replaces(here):
    with zipfile.ZipFile("more.zip", "w") as archive:
        archive.write("train/city/1.png", "0.png")
    Path("sorted/city").mkdir(parents=True)
    Path("sorted/city/0.png").write_text("mine")
    for _ in range(2):
        run("predict", "m.kscm", "train/city/0.png", "more.zip", "train/lake/0.png", "--sort-into", "sorted")
        assert files("sorted") == ["city/0.png", "city/0~2.png", "city/0~3.png", "lake/0.png"]
    assert Path("sorted/city/0.png").read_text() == "mine"
    assert Path("sorted/city/0~2.png").samefile("train/city/0.png")
    assert Path("sorted/city/0~3.png").read_bytes() == Path("train/city/1.png").read_bytes()


def test_sorted_images_inside_the_input_are_not_read_again(here):
    counts = [len(table(run("predict", "m.kscm", "test", "--sort-into", "test/by").stdout)) for _ in range(2)]
    assert counts == [12, 12]
    with pytest.raises(KSCMError, match="would mix"):
        run("predict", "m.kscm", "test", "--sort-into", "test/city")


def test_any_label_gets_a_safe_folder_of_its_own():
    wanted = {
        "a/b": "a_b~2",
        "a_b": "a_b",
        "..": "_._",
        "A": "A",
        "a": "a~2",
        "nul": "_nul",
        "é" * 300: "é" * 100,
    }
    assert folder_names(wanted) == wanted


def test_each_line_of_stdin_is_answered_before_the_next(here):
    command = [*KSCM, "predict", "m.kscm", "-", "--sort-into", "sorted"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1, text=True) as server:
        assert server.stdout.readline() == ",".join(FIVE) + "\n"
        for scene in (*CLASSES, None):
            Path("frame.png").write_bytes(Path(f"train/{scene}/0.png").read_bytes() if scene else b"")
            server.stdin.write("\nframe.png\r\n")
            server.stdin.flush()
            assert server.stdout.readline().startswith(f"frame.png,{scene or ''},")
        server.stdin.close()
        assert "the file is empty" in server.stderr.read()
    assert server.returncode == 1
    assert Path("sorted/city/frame.png").read_bytes() == Path("train/city/0.png").read_bytes()


def test_stdin_gets_one_json_line_for_each_path(here):
    lines = "train/city/0.png\ntest\nhttps://me:secret@example.invalid/a.png\ntrain/lake/0.png"
    out = run("predict", "m.kscm", "-", "--json", stdin=lines, status=1).stdout
    assert [json.loads(line)["label"] for line in out.splitlines()] == ["city", None, None, "lake"]
    assert "secret" not in out


def test_a_failing_source_gives_its_items_and_then_its_error():
    taken = []
    with pytest.raises(ZeroDivisionError):
        taken.extend(item for ready in as_they_come((6 // n for n in (3, 2, 1, 0)), 2) for item in ready)
    assert taken == [2, 3, 6]


def test_annotations_of_absolute_paths_start_at_their_common_folder(here):
    paths = [here / "test/city/0.png", here / "test/lake/0.png"]
    Path("lists").mkdir()
    Path("lists/all.csv").write_text("\n".join(map(str, ["path", *paths])))
    run("annotate", "m.kscm", *paths, "-o", "typed")
    run("annotate", "m.kscm", "lists/all.csv", "-o", "listed")
    load_model("m.kscm").annotate(paths, output="passed")
    for folder in ("typed", "listed", "passed"):
        assert [name for name in files(folder) if name.endswith(".json")] == ["city/0.json", "lake/0.json"]


def test_one_fault_in_many_images_is_one_short_message(here):
    for number in range(40):
        Path(f"train/city/empty{number}.png").touch()
    for command in (["predict"], ["similar"], ["annotate", "-o", "regions"]):
        message = run(*command, "m.kscm", "train/city", status=1).stderr
        assert "and 37 more: the file is empty" in message
        assert message.count(".png") == 3
    for call in (KSCMClassifier().fit, load_model("m.kscm").predict, load_model("m.kscm").annotate):
        with pytest.raises(KSCMError, match=r"40 .*:\n  \S+ \S+ \S+ and 37 more: the file is empty\nMend"):
            call("train")


def test_faults_that_differ_only_in_figures_are_of_one_kind():
    sizes = np.arange(1000) + 0.5
    faults = FileFaults(
        [("odd", "it is empty"), *((f"{n}.png", f"{s} is large") for n, s in enumerate(sizes))]
    )
    assert faults.lines() == [
        "0.png, 1.png, 2.png and 997 more; in the first: 0.5 is large",
        "odd: it is empty",
    ]
