"""kscm audit"""

from typing import Annotated, Any

from typer import Exit, Option

from kscm_cli.options import Data, Features, Report, Run
from kscm_cli.output import say, say_json, say_table

LISTED = 20  # findings of each kind in the terminal


def audit(
    data: Data,
    features: Features,
    run: Run,
    test: Annotated[
        list[str] | None, Option(metavar="DATA", help="A test set, which should share nothing with DATA.")
    ] = None,
    report: Report = None,
) -> None:
    """Find unreadable files, duplicates, leaks between splits, suspect labels and outliers."""
    from kscm_cli.report.audit import write_audit
    from kscm_cli.report.pages import check_target
    from kscm_cli.running import labelled_images, running
    from kscm_cli.settings import merge
    from kscm_cli.training import plan_from, with_reference
    from kscm_dask.errors import SettingsError
    from kscm_dask.pipeline import audit as pipeline
    from kscm_storage.file_names import printable
    from kscm_storage.sources import split_folders

    values = merge(run, features)
    plan = plan_from(values)
    if report is not None:
        check_target(report)
    if both := set(data) & set(test or ()):
        raise SettingsError(f"{min(both)} is both DATA and --test")
    given = [part for typed in data for part in split_folders(typed) or [typed]]
    # As in evaluate, DATA is pooled when there is a test set.
    splits = [given, *([typed] for typed in test)] if test else [[typed] for typed in given]
    parts = {printable(" + ".join(split)): labelled_images(split) for split in splits}
    with running(values, [*data, *(test or ())]) as runtime:
        plan = with_reference(runtime, plan, values)
        found = runtime.repair_and_retry(lambda: pipeline.audit(runtime, parts, plan))
        if report is not None:
            write_audit(report, runtime, found)
    (say_json if run.json else _say_findings)(found.summary())
    if found.unreadable and not values.get("skip_unreadable"):
        raise Exit(1)


def _say_findings(summary: dict[str, Any]) -> None:
    def paths(found: dict[str, Any]) -> str:
        """One image of each split and label comes before any second one."""
        images = found["images"]
        firsts = list({(image["split"], image["label"]): image for image in reversed(images)}.values())[::-1]
        shown = (firsts + [image for image in images[:3] if image not in firsts])[:3]
        more = f" and {len(images) - len(shown)} more" * (len(images) > len(shown))
        return ", ".join(f"{image['path']} ({image['label']})" for image in shown) + more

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
    }
    for title, (header, rows) in tables.items():
        if rows:
            say(title + f" (the first {LISTED}; --json has all)" * (len(rows) > LISTED))
            say_table(header, rows[:LISTED])
            say()
    say_table(
        (f"Among {summary['images']} readable images", "found"),
        [(title, len(rows)) for title, (_, rows) in tables.items()],
    )
    for note in summary["notes"]:
        say(note)
