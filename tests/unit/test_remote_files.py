"""Files on a web server, which the tests start on loopback."""

import random
import socket
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import aiohttp
import pytest

from kscm_storage import faults, locations
from kscm_storage.errors import KSCMError
from kscm_storage.sources import list_labelled, read_bytes
from tests.files import make


class Site(SimpleHTTPRequestHandler):
    """Serves a folder, with ranges for a URL that ends in `?ranges`. `/410` answers with that status."""

    def do_GET(self):
        if self.path[1:].isdigit():
            self.send_error(int(self.path[1:]))
        elif self.path == "/loop":
            self.answer(302, b"", Location="/loop")
        elif self.path.endswith("?ranges") and (wanted := self.headers["Range"]):
            first, last = map(int, wanted.removeprefix("bytes=").split("-"))
            content = Path(self.translate_path(self.path)).read_bytes()[first : last + 1]
            self.answer(206 if content else 416, content)
        else:
            super().do_GET()

    def answer(self, status, content, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.server.sent += len(content)
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(faults, "PAUSES", (0, 0, 0))
    monkeypatch.setattr(faults, "_known", set())
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Site, directory=tmp_path)) as server:
        server.url, server.sent = f"http://127.0.0.1:{server.server_port}", 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def read_opened(url):
    with locations.open_binary(url) as file:
        return file.read()


@pytest.mark.parametrize("read", [read_bytes, read_opened])
def test_a_lasting_refusal_is_that_files_error(server, read):
    causes = {
        404: "no such file",
        403: "permission denied",
        410: "HTTP 410 Gone",
        "loop": "loop of redirects",
    }
    causes |= {status: f"HTTP {status}" for status in (400, 402, 405, 414, 451, 500, 501)}
    for _ in ("before the server has answered", "and after"):
        for path, cause in causes.items():
            with pytest.raises(KSCMError, match=cause):
                read(f"{server.url}/{path}")
        faults.vouch_for(server.url)


def test_passing_network_faults_are_not_blamed_on_the_file(server):
    with pytest.raises(aiohttp.ClientError):
        read_bytes(f"{server.url}/503")
    faults.vouch_for(server.url)
    for status in (429, 502, 503):
        with pytest.raises(faults.UnreachableError):
            read_bytes(f"{server.url}/{status}")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(aiohttp.ClientError):
            read_bytes(f"http://127.0.0.1:{deaf.getsockname()[1]}/1.jpg")


def test_names_on_a_web_server_are_decoded(server):
    make("my set/forêt noire/a #1.jpg", "my set/50%25/b?.jpg")
    make("my set/list.csv", content="path,label\nforêt noire/a #1.jpg,listed")
    with zipfile.ZipFile("my set.zip", "w") as archive:
        archive.writestr("in a zip/é.jpg", "x")
    data = [f"{server.url}/my%20set{rest}" for rest in ("/", "/list.csv?download=true", ".zip?download=true")]
    assert [(each.label, each.relative, read_bytes(each.url)) for each in list_labelled(data).sources] == [
        ("50%25", "50%25/b?.jpg", b"x"),
        ("forêt noire", "forêt noire/a #1.jpg", b"x"),
        ("listed", "forêt noire/a #1.jpg", b"x"),
        ("in a zip", "in a zip/é.jpg", b"x"),
    ]


@pytest.mark.parametrize("size", [0, 1000, 2**22, 9_000_000])
@pytest.mark.parametrize("url", ["{folder}/file", "{server}/file", "{server}/file?ranges"])
def test_an_opened_file_seeks(server, tmp_path, url, size):
    make("file", content=(content := random.Random(0).randbytes(size)))
    url = url.format(folder=tmp_path, server=server.url)
    with locations.open_binary(url) as file:
        assert file.seek(0, 2) == size
        for start in (size * 9 // 10, 0, min(size, 2**22 - 50)):
            file.seek(start)
            assert file.read(100) == content[start : start + 100]
        assert server.sent < 5_000_000
        file.seek(size // 3)
        assert file.read() == content[size // 3 :]
    assert read_bytes(url, 10) == content[:10]
