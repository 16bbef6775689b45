"""kscm audit"""

from typing import Annotated

from typer import Argument, Exit, Option

from kscm_cli.options import Call, Report, with_options
from kscm_cli.output import say_json, say_outline, warn_of


@with_options("features")
def audit(
    data: Annotated[
        list[str], Argument(metavar="DATA...", help="Folders or CSV lists, with or without labels.")
    ],
    call: Call,
    test: Annotated[
        list[str] | None, Option(metavar="DATA", help="A test set, which should share nothing with DATA.")
    ] = None,
    report: Report = None,
) -> None:
    """Find unreadable files, duplicates, leaks between splits, suspect labels and outliers."""
    from kscm_dask.api import audit, pages
    from kscm_dask.api.inputs import Places

    pages.check_target(report)
    found = audit.audit(Places(data), test=test and Places(test), **call.options)
    if report is not None:
        found.save_html(report)
    if call.json:
        say_json(found.to_dict())
    else:
        say_outline(outline := found.outline())
        warn_of(outline)
    if found.found.unreadable and not call.skips_unreadable:
        raise Exit(1)
