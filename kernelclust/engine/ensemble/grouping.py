"""Starts for k-means on an embedding that leave nothing to chance."""

import numpy as np
from scipy import linalg
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import squared_distances
from kernelclust.engine.kmeans import KMeans

_WARD_ROWS = 2000  # Ward's method is quadratic


def ward_labels(rows: np.ndarray, n_clusters: int) -> np.ndarray:
    if rows.shape[0] <= n_clusters:
        return np.arange(rows.shape[0])
    distances = np.sqrt(squared_distances(rows, rows)[np.triu(np.ones((rows.shape[0],) * 2, dtype=bool), 1)])
    return fcluster(ward(distances), n_clusters, "maxclust") - 1


def ward_centres(rows: np.ndarray, n_clusters: int, mass: np.ndarray) -> np.ndarray:
    """Ward's clusters of the first rows, which must be in random order."""
    first = slice(max(_WARD_ROWS, 4 * n_clusters))
    problem = KMeans(rows[first], n_clusters, mass[first], factored=True)
    return problem.centers(ward_labels(rows[first], n_clusters))[0]


def spectral_labels(vectors: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """As many clusters as eigenvectors: k-means on unit rows, started by pivoted QR (Damle et al., 2019)."""
    n_clusters = vectors.shape[1]
    pivots = linalg.qr(vectors.T, pivoting=True, mode="r")[1][:n_clusters]
    left, _, right = linalg.svd(vectors[pivots].T)
    problem = KMeans(normalize(vectors), n_clusters, mass, factored=True)
    return problem.from_centers(problem.centers(np.abs(vectors @ (left @ right)).argmax(axis=1))[0]).labels
