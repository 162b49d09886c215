"""How well clusters come back when a part of the samples is clustered again."""

import numpy as np
from sklearn.metrics.cluster import contingency_matrix

from kernelclust.engine.ensemble.consensus import combine
from kernelclust.engine.ensemble.graphs import Candidate, sample_graphs
from kernelclust.engine.ensemble.points import Points

_RESAMPLED = 0.8


def resampled_overlap(
    points: Points,
    mass: np.ndarray,
    labels: np.ndarray,
    candidates: list[Candidate],
    n_clusters: int,
    seed: int,
) -> np.ndarray:
    """Each cluster's best Jaccard index with a cluster of a random subset; NaN if it has no sample there."""
    size = max(int(_RESAMPLED * len(points)), min(len(points), n_clusters + 1))
    rows = np.random.default_rng(seed).permutation(len(points))[:size]
    subset, met = points.take(rows), np.unique(labels[rows])
    graphs = sample_graphs([candidate.kernel for candidate in candidates], subset, mass[rows])
    shared = contingency_matrix(
        labels[rows], combine(candidates, graphs, subset, mass[rows], len(met)).labels
    )
    overlap = np.full(n_clusters, np.nan)
    overlap[met] = (shared / (shared.sum(axis=0) + shared.sum(axis=1, keepdims=True) - shared)).max(axis=1)
    return overlap
