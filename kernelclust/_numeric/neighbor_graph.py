"""Nearest-neighbour graphs that extend to new samples.

x and x′ are joined when their distance is at most max(r(x), r(x′)), r being the distance to the k-th
nearest distinct training sample. Everything is computed from inner products, a few rows at a time, so
it serves features and kernel matrices alike. Unlike `NeighborSearch`, the scan keeps every tie, and finds
the training samples that would count a new one among their own neighbours.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import dense, distinct_groups, row_blocks
from kernelclust._numeric.jit import native

Products = Callable[[slice], np.ndarray]
"""Gives the inner products of these rows with all the training samples."""

_ROUNDING = 64 * np.finfo(float).eps  # of the squared norms; a smaller squared distance is zero
_TIE = 1 + 1e-9  # equal distances must fall on the same side of r however they were rounded
_WEAKEST = 3.0  # caps the exponent, so that an outlier stays tied to its neighbours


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
    """Each row's r² and number of edges; the edges' ends and squared lengths go to the last two arrays."""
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
                    found = min(found + 1, k)
                    place = found - 1
                    while place > 0 and nearest[place - 1] > row[j]:
                        nearest[place] = nearest[place - 1]
                        place -= 1
                    nearest[place] = row[j]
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


def products_of(rows: Any, training: Any) -> Products:
    transposed = training.T.tocsr() if sparse.issparse(training) else training.T
    return lambda block: dense(rows[block] @ transposed)


def _scan_blocks(
    products: Products, row_norms: np.ndarray, state: dict[str, Any], tie: float = _TIE
) -> Iterator[tuple[Any, ...]]:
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


def neighbor_radii(products: Products, row_norms: np.ndarray, state: dict[str, Any]) -> np.ndarray:
    """r² for each row."""
    return np.concatenate([radii for radii, *_ in _scan_blocks(products, row_norms, state)])


def fit_neighbors(products: Products, norms: np.ndarray, groups: np.ndarray, k: int) -> dict[str, Any]:
    """What a graph needs to know about the training samples; equal ones share a number in `groups`."""
    distinct = np.zeros(len(norms), dtype=bool)
    distinct[np.unique(groups, return_index=True)[1]] = True
    state = {"k": min(k, len(norms)), "norms": norms, "distinct": distinct, "radii": np.zeros(len(norms))}
    return {**state, "radii": neighbor_radii(products, norms, state)}


def neighbor_links(
    products: Products, row_norms: np.ndarray, state: dict[str, Any], tie: float = _TIE
) -> tuple[np.ndarray, Any]:
    """r² for each row, and the squared length of each edge in a CSR matrix that stores its zeros."""
    pieces = zip(*_scan_blocks(products, row_norms, state, tie), strict=True)
    radii, counts, columns, distances = map(np.concatenate, pieces)
    starts = np.append(0, np.cumsum(counts)).astype(np.int32 if len(columns) < 2**31 else np.int64)
    return radii, sparse.csr_array((distances, columns, starts), shape=(len(radii), len(state["norms"])))


def neighbor_graph(products: Products, row_norms: np.ndarray, state: dict[str, Any]) -> Any:
    """The rows × training graph, with weights exp(−d² / r(x)r(x′)), and 1 between equal samples."""
    radii, graph = neighbor_links(products, row_norms, state)
    distances = graph.data
    widths = np.repeat(np.sqrt(radii), np.diff(graph.indptr)) * np.sqrt(state["radii"])[graph.indices]
    np.divide(distances, np.maximum(widths, distances / _WEAKEST), out=distances, where=distances > 0)
    graph.data = np.exp(-distances)
    return graph


def graph_of_kernel(kernel: Any, k: int) -> Any:
    """The neighbour graph of the training samples in the feature space of a square kernel."""
    norms = np.array(kernel.diagonal(), dtype=float)

    def products(block: slice) -> np.ndarray:
        return dense(kernel[block])

    return neighbor_graph(products, norms, fit_neighbors(products, norms, distinct_groups(kernel), k))
