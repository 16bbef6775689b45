"""The child processes that share a large local job."""

import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from kscm_dask import KSCMClassifier
from kscm_dask.pipeline.images import ImageRef, spreading
from kscm_dask.runtime import processes as module
from kscm_dask.runtime.handles import InMemory
from kscm_dask.runtime.processes import Processes
from kscm_dask.runtime.runtime import Runtime
from kscm_storage.sources import Source


def started():
    processes = Processes()
    processes.start(1)
    processes.idle.put(processes.idle.get(timeout=120))
    return processes


@pytest.fixture(scope="module")
def processes():
    yield (processes := started())
    processes.stop()


def test_a_child_gives_the_same_model_and_answers(processes, demo, quick_training, monkeypatch):
    def answers():
        model = KSCMClassifier(n_jobs=1).fit(demo / "test")  # one thread always finds the child idle
        return model.predict_table(sorted(demo.glob("train/*/*"))[::3])

    alone, tasks, call = answers(), [], module._Child.call
    monkeypatch.setattr(module._Child, "call", lambda *given: tasks.append(call(*given)) or tasks[-1])
    monkeypatch.setattr("kscm_dask.runtime.runtime.MANY_IMAGES", 10)
    monkeypatch.setattr("kscm_dask.runtime.runtime.Processes", lambda: processes)
    monkeypatch.setattr(processes, "stop", lambda: None)
    assert answers().equals(alone)
    assert len(tasks) > 10
    assert processes.call(os.getpid) == processes.children[0].process.pid  # so no task has failed there


def test_a_shared_value_travels_once(processes):
    def read():
        return psutil.Process(processes.children[0].process.pid).io_counters().read_chars

    first, second = InMemory(np.arange(10**6)), InMemory(np.ones(3))
    for handle in (first, second, first):
        np.testing.assert_array_equal(processes.call(InMemory.read, handle), handle.value)
    before = read()
    processes.call(InMemory.read, first)
    assert read() - before < 10**4


def test_an_error_is_raised_by_the_caller_and_later_tasks_still_run(processes):
    with pytest.raises(ValueError, match="invalid literal"):
        processes.call(int, "x")
    assert processes.call(os.getpid) == os.getpid()


def test_a_child_ends_with_a_parent_that_was_killed():
    code = (
        "import os; from kscm_dask.runtime.processes import _Child; "
        "print(_Child().call(os.getpid), flush=True); os.kill(os.getpid(), 9)"
    )
    child = int(subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, check=False).stdout)
    for _ in range(600):
        if not any(each.pid == child and each.status() != "zombie" for each in psutil.process_iter()):
            return
        time.sleep(0.1)
    pytest.fail("the child is still running")


@pytest.mark.parametrize(
    ("url", "cues", "expected"),
    [
        ("/a/b.png", (), True),
        ("", (), True),
        ("s3://a/b.png", (), False),
        ("/a.tgz/b.png", (), False),
        ("/a/b.png", ("own",), False),
    ],
)
def test_only_plain_files_and_arrays_with_built_in_cues_go_to_children(url, cues, expected):
    images = [ImageRef(Source(each, each, each)) for each in ("/a/a.png", url)] * module.MANY_IMAGES
    with spreading(runtime := Runtime(n_jobs=1), images, cues):  # one core needs no child
        assert runtime.is_spreading is expected
