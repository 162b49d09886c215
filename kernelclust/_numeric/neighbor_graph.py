"""Nearest-neighbour graphs that extend to new samples.

x and x′ are joined when their distance is at most max(r(x), r(x′)), r being the distance to the k-th
nearest distinct training sample. Unlike `NeighborSearch`, this keeps every tie, and finds the training
samples that would count a new one among their own neighbours.

A scan of inner products, a few rows at a time, serves features and kernel matrices alike. Many samples in
few dimensions are grouped into the leaves of a k-d tree instead, most of which a row can pass over. The
two round differently, and the k-th neighbour lies exactly on r, so a state keeps to the way it was fitted.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from kernelclust._numeric.arrays import Matrix, dense, distinct_groups, row_blocks, squared_norms
from kernelclust._numeric.jit import native

Products = Callable[[slice], np.ndarray]
"""A function that returns the inner products of a slice of rows with all the training samples."""

Pieces = Iterator[tuple[Any, ...]]
"""For a few rows at a time: each one's r² and number of edges, and the edges' ends and squared lengths."""

_ROUNDING = 64 * np.finfo(float).eps  # of the squared norms; a smaller squared distance is zero
_TIE = 1 + 1e-9  # equal distances must fall on the same side of r however they were rounded
_LANES = 32  # leaves hold a multiple of this, which spares the vector loops their remainders
_WEAKEST = 3.0  # caps the exponent, so that an outlier stays tied to its neighbours
_TREE_DIMENSIONS, _TREE_SAMPLES = 16, 2000  # in more dimensions or among fewer samples, a scan is as quick


@native
def _insert(nearest: np.ndarray, found: int, distance: float) -> int:
    """Put a distance in its place among the `found` least, dropping the last if they are too many."""
    place = min(found, len(nearest) - 1)
    while place > 0 and nearest[place - 1] > distance:
        nearest[place] = nearest[place - 1]
        place -= 1
    nearest[place] = distance
    return min(found + 1, len(nearest))


@native
def _scan(
    products: np.ndarray,
    row_norms: np.ndarray,
    norms: np.ndarray,
    distinct: np.ndarray,
    reach: np.ndarray,
    k: int,
    tie: float,
    columns: np.ndarray,
    distances: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's r² and number of edges; write the edges' ends and squared lengths to the last two."""
    n, m = products.shape
    radii, counts = np.zeros(n), np.zeros(n, np.int64)
    nearest, row, slack = np.empty(k), np.empty(m), np.empty(m)
    size = 0
    for i in range(n):
        for j in range(m):
            both = row_norms[i] + norms[j]
            distance = both - 2 * products[i, j]
            row[j] = distance if distance > _ROUNDING * both else 0.0
            slack[j] = row[j] if row[j] > reach[j] * tie else 0.0
        start, found, bound = size, 0, np.inf
        for j in range(m):
            if slack[j] <= bound:
                columns[size] = j
                size += 1
                if row[j] > 0 and distinct[j] and (found < k or row[j] < nearest[k - 1]):
                    found = _insert(nearest, found, row[j])
                    if found == k:
                        bound = nearest[k - 1] * tie
        radii[i] = nearest[found - 1] if found else 0.0
        end, size = size, start
        for place in range(start, end):
            j = columns[place]
            if slack[j] <= radii[i] * tie:
                columns[size], distances[size] = j, row[j]
                size += 1
        counts[i] = size - start
    return radii, counts


@native
def _scan_leaves(
    points: np.ndarray,
    bounds: np.ndarray,
    coordinates: np.ndarray,
    edges: np.ndarray,
    boxes: np.ndarray,
    distinct: np.ndarray,
    reach: np.ndarray,
    leaf_reach: np.ndarray,
    k: int,
    tie: float,
    columns: np.ndarray,
    distances: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Do as `_scan`, for as many points as there is surely room for. No r² lies beyond `bounds`.

    The training samples are the columns of `coordinates`, in the order of the leaves. Those are a power of
    two in number, and `boxes` holds their lowest and highest corners.
    """
    (n, width), m, n_leaves = points.shape, len(reach), len(leaf_reach)
    radii, counts = np.empty(n), np.empty(n, np.int64)
    nearest, row, gaps = np.empty(k), np.empty(m), np.empty(n_leaves)
    size = 0
    for i in range(n):
        if size + m > len(columns):
            return radii[:i], counts[:i]
        gaps[:], zero = 0.0, 0.0
        for axis in range(boxes.shape[1]):
            x = points[i, axis]
            zero += 2 * _ROUNDING * x * x
            for leaf in range(n_leaves):
                gaps[leaf] += max(boxes[0, axis, leaf] - x, x - boxes[1, axis, leaf], 0.0) ** 2
        start, found, bound, home = size, 0, bounds[i], gaps.argmin()
        for turn in range(n_leaves):
            leaf = int(home) ^ turn  # the nearest leaf first, then ever more distant branches
            if gaps[leaf] > max(bound, leaf_reach[leaf] * tie, zero):
                continue
            first, end = np.uint64(edges[leaf]), np.uint64(edges[leaf + 1])
            for axis in range(0, width, 4):
                a, b, c, d = points[i, axis], points[i, axis + 1], points[i, axis + 2], points[i, axis + 3]
                for j in range(first, end):
                    row[j] = (
                        (row[j] if axis else 0.0)
                        + ((coordinates[axis, j] - a) ** 2 + (coordinates[axis + 1, j] - b) ** 2)
                        + ((coordinates[axis + 2, j] - c) ** 2 + (coordinates[axis + 3, j] - d) ** 2)
                    )
            hits = 0
            for j in range(first, end):
                hits += row[j] <= max(bound, reach[j] * tie, zero)
            for j in range(first, end if hits else first):
                if row[j] <= max(bound, reach[j] * tie, zero):
                    columns[size] = j
                    size += 1
                    if row[j] > zero and distinct[j] and (found < k or row[j] < nearest[k - 1]):
                        found = _insert(nearest, found, row[j])
                        if found == k:
                            bound = nearest[k - 1] * tie
        radii[i] = nearest[found - 1] if found else 0.0
        last, size = size, start
        for place in range(start, last):
            column = columns[place]
            if row[column] <= max(radii[i] * tie, reach[column] * tie, zero):
                columns[size], distances[size] = column, row[column] if row[column] > zero else 0.0
                size += 1
        counts[i] = size - start
    return radii, counts


def _scan_blocks(
    products: Products, row_norms: np.ndarray, state: dict[str, Any], tie: float = _TIE
) -> Pieces:
    m = len(state["norms"])
    entries = max(1 << 17, 32 * m)  # small enough for the cache, tall enough for BLAS
    columns, distances = np.empty(entries, dtype=np.int32), np.empty(entries)
    # Copies are writable whatever they came from, so that numba compiles one version.
    training = [np.array(state[key]) for key in ("norms", "distinct", "radii")]
    for block in row_blocks(len(row_norms), m, entries):
        tile = np.require(products(block), float, ["C", "W"])
        radii, counts = _scan(
            tile, np.array(row_norms[block]), *training, int(state["k"]), tie, columns, distances
        )
        yield radii, counts, columns[: counts.sum()].copy(), distances[: counts.sum()].copy()


def _scan_tree(rows: Matrix, training: Matrix, state: dict[str, Any], tie: float) -> Pieces:
    order, edges = np.array(state["tree_order"]), np.array(state["tree_edges"])
    padding = (0, 0), (0, -rows.shape[1] % 4)  # four axes are taken at a time
    points = np.ascontiguousarray(np.pad(dense(rows), padding), dtype=float)
    coordinates = np.ascontiguousarray(np.pad(dense(training)[order], padding).T, dtype=float)
    boxes = np.array(
        [end.reduceat(coordinates[: rows.shape[1]], edges[:-1], axis=1) for end in (np.minimum, np.maximum)]
    )
    reach = state["radii"][order]
    tree = coordinates, edges, boxes, state["distinct"][order], reach, np.maximum.reduceat(reach, edges[:-1])
    entries = max(1 << 17, 2 * len(order))
    columns, distances = np.empty(entries, dtype=np.int32), np.empty(entries)
    # Training samples have their r already, which rules out most leaves from the start.
    known = state["radii"] if rows is training else np.zeros(len(points))
    bounds = np.where(known > 0, known * tie, np.inf)
    while len(points):
        radii, counts = _scan_leaves(points, bounds, *tree, int(state["k"]), tie, columns, distances)
        yield radii.copy(), counts.copy(), order[columns[: counts.sum()]], distances[: counts.sum()].copy()
        points, bounds = points[len(radii) :], bounds[len(radii) :]


def fit_tree(training: Matrix) -> dict[str, np.ndarray]:
    """Return a k-d tree's state: the samples in leaf order, and where each leaf begins; or {} to scan."""
    n, width = training.shape
    if width > _TREE_DIMENSIONS or n <= _TREE_SAMPLES:
        return {}
    # Each row measures its gap to every leaf, so there are about as many leaves as samples in one.
    n_leaves, axes = 2 ** int(np.log2(n) / 2 + 0.6), np.array(dense(training).T, order="C")
    order, edges = np.arange(n, dtype=np.int32), np.arange(n_leaves + 1) * n // n_leaves
    edges[:-1] -= edges[:-1] % _LANES
    step = n_leaves
    while step := step // 2:  # halve each cell across its widest side
        for start, middle, end in sliding_window_view(edges[::step], 3)[::2]:
            cell = axes.take(order[start:end], axis=1)
            order[start:end] = order[start + cell[np.ptp(cell, axis=1).argmax()].argpartition(middle - start)]
    return {"tree_order": order, "tree_edges": edges}


def _pieces(rows: Matrix, training: Matrix, state: dict[str, Any], tie: float = _TIE) -> Pieces:
    if "tree_order" in state:
        return _scan_tree(rows, training, state, tie)
    transposed = training.T.tocsr() if sparse.issparse(training) else training.T
    return _scan_blocks(lambda block: dense(rows[block] @ transposed), squared_norms(rows), state, tie)


def _radii(pieces: Pieces) -> np.ndarray:
    return np.concatenate([radii for radii, *_ in pieces])


def _links(pieces: Pieces, n_columns: int) -> tuple[np.ndarray, sparse.csr_array]:
    radii, counts, columns, distances = map(np.concatenate, zip(*pieces, strict=True))
    starts = np.append(0, np.cumsum(counts)).astype(np.int32 if len(columns) < 2**31 else np.int64)
    links = sparse.csr_array((distances, columns, starts), shape=(len(radii), n_columns))
    links.sort_indices()
    return radii, links


def _weighted(pieces: Pieces, state: dict[str, Any]) -> sparse.csr_array:
    radii, graph = _links(pieces, len(state["radii"]))
    distances = graph.data
    widths = np.repeat(np.sqrt(radii), np.diff(graph.indptr)) * np.sqrt(state["radii"])[graph.indices]
    np.divide(distances, np.maximum(widths, distances / _WEAKEST), out=distances, where=distances > 0)
    graph.data = np.exp(-distances)
    return graph


def _unfitted(norms: np.ndarray, groups: np.ndarray, k: int) -> dict[str, Any]:
    """Return a state whose radii are still zero. Equal samples share a number in `groups`."""
    distinct = np.zeros(len(norms), dtype=bool)
    distinct[np.unique(groups, return_index=True)[1]] = True
    return {"k": min(k, len(norms)), "norms": norms, "distinct": distinct, "radii": np.zeros(len(norms))}


def neighbor_radii(rows: Matrix, training: Matrix, state: dict[str, Any]) -> np.ndarray:
    """Return r², the squared distance to the k-th nearest distinct training sample, for each row."""
    return _radii(_pieces(rows, training, state))


def fit_neighbors(training: Matrix, k: int) -> dict[str, Any]:
    """Return the state that a graph needs: the training samples' norms and radii, and any tree."""
    state = _unfitted(squared_norms(training), distinct_groups(training), k) | fit_tree(training)
    return state | {"radii": neighbor_radii(training, training, state)}


def neighbor_links(
    rows: Matrix, training: Matrix, state: dict[str, Any], tie: float
) -> tuple[np.ndarray, Matrix]:
    """Return r² for each row, and the edges' squared lengths in a CSR matrix that stores its zeros."""
    return _links(_pieces(rows, training, state, tie), training.shape[0])


def neighbor_graph(rows: Matrix, training: Matrix, state: dict[str, Any]) -> sparse.csr_array:
    """Return the rows × training graph, with weights exp(−d² / r(x)r(x′)), and 1 between equal samples."""
    return _weighted(_pieces(rows, training, state), state)


def graph_of_kernel(kernel: Matrix, k: int) -> sparse.csr_array:
    """Return the neighbour graph of the training samples in the feature space of a square kernel."""
    norms = np.array(kernel.diagonal(), dtype=float)

    def products(block: slice) -> np.ndarray:
        return dense(kernel[block])

    state = _unfitted(norms, distinct_groups(kernel), k)
    state["radii"] = _radii(_scan_blocks(products, norms, state))
    return _weighted(_scan_blocks(products, norms, state), state)
