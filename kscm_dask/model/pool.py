"""What a model keeps of the pool: the unlabelled images from which its training images were chosen."""

import msgspec
import numpy as np

from kscm_dask.compute.arrays import Floats
from kscm_dask.model.catalogue import Catalogue


class LearnedPool(msgspec.Struct, frozen=True, tag=True):
    """A pool by which an SVM was self-trained. Its images follow the labelled ones in the gallery."""

    catalogue: Catalogue
    share: float  # that these images are of the whole pool

    def __len__(self) -> int:
        return len(self.catalogue.names)


class MeasuredPool(msgspec.Struct, frozen=True, tag=True):
    """The novelty of a pool's images, under a classifier that cannot learn from them."""

    novelties: Floats  # sorted, and all below 1

    def __len__(self) -> int:
        return len(self.novelties)

    def rank(self, novelty: Floats) -> Floats:
        """Turn novelty among the training images into novelty among the pool's."""
        return np.asarray(
            np.interp(novelty, np.r_[self.novelties, 1], np.linspace(0, 1, len(self) + 2)[1:], left=0)
        )
