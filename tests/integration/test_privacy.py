"""A local run takes no request from anyone else. Its one port serves the dashboard, below a secret path."""

import logging
import re
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import dask
import psutil
import pytest

from kscm_dask import KSCMClassifier, connect
from kscm_dask.runtime import cluster
from tests.runs import HUNG, at_stage, draw_set, run

DASKS_PATHS = (
    "/",
    "//status",
    "/status",
    "/status/ws",
    "/health",
    "/metrics",
    "/sitemap.json",
    "/info/main/workers.html",
    "/json/identity.json",
    "/individual-plots.json",
    "/api/v1/get_workers",
    "/statics/css/base.css",
    "/static/js/bokeh.min.js",
    "/eventstream",
)
ENCRYPTED = {"distributed.comm.require-encryption": True, "distributed.comm.default-scheme": "tls"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return draw_set(tmp_path_factory.mktemp("privacy"))


@pytest.fixture(scope="module")
def clean(root):
    return run(root)


@pytest.fixture
def link(caplog):
    """Gives the link that a run has announced."""
    caplog.set_level(logging.INFO, "kscm")
    return lambda: re.findall(r"dashboard: (\S+)", caplog.text)[-1]


def listening():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = (each for process in processes for each in process.net_connections())
    return {tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN}


def ask(link, path=None, method="GET"):
    """Give the status of an answer, and its headers and body as text."""
    parts = urlsplit(link)
    with closing(HTTPConnection(parts.netloc, timeout=HUNG)) as connection:
        connection.request(method, path or parts.path)
        answer = connection.getresponse()
        return answer.status, f"{answer.getheaders()} {answer.read().decode()}"


def assert_private(link, earlier):
    parts = urlsplit(link)
    secret = parts.path.split("/")[1]
    assert listening() - earlier == {("127.0.0.1", parts.port)}
    assert re.fullmatch("[0-9a-f]{32}", secret)
    for path in (*DASKS_PATHS, f"/{secret[:-1]}/status", f"/{'0' * 32}/status", f"/{secret[:-1]}"):
        for method in ("GET", "POST"):
            status, answer = ask(link, path, method)
            assert status in (404, 501), (method, path)
            assert secret not in answer and "dask" not in answer.lower()


def open_dashboard(link):
    assert ask(link)[0] in (200, 302)
    status, page = ask(link)
    assert status == 200 and "Bokeh.embed" in page


@pytest.mark.parametrize("workers", [2, 6])
def test_a_run_is_private_before_and_after_a_visit_in_mid_stage_and_gives_the_same_model(
    workers, root, clean, link, monkeypatch
):
    earlier, moved, compute_on = listening(), [], cluster.compute_on

    def visit():
        assert_private(link(), earlier)
        open_dashboard(link())
        assert_private(link(), earlier)

    def counted(client, stage, *arguments):
        moved.append((stage, sum(client.nthreads().values())))
        return compute_on(client, stage, *arguments)

    monkeypatch.setattr(cluster, "compute_on", counted)
    assert run(root, None, at_stage("adapt-images", visit, after_a_task=True), n_jobs=workers) == clean
    assert moved[0] == ("adapt-images", workers)
    assert ("kernel-tiles", workers) in moved


@pytest.mark.parametrize("workers", [2, 6])
def test_a_cluster_from_connect_is_private(workers):
    earlier = listening()
    with connect(workers=workers) as client:
        assert_private(client.dashboard_link, earlier)
        open_dashboard(client.dashboard_link)
        assert_private(client.dashboard_link, earlier)
    assert not listening() - earlier


def test_a_call_from_python_opens_no_port(root):
    earlier, seen = listening(), []

    class Listener:
        name = "listener"

        def __call__(self, image):
            seen.append(listening() - earlier)
            return image.mean(axis=(0, 1), keepdims=True)

    KSCMClassifier(cues=[Listener()]).fit(root / "test")
    assert seen and not any(seen)


def test_a_configuration_that_requires_encryption_breaks_nothing(root, clean, link):
    with dask.config.set(ENCRYPTED):
        assert run(root) == clean
        assert run(root, None, at_stage("adapt-images", lambda: open_dashboard(link()))) == clean
        with connect(workers=2):
            assert run(root) == clean
