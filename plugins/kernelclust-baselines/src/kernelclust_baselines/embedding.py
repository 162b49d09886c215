"""The two steps that all these methods share: leading eigenvectors, and k-means on their rows."""

import numpy as np
from scipy.sparse.linalg import eigsh
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from kernelclust.protocols import Resources

_RESTARTS = 50  # as in the papers; with ten, the result depends on the seed


def leading(matrix: np.ndarray, count: int) -> np.ndarray:
    """Return the eigenvectors of a symmetric matrix's largest eigenvalues, the leading one first."""
    if len(matrix) < 20 * count:  # Lanczos gains nothing
        return np.linalg.eigh(matrix)[1][:, : -count - 1 : -1]
    rng = np.random.default_rng(0)
    return eigsh(matrix, count, which="LA", v0=rng.normal(size=len(matrix)), tol=1e-8, rng=rng)[1][:, ::-1]


def kmeans(rows: np.ndarray, n_clusters: int, resources: Resources) -> np.ndarray:
    return KMeans(n_clusters, n_init=_RESTARTS, random_state=resources.seeds(1)[0]).fit_predict(rows)


def grouped(rows: np.ndarray, n_clusters: int, resources: Resources) -> np.ndarray:
    """Return the clusters that k-means finds among the rows, once they have unit length."""
    return kmeans(normalize(rows), n_clusters, resources)
