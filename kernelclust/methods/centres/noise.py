"""Tells whether the view that wins a multi-view fit is only noise."""

import numpy as np

from kernelclust._numeric.arrays import dense
from kernelclust.graphs.dependence import SIGNIFICANT, Agreement, probe_size
from kernelclust.graphs.kmeans import KMeans
from kernelclust.methods.centring import centre
from kernelclust.methods.weights import WeightedKernel

_CLEARER = 2.0
_FEW_SAMPLES = 40  # among fewer, even related views fall short of significance


def _clarity(centred: np.ndarray, n_clusters: int) -> float:
    """Return the variance between a view's own best clusters, divided by that within them."""
    total = centred.diagonal().mean()
    within = KMeans(centred, n_clusters).grow(1).variance
    return float((total - within) / max(within, 1e-12 * total, 1e-300))


def is_noise(kernel: WeightedKernel, owners: np.ndarray, view: int, n_clusters: int) -> bool:
    """True if the view is unrelated to every other, and another has far clearer clusters."""
    others = np.setdiff1d(owners[kernel.usable], view)
    n = kernel.blocks.shape[0]
    if not len(others) or n <= n_clusters or n_clusters == 1:
        return False
    some = np.random.default_rng(0).permutation(n)[: max(probe_size(len(others) + 1), 4 * n_clusters)]

    def of_view(chosen: int) -> np.ndarray:
        members = np.flatnonzero(kernel.usable & (owners == chosen))
        matrix = np.sum([dense(kernel.blocks.matrices[v][np.ix_(some, some)]) for v in members], axis=0)
        centre(matrix, matrix.mean(axis=0))
        return matrix

    def distances_in(chosen: int) -> np.ndarray:
        matrix = of_view(chosen)
        distances = (matrix.diagonal() + matrix.diagonal()[:, None] - 2 * matrix).clip(min=0)
        return distances / (distances.mean() or 1.0)

    everywhere = np.ones((len(others) + 1, len(some)), dtype=bool)
    agreement = Agreement.measure(map(distances_in, [view, *others]), everywhere)
    if agreement.significance[0].max() > SIGNIFICANT * min(1.0, n / _FEW_SAMPLES) ** 0.5:
        return False
    needed = _CLEARER * _clarity(of_view(view), n_clusters)
    return any(_clarity(of_view(other), n_clusters) > needed for other in others)
