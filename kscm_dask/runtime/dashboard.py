"""The local cluster's dashboard, loaded when someone first opens it. Most runs never need Bokeh."""

from distributed import Scheduler
from tornado import web


def serve_on_first_visit(scheduler: Scheduler) -> None:
    """For a scheduler that was started without a dashboard."""
    site = scheduler.http_application

    class FirstVisit(web.RequestHandler):
        def get(self) -> None:
            from distributed.dashboard.scheduler import connect

            if stand_in in site.applications:
                site.applications.remove(stand_in)
                connect(site, scheduler.http_server, scheduler)
            self.redirect("/" + (self.request.uri or "").lstrip("/\\"))

    stand_in = web.Application([(".*", FirstVisit)])
    site.add_application(stand_in)
