"""The reference models that all images share, and one image's adaptation of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from kscm_dask.compute.arrays import Floats, Pixels
from kscm_dask.config import GRID_CUES, Adaptation
from kscm_dask.divergence.joint import Joint, Moments, joint_term, mean_moments, second_moments
from kscm_dask.dthmm.parameters import HMM
from kscm_dask.errors import KSCMError
from kscm_dask.features.cues import ReducedCues
from kscm_dask.features.extractor import Grids
from kscm_dask.features.pca import Reduction, reduce

FULL_CUE = 24  # components


@dataclass(frozen=True)
class CueGroup:
    """Cues that share a grid, and their principal components."""

    cues: tuple[str, ...]
    reductions: tuple[Reduction, ...]

    @property
    def built_in(self) -> bool:
        return self.cues[0] in GRID_CUES

    def fullness(self) -> list[float]:
        """Rate how much each cue has to say: 1 for most, and less for one such as a grey set's colour."""
        return [min(1, len(reduction.basis) / FULL_CUE) for reduction in self.reductions]

    def odd(self) -> tuple[int, ...]:
        """Count, for each cue, the leading features that a flip negates."""
        return tuple([reduction.odd for reduction in self.reductions])

    @cached_property
    def _reduced(self) -> ReducedCues:
        return ReducedCues(self.cues, self.reductions)

    def features(self, pixels: Pixels, external: Grids) -> list[Floats]:
        """Compute (features, rows, columns) for each cue, from the pixels or from the external grids."""
        if self.built_in:
            return self._reduced(pixels)
        each = zip(self.cues, self.reductions, strict=True)
        return [reduce(_checked(cue, external[cue], own.basis.shape[1]), own) for cue, own in each]

    def title(self, term: str) -> str:
        """Name the group's layout or joint term, which for an external cue is called after that cue."""
        return term if self.built_in else f"{self.cues[0]} {term}"


@dataclass(frozen=True)
class ReferenceModel:
    """The HMM of one group of cues, from which each image's own is adapted."""

    group: CueGroup
    model: HMM
    relevance: float
    joint: Joint | None  # None where the divergence has no such term
    regions: HMM | None = None  # whose states `annotate` shows, if not those of `model`

    def moments(self, views: Sequence[list[Floats]]) -> Moments | None:
        """Compute what the joint term needs from the features of an image's turns."""
        if self.joint is None:
            return None
        return mean_moments([second_moments(view, self.group.reductions) for view in views])

    def joint_term(self, moments: Moments | None) -> Floats | None:
        """Turn an image's `moments` into its joint term."""
        return None if moments is None or self.joint is None else joint_term(moments, self.joint)


@dataclass(frozen=True)
class Summary:
    """A cue with one vector for the whole image. It needs no model, and is a term by itself."""

    cue: str
    centre: Floats

    def centred(self, external: Grids) -> Floats:
        """Give an image's vector less the centre, as (1, dimensions)."""
        return _checked(self.cue, external[self.cue].reshape(1, -1), self.centre.size) - self.centre.ravel()


def _checked(cue: str, grid: Floats, dimensions: int) -> Floats:
    if grid.shape[-1] != dimensions:
        raise KSCMError(
            f"the cue {cue!r} gave {grid.shape[-1]} values a block, and the model expects {dimensions}"
        )
    return grid


@dataclass(frozen=True)
class Encoder:
    """The reference models, the built-in cues' first, and how they are adapted."""

    references: tuple[ReferenceModel, ...]
    summaries: tuple[Summary, ...]
    temper: float
    adaptation: Adaptation
    em_steps: int

    def unfolded(self) -> "Encoder":
        """Give the encoder for images without their mirror images, which move twins apart."""
        references = tuple(replace(each, model=each.model.unfolded()) for each in self.references)
        return replace(self, references=references)


@dataclass(frozen=True)
class AdaptedModel:
    """One image's HMM for one group of cues."""

    reference: ReferenceModel
    model: HMM
    joint: Floats | None  # the joint term, which is the same with the mirror image and without


@dataclass(frozen=True)
class AdaptedImage:
    """All that a divergence compares of one image."""

    models: tuple[AdaptedModel, ...]
    summaries: tuple[Floats, ...]  # less their centres, each (1, dimensions)

    def with_model(self, index: int, model: AdaptedModel) -> "AdaptedImage":
        return replace(self, models=(*self.models[:index], model, *self.models[index + 1 :]))
