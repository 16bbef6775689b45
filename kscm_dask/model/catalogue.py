"""The list of a model's training images, and which of them belong together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kscm_dask.compute.arrays import Bools, Ints
from kscm_dask.diagnostics.copy_hash import Copies, find_copies, find_originals
from kscm_dask.learn import splits
from kscm_dask.text import counted


@dataclass(frozen=True)
class Catalogue:
    """Some images' names, hashes, groups and labels. No pixels are kept."""

    names: tuple[str, ...]
    urls: tuple[str, ...]  # empty strings for arrays
    pixel_hashes: tuple[str, ...]
    copy_hashes: NDArray[np.uint8]  # (images, HASH_BYTES); zero where a file of format 2 had none
    groups: tuple[str | None, ...]  # the user's
    labels: Ints  # indices of classes; empty without labels
    group_columns: tuple[str, ...] = ()  # of the lists that gave the groups

    def take(self, rows: Ints) -> "Catalogue":
        def some(column: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(column[row] for row in rows)

        return Catalogue(
            some(self.names),
            some(self.urls),
            some(self.pixel_hashes),
            self.copy_hashes[rows],
            some(self.groups),
            self.labels[rows] if len(self.labels) else self.labels,
            self.group_columns,
        )

    @cached_property
    def copies(self) -> Copies:
        """What the hashes tell of copies and look-alikes."""
        return find_copies(self.copy_hashes)

    @cached_property
    def copy_sets(self) -> Ints:
        """One number for each picture, shared by its re-saved, resized, mirrored and turned copies."""
        return splits.join_groups(self.pixel_hashes, pairs=self.copies.pairs)

    def one_of_each(self, rows: Ints) -> Ints:
        """Keep, of some rows, the first of each set of copies."""
        return rows[np.sort(np.unique(self.copy_sets[rows], return_index=True)[1])]

    def holds(self, other: "Catalogue") -> Bools:
        """Tell which of the other's images show one of these pictures."""
        ungrouped = replace(
            other, groups=(None,) * len(other.names)
        )  # a known patient's other images are new
        shared = np.array([each is not None for each in self.shared_with(ungrouped)], bool)
        return np.isin(other.copy_sets, other.copy_sets[shared])

    def split_groups(self) -> Ints:
        """Number the sets of images that no split may cut: the user's groups, joined by any copies."""
        return splits.join_groups(self.groups, self.copy_sets.tolist())

    def grouping(self, copy_sets: Ints | None = None) -> dict[str, Any]:
        """Say how the images are grouped, in figures and words. A closer search may give `copy_sets`."""
        sets = self.copy_sets if copy_sets is None else copy_sets
        given, copies = set(self.groups) - {None}, int(np.sum(np.bincount(sets)[sets] > 1))
        columns = " and ".join(self.group_columns)
        by = f"by the column {columns}" if columns else "as given"
        parts = [
            f"{counted(len(given), 'group')} {by}" if given else "no groups were given",
            f"{copies} images have a copy, and are kept with it" if copies else "no copies were found",
        ]
        return {
            "columns": list(self.group_columns),
            "given_groups": len(given),
            "images_with_copies": copies,
            "groups": int(splits.join_groups(self.groups, sets.tolist()).max(initial=-1)) + 1,
            "description": "; ".join(parts),
        }

    def shared_with(self, other: "Catalogue") -> list[str | None]:
        """For each of the other's images, say what it shares with these, if anything."""
        names, groups = dict(zip(self.pixel_hashes, self.names, strict=True)), set(self.groups) - {None}
        originals = find_originals(other.copy_hashes, self.copy_hashes).tolist()

        def shared(pixel_hash: str, original: int, group: str | None) -> str | None:
            if pixel_hash in names or original >= 0:
                return f"the picture {names.get(pixel_hash) or self.names[original]}"
            return f"the group {group}" if group in groups else None

        return list(map(shared, other.pixel_hashes, originals, other.groups, strict=True))
