"""Starting partitions for the margin methods: one from the kernel's neighbour graphs, and the ensemble's.

Among many partitions J is a poor judge, as a border that is easy to draw need not part two kinds. So the
graphs' partitions compete on modularity, or on how far the others agree with them, which does not favour
clusters of equal size as modularity does.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import dense, reciprocal
from kernelclust._numeric.eigen import extreme_eigenpairs
from kernelclust._numeric.neighbor_graph import fit_neighbors, graph_of_kernel, neighbor_graph
from kernelclust._numeric.threads import run_all, single_threaded
from kernelclust.data.order import shuffled_by_values
from kernelclust.data.resources import PEAK_COPIES
from kernelclust.features.basis import Basis
from kernelclust.graphs.cuts import following_gaps, modularity
from kernelclust.graphs.kmeans import KMeans, matched, with_known
from kernelclust.methods.centring import unit_diagonal
from kernelclust.methods.ensemble import candidates
from kernelclust.methods.ensemble.surveying import ensemble_of, surveyed_count
from kernelclust.methods.low_rank import LowRank
from kernelclust.methods.margin.cost import most_agreed
from kernelclust.methods.solution import LearnedKernel
from kernelclust.methods.training import KernelTraining
from kernelclust.methods.weights import WeightedKernel
from kernelclust.protocols import Matrix

_KMEANS_RUNS = 3  # for each candidate; the candidates are many
_MOST_IN_START = 10_000  # samples; each of the start's six graphs compares every pair of them
_NEIGHBORS = (10, 5, 20)  # the first graph is the judge
# A cluster with a detached part uses up an eigenvector, so some embeddings have more than one per cluster.
_DIMENSIONS = (1.0, 1.25, 1.5)


def _partitions(problem: KMeans, known: np.ndarray, seeds: Sequence[int]) -> list[np.ndarray]:
    labels = problem.from_seeds(seeds).labels
    if (known < 0).all():
        return [labels]
    guided = problem.guided(labels, known)
    # The known samples are not held here, as a candidate is judged by how many of them it gets right.
    refined = problem.refine(guided).labels
    return [matched(labels, known, problem.n_clusters), guided, matched(refined, known, problem.n_clusters)]


def _spectral_partitions(
    n_clusters: int, known: np.ndarray, seeds: Sequence[int], graph: Matrix
) -> list[np.ndarray]:
    scaling = sparse.diags_array(np.sqrt(reciprocal(graph.sum(axis=1))))
    widths = sorted({int(np.ceil(factor * n_clusters)) for factor in _DIMENSIONS})
    vectors = extreme_eigenpairs(scaling @ graph @ scaling, widths[-1]).vectors
    problems = (KMeans(normalize(vectors[:, :width]), n_clusters, factored=True) for width in widths)
    return [labels for problem in problems for labels in _partitions(problem, known, seeds)]


def _holding(labels: np.ndarray, known: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the partition with the known labels imposed, and no cluster left empty by that."""
    labels = with_known(labels, known)
    for cluster in np.setdiff1d(np.arange(n_clusters), labels):
        labels[np.where(known < 0, np.bincount(labels)[labels], 0).argmax()] = cluster
    return labels


def _by_angle(matrix: np.ndarray, factored: bool) -> np.ndarray:
    if factored:
        return normalize(matrix - matrix.mean(axis=0), copy=False)
    cosines = matrix.copy()
    unit_diagonal(cosines)
    return cosines


def _graph(matrix: np.ndarray, factored: bool, k: int) -> Matrix:
    return (
        neighbor_graph(matrix, matrix, fit_neighbors(matrix, k)) if factored else graph_of_kernel(matrix, k)
    )


def starting_partition(
    kernel: np.ndarray,
    n_clusters: int,
    known: np.ndarray,
    seeds: Sequence[int],
    n_jobs: int | None,
    by_agreement: bool = False,
    factored: bool = False,
) -> tuple[np.ndarray, Matrix]:
    """Return the best candidate and the graph that judged it. Angles are tried too: they rid text of hubs.

    Known labels are a better judge than agreement, so `by_agreement` holds only where there are none.
    If `factored`, `kernel` is the F of FFᵀ.
    """
    found, judges = [], []
    best, best_score, n_known = (known, None), -np.inf, int(np.sum(known >= 0))
    for by_angle in (False, True):
        matrix = _by_angle(kernel, factored) if by_angle else kernel
        graphs = [_graph(matrix, factored, k) for k in _NEIGHBORS]
        judges.append(graphs[0])
        spectral = run_all(functools.partial(_spectral_partitions, n_clusters, known, seeds), graphs, n_jobs)
        plain = _partitions(KMeans(matrix, n_clusters, factored=factored), known, seeds)
        for labels in (labels for group in (plain, *spectral) for labels in group):
            held = _holding(labels, known, n_clusters)
            found.append((held, graphs[0]))
            contradicted = np.count_nonzero(held != labels) / max(1, n_known)
            if (score := modularity(graphs[0], held) - contradicted) > best_score + 1e-9:
                best, best_score = (held, graphs[0]), score
    if by_agreement and not n_known:
        voting = following_gaps(judges[0], (labels for labels, _ in found))[1]
        found = list(itertools.compress(found, voting))
        return found[most_agreed([labels for labels, _ in found], [False] * len(found))]
    return best


def _landmarks_partition(
    wider: LowRank,
    n_clusters: int,
    known: np.ndarray,
    seeds: Sequence[int],
    n_jobs: int | None,
    by_agreement: bool,
) -> tuple[np.ndarray, Matrix]:
    """Return the landmarks' labels and graph, from a start on many more samples, which shows gaps better.

    `known` covers all those samples. Two landmarks are linked as far as they have neighbours in common.
    """
    labels, graph = starting_partition(
        wider.features, n_clusters, known, seeds, n_jobs, by_agreement, factored=True
    )
    own, links = wider.landmarks, graph[wider.landmarks]
    return _holding(labels[own], known[own], n_clusters), links @ links.T


def _voted_partition(data: KernelTraining, known: np.ndarray) -> list[np.ndarray]:
    """Return the ensemble's partition of the training samples or landmarks, if it has enough clusters."""
    every = np.arange(data.views.n_samples)
    rows = every if data.sampling is None else data.sampling.subset(surveyed_count(data))
    order = shuffled_by_values(data.views.take(rows), seed := data.settings.resources.seeds(1)[0])
    ensemble, homes, _ = ensemble_of(data, rows[order], data.n_clusters, seed)
    if len(ensemble.rows) <= data.n_clusters:
        return []
    members = candidates.default(ensemble, len(ensemble.rows), data.n_clusters)
    labels = ensemble.cluster(members, data.n_clusters).labels[homes][np.argsort(order)]
    labels = labels[np.searchsorted(rows, every[data.rows])]
    labels = matched(labels, known, data.n_clusters) if (known >= 0).any() else labels
    return [_holding(labels, known, data.n_clusters)]


def informed_starts(
    data: KernelTraining, basis: Basis, kernel: WeightedKernel, known: np.ndarray, seeds: list[int]
) -> tuple[list[np.ndarray], Matrix]:
    """Return the partitions to start from, and a neighbour graph of the samples or landmarks."""
    options = seeds[:_KMEANS_RUNS], data.settings.resources.n_jobs, data.steps.imputer is not None
    with single_threaded():
        if data.sampling is None:
            matrix = dense(kernel.combine(kernel.uniform()))
            first, graph = starting_partition(matrix, data.n_clusters, known, *options)
        else:
            learned, every = LearnedKernel(basis, kernel.combiner, kernel.uniform()), data.given.known_labels
            wider = data.low_rank(learned, _MOST_IN_START, PEAK_COPIES)
            own = np.full(len(wider.rows), -1) if every is None else every[wider.rows]
            first, graph = _landmarks_partition(wider, data.n_clusters, own, *options)
        return [first, *_voted_partition(data, known)], graph
