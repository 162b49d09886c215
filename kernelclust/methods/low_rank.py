"""The Nyström approximation of a kernel from its landmarks."""

import attrs
import numpy as np
from scipy import linalg
from sklearn.utils.extmath import randomized_range_finder

from kernelclust._numeric.arrays import dense
from kernelclust.graphs.kmeans import KMeans, nearest_center
from kernelclust.protocols import Matrix

_RANK = 100  # of the Nyström kernel, beyond one per cluster; centres lie in the leading directions
_POWER_STEPS = 4


def nystrom_map(among_landmarks: Matrix) -> np.ndarray:
    """Return the matrix M for which k(x, landmarks) @ M are features whose dot products approximate k."""
    values, vectors = linalg.eigh(dense(among_landmarks), driver="evd")
    kept = values > 1e-10 * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])


def leading_map(among_landmarks: Matrix, n_clusters: int) -> np.ndarray:
    """Return the `nystrom_map` of the leading directions only, without another square matrix."""
    rank = min(_RANK + n_clusters, among_landmarks.shape[0])
    span = randomized_range_finder(among_landmarks, size=rank, n_iter=_POWER_STEPS, random_state=0)
    return span @ nystrom_map(span.T @ (among_landmarks @ span))


@attrs.frozen(eq=False)
class LowRank:
    """Many more samples than the landmarks, as features whose dot products approximate the kernel."""

    rows: np.ndarray
    """The samples, in their original order."""
    landmarks: np.ndarray
    """The places of the landmarks among them."""
    features: np.ndarray
    projection: np.ndarray
    """The matrix that maps a sample's kernel values against the landmarks to its features."""

    def spread(self, labels: np.ndarray, problem: KMeans) -> np.ndarray:
        """Extend the landmarks' labels to all the rows, by the nearest of their centres in `problem`."""
        everyone, weights = np.zeros(len(self.rows), dtype=int), np.zeros(len(self.rows))
        everyone[self.landmarks], weights[self.landmarks] = labels, problem.weights[self.landmarks]
        return nearest_center(self.features, *problem.centers(everyone, weights))
