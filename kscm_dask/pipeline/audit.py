"""What is wrong with a labelled set: unreadable files, copies, leaks, doubtful labels and outliers."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.diagnostics import outliers
from kscm_dask.images.framing import Framing, first_framing
from kscm_dask.learn import splits
from kscm_dask.model.records import Gallery
from kscm_dask.pipeline import divergence
from kscm_dask.pipeline.adapt import adapt
from kscm_dask.pipeline.duplicates import Pair, find_duplicates
from kscm_dask.pipeline.images import Image
from kscm_dask.pipeline.kernel_method import estimate, fit_kernel
from kscm_dask.pipeline.neighbours import nearest_others, shortlist_bytes
from kscm_dask.pipeline.space import fit_untuned
from kscm_dask.pipeline.survey import Pool, content_rank, inspect
from kscm_dask.pipeline.train import LEAST_A_CLASS, Plan
from kscm_dask.runtime.preflight import check_room
from kscm_dask.runtime.runtime import Runtime

SUSPECT = 0.9  # another class is at least nine times as likely as the given one
EXACT_LIMIT = 5000  # images; above it, landmarks keep the memory linear
CANDIDATES = 4 * outliers.NEIGHBOURS  # some of the nearest may be copies
LEAST_PICTURES = 8  # among fewer, none stands out


@dataclass(frozen=True)
class Doubt:
    row: int
    suggested: str  # the likeliest class but the given one
    suspicion: float  # its probability, as a share of its and the given class's


@dataclass(frozen=True)
class Oddity:
    row: int
    isolation: float
    reason: str  # empty unless it is an outlier


@dataclass
class Audit:
    """Rows are those of the readable images, in the order given."""

    framing: Framing
    images: list[Image] = field(default_factory=list)
    split_of: list[str] = field(default_factory=list)
    unreadable: list[tuple[str, str]] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)  # the most suspect first
    oddities: list[Oddity] = field(default_factory=list)  # outliers first, then the most isolated
    notes: list[str] = field(default_factory=list)

    def pictures(self) -> Ints:
        """One number for each picture with its copies."""
        ends = np.array([(pair.first, pair.second) for pair in self.pairs], np.int64).reshape(-1, 2)
        graph = coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(len(self.images),) * 2)
        return np.asarray(connected_components(graph, directed=False)[1])

    def duplicates(self) -> list[list[int]]:
        return _sharing(self.pictures().tolist())

    def is_exact(self, rows: Sequence[int]) -> bool:
        return len({self.images[row].look for row in rows}) == 1

    def conflicts(self) -> list[list[int]]:
        return [rows for rows in self.duplicates() if len({self.images[r].source.label for r in rows}) > 1]

    def leaks(self) -> list[tuple[str, list[int]]]:
        """What several splits share, and the images that share it."""
        groups = [image.source.group for image in self.images]
        shared = [("a picture", rows) for rows in self.duplicates()]
        shared += [(f"the group {groups[rows[0]]}", rows) for rows in _sharing(groups)]
        return [(what, rows) for what, rows in shared if len({self.split_of[row] for row in rows}) > 1]

    def suspects(self) -> list[Doubt]:
        return [doubt for doubt in self.doubts if doubt.suspicion >= SUSPECT]

    def outliers(self) -> list[Oddity]:
        return [oddity for oddity in self.oddities if oddity.reason]

    def summary(self) -> dict[str, Any]:
        def image(row: int) -> dict[str, Any]:
            source = self.images[row].source
            return {"path": source.name, "label": source.label, "split": self.split_of[row]}

        def listed(rows: list[int]) -> dict[str, Any]:
            return {"images": [image(row) for row in rows]}

        def doubted(doubt: Doubt) -> dict[str, Any]:
            return image(doubt.row) | {"suggested": doubt.suggested, "suspicion": round(doubt.suspicion, 6)}

        return {
            "images": len(self.images),
            "splits": list(dict.fromkeys(self.split_of)),
            "unreadable": [{"path": path, "error": error} for path, error in self.unreadable],
            "duplicates": [{"exact": self.is_exact(rows)} | listed(rows) for rows in self.duplicates()],
            "conflicts": [listed(rows) for rows in self.conflicts()],
            "leaks": [{"shares": what} | listed(rows) for what, rows in self.leaks()],
            "suspect_labels": [doubted(doubt) for doubt in self.suspects()],
            "outliers": [
                image(each.row) | {"reason": each.reason, "isolation": round(each.isolation, 2)}
                for each in self.outliers()
            ],
            "notes": self.notes,
            "label_ranking": [doubted(doubt) for doubt in self.doubts],
        }


def _sharing(keys: Sequence[Hashable | None]) -> list[list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys):
        rows[key].append(row)
    return [same for key, same in rows.items() if key is not None and len(same) > 1]


def audit(runtime: Runtime, parts: Mapping[str, Sequence[Image]], plan: Plan) -> Audit:
    """`parts` are the splits by name. Labels are checked on all of them together."""
    settings = replace(plan.settings, exact_limit=min(plan.settings.exact_limit, EXACT_LIMIT))
    found, surveys = Audit(first_framing(settings)), []
    for name, images in parts.items():
        part, unreadable = inspect(runtime, images, settings)
        found.images += part.images
        found.split_of += [name] * len(part.images)
        found.unreadable += unreadable
        surveys += part.surveys
    if not found.images:
        return found
    pool = Pool(found.images, surveys)
    found.framing = pool.framing(settings)
    memory, stored = estimate(settings, len(surveys))
    check_room(runtime, memory, stored + shortlist_bytes(len(surveys), CANDIDATES))
    found.pairs = find_duplicates(runtime, pool.images, found.framing)
    ranks = [content_rank(i.look, i.source.label, i.source.group, settings.seed) for i in pool.images]
    order = np.array(sorted(range(len(ranks)), key=ranks.__getitem__))
    plan = replace(plan, settings=settings)
    gallery = _check_labels(runtime, found, pool, order, plan)
    if found.pictures().max() + 1 >= LEAST_PICTURES:
        _find_outliers(runtime, found, pool.take(order), order, plan, gallery)
    else:
        found.notes.append(f"Outliers were not sought: that takes {LEAST_PICTURES} different pictures.")
    return found


def _check_labels(runtime: Runtime, found: Audit, pool: Pool, order: Ints, plan: Plan) -> Gallery | None:
    """Each image is judged by a model that saw neither it, its copies nor its group."""
    classes = pool.classes()
    labels = pool.labels(classes)
    groups = splits.join_groups([image.source.group for image in pool.images], found.pictures().tolist())
    enough = np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0]) >= LEAST_A_CLASS
    found.notes += [
        f"The class {classes[label]!r} has only one picture or group, too few to train on or to check."
        for label in np.flatnonzero(~enough)
    ]
    if enough.sum() < 2:
        found.notes.append(
            "Labels were not checked: that takes two classes with two pictures or groups each."
        )
        return None
    rows = order[enough[labels[order]]]
    kept, given = np.unique(labels[rows], return_inverse=True)
    job = replace(plan.job(runtime, pool.take(rows)), framing=found.framing)
    gallery, _, chances = fit_kernel(job, given, splits.join_groups(groups[rows].tolist()), hold_out_all=True)
    rivals, odds = _rivals(chances, given)
    found.doubts = [
        Doubt(int(rows[i]), classes[kept[rivals[i]]], float(odds[i] / (1 + odds[i])))
        for i in np.argsort(-odds, kind="stable")
    ]
    return gallery


def _rivals(chances: Floats, given: Ints) -> tuple[Ints, Floats]:
    """The likeliest other class of each image, and its odds against the given one."""
    own = np.equal.outer(given, np.arange(chances.shape[1]))
    others = np.where(own, -1, chances)
    return others.argmax(axis=1), others.max(axis=1) / (chances[own] + 1e-300)


def _find_outliers(
    runtime: Runtime, found: Audit, pool: Pool, order: Ints, plan: Plan, gallery: Gallery | None
) -> None:
    """`pool` holds the audit's images in this `order`."""
    if gallery is not None and len(gallery.rows) == len(order):
        strips, typicality = divergence.share_strips(runtime, gallery.signatures), gallery.typicality
    else:
        if gallery is None:
            space, adapted = fit_untuned(plan.job(runtime, pool), pool.images)
        else:
            space = gallery.space
            adapted = adapt(runtime, pool.images, found.framing, space.encoder, space.symmetry, plan.outside)
        strips, typicality = divergence.sign(runtime, adapted, space), adapted.typicality
    k = min(CANDIDATES, len(order) - 1)
    neighbours, divergences = nearest_others(runtime, strips, k)
    labels = pool.labels(pool.classes())
    isolation = outliers.isolation(neighbours, divergences, found.pictures()[order], labels)
    each = zip(
        order.tolist(), isolation.tolist(), outliers.reasons(isolation, typicality, labels), strict=True
    )
    found.oddities = sorted((Oddity(*values) for values in each), key=lambda o: (not o.reason, -o.isolation))
