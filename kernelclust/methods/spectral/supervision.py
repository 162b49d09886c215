"""Lets a few known labels steer a spectral model.

A squared loss on the labelled samples' scores turns the eigenproblem into a linear system. It is solved
in the span of the leading eigenvectors, so that new samples are still served by the weighting's extension.
"""

import numpy as np
from scipy import linalg

from kernelclust._numeric.arrays import reciprocal
from kernelclust.graphs.kmeans import KMeans, lowest_variance
from kernelclust.graphs.variance import indicators
from kernelclust.methods.spectral.prototypes import Partition, unit_length
from kernelclust.methods.spectral.selection import relative_gaps

_SMOOTHNESS = 1e-2
_STARTS = 10


def eigenvectors_needed(n_clusters: int) -> int:
    return 4 * n_clusters + 10


def _with_unlabelled_classes(points: np.ndarray, known: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """Give each class with no labelled sample the core of a cluster that the labels leave unexplained."""
    rng, problem = np.random.default_rng(seed), KMeans(points, n_clusters, factored=True)
    starts = (problem.from_seed(each).labels for each in rng.integers(2**31, size=_STARTS))
    best = lowest_variance([problem.seeded(labels, known) for labels in starts])
    completed = known.copy()
    for cluster in np.setdiff1d(np.arange(n_clusters), known):
        members = np.flatnonzero(best.labels == cluster)
        core = members[np.argsort(best.distances[members], kind="stable")[: (len(members) + 1) // 2]]
        completed[rng.permutation(core)[:10]] = cluster
    return completed


def fit_supervised_partition(
    embedding: np.ndarray, values: np.ndarray, known: np.ndarray, n_clusters: int, seed: int
) -> Partition:
    """Return the partition by the smoothest scores that fit the labels; cluster c is the user's class c."""
    if len(np.unique(known[known >= 0])) < n_clusters:
        known = _with_unlabelled_classes(unit_length(embedding[:, :n_clusters]), known, n_clusters, seed)
    gaps = relative_gaps(values)
    # A prior in which an eigenvector counts for less the more its cut costs.
    prior = 1 / (1 + gaps / (gaps[min(n_clusters, len(gaps) - 1)] + 1e-12)) ** 2
    features = unit_length(embedding) * prior
    labelled, targets = features[known >= 0], indicators(known[known >= 0], n_clusters).T
    weights = targets @ reciprocal(targets.sum(axis=0))  # each class counts the same
    gram = labelled.T @ (weights[:, None] * labelled)
    ridge = _SMOOTHNESS * (np.trace(gram) or 1.0) / n_clusters * np.eye(len(gram))
    mixing = prior[:, None] * linalg.solve(
        gram + ridge, labelled.T @ (weights[:, None] * targets), assume_a="pos"
    )
    return Partition(True, mixing, np.eye(n_clusters))
