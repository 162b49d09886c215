"""Samples as the prepared features of several views side by side, and their nearest neighbours."""

from typing import Any

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import distinct_groups, inner_products, row_blocks, squared_norms
from kernelclust._numeric.jit import native
from kernelclust.protocols import Matrix

_CACHED_ENTRIES = 1 << 18  # a block of products that is still in cache when it is scanned
_LEAST_ROWS = 256  # fewer would make the product itself slow


def stack(matrices: list[Matrix]) -> Matrix:
    return sparse.vstack(matrices, format="csr") if sparse.issparse(matrices[0]) else np.vstack(matrices)


@attrs.frozen(eq=False)
class Points:
    """One feature matrix per view, each dense or sparse.

    A missing cell is NaN. A sample that is absent from a view has zeros there, and False in `present`.
    """

    blocks: list[Matrix]
    present: np.ndarray
    """(V, n) booleans."""

    @classmethod
    def complete(cls, blocks: list[Matrix]) -> "Points":
        return cls(blocks, np.ones((len(blocks), blocks[0].shape[0]), dtype=bool))

    def __len__(self) -> int:
        return self.present.shape[1]

    def take(self, rows: Any) -> "Points":
        return Points([block[rows] for block in self.blocks], self.present[:, rows])

    def append(self, other: "Points") -> "Points":
        blocks = [stack([*pair]) for pair in zip(self.blocks, other.blocks, strict=True)]
        return Points(blocks, np.hstack([self.present, other.present]))

    def without_nan(self) -> "Points":
        """Missing cells at zero, which is their column's mean."""
        return Points([b if sparse.issparse(b) else np.nan_to_num(b) for b in self.blocks], self.present)

    def joined(self, dtype: Any = float) -> list[Matrix]:
        """The dense views in one matrix and the sparse ones in another."""
        full = [block for block in self.blocks if not sparse.issparse(block)]
        thin = [block for block in self.blocks if sparse.issparse(block)]
        matrices = [np.concatenate(full, axis=1, dtype=dtype)] if full else []
        return matrices + ([sparse.hstack(thin, format="csr", dtype=dtype)] if thin else [])

    def matrix(self) -> Matrix:
        """All the views in one matrix, sparse if any of them is."""
        matrices = self.joined()
        if len(matrices) == 1:
            return matrices[0]
        return sparse.hstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")

    def gram(self) -> np.ndarray:
        return np.sum([inner_products(matrix, matrix) for matrix in self.joined()], axis=0)

    def distinct(self) -> tuple["Points", np.ndarray, np.ndarray]:
        """The first of each set of equal samples, each sample's place among those, and the sets' sizes."""
        keys = np.vstack([*(distinct_groups(block) for block in self.without_nan().blocks), self.present])
        _, firsts, groups = np.unique(keys, axis=1, return_index=True, return_inverse=True)
        kept = np.sort(firsts)
        places = np.searchsorted(kept, firsts[groups.ravel()])
        return self if len(kept) == len(self) else self.take(kept), places, np.bincount(places)

    def means(self, members: Any) -> "Points":
        """The mean of each group, for a sparse groups × samples matrix of weights."""
        averaging = sparse.diags_array(1 / members.sum(axis=1)) @ members
        return Points.complete([averaging @ block for block in self.blocks])


def at_mean_length(means: Matrix, averaging: Any, block: Matrix) -> Matrix:
    """Means of rows, stretched to those rows' mean length; a mean is shorter, and so near to everything."""
    lengths = np.sqrt(squared_norms(means))
    wanted = averaging @ np.sqrt(squared_norms(block))
    return sparse.diags_array(wanted / np.where(lengths > 0, lengths, 1)) @ means


@attrs.frozen(eq=False)
class Neighbors:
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
    """Exact search among fixed points, a block at a time, so that no N × N array exists."""

    def __init__(self, columns: Points, dtype: Any = np.float64) -> None:
        matrices = columns.joined(dtype)
        self.dtype = dtype
        self.halves = np.sum([squared_norms(matrix) for matrix in matrices], axis=0, dtype=dtype) / 2
        self.transposed = [m.T.tocsr() if sparse.issparse(m) else np.ascontiguousarray(m.T) for m in matrices]

    def nearest(self, rows: Points, k: int, others_only: bool = False) -> Neighbors:
        """With `others_only`, the rows are the columns themselves and none is its own neighbour."""
        n_columns = len(self.halves)
        k = min(k, n_columns - others_only)
        matrices = rows.joined(self.dtype)
        indices, values = np.empty((len(rows), k), dtype=np.int64), np.empty((len(rows), k), dtype=self.dtype)
        for block in row_blocks(len(rows), n_columns, max(_CACHED_ENTRIES, _LEAST_ROWS * n_columns)):
            terms = (m[block] @ columns for m, columns in zip(matrices, self.transposed, strict=True))
            products, *rest = (term.toarray() if sparse.issparse(term) else term for term in terms)
            for term in rest:
                products += term
            _smallest(
                products, self.halves, block.start if others_only else -1, indices[block], values[block]
            )
        norms = np.sum([squared_norms(matrix) for matrix in matrices], axis=0)[:, None]
        distances = 2 * values + norms
        distances[distances < 16 * np.finfo(self.dtype).eps * norms] = 0  # rounding error
        return Neighbors(indices, distances, n_columns)


def own_neighbors(points: Points, k: int) -> Neighbors:
    return NeighborSearch(points).nearest(points, k, others_only=True)
