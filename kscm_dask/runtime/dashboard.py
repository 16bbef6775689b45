"""A private cluster's dashboard: served only below a secret path, and loaded on the first visit."""

from typing import Any

from distributed import Scheduler
from distributed.http.utils import get_handlers
from tornado import httputil, web

from kscm_dask.runtime.dashboard_link import knows_secret

# Without Dask's proxy to other ports, and without its API, which can retire workers.
_PAGES = ["distributed.http.scheduler.info", "distributed.http.scheduler.json", "distributed.http.statics"]


class _Gate(web.Application):
    """Dask's own prefix is no secret: its root redirects there, and its site map lists it."""

    def __init__(self, secret: str, scheduler: Scheduler) -> None:
        super().__init__()
        self.secret, self.scheduler = secret, scheduler
        self.site: web.Application | None = None

    def find_handler(self, request: httputil.HTTPServerRequest, **more: Any) -> Any:
        if not knows_secret(request.path, self.secret):
            return super().find_handler(request, **more)
        if self.site is None:  # most runs never need Bokeh
            from distributed.dashboard.scheduler import connect
            from distributed.http.routing import RoutingApplication

            self.site = RoutingApplication(get_handlers(self.scheduler, _PAGES, self.secret))
            connect(self.site, self.scheduler.http_server, self.scheduler, prefix=self.secret)
        return self.site.find_handler(request, **more)


def serve_behind(secret: str, scheduler: Scheduler) -> None:
    """Answer every request to a scheduler's HTTP server, in place of Dask's own pages and site map."""
    scheduler.http_server.request_callback = _Gate(secret, scheduler)
