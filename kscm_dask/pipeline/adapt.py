"""Extracting features and adapting a model to each image. Features never leave the task."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, Pixels
from kscm_dask.config import Symmetry
from kscm_dask.divergence import vectors
from kscm_dask.divergence.encoder import Described, Embedder, Encoder
from kscm_dask.divergence.vectors import Vectors
from kscm_dask.features.degrade import degraded_copy
from kscm_dask.features.outside import GROUP, Outside
from kscm_dask.images.framing import Framing
from kscm_dask.pipeline.images import LARGEST_BATCH, Image, batched, batches
from kscm_dask.runtime.runtime import Runtime, ensure
from kscm_storage.workspace import Readable, Workspace

Picture = tuple[Image, Pixels, Described]


@dataclass(frozen=True)
class Adapted:
    vectors: Vectors
    unmirrored: Vectors | None
    typicality: Floats

    def under(self, symmetry: Symmetry) -> Vectors:
        return self.unmirrored if symmetry == "none" and self.unmirrored is not None else self.vectors


class Rows:
    """Consecutive batches of adapted models, as one sequence that is read a batch at a time."""

    def __init__(self, pieces: Sequence[Readable[Adapted]], sizes: Sequence[int], typicality: Floats) -> None:
        self.pieces, self.starts, self.typicality = pieces, np.cumsum([0, *sizes]), typicality

    def __len__(self) -> int:
        return int(self.starts[-1])

    def select(self, rows: Ints) -> list[tuple[Readable[Adapted], Ints]]:
        """Runs of the rows that lie in one batch, each with that batch and their indices in it."""
        batch_of = np.searchsorted(self.starts, rows, side="right") - 1
        runs = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(batch_of)) + 1)
        return [(self.pieces[batch_of[run[0]]], rows[run] - self.starts[batch_of[run[0]]]) for run in runs]


Selection = Sequence[tuple[Readable[Adapted], Ints]]


def gather(selection: Selection, symmetry: Symmetry, term: int | None = None) -> Vectors:
    def part(piece: Readable[Adapted], rows: Ints) -> Vectors:
        whole = piece.read().under(symmetry)
        return (whole if term is None else whole.only(term)).take(rows)

    return vectors.stack([part(*each) for each in selection])


def pictures(batch: Iterable[Image], framing: Framing, outside: Outside) -> Iterator[Picture]:
    return with_outside(((image, image.working(framing)) for image in batch), outside)


def with_outside(opened: Iterable[tuple[Image, Pixels]], outside: Outside) -> Iterator[Picture]:
    """Add the outside cues: from the workspace where they were computed ahead, and afresh otherwise."""
    for group in batched(opened, GROUP):
        fresh = iter(outside.describe([pixels for image, pixels in group if image.described is None]))
        for image, pixels in group:
            if image.described is None:
                yield image, pixels, next(fresh)
            else:
                piece, row = image.described
                yield image, pixels, piece.read()[row] if outside.names else {}


def _describe(batch: list[Image], framing: Framing, outside: Outside) -> tuple[dict[str, Floats], ...]:
    return tuple(dict(described) for _, _, described in pictures(batch, framing, outside))


def describe_ahead(
    runtime: Runtime, images: list[Image], framing: Framing, outside: Outside, first: int
) -> list[Image]:
    """Store the outside cues of the `first` images, which are about to be used more than once."""
    wanted = [row for row, image in enumerate(images[:first]) if image.described is None]
    if not outside.names or not wanted:
        return images
    groups = list(batched(wanted, 2 * GROUP))
    jobs = [[images[row] for row in group] for group in groups]
    pieces = runtime.stage(
        "describe-images", tuple[dict[str, Floats], ...], _describe, jobs, framing, outside
    )
    images = list(images)
    for group, piece in zip(groups, pieces, strict=True):
        for place, row in enumerate(group):
            images[row] = images[row].but(described=(piece, place))
    return images


def embed(opened: Iterable[Picture], encoder: Encoder, symmetry: Symmetry) -> Adapted:
    embedder = Embedder(encoder, symmetry)
    own: list[Vectors] = []
    unmirrored: list[Vectors] = []
    typicality = []
    for _, pixels, described in opened:
        embedding = embedder(pixels, described)
        for rows, terms in ((own, embedding.terms), (unmirrored, embedding.unmirrored)):
            if terms is not None:
                rows.append(vectors.pack([term[None] for term in terms], exact=encoder.divergence == "bound"))
        typicality.append(embedding.typicality)
    return Adapted(
        vectors.stack(own), vectors.stack(unmirrored) if unmirrored else None, np.array(typicality)
    )


def _adapt(
    job: tuple[list[Image], Symmetry],
    framing: Framing,
    encoder: Encoder,
    outside: Outside,
    workspace: Workspace | None,
) -> tuple[Readable[Adapted], Floats]:
    """The typicality comes back beside the stored batch, so that the driver need not read that."""

    def compute() -> Adapted:
        return embed(pictures(job[0], framing, outside), encoder, job[1])

    piece = ensure(workspace, "adapt-images", Adapted, compute, job, framing, encoder, outside)
    return piece, piece.read().typicality


def _adapt_degraded(
    batch: list[Image], framing: Framing, encoder: Encoder, symmetry: Symmetry, seed: int
) -> Adapted:
    copies: Iterator[Picture] = (
        (image, degraded_copy(image.frame(framing), framing.side, image.rng(seed, 3)), {}) for image in batch
    )
    return embed(copies, encoder, symmetry)


def adapt(
    runtime: Runtime,
    images: list[Image],
    framing: Framing,
    encoder: Encoder,
    symmetry: Symmetry,
    outside: Outside,
    unmirrored: Iterable[int] = (),
) -> Rows:
    """The batches that hold the rows in `unmirrored` get that variant too."""
    parts = batches(images, 32 if outside.names else LARGEST_BATCH)
    twice = {row // len(parts[0]) for row in unmirrored}
    jobs = [(part, "auto" if index in twice else symmetry) for index, part in enumerate(parts)]
    pieces, typicality = zip(
        *runtime.map("adapt-images", _adapt, jobs, framing, encoder, outside, runtime.workspace), strict=True
    )
    return Rows(pieces, [len(part) for part in parts], np.concatenate(typicality))


def adapt_degraded(
    runtime: Runtime, images: list[Image], framing: Framing, encoder: Encoder, symmetry: Symmetry, seed: int
) -> Selection:
    """`encoder` holds the built-in cues alone."""
    jobs = batches(images)
    pieces = runtime.stage("adapt-degraded", Adapted, _adapt_degraded, jobs, framing, encoder, symmetry, seed)
    return [(piece, np.arange(len(job))) for piece, job in zip(pieces, jobs, strict=True)]
