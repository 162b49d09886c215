"""Groups an embedding into clusters, and sends any embedded sample to the nearest prototype."""

import attrs
import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist

from kernelclust._numeric.arrays import reciprocal
from kernelclust._numeric.threads import single_threaded
from kernelclust.graphs.kmeans import KMeans, lowest_variance


def unit_length(rows: np.ndarray) -> np.ndarray:
    # In two steps, because the square of a far sample's tiny scores would underflow.
    rows = rows * reciprocal(np.abs(rows).max(axis=1))[:, None]
    return rows * reciprocal(np.linalg.norm(rows, axis=1))[:, None]


@attrs.frozen(eq=False)
class Partition:
    """Cluster prototypes in the space embedding @ mixing, the rows first normalised if `unit_rows`."""

    unit_rows: bool
    mixing: np.ndarray
    prototypes: np.ndarray

    def coordinates(self, embedding: np.ndarray) -> np.ndarray:
        return (unit_length(embedding) if self.unit_rows else embedding) @ self.mixing

    def distances(self, embedding: np.ndarray) -> np.ndarray:
        return cdist(self.coordinates(embedding), self.prototypes)

    def labels(self, embedding: np.ndarray) -> np.ndarray:
        return self.distances(embedding).argmin(axis=1)

    def decision(self, embedding: np.ndarray) -> np.ndarray:
        """Return the distance past the threshold for two clusters, else minus that to each prototype."""
        if len(self.prototypes) != 2:
            return -self.distances(embedding)
        direction = unit_length(np.diff(self.prototypes, axis=0))[0]
        return (self.coordinates(embedding) - self.prototypes.mean(axis=0)) @ direction

    def membership(self, embedding: np.ndarray) -> np.ndarray:
        """Return each sample's confidence: 1 on a prototype, and 0 midway between the nearest two."""
        if len(self.prototypes) == 1:
            return np.ones(len(embedding))
        nearest, second = np.partition(self.distances(embedding), 1, axis=1)[:, :2].T
        return (second - nearest) * reciprocal(second)


def two_means(scores: np.ndarray) -> np.ndarray:
    """Return the means (2 × 1) on either side of the threshold that leaves the least variance."""
    ordered, n = np.sort(scores), len(scores)
    sizes, sums = np.arange(1, n), np.cumsum(ordered - ordered.mean())[:-1]
    cut = int((sums**2 / (sizes * (n - sizes))).argmax()) + 1
    return np.array([[ordered[:cut].mean()], [ordered[cut:].mean()]])


def _prototypes(points: np.ndarray, n_clusters: int, n_init: int, seed: int) -> np.ndarray:
    """Return the best k-means centres, from one start by pivoted QR and `n_init` by k-means++."""
    pivots = linalg.qr(
        np.column_stack([points, np.full(len(points), points.std())]).T, mode="r", pivoting=True
    )[1]
    mean = points.mean(axis=0)  # taken off, or a constant eigenvector would cost the distances their digits
    problem = KMeans(points - mean, n_clusters, factored=True)
    seeds = np.random.default_rng(seed).integers(2**31, size=n_init)
    with single_threaded():
        runs = [problem.from_centers(problem.matrix[pivots[:n_clusters]]), *map(problem.from_seed, seeds)]
    return problem.centers(lowest_variance(runs).labels)[0] + mean


def fit_partition(
    embedding: np.ndarray, n_clusters: int, unit_rows: bool, split_column: int | None, n_init: int, seed: int
) -> Partition:
    """Cluster the rows; for two clusters, by a threshold on `split_column` if there is one."""
    identity = np.eye(embedding.shape[1])
    threshold = n_clusters == 2 and split_column is not None
    mixing = identity[:, [min(split_column or 0, len(identity) - 1)]] if threshold else identity
    points = Partition(unit_rows, mixing, identity).coordinates(embedding)
    if n_clusters == 1:
        return Partition(unit_rows, mixing, points.mean(axis=0, keepdims=True))
    prototypes = two_means(points[:, 0]) if threshold else _prototypes(points, n_clusters, n_init, seed)
    # Clusters are numbered as they first appear, and one that no sample is nearest to is dropped.
    used, first_rows = np.unique(cdist(points, prototypes).argmin(axis=1), return_index=True)
    return Partition(unit_rows, mixing, prototypes[used[np.argsort(first_rows)]])
