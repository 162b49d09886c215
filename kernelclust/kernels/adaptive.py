"""A neighbour graph whose weights need no width."""

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import row_blocks, squared_distances
from kernelclust._numeric.validators import counting
from kernelclust.protocols import BasisKernel, Matrix, State

_TIE = 1e-6  # distances closer than this share are equal but for rounding


@attrs.define
class AdaptiveNeighbors(BasisKernel):
    """(p(x, x′) + p(x′, x)) / 2, where p(x, ·) ∝ max(r(x) − ‖x − ·‖², 0) sums to 1 (Nie et al., 2014).

    r(x) is the squared distance to the first training sample beyond the `n_neighbors` nearest. Only
    differences of distances count, so the weights stay sharp in many dimensions.
    """

    name = "adaptive_neighbors"
    definite = False
    n_neighbors: int = attrs.field(default=15, validator=counting)

    def link_weights(self, distances: np.ndarray) -> np.ndarray:
        """p for the nearest samples, from the squared distances to them in rising order."""
        nearest = distances[:, : self.n_neighbors + 1]
        # The margin shares the weight out when all the neighbours tie.
        weights = nearest[:, -1:] * (1 + _TIE) + 1e-300 - nearest[:, : max(1, nearest.shape[1] - 1)]
        return weights / weights.sum(axis=1, keepdims=True)

    def _reach_and_total(self, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """r and the sum that normalises p; equal samples, at distance zero, are not neighbours."""
        others = np.where(distances > 0, distances, distances.max(axis=1, keepdims=True))
        k = min(self.n_neighbors, others.shape[1] - 1)
        reach = np.partition(others, k, axis=1)[:, k] * (1 + _TIE)
        total = ((reach[:, None] - distances).clip(min=0) * (distances > 0)).sum(axis=1)
        return reach, np.where(total > 0, total, 1)

    def fit(self, training: Matrix) -> State:
        n = training.shape[0]
        parts = [
            self._reach_and_total(squared_distances(training[rows], training)) for rows in row_blocks(n, n)
        ]
        reach, total = np.hstack(parts)
        return {"reach": reach, "total": total}

    def block(self, rows: Matrix, training: Matrix, state: State) -> sparse.csr_array:
        pieces = []
        for block in row_blocks(rows.shape[0], training.shape[0]):
            distances = squared_distances(rows[block], training)
            reach, total = self._reach_and_total(distances)
            outward = (reach[:, None] - distances).clip(min=0) / total[:, None]
            inward = (state["reach"] - distances).clip(min=0) / state["total"]
            pieces.append(sparse.csr_array((outward + inward) / 2 * (distances > 0)))
        return sparse.vstack(pieces, format="csr")

    def diagonal(self, rows: Matrix, state: State) -> np.ndarray:
        return np.zeros(rows.shape[0])
