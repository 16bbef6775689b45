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


def _copies_of(own: int, stored: RowStore) -> list[tuple[int, int]]:
    """Pair the pictures of one batch with their copies in all batches."""
    originals, size = stored.chunk("miniature", own), stored.size
    sketches = copies.window_sketches(originals)

    def unlike(index: int) -> Ints:
        apart = np.maximum(1 - copies.resemblance(sketches, stored.chunk("sketch", index)), 0)
        if index == own:
            np.fill_diagonal(apart, np.inf)
        return top_k.shortlist(apart, index * size, SHORTLIST)

    rows, apart = top_k.merge(map(unlike, range(len(stored.sizes()))), SHORTLIST)
    kept, found = 1 - apart >= copies.LEAST_RESEMBLANCE, []
    # In the order of the candidates, so that each batch is read once.
    for row, original in sorted(zip(rows[kept].tolist(), np.nonzero(kept)[0].tolist(), strict=True)):
        miniature, sketch = (stored.chunk(name, row // size)[row % size] for name in ("miniature", "sketch"))
        if copies.match(originals[original], miniature, int(np.argmax(sketches[:, original] @ sketch))):
            found.append((own * size + original, row))
    return found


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
    found = [
        pair for batch in runtime.map("match-copies", _copies_of, range(len(jobs)), stored) for pair in batch
    ]
    return splits.join_groups(
        catalogue.copy_sets.tolist(), pairs=distinct[np.array(found, np.int64).reshape(-1, 2)]
    )
