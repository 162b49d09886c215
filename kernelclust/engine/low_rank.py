"""The Nyström approximation of a kernel from its landmarks."""

import numpy as np
from scipy import linalg

from kernelclust._numeric.arrays import dense
from kernelclust.protocols import Matrix


def nystrom_map(among_landmarks: Matrix) -> np.ndarray:
    """The matrix M for which k(x, landmarks) @ M are features whose dot products approximate k."""
    values, vectors = linalg.eigh(dense(among_landmarks), driver="evd")
    kept = values > 1e-10 * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])
