"""The page of `kscm audit`."""

from collections import Counter

from kscm_dask.reports.audit import Audit
from kscm_dask.reports.pages import render
from kscm_dask.reports.thumbnails import Album, Card

SETS = 60  # of each kind
SET_PICTURES = 4
PICTURES = 160
NEXT_IN_LINE = 16  # below the thresholds, where the eye may still find something


def audit_page(audit: Audit) -> str:
    """Make the page, whose size is bounded."""
    album, several = Album(audit.found.framing), len(set(audit.found.split_of)) > 1

    def card(row: int, detail: str, alarming: bool = False) -> Card:
        image = audit.found.data.images[row]
        return album.card(image, image.source.label or "", detail, alarming)

    def sets(found: list[tuple[str, list[int]]]) -> list[tuple[str, int, list[Card]]]:
        return [
            (
                title,
                len(rows),
                [card(row, audit.found.split_of[row] * several) for row in _varied(audit, rows)],
            )
            for title, rows in found[:SETS]
        ]

    def kinds(found: list[list[int]]) -> list[tuple[str, list[int]]]:
        return [("exact copies" if audit.is_exact(rows) else "near copies", rows) for rows in found]

    suspects, outliers = len(audit.suspects()), len(audit.outliers())
    doubts = [
        card(each.row, f"looks like {each.suggested}, {each.suspicion:.0%}", rank < suspects)
        for rank, each in enumerate(audit.found.doubts[: min(PICTURES, suspects + NEXT_IN_LINE)])
        if each.suspicion > 0.5
    ]
    oddities = [
        card(each.row, each.reason or f"{each.isolation:.1f} deviations out", bool(each.reason))
        for each in audit.found.oddities[: min(PICTURES, outliers + NEXT_IN_LINE)]
    ]
    values = {
        "summary": audit.to_dict(),
        "duplicates": sets(kinds(audit.duplicates())),
        "conflicts": sets(kinds(audit.conflicts())),
        "leaks": sets(audit.leaks()),
        "suspects": doubts[:suspects],
        "less_suspect": doubts[suspects:],
        "outliers": oddities[:outliers],
        "less_odd": oddities[outliers:],
    }
    album.read_pictures(audit.n_jobs)
    return render("audit.html", **values)


def _varied(audit: Audit, rows: list[int]) -> list[int]:
    """Pick a few of the rows, with every split and label among them that there is room for."""
    seen: Counter[tuple[str, str | None]] = Counter()
    turn = {}
    for row in rows:
        seen[kind := (audit.found.split_of[row], audit.found.data.images[row].source.label)] += 1
        turn[row] = seen[kind]
    return sorted(rows, key=turn.__getitem__)[:SET_PICTURES]
