"""The page of `kscm audit`."""

from collections import Counter

from kscm_cli.report.pages import write_page
from kscm_cli.report.thumbnails import Album, Card
from kscm_dask.pipeline.audit import Audit
from kscm_dask.runtime.runtime import Runtime

SETS = 60  # of each kind
SET_PICTURES = 4
PICTURES = 160
NEXT_IN_LINE = 16  # below the thresholds, where the eye may still find something


def write_audit(path: str, runtime: Runtime, audit: Audit) -> None:
    album, several = Album(audit.framing), len(set(audit.split_of)) > 1

    def card(row: int, detail: str, alarming: bool = False) -> Card:
        source = audit.images[row].source
        return album.card(source.name, source.url, str(source.label), detail, alarming)

    def sets(found: list[tuple[str, list[int]]]) -> list[tuple[str, int, list[Card]]]:
        return [
            (title, len(rows), [card(row, audit.split_of[row] * several) for row in _varied(audit, rows)])
            for title, rows in found[:SETS]
        ]

    def kinds(found: list[list[int]]) -> list[tuple[str, list[int]]]:
        return [("exact copies" if audit.is_exact(rows) else "near copies", rows) for rows in found]

    suspects, outliers = len(audit.suspects()), len(audit.outliers())
    doubts = [
        card(each.row, f"looks like {each.suggested}, {each.suspicion:.0%}", rank < suspects)
        for rank, each in enumerate(audit.doubts[: min(PICTURES, suspects + NEXT_IN_LINE)])
        if each.suspicion > 0.5
    ]
    oddities = [
        card(each.row, each.reason or f"{each.isolation:.1f} deviations out", bool(each.reason))
        for each in audit.oddities[: min(PICTURES, outliers + NEXT_IN_LINE)]
    ]
    values = {
        "summary": audit.summary(),
        "duplicates": sets(kinds(audit.duplicates())),
        "conflicts": sets(kinds(audit.conflicts())),
        "leaks": sets(audit.leaks()),
        "suspects": doubts[:suspects],
        "less_suspect": doubts[suspects:],
        "outliers": oddities[:outliers],
        "less_odd": oddities[outliers:],
    }
    album.develop(runtime)
    write_page(path, "audit.html", **values)


def _varied(audit: Audit, rows: list[int]) -> list[int]:
    """A few of the rows, with every split and label among them that there is room for."""
    seen: Counter[tuple[str, str | None]] = Counter()
    turn = {}
    for row in rows:
        seen[kind := (audit.split_of[row], audit.images[row].source.label)] += 1
        turn[row] = seen[kind]
    return sorted(rows, key=turn.__getitem__)[:SET_PICTURES]
