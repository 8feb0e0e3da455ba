"""What a set of aligned shapes has in common: its modes of variation and its clusters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lesionlab.curves.alignment import align, mean_shape
from lesionlab.curves.fourier import from_real, to_real

_MOST_CLUSTERS = 6
_SHAPES_A_CLUSTER = 5


@dataclass(frozen=True, eq=False)
class Modes:
    """A functional PCA. The basis is orthonormal, so it is the PCA of the coefficients (see `to_real`)."""

    centre: np.ndarray
    directions: np.ndarray
    deviations: np.ndarray
    shares: np.ndarray

    def shape_at(self, mode: int, deviations: float) -> np.ndarray:
        return from_real(self.centre + deviations * self.deviations[mode] * self.directions[mode])


def principal_modes(shapes: np.ndarray, count: int) -> Modes:
    """The leading modes. Those beyond what the shapes span are zero, so that there are always `count`."""
    weights = to_real(shapes)
    centre = weights.mean(axis=0)
    centred = weights - centre
    variances, vectors = np.linalg.eigh(centred.T @ centred / max(len(shapes) - 1, 1))
    variances = np.where(variances > 1e-14, variances, 0.0)[::-1]
    directions = vectors.T[::-1][:count]
    signs = np.sign(np.take_along_axis(directions, np.abs(directions).argmax(axis=1)[:, None], axis=1))
    directions = directions * signs * (variances[:count, None] > 0)
    return Modes(centre, directions, np.sqrt(variances[:count]), variances[:count] / (variances.sum() or 1))


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each shape's cluster, numbered from the largest; their mean shapes; and how distinct they are."""

    members: np.ndarray
    means: np.ndarray
    silhouette: float


def find_clusters(shapes: np.ndarray, *, seed: int = 0) -> Clusters:
    """K-means on aligned shapes, with the number of clusters that has the best silhouette."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    weights = to_real(shapes)
    distinct = len(np.unique(weights.round(6), axis=0))
    members, silhouette = np.zeros(len(shapes), int), 0.0
    for count in range(2, min(_MOST_CLUSTERS, len(shapes) // _SHAPES_A_CLUSTER, distinct) + 1):
        found = KMeans(count, n_init=3, random_state=seed).fit_predict(weights)
        score = silhouette_score(weights, found, sample_size=min(len(shapes), 2000), random_state=seed)
        if score > silhouette:
            members, silhouette = found, float(score)
    members = np.argsort(np.argsort(-np.bincount(members), kind="stable"))[members]
    return Clusters(members, group_means(shapes, members), silhouette)


def group_means(shapes: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The mean shape of each group, in the groups' sorted order, all in one pose."""
    means = np.array([mean_shape(shapes[members == group]) for group in np.unique(members)])
    return align(means, shapes.mean(axis=0)).shapes
