"""kscm inside other programs: joblib, threads, debuggers and pipelines of the shell."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import joblib
import psutil
import pytest
import threadpoolctl
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from kscm_dask import KSCMClassifier, KSCMError, MultiScaleSHMM, connect
from tests.integration.test_estimators import LABELS, TRAIN
from tests.runs import HUNG, KSCM, SMALL, wait_for

MODEL = Path(__file__).parents[1] / "models/format-2/default.kscm"
PICTURE = Path(__file__).parents[1] / "models/pictures/city.png"


def test_cross_validation_on_joblibs_dask_backend_does_not_wait_for_itself():
    """The folds fill every thread of the cluster."""
    estimator = KSCMClassifier(**SMALL)
    expected = cross_val_score(estimator, TRAIN, LABELS, cv=2, scoring="neg_log_loss")
    with connect(workers=1), joblib.parallel_config("dask"):
        found = cross_val_score(estimator, TRAIN, LABELS, cv=2, scoring="neg_log_loss", n_jobs=2)
    assert found.tolist() == expected.tolist()


def threads():
    pools = {each["filepath"]: each["num_threads"] for each in threadpoolctl.threadpool_info()}
    return pools | {"OpenCV": cv2.getNumThreads()}


def fit(count=9):
    return KSCMClassifier(**SMALL).fit(TRAIN[:count], LABELS[:count])


def fit_in_threads():
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fit, [6, 18, 9]))  # the first to start is not the last to end


def fit_on_a_cluster():
    with connect(workers=2):
        fit()


def fail_to_fit():
    with pytest.raises(KSCMError, match="no such file"):
        KSCMClassifier().fit(["absent.png", *TRAIN[1:]], LABELS)


@pytest.mark.parametrize(
    "work", [lambda: fit().predict(TRAIN), fit_in_threads, fit_on_a_cluster, fail_to_fit]
)
def test_the_caller_gets_its_threads_back(work):
    with threadpoolctl.threadpool_limits(3):
        before = threads()
        assert 3 in before.values()
        work()
        assert before.items() <= threads().items()


@pytest.mark.parametrize("kind", [KSCMClassifier, MultiScaleSHMM])
def test_an_estimator_can_be_made_under_a_debugger(kind):
    def trace(frame, *_):
        dict(frame.f_locals)  # as a debugger does, which adds names to `locals()`
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        made = clone(kind(seed=3))
    finally:
        sys.settrace(earlier)
    assert made.get_params() == kind().get_params() | {"seed": 3}


def in_a_shell(script, *arguments):
    command = ["bash", "-o", "pipefail", "-c", script, "bash", *KSCM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=HUNG)


def test_a_closed_stdout_is_no_error(tmp_path):
    done = in_a_shell('"$@" >&-', "predict", MODEL, PICTURE, "-o", tmp_path / "table.csv")
    assert done.returncode == 0 and "rror" not in done.stderr  # it may say that it compiles
    assert ",city," in (tmp_path / "table.csv").read_text()


def test_a_reader_that_leaves_early_ends_the_run_quietly(tmp_path):
    (listed := tmp_path / "list.csv").write_text("path\n" + f"{'absent/' * 30}a.png\n" * 900)  # fills a pipe
    done = in_a_shell('"$@" | head -n 1', "predict", MODEL, listed)
    assert done.stdout == "path,label,probability,novelty,error\n"
    assert done.returncode == 1 and "rror" not in done.stderr and "pipe" not in done.stderr


@pytest.mark.parametrize("pause", [0, 0.05, 0.2])
def test_ctrl_c_during_the_imports_gives_no_traceback(pause, tmp_path):
    """The pause starts once our first lines have run. Python's own start is beyond our reach."""
    with subprocess.Popen(
        [*KSCM, "demo", "-o", tmp_path],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        wait_for(lambda: psutil.Process(process.pid).num_threads() > 1, "our first lines", 0.001)
        time.sleep(pause)
        process.send_signal(signal.SIGINT)
        assert (
            process.communicate(timeout=HUNG)[1]
            == "Stopped. Run the same command again to go on from here.\n"
        )
    assert process.returncode == 130
