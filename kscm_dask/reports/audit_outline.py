"""What the terminal and the page say of an audit. Each file is listed once, under its gravest finding."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kscm_dask.reports.outline import Figure, Outline, Section, Table
from kscm_dask.text import counted

if TYPE_CHECKING:
    from kscm_dask.reports.audit import Audit

BRIEF = 20  # findings of each kind in a terminal
FORMLESS = ("blank", "like noise")  # outliers for which no other label would be right

KINDS = {  # the title and the advice, the gravest first
    "unreadable": ("Unreadable files", "Training stops at these, unless it is told to skip them."),
    "conflicts": ("Conflicting labels", "These pictures have several labels. Keep the right one of each."),
    "leaks": (
        "Leaks between splits",
        "What is on both sides of a split flatters the result. Move each set to one side.",
    ),
    "duplicates": ("Sets of copies", "Keep one of each set, or give its images one group."),
    "suspect_labels": (
        "Suspect labels",
        "A model that never saw these images finds another class far likelier. Look at each one. If its "
        "label is wrong, correct it. If the label is right, keep the image: it is only a hard case.",
    ),
    "outliers": (
        "Outliers",
        "These are unlike the rest. Look at each one. Remove it if it is blank, damaged or of no class. Keep "
        "it if it is a rare but true example, and add more like it.",
    ),
    "giveaways": (
        "Giveaways",
        "These classes may come from another source, and a model may learn that in place of what they show. "
        "Prepare all images alike.",
    ),
}


@dataclass(frozen=True)
class Entry:
    """One finding: a set of files with its title, or one file. Each file has all that was found about it."""

    kind: str
    title: str
    remarks: dict[int, str]  # by row


class Listing:
    """Puts each file of an audit under one finding, and counts the findings that this hides."""

    def __init__(self, audit: "Audit") -> None:
        self.audit, self.found = audit, audit.found
        self.entries: list[Entry] = []
        self.elsewhere: Counter[tuple[str, str]] = Counter()  # by kind, and the kind where it is listed
        self.place: dict[int, str] = {}  # the kind under which each row is listed
        self._remarks = {
            "suspect_labels": {
                d.row: f"looks like {d.suggested}, {d.suspicion:.0%}" for d in audit.suspects()
            },
            "outliers": {each.row: each.reason for each in audit.outliers()},
        }
        self._list_copies()
        for row, reason in self._remarks["outliers"].items():
            if reason in FORMLESS and row not in self.place:
                self._add("outliers", "", [row])
        for kind, remarks in self._remarks.items():
            for row in remarks:
                if row not in self.place:
                    self._add(kind, "", [row])
                elif self.place[row] != kind:
                    self.elsewhere[kind, self.place[row]] += 1
        self._list_groups()

    def of(self, kind: str) -> list[Entry]:
        """List the findings of a kind. Sets that hide other findings come first, where no cut drops them."""
        own = (entry for entry in self.entries if entry.kind == kind)
        return sorted(own, key=lambda entry: not any(entry.remarks.values()))

    def _add(self, kind: str, title: str, rows: list[int]) -> None:
        remarks = {
            row: "; ".join(each[row] for each in reversed(self._remarks.values()) if row in each)
            for row in rows
        }
        self.entries.append(Entry(kind, title, remarks))
        self.place |= dict.fromkeys(rows, kind)

    def _list_copies(self) -> None:
        torn = {rows[0] for rows in self.audit.conflicts()}
        for rows in self.audit.duplicates():
            splits = self.audit.count_splits(rows)
            kind, *also = ["conflicts"] * (rows[0] in torn) + ["leaks"] * (splits > 1) + ["duplicates"]
            self.elsewhere.update((other, kind) for other in also)
            copies = counted(len(rows), "exact copy" if self.audit.is_exact(rows) else "near copy")
            self._add(kind, copies + f" in {splits} splits" * (splits > 1), self._varied(rows))

    def _list_groups(self) -> None:
        """List each leaking group with one file of each split. The user's own list names the others."""
        for name, rows in self.audit.leaking_groups():
            free = [row for row in reversed(rows) if row not in self.place]
            examples = sorted({self.found.split_of[row]: row for row in free}.values())
            splits = Counter(self.found.split_of[row] for row in rows)
            counts = ", ".join(f"{count:,} in {split}" for split, count in splits.items())
            self._add("leaks", f"the group {name} ({counts})", examples)

    def _varied(self, rows: list[int]) -> list[int]:
        """Order rows so that one of each split and label comes before any second one."""
        seen: Counter[tuple[str, str | None]] = Counter()
        turn = {}
        for row in rows:
            seen[kind := (self.found.split_of[row], self.found.data.images[row].source.label)] += 1
            turn[row] = seen[kind]
        return sorted(rows, key=turn.__getitem__)

    def outline(self) -> Outline:
        """Put the audit into words."""
        summary, figures, sections = self.audit.to_dict(), [], []
        for kind, (title, advice) in KINDS.items():
            count = len(summary[kind])
            if reason := summary["not_checked"].get(kind):
                figures.append(Figure(title, "\N{EN DASH}", f"not checked: {reason}", False, kind))
                sections.append(Section(kind, title, f"Not checked: {reason}."))
                continue
            hidden = sum(number for (other, _), number in self.elsewhere.items() if other == kind)
            note = f"{hidden:,} listed under other findings" * bool(hidden)
            figures.append(Figure(title, f"{count:,}", note, count > 0, kind))
            if kind == "unreadable":  # other commands send users here, so a terminal shows all
                table = Table(("file", "cause"), [(each["path"], each["error"]) for each in summary[kind]])
            elif kind == "giveaways":
                table = Table(("finding",), [(each["description"],) for each in summary[kind]], brief=BRIEF)
            else:
                table = self._table(self.of(kind))
            text = " ".join([advice, *self._pointers(kind)]) if count else "None found."
            sections.append(Section(kind, title, text, table if table.rows else None))
        images = counted(summary["images"], "readable image")
        where = f" in {', '.join(summary['splits'])}" * bool(summary["splits"])
        facts = [("Images", images + where), ("Grouping", summary["grouping"]["description"])]
        return Outline("Audit", facts, summary["notes"], figures, sections)

    def _pointers(self, kind: str) -> Iterator[str]:
        for (hidden, shown), count in self.elsewhere.items():
            if hidden == kind:
                yield f"{count:,} {'is' if count == 1 else 'are'} listed under {KINDS[shown][0]}."

    def _table(self, entries: list[Entry]) -> Table:
        """Give each file a row, without the columns that would stay empty."""

        def lines(entry: Entry) -> Iterator[tuple[str, ...]]:
            for at, (row, remark) in enumerate(entry.remarks.items()):
                source = self.found.data.images[row].source
                yield "" if at else entry.title, source.name, source.label or "", remark
            if not entry.remarks:
                yield entry.title, "", "", ""

        rows = [line for entry in entries for line in lines(entry)]
        used = [at for at, column in enumerate(zip(*rows, strict=True)) if any(column)]
        header, *rows = (
            tuple(row[at] for at in used) for row in [("set", "file", "label", "finding"), *rows]
        )
        return Table(header, rows, brief=sum(len(entry.remarks) or 1 for entry in entries[:BRIEF]))
