"""In models of format 1, novelty was ranked on a doubt that included a distance from the top class."""

from dataclasses import dataclass

import numpy as np

from kscm_dask.arrays import Floats, Ints

TINY = 1e-12


@dataclass(frozen=True)
class Spread:
    anchors: Ints  # columns of the kernel
    centre: Floats  # (anchors,)
    basis: Floats  # (anchors, components), orthonormal in the kernel's space
    means: Floats  # (classes, components)
    variances: Floats  # (components,), within classes

    def straying(self, kernel: Floats, classes: Ints) -> Floats:
        """log(squared Mahalanobis distance from the given class / squared length), for rows of the kernel."""
        places = (kernel[:, self.anchors] - self.centre) @ self.basis
        distances = (places - self.means[classes]) ** 2 @ (1 / self.variances)
        return np.asarray(
            np.log((distances * self.variances.mean() + TINY) / (np.vecdot(places, places) + TINY))
        )
