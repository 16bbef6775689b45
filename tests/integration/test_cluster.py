"""The local cluster, and how tasks and their errors travel through it."""

import socket
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import dask
import pytest
from dask.utils import key_split

from kscm_dask import KSCMError, connect
from kscm_dask.config import RunOptions
from kscm_dask.runtime.graphs import Guard, mapped_bag
from kscm_dask.runtime.session import session
from kscm_storage import faults, locations
from tests.runs import draw_set, run


def test_the_number_of_workers_has_no_say(tmp_path):
    on_threads = run(draw_set(tmp_path))
    for workers in (1, 3):
        with connect(workers=workers) as client:
            assert sum(client.nthreads().values()) == workers
            assert run(tmp_path) == on_threads


def test_the_dashboard_loads_on_the_first_visit():
    with connect(workers=1) as client, urllib.request.urlopen(client.dashboard_link) as page:
        assert "Bokeh.embed" in page.read().decode()


@pytest.mark.parametrize("stage", ["adapt-images", "adapt-degraded", "fit-32"])
def test_the_dashboard_keeps_every_word_of_a_stage(stage):
    (key,) = mapped_bag(stage, Guard(""), abs, [1], ()).__dask_keys__()
    assert key_split(key).replace("_", "-") == stage


def test_a_scheduler_that_does_not_answer_is_named():
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "200ms"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(KSCMError, match=f"cannot reach the scheduler at {address}"), connect(address):
            pass


def test_an_error_in_a_task_arrives_as_it_was_raised(tmp_path):
    with connect(workers=1), session(RunOptions()) as runtime, pytest.raises(KSCMError, match="no such file"):
        runtime.map("read-files", locations.read_bytes, [str(tmp_path / "missing")])


def test_an_outage_is_waited_out_but_not_for_ever(monkeypatch):
    statuses = [200, 503, 429, 200, 400, 503, 503, 503]

    class Moody(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(statuses.pop(0))
            self.end_headers()
            self.wfile.write(b"content")

    monkeypatch.setattr(faults, "PAUSES", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Moody) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/image.png"
        assert [locations.read_bytes(url), locations.read_bytes(url)] == [b"content"] * 2
        with pytest.raises(KSCMError, match="HTTP 400"):
            locations.read_bytes(url)
        with pytest.raises(faults.UnreachableError, match=r"image\.png: 503.*run the same command again"):
            locations.read_bytes(url)
        server.shutdown()
    assert not statuses
