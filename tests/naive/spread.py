"""kernel/spread.py, from its definition."""

import numpy as np


def straying(points, labels, new, classes, shrinkage):
    """Under a linear kernel whose every component is kept, the components are the points' own space."""
    means = np.array([points[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    within = np.cov((points - means[labels]).T, bias=True)
    within += shrinkage * np.trace(within) / len(within) * np.eye(len(within))
    found = []
    for point, label in zip(new, classes, strict=True):
        distance = (point - means[label]) @ np.linalg.solve(within, point - means[label])
        length = np.sum((point - points.mean(axis=0)) ** 2)
        found.append(np.log(distance * np.trace(within) / len(within) / length))
    return np.array(found)
