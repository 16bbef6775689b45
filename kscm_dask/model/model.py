"""What a trained model holds."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np

from kscm_dask.compute.arrays import Floats, Ints, normalise
from kscm_dask.config import Settings, refuse_unknown
from kscm_dask.errors import KSCMError, SettingsError
from kscm_dask.features.backbones import Backbone
from kscm_dask.features.quality import FlawLimits
from kscm_dask.images.framing import Framing
from kscm_dask.keywords.predict import Annotator
from kscm_dask.model.catalogue import Catalogue
from kscm_dask.model.classifiers import Classifier
from kscm_dask.model.gallery import Gallery
from kscm_dask.model.pool import LearnedPool, MeasuredPool
from kscm_dask.model.validation import Validation

LabelType = Literal["str", "int", "float", "bool"]


@dataclass(frozen=True)
class Keywords:
    """What a model learned from masks."""

    names: tuple[str, ...]  # by index; "" for an index that has none
    cues: tuple[str, ...]
    annotator: Annotator
    mask_codes: tuple[tuple[int, int], ...] = ()  # each value or colour of the masks, and its index


@dataclass(frozen=True)
class Footprint:
    """What a typical training image covers."""

    side: float  # of a square of its area, in its own pixels
    pixel_metres: float  # the side of such a pixel on the ground or the slide; 0 if it is not known


@dataclass(frozen=True)
class Model:
    """A trained model, as a model file holds it. A kernel store's has no classes."""

    settings: Settings
    classes: tuple[str, ...]
    framing: Framing
    catalogue: Catalogue
    classifier: Classifier
    backbone: Backbone | None = None
    keywords: Keywords | None = None
    label_type: LabelType = "str"  # what Python callers gave, and get back
    validation: Validation | None = None  # a file of format 2 has none
    footprint: Footprint | None = None  # format 2 lacks it
    flaw_limits: FlawLimits | None = None  # only for the methods whose novelty hardly shows blur
    pool: LearnedPool | MeasuredPool | None = None

    def gallery(self, doing: str) -> Gallery:
        """Return the stored images, or refuse what the caller is `doing`."""
        if (gallery := self.classifier.stored()) is None:
            raise KSCMError(f"{doing} needs a model of the kernel method, trained without `compact`")
        return gallery

    def label_of(self, row: int) -> str | None:
        """Name the class of an image of the catalogue."""
        return self.classes[self.catalogue.labels[row]] if self.classes else None

    def class_counts(self) -> Ints:
        return np.bincount(self.catalogue.labels, minlength=len(self.classes))

    def priors(self) -> Floats | None:
        """Return each class's share under the setting `priors`, or None where all are equal."""
        priors = self.settings.priors
        if isinstance(priors, str):
            return normalise(self.class_counts().astype(float)) if priors == "training" else None
        for name in priors:
            if name not in self.classes:
                refuse_unknown("class", name, self.classes)
        if missing := [name for name in self.classes if name not in priors]:
            raise SettingsError(f"`priors` gives the class {missing[0]!r} no share")
        return normalise(np.array([priors[name] for name in self.classes]))

    def describe(self) -> dict[str, Any]:
        """Give the classes, the settings and all that was fitted, as plain values."""
        fitted: dict[str, Any] = {"side": self.framing.side}
        if ranges := self.framing.reading.ranges:
            fitted["ranges"] = {kind: [black, white] for kind, black, white in ranges}
        if spans := self.framing.reading.spans:
            fitted["band_ranges"] = [list(span) for span in spans]
        if self.backbone is not None:
            fitted |= {"backbone": self.backbone.name, "backbone_sha256": self.backbone.weights}
            if self.backbone.side is not None:
                fitted["backbone_side"] = self.backbone.side
        fitted |= self.classifier.describe(self.classes)
        if self.keywords is not None:
            fitted["keywords"] = list(self.keywords.names)
            fitted["scale"] = self.keywords.annotator.scale or "fit"
        is_learned = isinstance(self.pool, LearnedPool)
        return {
            "kind": "model",
            "images": len(self.catalogue.names),
            "classes": dict(zip(self.classes, self.class_counts().tolist(), strict=True)),
            "grouping": self.catalogue.grouping(),
            **({"pool": {"images": len(self.pool), "learned_from": is_learned}} if self.pool else {}),
            **({"cross_validation": self.validation.describe(self.classes)} if self.validation else {}),
            "fitted": fitted,
            "settings": msgspec.to_builtins(self.settings),
        }
