"""Finding the copies in a set, cropped ones too. A task holds two batches of miniatures at a time."""

import numpy as np

from kscm_dask.compute.arrays import Ints
from kscm_dask.compute.batching import batches
from kscm_dask.diagnostics import copies
from kscm_dask.divergence import top_k
from kscm_dask.images.framing import Framing
from kscm_dask.images.resize import shown
from kscm_dask.learn import splits
from kscm_dask.pipeline.dataset import Dataset
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.runtime.runtime import Columns, Runtime
from kscm_storage.row_store import Column, RowStore

BATCH = 512
SHORTLIST = 4  # for each image; a larger set of copies is still joined, through its members


def _shrink(batch: list[ImageRef], framing: Framing) -> Columns:
    miniatures = np.array([copies.miniature(shown(image.frame(framing).pixels)) for image in batch])
    return {"miniature": miniatures, "sketch": copies.sketches(miniatures)}


def _candidates(own: int, stored: RowStore) -> Ints:
    """List (original, copy, window) for the pictures of one batch and the others that resemble them."""
    windows, size = copies.window_sketches(stored.chunk("miniature", own)), stored.size
    templates = copies.template(windows)

    def unlike(index: int) -> Ints:
        apart = np.maximum(1 - templates @ stored.chunk("sketch", index).T, 0)
        if index == own:
            np.fill_diagonal(apart, np.inf)
        return top_k.shortlist(apart, index * size, SHORTLIST)

    rows, apart = top_k.merge(map(unlike, range(len(stored.sizes()))), SHORTLIST)
    originals, rows = np.nonzero(np.isfinite(apart))[0], rows[np.isfinite(apart)]
    resemblance = np.vecdot(windows[:, originals], stored.take("sketch", rows))
    found = np.column_stack([own * size + originals, rows, resemblance.argmax(axis=0)])
    return np.asarray(found[resemblance.max(axis=0) >= copies.LEAST_RESEMBLANCE])


def _matches(candidates: Ints, stored: RowStore) -> list[copies.Match | None]:
    originals, others = (stored.take("miniature", candidates[:, side]) for side in (0, 1))
    return [copies.match(*each) for each in zip(originals, others, candidates[:, 2], strict=True)]


def find_copy_sets(runtime: Runtime, data: Dataset, framing: Framing) -> Ints:
    """Give each picture one number, which its copies share: those that the hashes find, and cropped ones."""
    catalogue = data.catalogue()
    distinct = np.sort(np.unique(catalogue.pixel_hashes, return_index=True)[1])
    columns = {
        "miniature": Column("float16", (copies.SIDE, copies.SIDE)),
        "sketch": Column("float32", ((copies.SKETCH_SIDE - 2) ** 2,)),
    }
    jobs = batches([data.images[row] for row in distinct], BATCH, least=BATCH // 4)
    stored = runtime.rows("shrink-images", columns, _shrink, jobs, framing)
    candidates = np.concatenate(runtime.map("find-copies", _candidates, range(len(jobs)), stored))
    # Aligning is what takes time, so each pair is tried one way, and not at all if the hashes have joined it.
    sets = np.sort(catalogue.copy_sets[distinct[candidates[:, :2]]], axis=1)
    untried = np.unique(sets, axis=0, return_index=True)[1]
    candidates = candidates[np.sort(untried[sets[untried, 0] != sets[untried, 1]])]
    pieces = [np.array(piece) for piece in batches(list(candidates), BATCH, least=BATCH // 4)]
    matches = [each for piece in runtime.map("match-copies", _matches, pieces, stored) for each in piece]
    pairs = copies.without_shots(
        distinct[candidates[np.array([bool(each) for each in matches], bool), :2]],
        np.reshape([each for each in matches if each], (-1, 2)),
        catalogue.copies.among_look_alikes,
    )
    return splits.join_groups(catalogue.copy_sets.tolist(), pairs=pairs)
