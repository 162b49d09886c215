"""Nearest-neighbour search for dense and sparse matrices, and its parts for data with missing values."""

from collections import deque
from typing import Any

import attrs
import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.spatial import KDTree

from kernelclust._numeric.arrays import Matrix, dense, inner_products, row_blocks, side_by_side, squared_norms
from kernelclust._numeric.jit import native
from kernelclust._numeric.threads import stream_all

TIE = 1e-6  # distances closer than this share are equal but for rounding
_CACHED_ENTRIES = 1 << 18  # a block of products that is still in cache when it is scanned
SMOOTHING = 4.0  # times the nearest squared distance; a farther neighbour lies across a gap
_LANES = 64  # a row is scanned in a multiple of this many lanes, over two for each neighbour
_SCREENED_FROM = 600  # columns × neighbours after the first; below this a plain scan is quicker
_SMALL = 1 << 20  # pairs; so few are scanned in double precision, which spares compiling the scan twice
_LEAST_ROWS = 256  # fewer would make the product itself slow
_TREE_DIMENSIONS, _TREE_POINTS = 5, 2000  # in more dimensions or among fewer points, a scan is as quick


def tapered(distances: np.ndarray, n_neighbors: int) -> np.ndarray:
    """Return weights that sum to 1 and fall to zero at the next neighbour, from rising squared distances."""
    nearest = distances[:, : n_neighbors + 1].astype(float)
    # The margin shares the weight out when all the neighbours tie.
    weights = nearest[:, -1:] * (1 + TIE) + 1e-300 - nearest[:, : max(1, nearest.shape[1] - 1)]
    return weights / weights.sum(axis=1, keepdims=True)


@native
def _among(
    indices: np.ndarray, distances: np.ndarray, places: np.ndarray, kept: np.ndarray, lengths: np.ndarray
) -> None:
    k = kept.shape[1]
    for row in range(len(indices)):
        found = 0
        for slot in range(indices.shape[1]):
            if found < k and places[indices[row, slot]] >= 0:
                kept[row, found], lengths[row, found] = places[indices[row, slot]], distances[row, slot]
                found += 1
        for slot in range(found, k if found else 0):
            kept[row, slot], lengths[row, slot] = kept[row, found - 1], lengths[row, found - 1]


@attrs.frozen(eq=False)
class Nearest:
    """For each sample, its nearest columns and the squared distances to them, nearest first."""

    indices: np.ndarray
    distances: np.ndarray
    n_columns: int

    def matrix(self, weights: np.ndarray) -> sparse.csr_array:
        """Return the samples × columns matrix with these n × k weights on the first k neighbours."""
        n, k = weights.shape
        cells = weights.ravel(), self.indices[:, :k].ravel(), np.arange(n + 1) * k
        return sparse.csr_array(cells, shape=(n, self.n_columns), copy=True)

    def among(self, columns: np.ndarray, k: int) -> "Nearest":
        """Keep the k nearest of these columns, numbered as listed. The last repeats if too few are known."""
        places = np.full(self.n_columns, -1)
        places[columns] = np.arange(len(columns))
        indices, distances = np.zeros((len(self.indices), k), np.int64), np.zeros((len(self.indices), k))
        _among(self.indices, self.distances.astype(float), places, indices, distances)
        return Nearest(indices, distances, len(columns))

    def smoothing(self) -> np.ndarray:
        """Return weights that sum to 1 and fall linearly to zero at the last neighbour or at `SMOOTHING`."""
        distances = self.distances.astype(float)
        reach = np.minimum(distances[:, -1:], SMOOTHING * distances[:, :1])
        weights = (reach * (1 + 1e-9) + 1e-100 - distances).clip(min=0)
        return weights / weights.sum(axis=1, keepdims=True)

    def interpolation(self) -> np.ndarray:
        """Return weights that sum to 1, vanish at the farthest neighbour and go wholly to an equal sample."""
        distances = self.distances.astype(float)
        reach = np.maximum(distances[:, -1:], 1e-100)
        weights = (reach * (1 + 1e-9) - distances) / (distances + 1e-14 * reach)
        return weights / weights.sum(axis=1, keepdims=True)


@native
def _select(
    matrix: np.ndarray,
    offsets: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    minima: np.ndarray,
    ranks: np.ndarray,
    lanes: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Fill `indices` and `values` (n × k) for `k_smallest`. The other arrays are room to work in.

    The columns are dealt into lanes, whose minima vector instructions find. No answer lies above the
    k-th smallest of those, so only the lanes that reach it are read again.
    """
    n, k, n_lanes = len(offsets), indices.shape[1], len(minima)
    screened = n > n_lanes and n * (k - 1) > _SCREENED_FROM
    for i in range(len(matrix) if k else 0):
        row, best, places, count = matrix[i], values[i], indices[i], n
        if screened:
            bound, n_kept, count = -np.inf, 0, 0
            for lane in range(n_lanes):
                minima[lane], ranks[lane] = np.inf, 0
            for start in range(0, n, n_lanes):
                some_offsets, some = offsets[start : start + n_lanes], row[start : start + n_lanes]
                for lane in range(len(some)):
                    value = some_offsets[lane] + some[lane]
                    minima[lane] = value if value < minima[lane] else minima[lane]
            for other in minima:  # counting has no branches, and is quicker than sorting
                for lane in range(n_lanes):
                    ranks[lane] += other < minima[lane]
            for lane in range(n_lanes):
                bound, lanes[n_kept] = (
                    minima[lane] if ranks[lane] < k and minima[lane] > bound else bound,
                    lane,
                )
                n_kept += ranks[lane] < k
            for start in range(0, n, n_lanes):
                for place in range(n_kept):
                    column = np.uint64(start) + lanes[place]
                    if column < np.uint64(n) and offsets[column] + row[column] <= bound:
                        columns[count] = column
                        count += 1
        for slot in range(k):
            best[slot], places[slot] = np.inf, 0
        worst = best[k - 1]
        for place in range(count):
            j = columns[place] if screened else np.uint64(place)
            value = offsets[j] + row[j]
            if value < worst:
                slot = k - 1
                while slot > 0 and best[slot - 1] > value:
                    best[slot], places[slot] = best[slot - 1], places[slot - 1]
                    slot -= 1
                best[slot], places[slot] = value, j
                worst = best[k - 1]


def k_smallest(
    matrix: np.ndarray, k: int, offsets: np.ndarray | None = None, stable: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns and values (n × k, rising) of the k smallest in each row of matrix + offsets.

    Ties go to the first column if `stable`, and otherwise wherever `np.argpartition` puts them.
    """
    if not stable:
        matrix = matrix if offsets is None else matrix + offsets
        indices, rows = np.argpartition(matrix, k - 1, axis=1)[:, :k], np.arange(len(matrix))[:, None]
        indices = indices[rows, matrix[rows, indices].argsort(axis=1)]
        return indices, matrix[rows, indices]
    indices, values = np.empty((len(matrix), k), np.int64), np.empty((len(matrix), k), matrix.dtype)
    n, n_lanes = matrix.shape[1], _LANES * (1 + k // (_LANES // 2))
    room = (
        np.empty(n_lanes, matrix.dtype),
        np.empty(n_lanes, np.int32),
        *np.empty((2, n + n_lanes), np.uint64),
    )
    _select(matrix, np.zeros(n, matrix.dtype) if offsets is None else offsets, indices, values, *room)
    return indices, values


def shared_products(
    rows: Matrix, others: Matrix, observed: np.ndarray | None, others_observed: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return x·y, x·x and y·y over the columns that x in `rows` and y in `others` both have.

    Each result broadcasts to n × m. A missing value must be zero in its matrix and in its `observed` mask;
    the mask may be None if nothing is missing.
    """
    own = squared_norms(rows)[:, None] if others_observed is None else rows**2 @ others_observed.T
    theirs = squared_norms(others)[None] if observed is None else observed @ (others**2).T
    return inner_products(rows, others) if sparse.issparse(rows) else rows @ others.T, own, theirs


class NeighborSearch:
    """Exact search with no N × N array. Points are the rows of a matrix, or of several side by side."""

    def __init__(self, columns: Matrix | list[Matrix], dtype: DTypeLike = np.float64) -> None:
        matrices = side_by_side(columns, dtype)
        self.dtype = dtype
        self.halves = np.sum([squared_norms(matrix) for matrix in matrices], axis=0, dtype=dtype) / 2
        self.negated = [-m.T.tocsr() if sparse.issparse(m) else np.negative(m.T, order="C") for m in matrices]
        narrow = sum(matrix.shape[1] for matrix in matrices) <= _TREE_DIMENSIONS
        by_tree = narrow and len(self.halves) > _TREE_POINTS and dtype == np.float64
        self.tree = KDTree(np.hstack([dense(matrix) for matrix in matrices])) if by_tree else None

    def _scan(self, matrices: list[Matrix], norms: np.ndarray, k: int, others_only: bool) -> tuple[Any, Any]:
        n, n_columns = len(norms), len(self.halves)
        indices, values = np.empty((n, k), dtype=np.int64), np.empty((n, k), dtype=self.dtype)

        def scan(block: slice) -> None:
            products, *rest = (dense(m[block] @ t) for m, t in zip(matrices, self.negated, strict=True))
            for term in rest:
                products += term
            if others_only:
                np.fill_diagonal(products[:, block], np.inf)
            offsets = self.halves
            if products.dtype != float and n * n_columns <= _SMALL:
                products, offsets = (products + offsets).astype(float), np.zeros(n_columns)
            indices[block], values[block] = k_smallest(products, k, offsets)

        deque(stream_all(scan, [*row_blocks(n, n_columns, max(_CACHED_ENTRIES, _LEAST_ROWS * n_columns))]), 0)
        return indices, 2 * values + norms

    def nearest(self, rows: Matrix | list[Matrix], k: int, others_only: bool = False) -> Nearest:
        """Find each row's k nearest. With `others_only`, the rows are the columns, and each skips itself."""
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


def own_neighbors(points: Matrix | list[Matrix], k: int) -> Nearest:
    return NeighborSearch(points).nearest(points, k, others_only=True)
