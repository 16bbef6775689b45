"""Checking where a page is to go, before the work that it reports."""

from kscm_dask.api.models import Place
from kscm_dask.reports.result import check_page_target


def check_target(path: Place | None) -> None:
    """Refuse a place that holds anything but an earlier page of ours, if a page is asked for."""
    if path is not None:
        check_page_target(path)
