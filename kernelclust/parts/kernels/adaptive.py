"""A neighbour graph whose weights need no width."""

import attrs
import numpy as np
from scipy import sparse

from kernelclust._numeric.arrays import squared_norms
from kernelclust._numeric.neighbor_graph import fit_tree, neighbor_links
from kernelclust._numeric.neighbors import TIE, tapered
from kernelclust._numeric.validators import counting
from kernelclust.protocols import Matrix, NeighborKernel, State


@attrs.define
class AdaptiveNeighbors(NeighborKernel):
    """Links to the `n_neighbors` nearest, whose weights stay sharp in many dimensions (Nie et al., 2014).

    It is (p(x, x′) + p(x′, x)) / 2, where p(x, ·) ∝ max(r(x) − ‖x − ·‖², 0) sums to 1, and r(x) is the
    squared distance to the first training sample beyond those.
    """

    name = "adaptive_neighbors"
    definite = False
    n_neighbors: int = attrs.field(default=15, validator=counting)

    def link_weights(self, distances: np.ndarray) -> np.ndarray:
        """Return p for the nearest samples, from the squared distances to them in rising order."""
        return tapered(distances, self.n_neighbors)

    def _links(self, rows: Matrix, training: Matrix, state: State) -> tuple[np.ndarray, np.ndarray, Matrix]:
        """Return each row's r, the sum that normalises its p, and the links within either end's r."""
        n = training.shape[0]
        scan = {"k": min(self.n_neighbors + 1, n), "norms": squared_norms(training), "radii": state["reach"]}
        scan["distinct"] = np.ones(n, dtype=bool)
        radii, links = neighbor_links(rows, training, state | scan, 1 + TIE)
        links.eliminate_zeros()  # equal samples are not neighbours
        links, own = links.tocoo(), radii * (1 + TIE)
        total = np.bincount(links.row, (own[links.row] - links.data).clip(min=0), len(own))
        return own, np.where(total > 0, total, 1.0), links

    def fit(self, training: Matrix) -> State:
        tree = fit_tree(training)
        reach, total, _ = self._links(training, training, {"reach": np.zeros(training.shape[0]), **tree})
        return {"reach": reach, "total": total, **tree}

    def block(self, rows: Matrix, training: Matrix, state: State) -> sparse.csr_array:
        reach, total, links = self._links(rows, training, state)
        outward = (reach[links.row] - links.data).clip(min=0) / total[links.row]
        inward = (state["reach"][links.col] - links.data).clip(min=0) / state["total"][links.col]
        links.data = (outward + inward) / 2
        links.eliminate_zeros()
        return links.tocsr()

    def diagonal(self, rows: Matrix, state: State) -> np.ndarray:
        return np.zeros(rows.shape[0])
