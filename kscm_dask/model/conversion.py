"""Converting between a model in memory and the records of its file. No array is copied."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from kscm_dask.config import SETTINGS, Settings, refuse_unknown
from kscm_dask.config.declaring import checked
from kscm_dask.divergence.bound import BoundDivergence
from kscm_dask.divergence.compact import Folded
from kscm_dask.divergence.encoder import CueGroup, Encoder, ReferenceModel, Summary
from kscm_dask.divergence.joint import Joint
from kscm_dask.divergence.local import LocalDivergence
from kscm_dask.divergence.space import Space
from kscm_dask.divergence.tile import Signatures
from kscm_dask.divergence.vectors import Vectors
from kscm_dask.dthmm.parameters import HMM, Layout, Mixture
from kscm_dask.features.backbones import Backbone
from kscm_dask.features.pca import Reduction
from kscm_dask.features.quality import FlawLimits
from kscm_dask.images.decode import Reading
from kscm_dask.images.framing import Framing
from kscm_dask.images.noise import Noise
from kscm_dask.keywords.mlp import Network
from kscm_dask.keywords.predict import Annotator
from kscm_dask.learn.calibration import Calibration
from kscm_dask.learn.combiner import Combiner
from kscm_dask.learn.novelty import Novelty
from kscm_dask.learn.svm import FittedSVM
from kscm_dask.learn.voting import Voting
from kscm_dask.model import schema
from kscm_dask.model.catalogue import Catalogue
from kscm_dask.model.classifiers import (
    Classifier,
    CompactSVM,
    KernelSVM,
    SearchIndex,
    SingleClass,
    SpatialHMMs,
    TreeHMMs,
)
from kscm_dask.model.gallery import Gallery, in_strips
from kscm_dask.model.model import Footprint, Keywords, Model
from kscm_dask.model.pool import LearnedPool, MeasuredPool
from kscm_dask.model.validation import Validation
from kscm_dask.shmm.classes import SHMM
from kscm_dask.shmm.gaussians import Gaussians
from kscm_dask.shmm.transitions import Transitions

# The records that are stored field by field, each with its part of the file.
STORED_AS: dict[type, type[schema.Part]] = {
    Annotator: schema.Annotator,
    Backbone: schema.Backbone,
    BoundDivergence: schema.BoundDivergence,
    Calibration: schema.Calibration,
    Catalogue: schema.Catalogue,
    Combiner: schema.Combiner,
    CueGroup: schema.CueGroup,
    Encoder: schema.Encoder,
    FittedSVM: schema.SVM,
    FlawLimits: schema.FlawLimits,
    Folded: schema.Folded,
    Footprint: schema.Footprint,
    Framing: schema.Framing,
    Gaussians: schema.Gaussians,
    HMM: schema.HMM,
    Joint: schema.Joint,
    Keywords: schema.Keywords,
    Layout: schema.Layout,
    LearnedPool: schema.LearnedPool,
    LocalDivergence: schema.LocalDivergence,
    MeasuredPool: schema.MeasuredPool,
    Mixture: schema.Mixture,
    Network: schema.Network,
    Noise: schema.Noise,
    Novelty: schema.Novelty,
    Reading: schema.Reading,
    Reduction: schema.Reduction,
    ReferenceModel: schema.ReferenceModel,
    SHMM: schema.SHMM,
    Signatures: schema.Signatures,
    Space: schema.Space,
    Summary: schema.Summary,
    Transitions: schema.Transitions,
    Validation: schema.Validation,
    Vectors: schema.Vectors,
    Voting: schema.Voting,
}
# A field that the code calls otherwise than the file does: {record: {name in the code: name in the file}}.
RENAMED: dict[type, dict[str, str]] = {
    Catalogue: {"pixel_hashes": "looks"},
    Encoder: {"references": "chains"},
    ReferenceModel: {"group": "lens"},
    Space: {"divergence": "metric"},
}
_LOADED_AS = {part: record for record, part in STORED_AS.items()}


def to_schema(model: Model) -> schema.Model:
    """Convert a model to the records of its file."""
    fields = {name: getattr(model, name) for name in _field_names(Model)}
    settings, classifier = dataclasses.asdict(fields.pop("settings")), fields.pop("classifier")
    stored = {name: _stored(value) for name, value in fields.items()}
    return schema.Model(settings, **stored, **_classifier_parts(classifier))


def from_schema(stored: schema.Model) -> Model:
    """Convert the records of a file, which have passed their checks, to a model."""
    fields = msgspec.structs.asdict(stored)
    settings = settings_of(fields.pop("settings"))
    rest = {name: loaded(value) for name, value in fields.items() if name not in schema.CLASSIFIER_PARTS}
    return Model(settings, classifier=_classifier(stored), **rest)


def settings_of(values: Mapping[str, Any]) -> Settings:
    """Make settings from their stored values, and check them."""
    for name in values.keys() - SETTINGS.keys():
        refuse_unknown("setting", name, SETTINGS)
    return dataclasses.replace(checked(Settings, values))  # which sets the defaults that msgspec left unset


def loaded(value: Any) -> Any:
    """Convert a part of the file, and all that it holds, to the record that it stores."""
    if isinstance(value, tuple):
        return tuple(map(loaded, value))
    if (record := _LOADED_AS.get(type(value))) is None:
        return value
    in_code = {in_file: name for name, in_file in RENAMED.get(record, {}).items()}
    fields = msgspec.structs.asdict(value)
    return record(**{in_code.get(name, name): loaded(each) for name, each in fields.items()})


def _stored(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return tuple(map(_stored, value))
    if (part := STORED_AS.get(record := type(value))) is None:
        return value
    in_file = RENAMED.get(record, {})
    return part(**{in_file.get(name, name): _stored(getattr(value, name)) for name in _field_names(record)})


def _field_names(record: Any) -> Sequence[str]:
    if issubclass(record, msgspec.Struct):
        return list(record.__struct_fields__)
    return [field.name for field in dataclasses.fields(record)]


def _classifier_parts(classifier: Classifier) -> dict[str, Any]:
    match classifier:
        case SingleClass():
            return {}
        case SearchIndex(gallery):
            return {"gallery": _stored_gallery(gallery)}
        case KernelSVM(gallery, svm):
            return {"gallery": _stored_gallery(gallery), "machine": _stored(svm)}
        case CompactSVM(space, folded):
            return {"compact": schema.Compact(*_stored((space.encoder, space.symmetry, folded)))}
        case TreeHMMs(voting, reference, classes, temper):
            return {"trees": schema.Trees(*_stored((reference, classes, temper))), "voting": _stored(voting)}
        case SpatialHMMs(voting, block_sizes, by_size, shared, kernel):
            spatial = schema.Spatial(*_stored((block_sizes, by_size, shared)))
            beside = _classifier_parts(kernel) if kernel else {}
            return {"spatial": spatial, "voting": _stored(voting), **beside}


def _classifier(stored: schema.Model) -> Classifier:
    voting, kernel = loaded(stored.voting), None
    if stored.gallery:
        gallery = _loaded_gallery(stored.gallery)
        if stored.machine is None:
            return SearchIndex(gallery)
        kernel = KernelSVM(gallery, loaded(stored.machine))
    if compact := stored.compact:
        space = Space(loaded(compact.encoder), compact.symmetry, LocalDivergence())
        return CompactSVM(space, loaded(compact.folded))
    if trees := stored.trees:
        return TreeHMMs(voting, loaded(trees.chain), loaded(trees.classes), trees.temper)
    if spatial := stored.spatial:
        classes, shared = loaded(spatial.classes), loaded(spatial.regions)
        return SpatialHMMs(voting, spatial.block_sizes, classes, shared, kernel)
    return kernel or SingleClass()


def _loaded_gallery(stored: schema.Gallery) -> Gallery:
    strips = in_strips(loaded(stored.signatures))
    return Gallery(loaded(stored.space), strips, stored.rows, stored.typicality, stored.pairs)


def _stored_gallery(gallery: Gallery) -> schema.Gallery:
    strips = list(gallery.strips)
    vectors = schema.Vectors(
        _joined([strip.vectors.values for strip in strips]),
        _joined([strip.vectors.scales for strip in strips]),
        strips[0].vectors.edges,
    )
    ignored, own = _joined([strip.ignored for strip in strips]), _joined([strip.own for strip in strips])
    signatures = schema.Signatures(vectors, ignored, own)
    rows, typicality = np.asarray(gallery.rows, np.int64), np.asarray(gallery.typicality, np.float64)
    return schema.Gallery(_stored(gallery.space), signatures, rows, typicality, gallery.pairs)


def _joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Join consecutive rows. If they were cut from one array, return that array in place of a copy."""
    if len(parts) == 1:
        return parts[0]
    whole = parts[0].base
    if isinstance(whole, np.ndarray) and whole.ndim:
        cuts = np.split(whole, np.cumsum([len(part) for part in parts])[:-1])
        if [cut.__array_interface__ for cut in cuts] == [part.__array_interface__ for part in parts]:
            return whole
    return np.concatenate(parts)
