"""Checks that the parts of a model file fit each other. The compiled kernels check no bounds themselves.

The schema has already checked each field's type and range, and that every float is finite.
"""

from collections.abc import Callable

import numpy as np

from kscm_dask.config import Settings
from kscm_dask.diagnostics.copy_hash import HASH_BYTES
from kscm_dask.features.cues import BUILT_IN
from kscm_dask.features.quality import Flaws
from kscm_dask.keywords import windows
from kscm_dask.keywords.context import in_context
from kscm_dask.keywords.draft import MEASURES
from kscm_dask.model import schema
from kscm_dask.model.conversion import loaded, settings_of
from kscm_dask.model.faults import Fault, bounded, counted, distributions, require, shaped
from kscm_dask.model.space_checks import (
    LARGEST_FEATURE,
    MOST_STATES,
    check_gallery,
    check_hmm,
    check_reduction,
    check_reference,
    check_space,
    check_vectors,
)

MOST_KEYWORDS = 255  # a mask has a byte a pixel, and one value means unlabelled
BLOCK_FEATURES = 27  # of a spatial HMM
_PARSERS: dict[str, Callable[[str], object]] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": ("False", "True").index,
}


def check_model(model: schema.Model) -> None:
    """Raise a ValueError that names the first part which is out of shape, or at odds with another."""
    try:
        _check_model(model, settings_of(model.settings))
    except Fault as fault:
        raise ValueError(fault.within(model)) from None


def _check_model(model: schema.Model, settings: Settings) -> None:
    classes = len(model.classes)
    _check_kind(model, settings)
    _check_classes(model, settings)
    _check_framing(model.framing)
    _check_catalogue(model.catalogue, classes)
    pooled = _check_pool(model)
    if model.validation:
        _check_validation(model.validation, classes, len(model.catalogue.names) + pooled)
    if model.flaw_limits:
        shaped(model.flaw_limits.levels, classes, len(Flaws._fields))
    if model.gallery:
        check_gallery(model.gallery, settings, len(model.catalogue.names), pooled)
        if model.machine:
            shaped(model.machine.coefficients, classes, len(model.gallery.rows) + pooled)
            _check_scoring(model.machine, classes)
    if compact := model.compact:
        _check_compact(compact, settings, classes)
    if model.trees:
        _check_trees(model.trees, settings, classes)
    if model.spatial:
        _check_spatial(model.spatial, classes)
    if model.voting:
        voters = len(model.spatial.block_sizes) + bool(model.machine) if model.spatial else 1
        _check_voting(model.voting, voters, classes)
    if model.keywords:
        _check_keywords(model.keywords, settings, classes, len(model.framing.reading.spans))


def _check_kind(model: schema.Model, settings: Settings) -> None:
    """Check that the parts are those of the one kind of classifier that the classes and settings call for."""
    if len(model.classes) < 2:
        wanted = [] if model.classes else ["gallery"]
    elif settings.method == "kernel":
        wanted = ["compact"] if settings.compact else ["gallery", "machine"]
    elif settings.method == "shmm":
        wanted = [*(["gallery", "machine"] if settings.kernel_votes else []), "spatial", "voting"]
    else:
        wanted = ["trees", "voting"]
    found = [name for name in schema.CLASSIFIER_PARTS if getattr(model, name)]
    require(found == wanted, model, f"has the parts {found}, where its classes and settings need {wanted}")


def _check_classes(model: schema.Model, settings: Settings) -> None:
    classes = model.classes
    require(len(set(classes)) == len(classes), model, "lists a class twice")
    require(len(set(settings.cues)) == len(settings.cues), model, "lists a cue twice")
    if classes and not isinstance(settings.priors, str):
        require(settings.priors.keys() == set(classes), model, "has priors for other classes than its own")
    try:
        for name in classes:
            _PARSERS[model.label_type](name)
    except ValueError:
        raise Fault(model, f"has the class {name!r}, which is no {model.label_type}") from None


def _check_framing(framing: schema.Framing) -> None:
    require(framing.side <= framing.cap, framing, "has a side above its cap")
    reading = framing.reading
    counts = (0, len(reading.spans)) if reading.spans else (0, 1, 3)
    require(len(reading.bands) in counts, reading, "has neither one band nor three, nor a span for each")
    ordered = all(black < white for black, white in [*(each[1:] for each in reading.ranges), *reading.spans])
    require(ordered, reading, "has a range whose black is not below its white")


def _check_catalogue(catalogue: schema.Catalogue, classes: int) -> None:
    images, labels, hashes = len(catalogue.names), catalogue.labels, catalogue.copy_hashes
    counted(catalogue, images, "urls", "looks", "groups")
    shaped(hashes, images, HASH_BYTES)
    shaped(labels, images if classes else 0)
    bounded(labels, 0, classes - 1)
    require(len(np.unique(labels)) == classes, labels, "leaves a class without images")


def _check_pool(model: schema.Model) -> int:
    """Check what is kept of a pool, and count its images in the gallery."""
    pool, weights = model.pool, model.machine.own_weights if model.machine else None
    if isinstance(pool, schema.MeasuredPool):
        shaped(pool.novelties, None)
        require((np.diff(np.r_[0, pool.novelties, 1]) >= 0).all(), pool, "does not rise from 0 to 1")
    if not isinstance(pool, schema.LearnedPool):
        require(weights is None, model, "has weights for a pool that it does not store")
        return 0
    if weights is None:
        raise Fault(pool, "has no SVM that learned from it")
    _check_catalogue(pool.catalogue, 0)
    return shaped(weights, len(pool.catalogue.names))[0]


def _check_validation(validation: schema.Validation, classes: int, images: int) -> None:
    for counts in (validation.tested, validation.right):
        shaped(counts, classes)
        bounded(counts, 0, images)
    possible = validation.tested.any() and (validation.right <= validation.tested).all()
    require(possible, validation, "has no tested image, or more that are right than were tested")


def _check_scoring(scoring: schema.SVM | schema.Folded, classes: int) -> None:
    shaped(scoring.intercepts, classes)
    shaped(scoring.calibration.offsets, classes)
    _check_novelty(scoring.novelty)


def _check_novelty(novelty: schema.Novelty) -> None:
    shaped(novelty.doubts, None)
    require((np.diff(novelty.doubts) >= 0).all(), novelty.doubts, "is not sorted")
    shaped(novelty.formless, novelty.formless.size // 2, 2)
    require(novelty.least_likelihood <= novelty.most_likelihood, novelty, "has an empty range of likelihoods")


def _check_compact(compact: schema.Compact, settings: Settings, classes: int) -> None:
    space = schema.Space(compact.encoder, compact.symmetry, schema.LocalDivergence((), ()))
    check_vectors(compact.folded.weights, classes, check_space(space, settings), np.int8)
    _check_scoring(compact.folded, classes)


def _check_trees(trees: schema.Trees, settings: Settings, classes: int) -> None:
    group = trees.chain.lens
    require(group.cues == settings.grid_cues, group, "has other cues than the settings")
    check_reference(trees.chain)
    counted(trees, classes, "classes")
    for model in trees.classes:
        check_hmm(model, group)


def _check_spatial(spatial: schema.Spatial, classes: int) -> None:
    counts, wanted = [len(models) for models in spatial.classes], [classes] * len(spatial.block_sizes)
    require(counts == wanted, spatial, f"has {counts} models for its block sizes, not {wanted}")
    for model in (*(model for models in spatial.classes for model in models), spatial.regions):
        states = _check_transitions(model.transitions, None)
        shaped(model.emissions.log_peak, states)
        shaped(model.emissions.whitening, states, BLOCK_FEATURES, BLOCK_FEATURES + 1)
        bounded(model.emissions.whitening, -LARGEST_FEATURE, LARGEST_FEATURE)


def _check_transitions(transitions: schema.Transitions, states: int | None) -> int:
    (states,) = distributions(transitions.initial, states)
    require(states <= MOST_STATES, transitions, "has too many states")
    distributions(transitions.horizontal, states, states)
    distributions(transitions.vertical, states, states)
    return states


def _check_voting(voting: schema.Voting, voters: int, classes: int) -> None:
    counted(voting, voters, "voters")
    counted(voting.combiner, voters, "calibrations")
    for calibration in voting.combiner.calibrations:
        shaped(calibration.offsets, classes)
    distributions(voting.combiner.tables, voters, classes, classes)
    _check_novelty(voting.novelty)


def _keyword_inputs(keywords: schema.Keywords, settings: Settings, bands: int) -> int:
    """Check the cues of the keywords, and count the inputs that they give the network."""
    annotator, cues = keywords.annotator, keywords.cues
    if annotator.scale is not None:
        require(
            cues == (windows.CUE,) and not annotator.reductions, keywords, "has cues that its scale lacks"
        )
        return int(windows.network_inputs(np.zeros((16, 16, max(3, bands)), np.uint8)).shape[2])
    built_in = [cue for cue in cues if cue in BUILT_IN]
    ordered = [*built_in, *(cue for cue in cues if cue in settings.external_cues)]
    require(cues == tuple(dict.fromkeys(ordered)), keywords, "has unknown, repeated or misplaced cues")
    counted(annotator, len(cues), "reductions")
    for cue, reduction in zip(cues, annotator.reductions, strict=True):
        check_reduction(reduction, cue)
    blank = [np.zeros((1, 1, each.basis.shape[1]), np.float32) for each in annotator.reductions]
    return in_context(blank, loaded(annotator.reductions), (1, 1)).size


def _check_keywords(keywords: schema.Keywords, settings: Settings, classes: int, bands: int) -> None:
    annotator = keywords.annotator
    inputs = _keyword_inputs(keywords, settings, bands)
    (states,) = shaped(annotator.keywords, None)
    bounded(annotator.keywords, 0, min(len(keywords.names), MOST_KEYWORDS) - 1)
    require(len(np.unique(annotator.keywords)) == states, annotator.keywords, "lists a keyword twice")
    named = all(index in (*range(len(keywords.names)), MOST_KEYWORDS) for _, index in keywords.mask_codes)
    require(named, keywords.mask_codes, "names a keyword that is not there")
    distributions(annotator.shares, states)
    require(classes, keywords, "belongs to no class")
    distributions(annotator.class_shares, classes, states)
    counted(annotator, classes, "chains")
    for chain in annotator.chains:
        _check_transitions(chain, states)

    if annotator.area_weights is not None:
        shaped(annotator.area_weights, states)
        bounded(annotator.area_weights, 1e-3, 1e3)
    if annotator.draft is not None:
        require(annotator.scale is not None, annotator.draft, "needs a scale")
        _check_network(annotator.draft, windows.draft_inputs(inputs), states)
        inputs += MEASURES * states
    _check_network(annotator.network, inputs, states)


def _check_network(network: schema.Network, inputs: int, states: int) -> None:
    _, units = shaped(network.hidden, inputs, None)
    shaped(network.hidden_bias, units)
    shaped(network.output, units, states)
    shaped(network.output_bias, states)
    for weights in (network.hidden, network.hidden_bias, network.output, network.output_bias):
        bounded(weights, -LARGEST_FEATURE, LARGEST_FEATURE)
