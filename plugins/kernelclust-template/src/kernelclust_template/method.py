"""A whole method: labels for prepared samples. kernelclust adds the choice of K, `predict` and saving."""

from typing import Any

import attrs
import numpy as np
from scipy.spatial.distance import cdist

from kernelclust.protocols import Clusters, Method, Needs, Resources, Training


def _descend(costs: np.ndarray, medoids: np.ndarray) -> tuple[float, np.ndarray]:
    """Replace each medoid in turn by the best sample, until the total cost stops falling."""
    best, before = costs[:, medoids].min(axis=1).sum(), np.inf
    while best < before:
        before = best
        for slot in range(len(medoids)):
            others = costs[:, np.delete(medoids, slot)].min(axis=1, keepdims=True)
            totals = np.minimum(costs, others).sum(axis=0)
            if totals.min() < best:
                best, medoids[slot] = totals.min(), totals.argmin()
    return float(best), medoids


@attrs.define
class KMedoids(Method):
    """Clusters around the samples with the least total Manhattan distance, which outliers hardly move."""

    name = "k_medoids"
    restarts: int = attrs.field(default=3, validator=attrs.validators.ge(1))
    view_weights: Any = "auto"

    @property
    def needs(self) -> Needs:
        # The kernel is the one by which new samples find their nearest training samples.
        return Needs(kernel="linear", view_weights=self.view_weights, arguments=("sample_weight",))

    def fit(self, data: Training, n_clusters: int, resources: Resources) -> Clusters:
        distances: Any = sum(
            data.view_weights[name] / np.sqrt(rows.shape[1]) * cdist(rows, rows, "cityblock")
            for name, rows in data.features.items()
        )
        costs = distances if data.sample_weight is None else data.sample_weight[:, None] * distances
        generators = map(np.random.default_rng, resources.seeds(self.restarts))
        runs = [_descend(costs, rng.choice(len(costs), n_clusters, replace=False)) for rng in generators]
        objective, medoids = min(runs, key=lambda run: run[0])
        return Clusters(distances[:, medoids].argmin(axis=1), attributes={"objective": objective})
