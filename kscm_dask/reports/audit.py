"""The result of an audit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kscm_dask.learn.splits import sharing
from kscm_dask.pipeline.audit import LEAST_PICTURES, Doubt, Findings, Oddity
from kscm_dask.pipeline.labels import describe_giveaway
from kscm_dask.reports.audit_outline import KINDS, Listing
from kscm_dask.reports.outline import Outline
from kscm_dask.reports.result import Result
from kscm_dask.text import counted

SUSPECT = 0.9  # another class is at least nine times as likely as the given one


@dataclass(frozen=True, repr=False)
class Audit(Result):
    """What `audit` found. In a notebook it shows as a page, with the pictures.

    Examples
    --------
    >>> from kscm_dask import audit
    >>> result = audit("demo/test")
    >>> result.to_dict()["duplicates"]
    []
    >>> result.save_html("audit.html")
    """

    found: Findings
    n_jobs: int | None = None

    def __repr__(self) -> str:
        counts = (f"{len(each)} {kind}" for kind, each in self.to_dict().items() if kind in KINDS)
        return f"<Audit of {counted(len(self.found.data), 'image')}: {', '.join(counts)}>"

    def duplicates(self) -> list[list[int]]:
        """List the rows of each set of copies."""
        return sharing(self.found.copy_sets.tolist())

    def is_exact(self, rows: Sequence[int]) -> bool:
        """Tell whether some rows have the very same pixels."""
        return len({self.found.data.images[row].pixel_hash for row in rows}) == 1

    def count_splits(self, rows: Sequence[int]) -> int:
        """Count the splits that some rows lie in."""
        return len({self.found.split_of[row] for row in rows})

    def conflicts(self) -> list[list[int]]:
        """List the sets of copies that have several labels."""
        labels = [image.source.label for image in self.found.data.images]
        return [rows for rows in self.duplicates() if len({labels[row] for row in rows} - {None}) > 1]

    def leaks(self) -> list[tuple[str, list[int]]]:
        """List what several splits share, and the rows that share it."""
        pictures = [("a picture", rows) for rows in self.duplicates() if self.count_splits(rows) > 1]
        return pictures + [(f"the group {name}", rows) for name, rows in self.leaking_groups()]

    def leaking_groups(self) -> list[tuple[str, list[int]]]:
        """List the names and rows of the user's groups that are in several splits."""
        groups = [image.source.group for image in self.found.data.images]
        return [(str(groups[rows[0]]), rows) for rows in sharing(groups) if self.count_splits(rows) > 1]

    def not_checked(self) -> dict[str, str]:
        """Give the reason for each check that could not run."""
        found, classes = self.found, len(self.found.data.classes())
        checks = {
            "conflicts": (classes > 1, "two classes"),
            "leaks": (len(set(found.split_of)) > 1, "two splits, such as a training set and a test set"),
            "duplicates": (len(found.data) > 1, "two readable images"),
            "suspect_labels": (bool(found.doubts), "two classes with two pictures or groups each"),
            "outliers": (bool(found.oddities), f"{LEAST_PICTURES} different pictures"),
            "giveaways": (classes > 1, "two classes"),
        }
        return {kind: f"that takes {need}" for kind, (ran, need) in checks.items() if not ran}

    def suspects(self) -> list[Doubt]:
        """List the images whose label is probably wrong."""
        return [doubt for doubt in self.found.doubts if doubt.suspicion >= SUSPECT]

    def outliers(self) -> list[Oddity]:
        """List the images that are unlike the rest."""
        return [oddity for oddity in self.found.oddities if oddity.reason]

    def to_dict(self) -> dict[str, Any]:
        """Give the values that `kscm audit --json` prints."""
        found, classes = self.found, self.found.data.classes()

        def image(row: int) -> dict[str, Any]:
            source = found.data.images[row].source
            return {"path": source.name, "label": source.label, "split": found.split_of[row]}

        def listed(rows: list[int]) -> dict[str, Any]:
            return {"images": [image(row) for row in rows]}

        def doubted(doubt: Doubt) -> dict[str, Any]:
            return image(doubt.row) | {"suggested": doubt.suggested, "suspicion": round(doubt.suspicion, 6)}

        return {
            "images": len(found.data),
            "splits": list(dict.fromkeys(found.split_of)),
            "grouping": found.data.catalogue().grouping(found.copy_sets),
            "unreadable": [{"path": each.path, "error": each.reason} for each in found.unreadable],
            "duplicates": [{"exact": self.is_exact(rows)} | listed(rows) for rows in self.duplicates()],
            "conflicts": [listed(rows) for rows in self.conflicts()],
            "leaks": [{"shares": what} | listed(rows) for what, rows in self.leaks()],
            "suspect_labels": [doubted(doubt) for doubt in self.suspects()],
            "outliers": [
                image(each.row) | {"reason": each.reason, "isolation": round(each.isolation, 2)}
                for each in self.outliers()
            ],
            "giveaways": [
                {
                    "by": each.by,
                    "classes": [classes[label] for label in each.labels],
                    "description": describe_giveaway(each, classes),
                }
                for each in found.giveaways
            ],
            "notes": found.notes,
            "not_checked": self.not_checked(),
            "label_ranking": [doubted(doubt) for doubt in found.doubts],
        }

    def outline(self) -> Outline:
        """Give what the terminal and the page say."""
        return Listing(self).outline()

    def to_html(self) -> str:
        """Make the page that `kscm audit --report` writes."""
        from kscm_dask.reports.audit_page import audit_page

        return audit_page(self)
