"""Adapting the reference models to one image."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.config import Symmetry
from kscm_dask.divergence.encoder import AdaptedImage, AdaptedModel, Encoder, ReferenceModel
from kscm_dask.dthmm import updates
from kscm_dask.dthmm.inference import EStep
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.dthmm.statistics import Statistics
from kscm_dask.features.extractor import Grids
from kscm_dask.features.typicality import measure_typicality


@dataclass(frozen=True)
class Observation:
    """What adapting learns about one image."""

    adapted: AdaptedImage
    unmirrored: AdaptedImage | None  # under symmetry "auto", the same without the mirror image
    typicality: Floats  # the likelihood is that of the first reference model


class Adapter:
    """An encoder that is ready to run. Symmetry "auto" adapts both with the mirror image and without."""

    def __init__(self, encoder: Encoder, symmetry: Symmetry) -> None:
        self.encoder, self.symmetry = encoder, symmetry
        self.steps = [EStep(reference.model, encoder.temper) for reference in encoder.references]
        self.unfolded = (encoder.unfolded() if symmetry == "auto" else encoder).references

    def symmetry_of(self, reference: ReferenceModel) -> Symmetry:
        """Symmetry applies to the built-in cues alone."""
        return self.symmetry if reference.group.built_in else "none"

    def __call__(self, pixels: Pixels, external: Grids) -> Observation:
        """Adapt to an image at its working size, whose external cues are given."""
        models, unmirrored, likelihoods = [], [], []
        for reference, unfolded, step in zip(self.encoder.references, self.unfolded, self.steps, strict=True):
            symmetry = self.symmetry_of(reference)
            views = [reference.group.features(turned, external) for turned in turns(pixels, symmetry)]
            seen, alone = observe(reference, step, views, symmetry)
            model = self.adapt(reference, views, seen, "mirror" if symmetry == "auto" else symmetry)
            joint = reference.joint_term(reference.moments(views))
            models.append(AdaptedModel(reference, model, joint))
            plain = model if alone is None else self.adapt(unfolded, views, alone, "none")
            unmirrored.append(AdaptedModel(unfolded, plain, joint))
            likelihoods.append(seen.log_likelihood / seen.blocks / self.encoder.temper)
        summaries = tuple(summary.centred(external) for summary in self.encoder.summaries)
        return Observation(
            AdaptedImage(tuple(models), summaries),
            AdaptedImage(tuple(unmirrored), summaries) if self.symmetry == "auto" else None,
            measure_typicality(likelihoods[0] if likelihoods else 0.0, pixels),
        )

    def adapt(
        self, reference: ReferenceModel, views: Sequence[list[Floats]], seen: Statistics, symmetry: Symmetry
    ) -> HMM:
        """Run the EM steps. `seen` are the statistics of the `views` under the reference model."""
        model = reference.model
        for step in range(self.encoder.em_steps):
            if step:
                seen, _ = observe(reference, EStep(model, self.encoder.temper), views, symmetry)
            if self.encoder.adaptation == "map":
                model = updates.adapt_by_relevance(reference.model, seen, reference.relevance)
            else:
                model = updates.adapt_by_interpolation(reference.model, model, seen)
        return model


def turns(pixels: Pixels, symmetry: Symmetry) -> list[Pixels]:
    """List the four quarter turns under full symmetry, else the image alone. Mirrors need no pixels."""
    return [np.ascontiguousarray(np.rot90(pixels, k)) for k in range(4)] if symmetry == "full" else [pixels]


def observe(
    reference: ReferenceModel, step: EStep, views: Sequence[list[Floats]], symmetry: Symmetry
) -> tuple[Statistics, Statistics | None]:
    """Gather the statistics of all views and, under symmetry "auto", those without the mirror as well."""
    if symmetry == "none":
        return step(views[0]), None
    odd = reference.group.odd()
    results = [step.with_mirror(view, odd, also_alone=symmetry == "auto") for view in views]
    return reduce(operator.add, (pooled for pooled, _ in results)), results[0][1]
