"""The multi-scale spatial HMMs of Wang and Ip as a scikit-learn estimator."""

import os
from collections.abc import Sequence
from typing import Any

from kscm_dask.config import BLOCK_SIZES, Preset
from kscm_dask.estimators.base import ImageClassifier


class MultiScaleSHMM(ImageClassifier):
    """Classifies images by one spatial HMM for each class and block size, joined by a Bayes combiner.

    With `kernel_votes`, the kernel SVM of the `preset` is one more voter. `table_share` sets that share
    of the images aside for the accuracy tables, as the paper does; by default they are filled out of fold.
    """

    def __init__(
        self,
        *,
        block_sizes: Sequence[int] = BLOCK_SIZES,
        kernel_votes: bool = False,
        table_share: float | None = None,
        preset: Preset = "default",
        bands: Sequence[int] | None = None,
        max_megapixels: float | None = None,
        device: str = "cpu",
        seed: int = 0,
        skip_unreadable: bool = False,
        work: str | os.PathLike[str] | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name != "self"})

    def _given(self) -> dict[str, Any]:
        return super()._given() | {"method": "shmm"}
