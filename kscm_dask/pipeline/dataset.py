"""A set of images with their labels, groups and masks, and how a model is to be made from them."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from kscm_dask.compute.arrays import Bools, Ints
from kscm_dask.config import Settings
from kscm_dask.diagnostics.copy_hash import HASH_BYTES
from kscm_dask.errors import KSCMError
from kscm_dask.features.backbones import fit_side
from kscm_dask.features.external import ExternalCues
from kscm_dask.images.decode import ImageInfo
from kscm_dask.images.framing import Framing, fit_framing
from kscm_dask.images.mask_legend import Codes
from kscm_dask.images.scales import MixedDepthsError
from kscm_dask.model.catalogue import Catalogue
from kscm_dask.model.model import Footprint
from kscm_dask.pipeline.images import ImageRef
from kscm_dask.pipeline.masks import MaskRef
from kscm_storage.file_names import printable
from kscm_storage.records import fingerprint
from kscm_storage.summaries import few


@dataclass(frozen=True)
class Dataset:
    """Images, whose sources carry their labels and groups. Checking them adds `infos` and `copy_hashes`."""

    images: list[ImageRef]
    group_columns: tuple[str, ...] = ()  # of the lists that gave the groups
    masks: list[MaskRef | None] = field(default_factory=list)  # empty without masks
    keywords: tuple[str, ...] = ()  # by the masks' values
    infos: list[ImageInfo] = field(default_factory=list)
    copy_hashes: NDArray[np.uint8] = field(default_factory=lambda: as_hashes([]))
    mask_codes: Codes = ()

    def __len__(self) -> int:
        return len(self.images)

    @staticmethod
    def joined(sets: Sequence["Dataset"]) -> "Dataset":
        """Join checked sets, without their masks."""
        return Dataset(
            [image for each in sets for image in each.images],
            tuple(dict.fromkeys(column for each in sets for column in each.group_columns)),
            infos=[info for each in sets for info in each.infos],
            copy_hashes=np.concatenate([each.copy_hashes for each in sets]),
        )

    def take(self, rows: Ints | Bools) -> "Dataset":
        kept = np.arange(len(self))[rows]
        return replace(
            self,
            images=[self.images[row] for row in kept],
            masks=self.masks and [self.masks[row] for row in kept],
            infos=self.infos and [self.infos[row] for row in kept],
            copy_hashes=self.copy_hashes[kept] if len(self.copy_hashes) else self.copy_hashes,
        )

    def content_order(self, seed: int) -> Ints:
        """Shuffle the rows so that nothing depends on the files' names or order."""
        sources = [image.source for image in self.images]
        hashes = [image.pixel_hash for image in self.images]
        return content_order(hashes, [each.label for each in sources], [each.group for each in sources], seed)

    def in_content_order(self, seed: int) -> "Dataset":
        return self.take(self.content_order(seed))

    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({image.source.label for image in self.images if image.source.label is not None}))

    def labels(self) -> Ints:
        """Give each image's index in `classes`, or nothing unless every image has a label."""
        names = [image.source.label for image in self.images]
        index: dict[str | None, int] = {name: label for label, name in enumerate(self.classes())}
        return np.array([] if None in names else [index[name] for name in names], np.int64)

    def framing(self, settings: Settings) -> Framing:
        """Fit the working size, and the scale of deep samples, to the checked images."""
        try:
            return fit_framing(settings, self.infos)
        except MixedDepthsError as error:
            odd = few([self.images[row].source.name for row in error.indices], 10)
            raise KSCMError(f"{error}\nThe odd ones out: {odd}") from error

    def footprint(self) -> Footprint:
        """Find what a typical one of the checked images covers."""
        side = statistics.median(math.sqrt(info.height * info.width) for info in self.infos)
        stated = [info.pixel_metres for info in self.infos if info.pixel_metres]
        return Footprint(side, statistics.median(stated) if 2 * len(stated) > len(self) else 0.0)

    def catalogue(self) -> Catalogue:
        """List the checked images as a model does."""
        sources = [image.source for image in self.images]
        return Catalogue(
            tuple(source.name for source in sources),
            tuple(printable(source.url) for source in sources),
            tuple(image.pixel_hash for image in self.images),
            self.copy_hashes,
            tuple(source.group for source in sources),
            self.labels(),
            self.group_columns,
        )


def as_hashes(hashes: Iterable[bytes]) -> NDArray[np.uint8]:
    """Join images' copy hashes into one array."""
    return np.frombuffer(bytearray().join(hashes), np.uint8).reshape(-1, HASH_BYTES)


def content_order(
    pixel_hashes: Sequence[str], labels: Sequence[str | None], groups: Sequence[str | None], seed: int
) -> Ints:
    """Shuffle rows by the seed and the pixels alone, so that any prefix is a random sample."""
    each = zip(pixel_hashes, labels, groups, strict=True)
    keys = [(fingerprint(seed, pixel_hash), label or "", group or "") for pixel_hash, label, group in each]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)


@dataclass(frozen=True)
class Recipe:
    """All about training but the training images."""

    settings: Settings
    external: ExternalCues
    framing: Framing
    reference: list[ImageRef] | None = None  # other images for the reference model, in content order

    def fitted_to(self, data: Dataset) -> "Recipe":
        """Fit the framing and a network's side to the checked images. Bands beyond three bring their cue."""
        settings, framing = self.settings, data.framing(self.settings)
        if len(framing.reading.spans or ()) > 3 and "bands" not in settings.cues:
            settings = replace(settings, cues=(*settings.cues, "bands"))
        external = self.external
        if external.backbone is not None and settings.side is None:
            external = external.with_backbone(fit_side(external.backbone, len(data), len(data.classes())))
        return replace(self, settings=settings, external=external, framing=framing)
