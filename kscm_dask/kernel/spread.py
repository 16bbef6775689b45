"""How the classes spread in the kernel's leading principal components.

An image of an unknown class may score well for a known one. It then tends to lie far from that class's mean,
in units of the spread within classes, for how far it lies from the mean of all images.
"""

from dataclasses import dataclass

import numpy as np

from kscm_dask.arrays import Floats, Ints

ANCHORS = 1536  # stored images that span the components; more would cost time and gain little
COMPONENTS = 256
SHRINKAGE = 0.01  # of the mean variance within classes, added to each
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


def components_for(anchors: int) -> int:
    return max(1, min(COMPONENTS, anchors // 4))


def fit_spread(kernel: Floats, labels: Ints, anchors: Ints, classes: int, components: int) -> Spread:
    """`kernel` is definite, and `labels` are those of its rows. Only the `anchors` count."""
    centred, labels = kernel[np.ix_(anchors, anchors)], labels[anchors]
    centre = centred.mean(axis=0)
    centred -= centre
    centred -= centred.mean(axis=1, keepdims=True)
    # One power step from the first columns, a random sample, finds the leading subspace well enough.
    basis = centred @ centred[:, :components]
    places = centred @ basis
    energies, axes = np.linalg.eigh(basis.T @ places)
    whitening = axes / np.sqrt(np.where(energies > TINY * (energies[-1] + TINY), energies, np.inf))
    places = places @ whitening
    members = np.equal.outer(np.arange(classes), labels)
    means = members @ places / np.maximum(members.sum(axis=1, keepdims=True), 1)
    places -= means[labels]
    variances, turn = np.linalg.eigh(places.T @ places / len(places))
    variances = np.maximum(variances, 0) + SHRINKAGE * abs(variances.mean()) + TINY
    return Spread(anchors, centre, (basis @ (whitening @ turn)).astype(np.float32), means @ turn, variances)
