"""Coordinates for a precomputed neighbour graph, from the lengths of the paths through it.

Its kernel components will not do to count clusters on. They wind any cloud through many dimensions, where
it looks structured beside noise; and a sample of the nodes keeps too few of the links.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from kernelclust._numeric.eigen import kernel_components
from kernelclust.data.precomputed import looks_definite
from kernelclust.data.table import View

_PIVOTS, _COMPONENTS = 200, 30
_SPARSE, _VERY_SPARSE = 0.5, 0.05  # shares of the pairs that are linked
_APART = 3.0  # the distance between connected components, in longest paths
# On a finer scale than this many links, or this share of the longest path, paths show only chance clumps.
_BLUR, _BLUR_SHARE = 1.5, 0.125


def graph_links(view: View, is_square: bool = False) -> sparse.csr_array | None:
    """Return the graph among the samples that are present, or None if the view is no neighbour graph.

    Only a kernel is looked at, or a table that `is_square`, with a column for each of its rows.
    """
    if view.form != "kernel" and not (is_square and view.data.shape[0] == view.data.shape[1]):
        return None
    values = view.data.values if view.form == "kernel" else view.data
    linked = values.count_nonzero() if sparse.issparse(values) else np.count_nonzero(values)
    density = linked / values.shape[0] ** 2
    if not 0 < density < _SPARSE:
        return None
    if view.form == "kernel":
        values, positions = (rows := view.read()).values, rows.positions
    else:
        positions = np.arange(view.n_samples) if view.source is None else view.source[view.present]
        values = sparse.csr_array(values)[positions]
    links = sparse.csr_array(values, dtype=float)[:, positions]
    links.eliminate_zeros()
    is_graph = links.nnz and links.min() >= 0 and (density < _VERY_SPARSE or not looks_definite(links))
    return links if is_graph else None


def geodesics(links: sparse.csr_array, nodes: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the landmark Isomap of some nodes, which are in random order, and the longest path."""
    lengths = links.copy()
    lengths.data = np.sqrt(1 + np.log(links.data.max(initial=0) / links.data))  # a weak link is a long one
    paths = np.array([dijkstra(lengths, indices=pivot)[nodes] for pivot in nodes[:_PIVOTS]]).T
    reached = np.isfinite(paths)
    longest = paths[reached].max() or 1.0
    products = -(np.where(reached, paths, _APART * longest) ** 2) / 2
    values, vectors = kernel_components(products[:_PIVOTS], _COMPONENTS)
    if not values.size:
        return np.zeros((len(nodes), 1)), longest
    return products @ (vectors - vectors.mean(axis=0)) / np.sqrt(values), longest


def geodesic_view(view: View, rows: np.ndarray, seed: int) -> View | None:
    """Embed these rows, which are in random order, by landmark Isomap; None if the view is no graph."""
    if (links := graph_links(view)) is None:
        return None
    present = view.present[rows]
    coordinates, longest = geodesics(links, (np.cumsum(view.present) - 1)[rows[present]])
    if coordinates.any():
        blur = max(_BLUR, _BLUR_SHARE * longest)
        coordinates += np.random.default_rng(seed).normal(0, blur, coordinates.shape)
    return View(view.name, "numbers", coordinates, source=np.where(present, np.cumsum(present) - 1, -1))
