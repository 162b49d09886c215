"""Operations that treat dense and sparse matrices alike."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

Matrix: TypeAlias = Any
"""A two-dimensional float array, dense or SciPy CSR."""

BLOCK_ENTRIES = 1 << 22  # 32 MB of float64: large enough for BLAS, small enough not to matter


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def cells(matrix: Any) -> np.ndarray:
    """The entries that are stored."""
    return matrix.data if sparse.issparse(matrix) else matrix


def mapped(matrix: Any, function: Callable[[np.ndarray], np.ndarray]) -> Any:
    """An elementwise function that keeps zero at zero, of a dense or CSR matrix."""
    if sparse.issparse(matrix):
        # SciPy sorts indices in place when it sees fit, which would scramble a matrix that shares them.
        places = (matrix.indices, matrix.indptr)
        places = places if matrix.has_canonical_format else (matrix.indices.copy(), matrix.indptr.copy())
        return sparse.csr_array((function(matrix.data), *places), shape=matrix.shape)
    return function(matrix)


def has_gaps(matrix: Any) -> bool:
    return bool(np.isnan(cells(matrix).sum()))


def scaled_rows(matrix: Any, factors: np.ndarray) -> Any:
    if sparse.issparse(matrix):
        return mapped(matrix, lambda values: values * np.repeat(factors, np.diff(matrix.indptr)))
    return matrix * factors[:, None]


def without_nan(matrix: Any) -> Any:
    """Gaps as zeros; the same object if there are none."""
    return (
        mapped(matrix, lambda values: np.where(np.isnan(values), 0, values)) if has_gaps(matrix) else matrix
    )


def known_counts(matrix: Any, axis: int = 0) -> np.ndarray:
    """How many cells of each column (or row, along axis 1) are not NaN."""
    if not has_gaps(matrix):
        return np.full(matrix.shape[1 - axis], matrix.shape[axis])
    return matrix.shape[axis] - mapped(matrix, np.isnan).sum(axis=axis)


def column_moments(matrix: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance, leaving out gaps; a variance that is only rounding error is 0."""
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


def column_sums(matrix: Any) -> np.ndarray:
    """Leaving out gaps, with no copy of a dense matrix."""
    if sparse.issparse(matrix) or not has_gaps(matrix):
        return without_nan(matrix).sum(axis=0, dtype=float)
    return matrix.sum(axis=0, dtype=float, where=matrix == matrix)


def pooled_moments(pieces: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """As `column_moments`, of rows that come a block at a time."""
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
    """What `function` finds for each column of a matrix of this shape, asked a few columns at a time."""
    return np.concatenate([function(block) for block in row_blocks(shape[1], shape[0], 1 << 19)], axis=-1)


def row_blocks(n_rows: int, row_entries: int, entries: int = BLOCK_ENTRIES) -> Iterator[slice]:
    """Slices of rows that each hold about `entries` numbers."""
    step = max(1, entries // max(1, row_entries))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def stack(matrices: list[Any]) -> Any:
    return sparse.vstack(matrices, format="csr") if sparse.issparse(matrices[0]) else np.vstack(matrices)


def stack_into(pieces: Iterable[Any], n_rows: int) -> Any:
    """As `stack`, holding one dense piece at a time beside the result."""
    pieces = iter(pieces)
    first = next(pieces)
    if first.shape[0] == n_rows or sparse.issparse(first):
        return first if first.shape[0] == n_rows else stack([first, *pieces])
    rows, start = np.empty((n_rows, first.shape[1]), first.dtype), 0
    for piece in itertools.chain([first], pieces):
        rows[start : start + len(piece)] = piece
        start += len(piece)
    return rows


def side_by_side(blocks: Any, dtype: Any = float) -> list[Any]:
    """For a matrix or a list of them: the dense columns in one matrix, and the sparse ones in another."""
    blocks = blocks if isinstance(blocks, list) else [blocks]
    full = [block for block in blocks if not sparse.issparse(block)]
    thin = [block for block in blocks if sparse.issparse(block)]
    matrices = [np.concatenate(full, axis=1, dtype=dtype)] if full else []
    return matrices + ([sparse.hstack(thin, format="csr", dtype=dtype)] if thin else [])


def squared_norms(rows: Any) -> np.ndarray:
    if sparse.issparse(rows):
        return np.asarray(rows.multiply(rows).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", rows, rows)


def inner_products(rows: Any, columns: Any) -> np.ndarray:
    """A dense block of dot products, with no sparse intermediate of that size."""
    if not (sparse.issparse(rows) and sparse.issparse(columns)):
        # For X @ X.T NumPy computes one triangle and mirrors it slowly, which pays only on wide data.
        narrow = rows is columns and rows.shape[1] < 256
        return np.ascontiguousarray(rows @ (columns.copy() if narrow else columns).T)
    transposed = columns.T.tocsr()
    products = np.empty((rows.shape[0], columns.shape[0]))
    for block in row_blocks(*products.shape):
        (rows[block] @ transposed).toarray(out=products[block])
    return products


def squared_distances(rows: Any, columns: Any) -> np.ndarray:
    """Squared Euclidean distances; exactly zero between equal samples."""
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


def distinct_groups(matrix: Any) -> np.ndarray:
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


def membership(labels: np.ndarray, n_clusters: int, mass: np.ndarray) -> sparse.csr_array:
    """The clusters × samples matrix that holds each sample's mass."""
    cells = mass.astype(float), labels, np.arange(len(labels) + 1)
    return sparse.csc_array(cells, shape=(n_clusters, len(labels))).tocsr()


def reciprocal(values: np.ndarray, negligible: Any = 1e-290) -> np.ndarray:
    """1 / values, and 0 where that would only amplify rounding error."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=np.abs(values) > negligible)
