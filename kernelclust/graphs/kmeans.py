"""Kernel k-means: Lloyd's iteration in feature space, from k-means++, global or given starts."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from kernelclust._numeric.arrays import membership, reciprocal, row_blocks, squared_norms
from kernelclust._numeric.threads import run_all
from kernelclust.graphs.variance import indicators, variance_from_sums

_TIE = 1e-12  # of the kernel's diagonal; a smaller gain is rounding error, and moving for it could cycle


@attrs.frozen(eq=False)
class KMeansRun:
    """The result of one run of k-means."""

    labels: np.ndarray
    variance: float
    distances: np.ndarray
    """Each sample's squared distance to its centre."""
    n_iter: int
    converged: bool


def lowest_variance(runs: Sequence[KMeansRun]) -> KMeansRun:
    """Return the first of the best runs, so that rounding error does not choose among equal partitions."""
    least = min(run.variance for run in runs)
    return next(each for each in runs if each.variance <= least + 1e-10 * abs(least))


def nearest_center(rows: np.ndarray, centers: np.ndarray, norms: np.ndarray) -> np.ndarray:
    """Return each row's nearest centre, given `KMeans.centers` and kernel rows or features to match."""
    return (norms - 2 * rows @ centers.T).argmin(axis=1)


def with_known(labels: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    """Return the labels, replaced by `known` wherever that is not −1."""
    return labels if known is None else np.where(known >= 0, known, labels).astype(labels.dtype, copy=False)


def matched(labels: np.ndarray, known: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the same partition, renumbered to agree with as many known labels as it can."""
    overlap = np.zeros((n_clusters, n_clusters))
    np.add.at(overlap, (labels[known >= 0], known[known >= 0]), 1)
    return linear_sum_assignment(overlap, maximize=True)[1][labels]


class KMeans:
    """One k-means problem. `matrix` is the kernel or, if `factored`, the F of K = FFᵀ."""

    def __init__(
        self,
        matrix: np.ndarray,
        n_clusters: int,
        weights: np.ndarray | None = None,
        max_iter: int = 300,
        factored: bool = False,
    ) -> None:
        self.matrix, self.factored = np.ascontiguousarray(matrix), factored
        self.n_clusters, self.max_iter = n_clusters, max_iter
        self.weights = np.ones(len(matrix)) if weights is None else np.asarray(weights, dtype=float)
        self.diagonal = squared_norms(matrix) if factored else matrix.diagonal().copy()
        if (count := np.count_nonzero(self.weights)) < n_clusters:
            raise ValueError(
                f"sample_weight is above zero for only {count} of the {len(matrix)} samples that are "
                f"clustered, fewer than n_clusters={n_clusters}"
            )

    def _kernel_rows(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.matrix.T if self.factored else rows

    def _distances_from(self, samples: np.ndarray | slice | list[int]) -> np.ndarray:
        products = self._kernel_rows(self.matrix[samples])
        return np.maximum(self.diagonal[samples, None] + self.diagonal - 2 * products, 0.0)

    def _changes(self, labels: np.ndarray, target: np.ndarray, n_clusters: int) -> sparse.csc_array:
        """Return the clusters × samples weights that are gained and lost on the way to the `target`."""
        moved = labels != target
        places = np.column_stack([target[moved], labels[moved]]).ravel(), np.append(0, 2 * np.cumsum(moved))
        values = np.outer(self.weights[moved], [1, -1]).ravel()
        return sparse.csc_array((values, *places), shape=(n_clusters, len(labels)))

    def _fill_empty(
        self, labels: np.ndarray, distances: np.ndarray, n_clusters: int, free: np.ndarray | bool = True
    ) -> None:
        """Give each empty cluster the worst-placed `free` sample that its own cluster can spare, if any."""
        counted = self.weights > 0
        counts = np.bincount(labels[counted], minlength=n_clusters)
        for cluster in np.flatnonzero(counts == 0):
            if (spare := counted & free & (counts[labels] > 1)).any():
                sample = np.where(spare, distances, -np.inf).argmax()
                counts[labels[sample]] -= 1
                labels[sample] = cluster

    def refine(
        self, start: np.ndarray, n_clusters: int | None = None, known: np.ndarray | None = None
    ) -> KMeansRun:
        """Run Lloyd's iteration, holding `known` labels. A round reads only the rows of moved samples."""
        n_clusters, free = n_clusters or self.n_clusters, True if known is None else known < 0
        labels, everyone = with_known(np.array(start, dtype=np.intp), known), np.arange(len(start))
        self._fill_empty(labels, self.diagonal, n_clusters, free)
        sums = membership(labels, n_clusters, self.weights) @ self.matrix
        tie, n_iter = _TIE * np.abs(self.diagonal).mean(), 0
        while True:
            products = self._kernel_rows(sums)
            sizes = np.bincount(labels, self.weights, n_clusters)
            within = np.bincount(labels, self.weights * products[labels, everyone], n_clusters)
            inverse, filled = reciprocal(sizes), sizes > 0  # held samples can leave a cluster empty
            scores = products * (-2 * inverse)[:, None]
            scores += np.where(filled, within * inverse**2, np.inf)[:, None]
            own = scores[labels, everyone]
            improvable = np.flatnonzero(free & (scores.min(axis=0) < own - tie))
            target = labels.copy()
            target[improvable] = scores[:, improvable].argmin(axis=0)
            self._fill_empty(target, self.diagonal + scores[target, everyone], n_clusters, free)
            if (settled := np.array_equal(target, labels)) or n_iter == self.max_iter:
                variance = variance_from_sums(self.weights @ self.diagonal, within[filled], sizes[filled])
                return KMeansRun(labels, variance, self.diagonal + own, max(n_iter, 1), settled)
            sums += self._changes(labels, target, n_clusters) @ self.matrix
            labels, n_iter = target, n_iter + 1

    def from_centers(self, centers: np.ndarray) -> KMeansRun:
        """Run k-means from these centres, which are in the coordinates of a factored matrix."""
        scores = squared_norms(centers) - 2 * self.matrix @ centers.T
        labels = scores.argmin(axis=1)
        self._fill_empty(labels, self.diagonal + scores.min(axis=1), self.n_clusters)
        return self.refine(labels)

    def guided(self, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Return each sample's nearest centre: of a class's known samples, or of an unmatched cluster."""
        labels = with_known(matched(labels, known, self.n_clusters), known)
        guides = (known >= 0) | ~np.isin(labels, known)
        centers, norms = self.centers(labels, self.weights * guides)
        norms[np.bincount(labels, minlength=self.n_clusters) == 0] = np.inf
        return nearest_center(self.matrix, centers, norms)

    def seeded(self, labels: np.ndarray, known: np.ndarray) -> KMeansRun:
        """Rerun k-means around the known labels, which are held. Cluster c is their class c."""
        return self.refine(self.guided(labels, known), known=known)

    def _gains(self, to_candidates: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Return the least by which a new centre at each candidate lowers the summed squared distances."""
        return np.maximum(distances - to_candidates, 0.0) @ self.weights

    def from_seed(self, seed: int) -> KMeansRun:
        """Run k-means once, from greedy k-means++ centres."""
        rng, n = np.random.default_rng(seed), len(self.weights)
        labels = np.zeros(n, dtype=np.intp)
        distances = self._distances_from(rng.choice(n, 1, p=self.weights / self.weights.sum()))[0]
        for cluster in range(1, self.n_clusters):
            odds = self.weights * distances
            if odds.any():
                tried = rng.choice(n, 2 + int(np.log(self.n_clusters)), p=odds / odds.sum())
                to_tried = self._distances_from(tried)
                to_new = to_tried[self._gains(to_tried, distances).argmax()]
                labels[to_new < distances] = cluster
                distances = np.minimum(distances, to_new)
        return self.refine(labels)

    def from_seeds(self, seeds: Sequence[int], n_jobs: int | None = None) -> KMeansRun:
        return lowest_variance(run_all(self.from_seed, seeds, n_jobs))

    def _with_center_at(self, partition: KMeansRun, cluster: int, sample: int) -> KMeansRun:
        nearer = self._distances_from([sample])[0] < partition.distances
        return self.refine(np.where(nearer, cluster, partition.labels), cluster + 1)

    def grow(self, n_tries: int, n_jobs: int | None = None) -> KMeansRun:
        """Global k-means: add one centre at a time, trying the `n_tries` samples that promise most."""
        n = len(self.weights)
        partition = self.refine(np.zeros(n, dtype=np.intp), 1)
        for cluster in range(1, self.n_clusters):
            blocks = map(self._distances_from, row_blocks(n, n, 1 << 16))
            gains = [self._gains(block, partition.distances) for block in blocks]
            tried = np.argsort(-np.concatenate(gains), kind="stable")[:n_tries]
            add = functools.partial(self._with_center_at, partition, cluster)
            partition = lowest_variance(run_all(add, tried, n_jobs))
        return partition

    def centers(self, labels: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the centres, as coefficients on the columns of the matrix, and their squared norms."""
        shares = indicators(labels, self.n_clusters, self.weights if weights is None else weights)
        shares *= reciprocal(shares.sum(axis=1, keepdims=True))
        means = shares @ self.matrix
        centers = means if self.factored else shares
        return centers, np.einsum("cn,cn->c", centers, means)
