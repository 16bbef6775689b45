"""The link to a local run's dashboard, which works before there is a cluster to show.

Starting Dask's distributed scheduler takes longer than many whole stages. So a local run starts on Dask's
threaded scheduler, and moves to a private cluster if someone follows the link.
"""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from typing import Any


def new_secret() -> str:
    """Draw 128 random bits for a link."""
    return secrets.token_hex(16)


def link_to(port: int, secret: str) -> str:
    return f"http://127.0.0.1:{port}/{secret}/status"


def knows_secret(path: str, secret: str) -> bool:
    """Tell whether a request's path lies below the secret."""
    return secrets.compare_digest(path.removeprefix("/").partition("/")[0].encode(), secret.encode())


@contextmanager
def link_on_demand(start: Callable[[str, int], AbstractContextManager[str]]) -> Iterator[str]:
    """Yield a link whose first visit enters `start(secret, port)`, which serves there and gives its link."""
    secret, over, lock = new_secret(), threading.Event(), threading.Lock()

    class FirstVisit(BaseHTTPRequestHandler):
        timeout = 2  # or a silent connection would hold the door

        def do_GET(self) -> None:
            with lock:
                if over.is_set() or not knows_secret(self.path, secret):
                    return self.send_error(HTTPStatus.NOT_FOUND)
                over.set()
                server.server_close()
                link = started.enter_context(start(secret, port))
            self.send_response(HTTPStatus.FOUND)
            self.send_header("Location", link)
            return self.end_headers()

        def log_message(self, *_: Any) -> None:
            pass

    class Server(TCPServer):
        allow_reuse_address = True  # the cluster takes over the port while this visit is still open
        timeout = 0.2

    def serve() -> None:
        with server:
            while not over.is_set():
                server.handle_request()

    with ExitStack() as started:
        server = Server(("127.0.0.1", 0), FirstVisit)
        port = server.server_address[1]
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield link_to(port, secret)
        finally:
            with lock:
                over.set()
