"""The `kscm` process itself: killed, interrupted, run twice at once, and seen from outside."""

import random
import re
import signal
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

from tests.runs import HUNG, KSCM, OPTIONS, chunks, kscm, predictions, run, stamps
from tests.system.parts import Process, fetch

STOPPED = "Stopped. Run the same command again to go on from here."
BAR = re.compile(r"dashboard: |[A-Z][a-z ]+  +[\[\d]")
# Stages of seconds, not milliseconds, so that a signal lands inside them.
SLOW = {"side": 128, "gaussians": 16, "states": 8, "em_steps": 40}
SLOW |= {"symmetry": "mirror", "projection": "on"}  # a choice of these would be announced


@pytest.fixture(scope="module")
def clean_slow(tiny_set):
    return run(tiny_set, **SLOW)


def training(tiny_set, model, *more):
    slow = [f"--{name.replace('_', '-')}={value}" for name, value in SLOW.items()]
    return ["train", tiny_set / "train", "-o", model, *OPTIONS, *slow, *more]


def messages(driver):
    return [line for line in driver.output().splitlines() if not BAR.match(line)]


def test_killed_at_random_moments(tiny_set, clean_slow, tmp_path):
    command = training(tiny_set, model := tmp_path / "model.kscm", "--work", tmp_path)
    moments = sorted(random.sample(range(1, 30), 4))
    print("killed once this many results were stored:", moments)
    for moment in moments:
        with Process([*KSCM, *command], tmp_path / "log") as driver:
            driver.until(lambda n=moment: len(chunks(tmp_path)) >= n or model.exists(), "its moment", 0.005)
    kscm(*command)
    assert predictions(model, tiny_set) == clean_slow


def test_after_ctrl_c_only_unfinished_tasks_run(tiny_set, clean_slow, tmp_path):
    command = training(tiny_set, model := tmp_path / "model.kscm", "--workers", 1)
    with Process([*KSCM, *command], tmp_path / "log", {"TMPDIR": str(tmp_path)}) as driver:
        adapted = driver.until(
            lambda: list(tmp_path.glob("*/*/*/adapt-images/*/values/c.0.0")), "a batch was adapted"
        )
        driver.send(signal.SIGINT)
        assert (driver.wait(), messages(driver)) == (130, [STOPPED])
    work = adapted[0].parents[6]  # the default one, which a finished run would delete
    finished = stamps(work)
    assert not model.exists()
    kscm(*command, "--work", work)
    assert finished.items() < stamps(work).items()
    assert predictions(model, tiny_set) == clean_slow


def test_two_runs_on_one_workspace(tiny_set, clean_slow, tmp_path):
    models = [tmp_path / "a.kscm", tmp_path / "b.kscm"]
    with ExitStack() as stack:
        drivers = [
            stack.enter_context(
                Process([*KSCM, *training(tiny_set, model, "--work", tmp_path)], model.with_suffix(".log"))
            )
            for model in models
        ]
        for driver in drivers:
            assert driver.wait() == 0
            assert [line.split()[0] for line in messages(driver)] == ["Wrote", "Grouping:", "Cross-validated"]
    assert [predictions(model, tiny_set) for model in models] == [clean_slow, clean_slow]
    left = stamps(tmp_path)
    assert run(tiny_set, tmp_path, **SLOW) == clean_slow
    assert left.items() <= stamps(tmp_path).items()


@pytest.fixture
def endless(tiny_set, tmp_path):
    """A training command with an image whose server never answers, and that server."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(HUNG)
        rows = [f"{path},{path.parent.name}" for path in sorted(tiny_set.glob("train/*/*"))]
        rows.insert(5, f"http://127.0.0.1:{server.getsockname()[1]}/late.png,city")
        (listed := tmp_path / "list.csv").write_text("\n".join(["path,label", *rows]))
        yield [*KSCM, "train", listed, "-o", tmp_path / "model.kscm", "--work", tmp_path], server


def assert_stops(driver, number):
    assert not psutil.Process(driver.popen.pid).children()
    driver.send(number)
    assert driver.wait() == 130
    assert messages(driver) == [STOPPED]


def link_of(driver):
    return driver.until(lambda: re.search(r"dashboard: (\S+)\n", driver.output()), "a link")[1]


def assert_only_the_link_listens(driver):
    sockets = psutil.Process(driver.popen.pid).net_connections()
    (listening,) = (each.laddr for each in sockets if each.status == psutil.CONN_LISTEN)
    assert link_of(driver).startswith(f"http://127.0.0.1:{listening.port}/")
    assert {end.ip for each in sockets for end in (each.laddr, each.raddr) if end} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("workers", "number", "watched"),
    [(2, signal.SIGINT, False), (6, signal.SIGINT, True), (2, signal.SIGTERM, True)],
)
def test_stays_on_loopback_and_stops_without_waiting_for_a_task(endless, tmp_path, workers, number, watched):
    command, server = endless
    with Process([*command, "--workers", workers], tmp_path / "log") as driver, server.accept()[0]:
        assert_only_the_link_listens(driver)
        if watched:
            assert "Bokeh.embed" in fetch(link_of(driver))
            assert_only_the_link_listens(driver)
        assert_stops(driver, number)


def test_ctrl_c_leaves_no_draft_of_the_predictions(tiny_set, endless, tmp_path):
    kscm("train", tiny_set / "train", "-o", model := tmp_path / "model.kscm", *OPTIONS)
    command = [*KSCM, "predict", model, tmp_path / "list.csv", "-o", tmp_path / "out/table.csv"]
    with Process(command, tmp_path / "log") as driver, endless[1].accept()[0]:
        assert_stops(driver, signal.SIGINT)
    assert not list((tmp_path / "out").iterdir())


def test_ctrl_c_while_the_dashboard_starts(endless, tmp_path):
    with Process([*endless[0], "--workers", 6], tmp_path / "log") as driver:
        link, process = urlsplit(link_of(driver)), psutil.Process(driver.popen.pid)
        with closing(HTTPConnection(link.netloc)) as visit:
            visit.request("GET", link.path)
            driver.until(
                lambda: all(each.status != psutil.CONN_LISTEN for each in process.net_connections()),
                "the port was being handed over",
                0.002,
            )
            assert_stops(driver, signal.SIGINT)


def test_six_workers_give_the_same_model(tiny_set, clean, tmp_path):
    kscm("train", tiny_set / "train", "-o", tmp_path / "model.kscm", *OPTIONS, "--workers", 6)
    assert predictions(tmp_path / "model.kscm", tiny_set) == clean
