"""k-means on an embedding, from starts that leave nothing to chance."""

import numpy as np
from scipy import linalg, sparse
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.preprocessing import normalize

from kernelclust._numeric.arrays import squared_distances, squared_norms

_ROUNDS = 100
_WARD_ROWS = 2000  # Ward's method is quadratic


def membership(labels: np.ndarray, n_clusters: int, mass: np.ndarray) -> sparse.csr_array:
    """The clusters × samples matrix that holds each sample's mass."""
    cells = mass.astype(float), labels, np.arange(len(labels) + 1)
    return sparse.csc_array(cells, shape=(n_clusters, len(labels))).tocsr()


def centres(rows: np.ndarray, labels: np.ndarray, n_clusters: int, mass: np.ndarray) -> np.ndarray:
    sizes = np.bincount(labels, mass, n_clusters)
    return (membership(labels, n_clusters, mass) @ rows) / np.where(sizes > 0, sizes, 1)[:, None]


def inertia(rows: np.ndarray, labels: np.ndarray, n_clusters: int, mass: np.ndarray) -> float:
    return float(mass @ squared_norms(rows - centres(rows, labels, n_clusters, mass)[labels]))


def lloyd(
    rows: np.ndarray, start: np.ndarray, mass: np.ndarray, known: np.ndarray | None = None
) -> np.ndarray:
    """Labels from k-means started at these centres. Rows with a `known` label (not −1) keep it."""
    n_clusters, labels = len(start), np.full(len(rows), -1)
    free = np.ones(len(rows), dtype=bool) if known is None else known < 0
    for _ in range(_ROUNDS):
        costs = squared_norms(start) - 2 * rows @ start.T
        nearest = costs.argmin(axis=1) if known is None else np.where(free, costs.argmin(axis=1), known)
        for empty in np.flatnonzero(np.bincount(nearest, minlength=n_clusters) == 0):
            if (spare := np.flatnonzero(free & (np.bincount(nearest)[nearest] > 1))).size:
                nearest[spare[costs[spare, nearest[spare]].argmax()]] = empty
        if np.array_equal(nearest, labels):
            break
        labels = nearest
        start = centres(rows, labels, n_clusters, mass)
    return labels


def ward_labels(rows: np.ndarray, n_clusters: int) -> np.ndarray:
    if rows.shape[0] <= n_clusters:
        return np.arange(rows.shape[0])
    distances = np.sqrt(squared_distances(rows, rows)[np.triu(np.ones((rows.shape[0],) * 2, dtype=bool), 1)])
    return fcluster(ward(distances), n_clusters, "maxclust") - 1


def ward_centres(rows: np.ndarray, n_clusters: int, mass: np.ndarray) -> np.ndarray:
    """Ward's clusters of the first rows, which must be in random order."""
    first = slice(max(_WARD_ROWS, 4 * n_clusters))
    return centres(rows[first], ward_labels(rows[first], n_clusters), n_clusters, mass[first])


def spectral_labels(vectors: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """As many clusters as eigenvectors: k-means on unit rows, started by pivoted QR (Damle et al., 2019)."""
    n_clusters = vectors.shape[1]
    pivots = linalg.qr(vectors.T, pivoting=True, mode="r")[1][:n_clusters]
    left, _, right = linalg.svd(vectors[pivots].T)
    rows, labels = normalize(vectors), np.abs(vectors @ (left @ right)).argmax(axis=1)
    return lloyd(rows, centres(rows, labels, n_clusters, mass), mass)
