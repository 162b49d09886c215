"""The k nearest of some fixed points, for dense and sparse matrices."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from kernelclust._numeric.arrays import dense, row_blocks, side_by_side, squared_norms
from kernelclust._numeric.jit import native

_CACHED_ENTRIES = 1 << 18  # a block of products that is still in cache when it is scanned
_LEAST_ROWS = 256  # fewer would make the product itself slow
_TREE_DIMENSIONS, _TREE_POINTS = 5, 2000  # in more dimensions or among fewer points, a scan is as quick


@attrs.frozen(eq=False)
class Nearest:
    """For each sample, its nearest columns and the squared distances to them, nearest first."""

    indices: np.ndarray
    distances: np.ndarray
    n_columns: int

    def matrix(self, weights: np.ndarray) -> sparse.csr_array:
        """The samples × columns matrix with these weights on the first few neighbours."""
        n, k = weights.shape
        cells = weights.ravel(), self.indices[:, :k].ravel(), np.arange(n + 1) * k
        return sparse.csr_array(cells, shape=(n, self.n_columns), copy=True)

    def interpolation(self) -> np.ndarray:
        """Weights that sum to 1, vanish at the farthest neighbour and go wholly to an equal sample."""
        distances = self.distances.astype(float)
        reach = np.maximum(distances[:, -1:], 1e-100)
        weights = (reach * (1 + 1e-9) - distances) / (distances + 1e-14 * reach)
        return weights / weights.sum(axis=1, keepdims=True)


@native
def _smallest(
    products: np.ndarray, halves: np.ndarray, own: int, indices: np.ndarray, values: np.ndarray
) -> None:
    """Per row i, the smallest of halves − products in order, leaving out column own + i if own ≥ 0."""
    last = indices.shape[1] - 1
    for i in range(len(products)):
        row, best, places = products[i], values[i], indices[i]
        if own >= 0:
            row[own + i] = -np.inf
        best[:] = np.inf
        places[:] = 0
        worst = best[last]
        for j in range(len(row)):
            value = halves[j] - row[j]
            if value < worst:
                slot = last
                while slot > 0 and best[slot - 1] > value:
                    best[slot], places[slot] = best[slot - 1], places[slot - 1]
                    slot -= 1
                best[slot], places[slot] = value, j
                worst = best[last]


class NeighborSearch:
    """Exact search with no N × N array. Points are the rows of a matrix, or of several side by side."""

    def __init__(self, columns: Any, dtype: Any = np.float64) -> None:
        matrices = side_by_side(columns, dtype)
        self.dtype = dtype
        self.halves = np.sum([squared_norms(matrix) for matrix in matrices], axis=0, dtype=dtype) / 2
        self.transposed = [m.T.tocsr() if sparse.issparse(m) else np.ascontiguousarray(m.T) for m in matrices]
        narrow = sum(matrix.shape[1] for matrix in matrices) <= _TREE_DIMENSIONS
        by_tree = narrow and len(self.halves) > _TREE_POINTS and dtype == np.float64
        self.tree = KDTree(np.hstack([dense(matrix) for matrix in matrices])) if by_tree else None

    def _scan(self, matrices: list[Any], norms: np.ndarray, k: int, others_only: bool) -> tuple[Any, Any]:
        n, n_columns = len(norms), len(self.halves)
        indices, values = np.empty((n, k), dtype=np.int64), np.empty((n, k), dtype=self.dtype)
        for block in row_blocks(n, n_columns, max(_CACHED_ENTRIES, _LEAST_ROWS * n_columns)):
            products, *rest = (dense(m[block] @ t) for m, t in zip(matrices, self.transposed, strict=True))
            for term in rest:
                products += term
            own = block.start if others_only else -1
            _smallest(products, self.halves, own, indices[block], values[block])
        return indices, 2 * values + norms

    def nearest(self, rows: Any, k: int, others_only: bool = False) -> Nearest:
        """With `others_only`, the rows are the columns themselves and none is its own neighbour."""
        k, matrices = min(k, len(self.halves) - others_only), side_by_side(rows, self.dtype)
        norms = np.sum([squared_norms(matrix) for matrix in matrices], axis=0)[:, None]
        if self.tree is None:
            indices, distances = self._scan(matrices, norms, k, others_only)
        else:
            points = np.hstack([dense(matrix) for matrix in matrices])
            lengths, indices = self.tree.query(points, range(1, k + 1 + others_only))
            if others_only:  # among equal points, a point need not come first
                others = np.argsort(indices == np.arange(len(points))[:, None], kind="stable")[:, :k]
                lengths, indices = (np.take_along_axis(each, others, 1) for each in (lengths, indices))
            distances = lengths**2
        distances[distances < 16 * np.finfo(self.dtype).eps * norms] = 0  # rounding error
        return Nearest(indices, distances, len(self.halves))


def own_neighbors(points: Any, k: int) -> Nearest:
    return NeighborSearch(points).nearest(points, k, others_only=True)
