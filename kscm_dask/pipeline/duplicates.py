"""Finding the copies in a set. A task holds two batches of miniatures and a shortlist at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints
from kscm_dask.diagnostics import copies
from kscm_dask.divergence import top_k
from kscm_dask.images.framing import Framing
from kscm_dask.pipeline.images import Image, batches
from kscm_dask.runtime.runtime import Runtime
from kscm_storage.workspace import Readable

BATCH = 512
SHORTLIST = 4  # for each image; a larger set of copies is still joined, through its members


@dataclass(frozen=True)
class Pair:
    first: int
    second: int  # the greater row
    match: float  # the correlation of their detail
    exact: bool  # their pixels are equal


@dataclass(frozen=True)
class Miniatures:
    pictures: Floats  # (images, side, side)
    sketches: Floats


def _shrink(batch: list[Image], framing: Framing) -> Miniatures:
    pictures = [copies.miniature(image.frame(framing).pixels) for image in batch]
    return Miniatures(np.array(pictures), np.array([copies.sketch(each) for each in pictures]))


def _copies_of(own: int, pieces: Sequence[Readable[Miniatures]], size: int) -> list[tuple[int, int, float]]:
    originals = pieces[own].read().pictures
    sketches = copies.window_sketches(originals)

    def unlike(index: int) -> Ints:
        apart = np.maximum(1 - copies.resemblance(sketches, pieces[index].read().sketches), 0)
        if index == own:
            np.fill_diagonal(apart, np.inf)
        return top_k.shortlist(apart, index * size, SHORTLIST)

    rows, apart = top_k.merge(map(unlike, range(len(pieces))), SHORTLIST)
    kept, found = 1 - apart >= copies.LEAST_RESEMBLANCE, []
    # In the order of the candidates, so that each batch is read once.
    for row, original in sorted(zip(rows[kept].tolist(), np.nonzero(kept)[0].tolist(), strict=True)):
        other = pieces[row // size].read()
        window = int(np.argmax(sketches[:, original] @ other.sketches[row % size]))
        if match := copies.match(originals[original], other.pictures[row % size], window):
            found.append((own * size + original, row, match))
    return found


def find_duplicates(runtime: Runtime, images: Sequence[Image], framing: Framing) -> list[Pair]:
    """Each exact copy is paired with the first image of its picture, which stands for it in near pairs."""
    first_of: dict[str, int] = {}
    exact = [
        Pair(first, row, 1.0, True)
        for row, image in enumerate(images)
        if (first := first_of.setdefault(image.look, row)) != row
    ]
    distinct = list(first_of.values())
    jobs = batches([images[row] for row in distinct], BATCH)
    pieces = runtime.stage("shrink-images", Miniatures, _shrink, jobs, framing)
    near: dict[tuple[int, ...], float] = {}
    for found in runtime.map("match-copies", _copies_of, range(len(jobs)), pieces, len(jobs[0])):
        for a, b, match in found:
            pair = tuple(sorted((distinct[a], distinct[b])))
            near[pair] = max(match, near.get(pair, 0.0))
    return exact + [Pair(first, second, match, False) for (first, second), match in sorted(near.items())]
