"""Late fusion by alignment maximisation (Wang and others, 2019)."""

import attrs
import numpy as np
from scipy.linalg import polar

from kernelclust.protocols import Clusters, Method, Needs, Resources, Training
from kernelclust_baselines.embedding import grouped, leading

_MOST_ROUNDS = 1000
_TOLERANCE = 1e-9


@attrs.define
class LateFusion(Method):
    """Embeds each kernel alone, and finds the embedding that agrees best with all of them, once rotated."""

    name = "late_fusion"
    title = "late fusion of the kernels' own embeddings, by alignment maximisation"
    needs = Needs(kernel=None, centered=True, matrices=2)
    anchor: float = attrs.field(default=1.0, validator=attrs.validators.ge(0))

    def fit(self, data: Training, n_clusters: int, resources: Resources) -> Clusters:
        own = [leading(kernel, n_clusters) for kernel in data.kernels.values()]
        consensus = average = leading(np.asarray(sum(data.kernels.values())), n_clusters)
        objective = -np.inf
        for _ in range(_MOST_ROUNDS):
            rotated, before = np.array([each @ polar(each.T @ consensus)[0] for each in own]), objective
            weights = np.tensordot(rotated, consensus, 2)
            weights /= np.linalg.norm(weights)
            target = np.tensordot(weights, rotated, 1) + self.anchor * average
            consensus = polar(target)[0]
            if (objective := float(np.vdot(consensus, target))) - before <= _TOLERANCE * objective:
                break
        labels = grouped(consensus, n_clusters, resources)
        return Clusters(labels, dict(zip(data.kernels, weights, strict=True)), {"objective": objective})
