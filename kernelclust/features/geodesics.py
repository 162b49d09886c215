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


def _links(view: View) -> sparse.csr_array | None:
    """Return the graph among the samples that are present, or None if the view is no neighbour graph."""
    if view.form != "kernel":
        return None
    values = view.data.values
    linked = values.count_nonzero() if sparse.issparse(values) else np.count_nonzero(values)
    density = linked / values.shape[0] ** 2
    if not 0 < density < _SPARSE:
        return None
    rows = view.read()
    links = sparse.csr_array(rows.values, dtype=float)[:, rows.positions]
    links.eliminate_zeros()
    is_graph = links.nnz and links.min() >= 0 and (density < _VERY_SPARSE or not looks_definite(links))
    return links if is_graph else None


def geodesic_view(view: View, rows: np.ndarray, seed: int) -> View | None:
    """Embed these rows, which are in random order, by landmark Isomap; None if the view is no graph."""
    if (links := _links(view)) is None:
        return None
    links.data = np.sqrt(1 + np.log(links.data.max() / links.data))  # a weak link is a long one
    present = view.present[rows]
    nodes = (np.cumsum(view.present) - 1)[rows[present]]
    paths = np.array([dijkstra(links, indices=pivot)[nodes] for pivot in nodes[:_PIVOTS]]).T
    reached = np.isfinite(paths)
    longest = paths[reached].max() or 1.0
    products = -(np.where(reached, paths, _APART * longest) ** 2) / 2
    values, vectors = kernel_components(products[:_PIVOTS], _COMPONENTS)
    coordinates = products @ (vectors - vectors.mean(axis=0)) / np.sqrt(values)
    coordinates += np.random.default_rng(seed).normal(0, max(_BLUR, _BLUR_SHARE * longest), coordinates.shape)
    if not values.size:
        coordinates = np.zeros((len(nodes), 1))
    return View(view.name, "numbers", coordinates, source=np.where(present, np.cumsum(present) - 1, -1))
