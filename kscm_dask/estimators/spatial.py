"""The multi-scale spatial HMMs of Wang and Ip as a scikit-learn estimator."""

from typing import Any, ClassVar

from kscm_dask.config import RUN_OPTIONS, SETTINGS
from kscm_dask.estimators.base import ImageClassifier

_TAKEN = [*(name for name in SETTINGS if name not in ("method", "compact")), *RUN_OPTIONS]


class MultiScaleSHMM(ImageClassifier, takes=_TAKEN):
    """Classify images by one spatial HMM for each class and block size, joined by a Bayes combiner.

    With `kernel_votes`, the kernel SVM is one more voter, and its settings then apply. `table_share` sets
    that share of the images aside for the accuracy tables, as the paper does; by default they are filled
    out of fold.

    Parameters
    ----------
    {options}

    Attributes
    ----------
    classes_ : array of shape (classes,)
        The labels, sorted.

    Examples
    --------
    >>> from kscm_dask import MultiScaleSHMM
    >>> MultiScaleSHMM(block_sizes=[48, 64]).fit("demo/train").score("demo/test") > 0.7
    True
    """

    _fixed: ClassVar[dict[str, Any]] = {"method": "shmm"}
