"""Checks of the parts of a model file that turn an image into a vector, and of the stored vectors."""

import numpy as np

from kscm_dask.config import Settings
from kscm_dask.divergence.space import Space
from kscm_dask.features.cues import BUILT_IN
from kscm_dask.features.typicality import MEASURES
from kscm_dask.model import schema
from kscm_dask.model.conversion import loaded
from kscm_dask.model.faults import bounded, counted, distributions, require, shaped

# Features have a total variance of about 1. These limits lie far beyond that, and keep float32 finite.
LARGEST_BASIS = 1e3
LARGEST_FEATURE = 1e9
LEAST_VARIANCE = 1e-9
LONGEST_DESCRIPTOR = 8.0  # of a built-in cue; that of pure red is the longest, at 5.2
# Inference takes memory for every block times these, or their powers.
MOST_STATES, MOST_GAUSSIANS = 256, 256


def check_gallery(gallery: schema.Gallery, settings: Settings, images: int, pooled: int) -> None:
    """Check the stored images against their space, a catalogue of so many `images`, and a pool's count."""
    edges = check_space(gallery.space, settings)
    (stored,) = shaped(gallery.rows, None)
    bounded(gallery.rows, 0, images - 1)
    require(len(np.unique(gallery.rows)) == stored, gallery.rows, "lists an image twice")
    shaped(gallery.typicality, images, MEASURES)
    signatures, metric = gallery.signatures, gallery.space.metric
    is_local = isinstance(metric, schema.LocalDivergence)
    check_vectors(signatures.vectors, stored + pooled, edges, np.int8 if is_local else np.float32)
    if isinstance(metric, schema.LocalDivergence):
        bounded(signatures.vectors.values, -metric.levels, metric.levels)
    shaped(signatures.own, stored + pooled)
    shaped(signatures.ignored, stored + pooled, _check_directions(metric, edges))
    if gallery.pairs is not None:
        require(np.array_equal(gallery.rows, np.arange(images)), gallery.rows, "is not every image in order")
        shaped(gallery.pairs, stored * (stored - 1) // 2)
        bounded(gallery.pairs, 0, schema.LARGEST)


def _check_directions(metric: schema.LocalDivergence | schema.BoundDivergence, edges: tuple[int, ...]) -> int:
    """Check the terms' weights and directions, and count the directions that are in use."""
    if isinstance(metric, schema.BoundDivergence):
        return 0
    counted(metric, len(edges) - 1, "weights", "directions")
    used = 0
    for weight, directions, length in zip(metric.weights, metric.directions, np.diff(edges), strict=True):
        if directions is not None:
            count = len(np.atleast_1d(directions.scales))
            check_vectors(directions, count, (0, int(length)), np.int8)
            bounded(directions.values, -metric.levels, metric.levels)
            bounded(directions.scales, 0, 1)
            used += count if weight > 0 else 0
    return used


def check_vectors(vectors: schema.Vectors, rows: int, edges: tuple[int, ...], dtype: type) -> None:
    require(vectors.edges == edges, vectors, f"has the edges {vectors.edges}, not {edges}")
    values = vectors.values
    require(values.dtype == dtype, values, f"has the type {values.dtype}, not {np.dtype(dtype)}")
    shaped(values, rows, edges[-1])
    shaped(vectors.scales, rows, len(edges) - 1)
    bounded(vectors.scales, 0, LARGEST_FEATURE)


def check_space(space: schema.Space, settings: Settings) -> tuple[int, ...]:
    """Check the reference models, and return the edges of the vectors that they give."""
    encoder = space.encoder
    groups = [reference.lens.cues for reference in encoder.chains]
    if settings.grid_cues:
        require(groups[:1] == [settings.grid_cues], encoder, "has other built-in cues than the settings")
        del groups[0]
    external = sorted(groups + [(summary.cue,) for summary in encoder.summaries])
    named = sorted((cue,) for cue in settings.external_cues)
    require(external == named, encoder, "has other cues than the settings")
    for reference in encoder.chains:
        check_reference(reference)
        needs_joint = isinstance(space.metric, schema.LocalDivergence)
        require(reference.joint or not needs_joint, reference, "lacks its joint term")
    for summary in encoder.summaries:
        shaped(summary.centre, None)
    in_memory: Space = loaded(space)
    return in_memory.edges()


def check_reference(reference: schema.ReferenceModel) -> None:
    group = reference.lens
    counted(group, len(group.cues), "reductions")
    for cue, reduction in zip(group.cues, group.reductions, strict=True):
        check_reduction(reduction, cue)
    require(len({each.coordinates for each in group.reductions}) == 1, group, "has unequal coordinates")
    for model in filter(None, (reference.model, reference.regions)):
        check_hmm(model, group)
    if joint := reference.joint:
        placed = int(group.reductions[0].coordinates > 0)
        odd = sum(each.odd_components for each in group.reductions)
        even = sum(len(each.basis) for each in group.reductions) - odd
        sizes = odd + placed, even + placed + 1  # with a coordinate each, and the constant
        for prior, size in zip(joint.prior, sizes, strict=True):
            shaped(prior, size, size)
            definite = not size or np.linalg.eigvalsh(prior)[0] >= -1e-4 * np.trace(prior)
            require(definite and np.array_equal(prior, prior.T), prior, "is not a matrix of second moments")
        for array in (joint.centre, joint.scale):
            shaped(array, sum(size * (size + 1) // 2 for size in sizes))
        bounded(joint.centre, -LARGEST_FEATURE, LARGEST_FEATURE)
        bounded(joint.scale, 0, 1e5)


def check_reduction(reduction: schema.Reduction, cue: str) -> None:
    """Check a cue's principal components. The length of an external cue's descriptor is not known here."""
    known = len(mirror) if cue in BUILT_IN and (mirror := BUILT_IN[cue].mirror) else None
    components, length = shaped(reduction.basis, None, known)
    require(components <= length, reduction.basis, "has more components than dimensions")
    shaped(reduction.offset, components)
    bounded(reduction.basis, -LARGEST_BASIS, LARGEST_BASIS)
    bounded(reduction.offset, -LARGEST_FEATURE, LARGEST_FEATURE)
    if known:  # the offset is minus the mean descriptor's components
        reach = LONGEST_DESCRIPTOR * np.linalg.norm(reduction.basis, axis=1)
        require((np.abs(reduction.offset) <= reach).all(), reduction.offset, "is too large for its basis")
    require(reduction.odd_components <= components, reduction, "has more odd components than components")


def check_hmm(model: schema.HMM, group: schema.CueGroup) -> None:
    layout = model.layout
    (states,) = distributions(layout.initial, None)
    require(states <= MOST_STATES, layout, "has too many states")
    distributions(layout.usage, states)
    distributions(layout.horizontal, states, states)
    distributions(layout.vertical, states, states)
    counted(model, len(group.cues), "mixtures")
    odd = tuple(each.odd_components + (each.coordinates > 0) for each in group.reductions)
    require(model.folds in ((), odd), model, "is folded in other features than the odd ones")
    for mixture, reduction in zip(model.mixtures, group.reductions, strict=True):
        _, gaussians = distributions(mixture.weights, states, None)
        require(gaussians <= MOST_GAUSSIANS, mixture, "has too many Gaussians")
        features = len(reduction.basis) + 2 * (reduction.coordinates > 0)
        shaped(mixture.means, states, gaussians, features)
        shaped(mixture.variances, states, gaussians, features)
        bounded(mixture.means, -LARGEST_FEATURE, LARGEST_FEATURE)
        bounded(mixture.variances, LEAST_VARIANCE, schema.LARGEST)
