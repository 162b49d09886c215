"""A member of AutoCluster's ensemble: one more partition of its nodes, which then vote."""

import attrs
import numpy as np
from scipy.spatial.distance import cdist

from kernelclust.protocols import EnsembleMember, EnsembleNodes


@attrs.define
class DensityPeaks(EnsembleMember):
    """Clusters around the dense nodes that lie far from any denser one (Rodriguez and Laio, 2014)."""

    name = "density_peaks"
    quantile: float = attrs.field(default=0.05, validator=[attrs.validators.gt(0), attrs.validators.lt(1)])

    def partition(self, nodes: EnsembleNodes, n_clusters: int) -> np.ndarray:
        distances = cdist(nodes.rows, nodes.rows)
        width = np.quantile(distances, self.quantile) or distances.max() or 1.0
        density = np.exp(-((distances / width) ** 2)) @ nodes.mass  # a node may stand for many samples
        order = np.argsort(-density, kind="stable")
        ranks = np.argsort(order)
        distances[ranks[:, None] <= ranks] = np.inf  # only denser nodes count
        peaks = np.argsort(-density * distances.min(axis=1), kind="stable")[:n_clusters]
        labels = np.full(len(order), -1)
        labels[peaks] = np.arange(len(peaks))
        for node in order[labels[order] < 0]:
            labels[node] = labels[distances[node].argmin()]
        return labels
