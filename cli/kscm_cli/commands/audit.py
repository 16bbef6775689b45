"""kscm audit"""

from typing import Annotated, Any

from typer import Argument, Exit, Option

from kscm_cli.options import Call, Report, with_options
from kscm_cli.output import say, say_json, say_table

LISTED = 20  # findings of each kind in the terminal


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
    (say_json if call.json else _say_findings)(summary := found.to_dict())
    if summary["unreadable"] and not call.skips_unreadable:
        raise Exit(1)


def _say_findings(summary: dict[str, Any]) -> None:
    def paths(found: dict[str, Any]) -> str:
        """Name a few images. One of each split and label comes before any second one."""
        images = found["images"]
        firsts = list({(image["split"], image["label"]): image for image in reversed(images)}.values())[::-1]
        shown = (firsts + [image for image in images[:3] if image not in firsts])[:3]
        more = f" and {len(images) - len(shown)} more" * (len(images) > len(shown))
        return ", ".join(i["path"] + (f" ({i['label']})" if i["label"] else "") for i in shown) + more

    tables: dict[str, tuple[tuple[str, ...], list[tuple[object, ...]]]] = {
        "Unreadable files": (("path", "cause"), [(f["path"], f["error"]) for f in summary["unreadable"]]),
        "Conflicting labels": (("images",), [(paths(f),) for f in summary["conflicts"]]),
        "Leaks between splits": (("shared", "images"), [(f["shares"], paths(f)) for f in summary["leaks"]]),
        "Sets of copies": (
            ("kind", "images"),
            [("exact" if f["exact"] else "near", paths(f)) for f in summary["duplicates"]],
        ),
        "Suspect labels": (
            ("path", "label", "looks like", "suspicion"),
            [
                (f["path"], f["label"], f["suggested"], f"{f['suspicion']:.0%}")
                for f in summary["suspect_labels"]
            ],
        ),
        "Outliers": (("path", "reason"), [(f["path"], f["reason"]) for f in summary["outliers"]]),
        "Giveaways": (("finding",), [(f["description"],) for f in summary["giveaways"]]),
    }
    for title, (header, rows) in tables.items():
        if rows:
            shown = rows if title == "Unreadable files" else rows[:LISTED]  # other commands send users here
            say(title + f" (the first {LISTED}; --json has all)" * (len(rows) > len(shown)))
            say_table(header, shown)
            say()
    say_table(
        (f"Among {summary['images']} readable images", "found"),
        [(title, len(rows)) for title, (_, rows) in tables.items()],
    )
    say(f"Grouping: {summary['grouping']['description']}.")
    for note in summary["notes"]:
        say(note)
