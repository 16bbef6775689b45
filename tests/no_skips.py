"""A pytest plugin for .ci/run, which installs every part: there, a test that skips has failed."""

import pytest


@pytest.hookimpl(wrapper=True)
def _fail_if_skipped():
    report = yield
    if report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[2]}; no test may skip in CI"
    return report


pytest_runtest_makereport = pytest_make_collect_report = _fail_if_skipped
