"""Tells a view of noise from one that merely disagrees with the others."""

import numpy as np

from kernelclust._numeric.arrays import dense
from kernelclust.engine.centring import centre
from kernelclust.engine.kmeans import KMeans
from kernelclust.engine.weights import WeightedKernel

_PROBE = 500  # samples enough to see a dependence that could matter
_BEYOND_CHANCE = 5.0  # standard deviations; generous, as the statistic has a long right tail
_CLEARER = 2.0


def _related(first: np.ndarray, second: np.ndarray) -> bool:
    """Do two centred kernels align better than they would with the samples of one shuffled?"""
    n = len(first)
    hollow = [matrix - np.diag(matrix.diagonal()) for matrix in (first, second)]
    a, b = (matrix - matrix.sum() / (n * (n - 1)) * (1 - np.eye(n)) for matrix in hollow)
    return bool(np.vdot(a, b) > _BEYOND_CHANCE * np.sqrt(2) * np.linalg.norm(a) * np.linalg.norm(b) / n)


def _clarity(centred: np.ndarray, n_clusters: int) -> float:
    """The variance between a view's own best clusters, over that within them."""
    total = centred.diagonal().mean()
    within = KMeans(centred, n_clusters).grow(1).variance
    return float((total - within) / max(within, 1e-12 * total, 1e-300))


def is_noise(kernel: WeightedKernel, owners: np.ndarray, view: int, n_clusters: int) -> bool:
    """True if the view is unrelated to every other, and another has far clearer clusters."""
    others = np.setdiff1d(owners[kernel.usable], view)
    n = kernel.blocks.shape[0]
    if not len(others) or n <= n_clusters or n_clusters == 1:
        return False
    some = np.random.default_rng(0).permutation(n)[: max(_PROBE, 4 * n_clusters)]

    def of_view(chosen: int) -> np.ndarray:
        members = np.flatnonzero(kernel.usable & (owners == chosen))
        matrix = np.sum([dense(kernel.blocks.matrices[v][np.ix_(some, some)]) for v in members], axis=0)
        centre(matrix, matrix.mean(axis=0))
        return matrix

    own = of_view(view)
    if any(_related(own, of_view(other)) for other in others):
        return False
    needed = _CLEARER * _clarity(own, n_clusters)
    return any(_clarity(of_view(other), n_clusters) > needed for other in others)
