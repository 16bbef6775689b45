"""The page of `kscm audit`. It has a bounded number of pictures, and names the files that get none."""

from dataclasses import dataclass

from kscm_dask.reports.audit import Audit
from kscm_dask.reports.audit_outline import Entry, Listing
from kscm_dask.reports.pages import render
from kscm_dask.reports.thumbnails import Album, Card

SETS = 60  # of each kind
SET_PICTURES = 8
KIND_PICTURES = 300  # of one kind of set
PICTURES = 160  # of suspect labels, and of outliers
NEXT_IN_LINE = 16  # below the thresholds, where the eye may still find something


@dataclass(frozen=True)
class Shown:
    """A set of files on the page."""

    title: str
    cards: list[Card]
    others: list[str]  # the files without a picture


def audit_page(audit: Audit) -> str:
    """Make the page."""
    found, listing = audit.found, Listing(audit)
    album, several = Album(found.framing), len(set(found.split_of)) > 1

    def card(row: int, detail: str, alarming: bool = False) -> Card:
        image = found.data.images[row]
        return album.card(image, image.source.label or "", detail, alarming)

    def named(row: int, remark: str) -> str:
        source = found.data.images[row].source
        about = "; ".join(filter(None, [source.label, remark]))
        return source.name + f" ({about})" * bool(about)

    def shown(entry: Entry, most: int) -> Shown:
        files = list(entry.remarks.items())
        cards = [
            card(row, f"{found.split_of[row] * several}\n{remark}".strip(), bool(remark))
            for row, remark in files[:most]
        ]
        return Shown(entry.title, cards, [named(*each) for each in files[most:]])

    def sets(kind: str) -> list[Shown]:
        entries = listing.of(kind)
        most = min(SET_PICTURES, KIND_PICTURES // max(1, min(SETS, len(entries))))
        return [shown(entry, most * (at < SETS)) for at, entry in enumerate(entries)]

    def singles(kind: str) -> list[Shown]:
        remarks = {row: remark for entry in listing.of(kind) for row, remark in entry.remarks.items()}
        return [shown(Entry(kind, "", remarks), PICTURES)] if remarks else []

    doubts = [each for each in found.doubts if each.suspicion > 0.5 and each.row not in listing.place]
    taken = {*listing.place, *(each.row for each in doubts[:NEXT_IN_LINE])}
    oddities = [each for each in found.oddities if each.row not in taken]
    pictures = {kind: sets(kind) for kind in ("conflicts", "leaks", "duplicates")}
    pictures |= {kind: singles(kind) for kind in ("suspect_labels", "outliers")}
    following = {
        "suspect_labels": [
            card(each.row, f"looks like {each.suggested}, {each.suspicion:.0%}")
            for each in doubts[:NEXT_IN_LINE]
        ],
        "outliers": [card(each.row, f"isolation {each.isolation:.1f}") for each in oddities[:NEXT_IN_LINE]],
    }
    album.read_pictures(audit.n_jobs)
    return render("audit.html", outline=listing.outline(), pictures=pictures, following=following)
