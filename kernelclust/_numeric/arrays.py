"""Operations that treat dense and sparse matrices alike."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from kernelclust._numeric.jit import native

Matrix: TypeAlias = Any
"""A two-dimensional float array, dense or SciPy CSR."""

BLOCK_ENTRIES = 1 << 22  # 32 MB of float64: large enough for BLAS, small enough not to matter


def dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def cells(matrix: Matrix) -> np.ndarray:
    """Return the stored entries: a dense matrix itself, or the data of a sparse one."""
    return matrix.data if sparse.issparse(matrix) else matrix


def mapped(matrix: Matrix, function: Callable[[np.ndarray], np.ndarray]) -> Matrix:
    """Apply an elementwise function, which must keep zero at zero, to a dense or CSR matrix."""
    if sparse.issparse(matrix):
        # SciPy sorts indices in place when it sees fit, which would scramble a matrix that shares them.
        places = (matrix.indices, matrix.indptr)
        places = places if matrix.has_canonical_format else (matrix.indices.copy(), matrix.indptr.copy())
        result = sparse.csr_array((function(matrix.data), *places), shape=matrix.shape)
        if places[0] is matrix.indices:
            result.has_canonical_format = True  # or every step would check it again
        return result
    return function(matrix)


def has_gaps(matrix: Matrix) -> bool:
    return bool(np.isnan(cells(matrix).sum()))


def scaled_rows(matrix: Matrix, factors: np.ndarray) -> Matrix:
    if sparse.issparse(matrix):
        return mapped(matrix, lambda values: values * np.repeat(factors, np.diff(matrix.indptr)))
    return matrix * factors[:, None]


def without_nan(matrix: Matrix) -> Matrix:
    """Return the matrix with zeros for its missing values; the same object if it has none."""
    return (
        mapped(matrix, lambda values: np.where(np.isnan(values), 0, values)) if has_gaps(matrix) else matrix
    )


def known_counts(matrix: Matrix, axis: int = 0) -> np.ndarray:
    """Return the number of values that are not NaN in each column (or in each row, along axis 1)."""
    if not has_gaps(matrix):
        return np.full(matrix.shape[1 - axis], matrix.shape[axis])
    return matrix.shape[axis] - mapped(matrix, np.isnan).sum(axis=axis)


def column_moments(matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and variance, ignoring NaN. A variance within rounding error is 0."""
    shares, ones = reciprocal(known_counts(matrix)), np.ones(matrix.shape[0])
    if sparse.issparse(matrix):
        known = without_nan(matrix)
        means = ones @ known * shares
        variances = ones @ mapped(known, np.square) * shares - means**2
        return means, np.where(variances > 1e-12 * means**2, variances, 0.0)
    means, variances = column_sums(matrix) * shares, np.zeros(matrix.shape[1])
    for block in row_blocks(len(matrix), matrix.shape[1], 1 << 17):
        variances += squared_norms(without_nan(matrix[block] - means).T) * shares
    return means, np.where(variances > 1e-26 * means**2, variances, 0.0)


def column_sums(matrix: Matrix) -> np.ndarray:
    """Return each column's sum, ignoring NaN, without copying a dense matrix."""
    if sparse.issparse(matrix) or not has_gaps(matrix):
        return without_nan(matrix).sum(axis=0, dtype=float)
    return matrix.sum(axis=0, dtype=float, where=matrix == matrix)


def pooled_moments(pieces: Iterable[Matrix]) -> tuple[np.ndarray, np.ndarray]:
    """Return the `column_moments` of rows that arrive a block at a time."""
    pieces = iter(pieces)
    counts, (means, variances) = known_counts(first := next(pieces)), column_moments(first)
    for piece in pieces:
        added, (own_means, own_variances) = known_counts(piece), column_moments(piece)
        counts = counts + added
        share, step = added / np.maximum(counts, 1), own_means - means
        variances += share * (own_variances - variances + (1 - share) * step**2)
        means += share * step
    return means, np.where(variances > 1e-26 * means**2, variances, 0.0)


def by_columns(function: Callable[[slice], Any], shape: tuple[int, ...]) -> np.ndarray:
    """Call `function` on slices of the columns of a matrix of this shape, and concatenate the results."""
    return np.concatenate([function(block) for block in row_blocks(shape[1], shape[0], 1 << 19)], axis=-1)


def row_blocks(n_rows: int, row_entries: int, entries: int = BLOCK_ENTRIES) -> Iterator[slice]:
    """Yield slices of rows that each hold about `entries` numbers."""
    step = max(1, entries // max(1, row_entries))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def some_rows(matrix: Matrix, rows: slice) -> Matrix:
    """Return consecutive rows. SciPy's own slicing would test every cell's column."""
    if getattr(matrix, "format", None) != "csr" or rows.step is not None:
        return matrix[rows]
    first, last, _ = rows.indices(matrix.shape[0])
    starts = matrix.indptr[first : max(first, last) + 1]
    own = slice(starts[0], starts[-1])
    parts = matrix.data[own].copy(), matrix.indices[own].copy(), starts - starts[0]
    return sparse.csr_array(parts, shape=(len(starts) - 1, matrix.shape[1]))


def stack(matrices: list[Matrix]) -> Matrix:
    return sparse.vstack(matrices, format="csr") if sparse.issparse(matrices[0]) else np.vstack(matrices)


def stack_into(pieces: Iterable[Matrix], n_rows: int) -> Matrix:
    """Stack the pieces into `n_rows` rows, holding only one dense piece at a time beside the result."""
    pieces = iter(pieces)
    first = next(pieces)
    if first.shape[0] == n_rows or sparse.issparse(first):
        return first if first.shape[0] == n_rows else stack([first, *pieces])
    rows, start = np.empty((n_rows, first.shape[1]), first.dtype), 0
    for piece in itertools.chain([first], pieces):
        rows[start : start + len(piece)] = piece
        start += len(piece)
    return rows


def side_by_side(blocks: Matrix | list[Matrix], dtype: DTypeLike = float) -> list[Matrix]:
    """Join a matrix or a list of them by columns: the dense into one matrix, the sparse into another."""
    blocks = blocks if isinstance(blocks, list) else [blocks]
    dense_blocks = [block for block in blocks if not sparse.issparse(block)]
    sparse_blocks = [block for block in blocks if sparse.issparse(block)]
    matrices = [np.concatenate(dense_blocks, axis=1, dtype=dtype)] if dense_blocks else []
    return matrices + ([sparse.hstack(sparse_blocks, format="csr", dtype=dtype)] if sparse_blocks else [])


def squared_norms(rows: Matrix) -> np.ndarray:
    if sparse.issparse(rows):
        return np.asarray(rows.multiply(rows).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", rows, rows)


def inner_products(rows: Matrix, columns: Matrix) -> np.ndarray:
    """Return the dense n × m dot products of two sets of rows, with no sparse intermediate of that size."""
    if not (sparse.issparse(rows) and sparse.issparse(columns)):
        # For X @ X.T NumPy computes one triangle and mirrors it slowly, which pays only on wide data.
        narrow = rows is columns and rows.shape[1] < 256
        return np.ascontiguousarray(rows @ (columns.copy() if narrow else columns).T)
    transposed = columns.T.tocsr()
    products = np.empty((rows.shape[0], columns.shape[0]))
    for block in row_blocks(*products.shape):
        (rows[block] @ transposed).toarray(out=products[block])
    return products


def squared_distances(rows: Matrix, columns: Matrix) -> np.ndarray:
    """Return the n × m squared Euclidean distances, which are exactly zero between equal samples."""
    row_norms, column_norms = squared_norms(rows), squared_norms(columns)
    distances = inner_products(rows, columns)
    for block in row_blocks(len(row_norms), len(column_norms), 1 << 16):
        norms = row_norms[block, None] + column_norms
        part = distances[block]
        part *= -2
        part += norms
        norms *= 64 * np.finfo(part.dtype).eps  # below this the difference is rounding error
        part[part <= norms] = 0
    return distances


def distinct_groups(matrix: Matrix) -> np.ndarray:
    """Number the rows so that equal rows, up to rounding error, share a number."""
    probe = np.random.default_rng(0).standard_normal((matrix.shape[1], 2))
    groups = np.zeros(matrix.shape[0], dtype=np.int64)
    # Two random projections: rows that differ almost surely differ in one of them.
    for projection in np.asarray(matrix @ probe).T:
        order = np.lexsort((projection, groups))
        tolerance = 1e-11 * np.median(np.abs(projection))
        new = (np.diff(projection[order]) > tolerance) | (np.diff(groups[order]) > 0)
        groups[order] = np.concatenate([[0], np.cumsum(new)])
    return groups


def column_order(matrix: Matrix) -> np.ndarray:
    """Return the columns in an order that their values settle. Only ties depend on the order of the rows."""
    known = without_nan(matrix)
    sizes = sum(abs(known[block]).sum(axis=0) for block in row_blocks(*known.shape))
    ties = np.random.default_rng(0).standard_normal(known.shape[0]) @ known
    sizes = sizes / (np.max(sizes) or 1.0)
    company = np.cos(known @ sizes) @ known  # tells apart columns of one size by the rows that they are in
    return np.lexsort((ties, np.round(company / (np.abs(company).max() or 1.0), 6), np.float32(sizes)))


@native
def _update_ends(
    columns: np.ndarray, values: np.ndarray, least: np.ndarray, most: np.ndarray, counts: np.ndarray
) -> None:
    """SciPy would first transpose the whole matrix, twice."""
    for cell in range(len(values)):
        column, value = columns[cell], values[cell]
        counts[column] += 1
        if value == value:
            least[column] = least[column] if least[column] < value else value
            most[column] = most[column] if most[column] > value else value


def column_ends(matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's least and greatest value, ignoring NaN unless it has nothing else."""
    if sparse.issparse(matrix):
        matrix, (least, most) = matrix.tocsr(), np.full((2, matrix.shape[1]), np.nan)
        _update_ends(matrix.indices, matrix.data, least, most, counts := np.zeros(matrix.shape[1], np.int64))
        zeros = np.where(counts < matrix.shape[0], 0, np.nan)
        least, most = np.fmin(least, zeros), np.fmax(most, zeros)
    else:
        least, most = np.fmin.reduce(matrix, axis=0), np.fmax.reduce(matrix, axis=0)
    return least.astype(float), most.astype(float)


def membership(labels: np.ndarray, n_clusters: int, mass: np.ndarray | None = None) -> sparse.csr_array:
    """Return the clusters × samples matrix that holds each sample's mass in its cluster's row."""
    cells = np.ones(len(labels)) if mass is None else mass.astype(float), labels, np.arange(len(labels) + 1)
    return sparse.csc_array(cells, shape=(n_clusters, len(labels))).tocsr()


def members_of(labels: np.ndarray) -> list[np.ndarray]:
    """Return the samples of each label from 0 to the highest, in rising order."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def reciprocal(values: np.ndarray, negligible: float | np.ndarray = 1e-290) -> np.ndarray:
    """Return 1 / values, with 0 where a value is negligible."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=np.abs(values) > negligible)


def with_column_means(rows: Matrix, means: np.ndarray) -> Matrix:
    """Return the rows with each missing value replaced by its column's mean."""
    if not has_gaps(rows):
        return rows
    own = means[rows.indices] if sparse.issparse(rows) else means
    return mapped(rows, lambda values: np.where(np.isnan(values), own, values))
