"""The starting partition of the margin methods for more than two clusters.

J cannot choose it, since the sum over pairs is lowest when some clusters are crumbs. So several spectral
partitions of neighbour graphs compete on modularity, which gives a crumb nothing.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import reciprocal
from kernelclust._numeric.eigen import extreme_eigenpairs
from kernelclust._numeric.neighbors import graph_of_kernel
from kernelclust._numeric.threads import run_all
from kernelclust.engine.centring import unit_diagonal
from kernelclust.engine.kmeans import KMeans, nearest_center

_NEIGHBORS = (10, 5, 20)  # the first graph is the judge
# A cluster with a detached part uses up an eigenvector, so some embeddings have more than one per cluster.
_DIMENSIONS = (1.0, 1.25, 1.5)


def modularity(graph: Any, labels: np.ndarray) -> float:
    """The share of a CSR graph's weight that stays inside the clusters, beyond chance."""
    sources = np.repeat(labels, np.diff(graph.indptr))
    shares = graph.data / graph.data.sum()
    return float(shares[sources == labels[graph.indices]].sum() - np.sum(np.bincount(sources, shares) ** 2))


def _matched(labels: np.ndarray, known: np.ndarray, n_clusters: int) -> np.ndarray:
    """The same partition, numbered to agree with as many known labels as it can."""
    overlap = np.zeros((n_clusters, n_clusters))
    np.add.at(overlap, (labels[known >= 0], known[known >= 0]), 1)
    return linear_sum_assignment(overlap, maximize=True)[1][labels]


def _partitions(problem: KMeans, known: np.ndarray, seeds: Sequence[int]) -> Iterator[np.ndarray]:
    labels = problem.from_seeds(seeds).labels
    if (known < 0).all():
        yield labels
        return
    labels = _matched(labels, known, problem.n_clusters)
    yield labels
    # A cluster with known members is centred on them alone.
    guides = np.where(known >= 0, known, np.where(np.isin(labels, known), -1, labels))
    if len(np.unique(guides[guides >= 0])) == problem.n_clusters:
        weights = (guides >= 0).astype(float)
        guided = KMeans(problem.matrix, problem.n_clusters, weights, factored=problem.factored)
        labels = nearest_center(problem.matrix, *guided.centers(guides))
        yield labels
        yield _matched(problem.refine(labels).labels, known, problem.n_clusters)


def _spectral_partitions(
    n_clusters: int, known: np.ndarray, seeds: Sequence[int], graph: Any
) -> list[np.ndarray]:
    scaling = sparse.diags_array(np.sqrt(reciprocal(graph.sum(axis=1))))
    widths = sorted({int(np.ceil(factor * n_clusters)) for factor in _DIMENSIONS})
    vectors = extreme_eigenpairs(scaling @ graph @ scaling, widths[-1]).vectors
    problems = (KMeans(normalize(vectors[:, :width]), n_clusters, factored=True) for width in widths)
    return [labels for problem in problems for labels in _partitions(problem, known, seeds)]


def _holding(labels: np.ndarray, known: np.ndarray, n_clusters: int) -> np.ndarray:
    """The partition with the known labels imposed, and no cluster left empty by that."""
    labels = np.where(known >= 0, known, labels)
    for cluster in np.setdiff1d(np.arange(n_clusters), labels):
        labels[np.where(known < 0, np.bincount(labels)[labels], 0).argmax()] = cluster
    return labels


def starting_partition(
    kernel: np.ndarray, n_clusters: int, known: np.ndarray, seeds: Sequence[int], n_jobs: int | None
) -> tuple[np.ndarray, Any]:
    """The best candidate, and its widest graph. Angles are tried too, as they rid text of its hubs."""
    best, best_score, n_known = (known, None), -np.inf, int(np.sum(known >= 0))
    for by_angle in (False, True):
        matrix = kernel.copy() if by_angle else kernel
        if by_angle:
            unit_diagonal(matrix)
        graphs = [graph_of_kernel(matrix, k) for k in _NEIGHBORS]
        spectral = run_all(functools.partial(_spectral_partitions, n_clusters, known, seeds), graphs, n_jobs)
        plain = list(_partitions(KMeans(matrix, n_clusters), known, seeds))
        for labels in (labels for group in (plain, *spectral) for labels in group):
            held = _holding(labels, known, n_clusters)
            contradicted = np.count_nonzero(held != labels) / max(1, n_known)
            if (score := modularity(graphs[0], held) - contradicted) > best_score + 1e-9:
                best, best_score = (held, graphs[-1]), score
    return best
