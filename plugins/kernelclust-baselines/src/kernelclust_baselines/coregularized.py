"""Co-regularised spectral clustering, in its pairwise form (Kumar, Rai and Daumé, 2011)."""

import attrs
import numpy as np
from scipy import linalg
from sklearn.utils.extmath import randomized_range_finder

from kernelclust.protocols import Method, Needs, Resources, Training
from kernelclust_baselines.embedding import grouped, leading

_SPARE = 20  # directions of each view beyond twice the clusters; the others hardly move an embedding


def _normalized(name: str, kernel: np.ndarray) -> np.ndarray:
    if kernel.min() < 0:
        raise ValueError(f"kernel {name!r} has negative values, so it cannot be cut as a graph")
    scaling = 1 / np.sqrt(np.maximum(kernel.sum(axis=1), 1e-300))
    return kernel * np.outer(scaling, scaling)


def embeddings(graphs: list[np.ndarray], n_clusters: int, coupling: float, n_rounds: int) -> np.ndarray:
    """Return the views' embeddings side by side. They are sought among the graphs' leading directions."""
    size = min(2 * n_clusters + _SPARE, len(graphs[0]))
    spans = [
        randomized_range_finder(graph, size=size, n_iter=2, power_iteration_normalizer="LU", random_state=0)
        for graph in graphs
    ]
    basis = linalg.qr(np.hstack(spans), mode="economic")[0]
    small = [basis.T @ (graph @ basis) for graph in graphs]
    found = [leading(graph, n_clusters) for graph in small]
    for _ in range(n_rounds if graphs[1:] else 0):
        for view in [*range(1, len(graphs)), 0]:
            others = np.hstack(found[:view] + found[view + 1 :])
            found[view] = leading(small[view] + coupling * others @ others.T, n_clusters)
    return basis @ np.hstack(found)


@attrs.define
class CoRegularized(Method):
    """Spectral clustering of each view, with the views' embeddings drawn towards one another."""

    name = "coregularized"
    title = "co-regularised spectral clustering"
    needs = Needs(kernel="rbf", definite=False, copies=1, matrices=1)
    coupling: float = attrs.field(default=2.0, validator=attrs.validators.ge(0))
    n_rounds: int = attrs.field(default=9, validator=attrs.validators.ge(0))

    def fit(self, data: Training, n_clusters: int, resources: Resources) -> np.ndarray:
        graphs = [_normalized(name, kernel) for name, kernel in data.kernels.items()]
        return grouped(embeddings(graphs, n_clusters, self.coupling, self.n_rounds), n_clusters, resources)
