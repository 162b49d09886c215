"""The Nyström approximation of a kernel from its landmarks."""

import numpy as np
from scipy import linalg

from kernelclust._numeric.arrays import dense
from kernelclust.engine.kmeans import KMeans, KMeansRun
from kernelclust.protocols import Matrix

_RANK = 100  # of the Nyström kernel, beyond one per cluster; centres lie in the leading directions


def nystrom_map(among_landmarks: Matrix) -> np.ndarray:
    """The matrix M for which k(x, landmarks) @ M are features whose dot products approximate k."""
    values, vectors = linalg.eigh(dense(among_landmarks), driver="evd")
    kept = values > 1e-10 * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])


def low_rank_starts(exact: KMeans, runs: list[KMeansRun]) -> tuple[np.ndarray, list[tuple[np.ndarray, ...]]]:
    """For k-means on landmarks: a map to low-rank features, and each run's centres and norms in those."""
    projection = nystrom_map(exact.matrix)[:, -(_RANK + exact.n_clusters) :].copy()
    starts = (exact.centers(run.labels) for run in runs)
    return projection, [(centers @ exact.matrix @ projection, norms) for centers, norms in starts]
