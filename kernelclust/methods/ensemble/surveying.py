"""AutoCluster's search for levels, on a sample of the coordinates that another clusterer sees."""

import itertools
from collections.abc import Sequence

import numpy as np

from kernelclust._numeric.arrays import distinct_groups
from kernelclust.data.order import shuffled_by_values
from kernelclust.data.sampling import Sampler, Sampling
from kernelclust.data.table import Views
from kernelclust.features.points import Points
from kernelclust.graphs.dependence import few_valued
from kernelclust.graphs.neighbor_graphs import SampleGraphs
from kernelclust.methods.ensemble import candidates
from kernelclust.methods.ensemble.ensemble import Clustering, Ensemble
from kernelclust.methods.ensemble.levels import Survey, survey

MOST_SURVEYED = 5000


def surveyed_rows(
    views: Views, size: int, sampling: Sampling | None, sample_weight: np.ndarray | None, seed: int
) -> np.ndarray:
    """About `size` of the samples that have weight, in random order."""
    counted = np.ones(views.n_samples, dtype=bool) if sample_weight is None else sample_weight > 0
    if sampling is not None and counted.sum() > size:
        # Those come first that a uniform draw would miss, such as the members of a small cluster.
        first = sampling.priority[counted[sampling.priority]][:size]
        return np.random.default_rng(seed).permutation(first)
    order = shuffled_by_values(views, seed)
    order = order[counted[order]]
    return order if len(order) <= size else Sampler(views, size, None, seed, order).typical()


def without_discrete_views(points: Points, n_clusters: int) -> Points:
    """A few-valued view beside a richer one gets no weight in the fit, so it must not split the clusters."""
    rich = [not few_valued(distinct_groups(block), n_clusters) for block in points.blocks]
    return Points.complete(list(itertools.compress(points.blocks, rich))) if any(rich) else points


def survey_nodes(
    nodes: Points, mass: np.ndarray, possible: Sequence[int], seed: int, n_jobs: int | None
) -> Survey:
    """The levels of distinct samples in random order, by the default members of the ensemble."""
    ensemble = Ensemble(SampleGraphs(nodes.matrix(), mass), seed, n_jobs)

    def cluster(n_clusters: int) -> Clustering:
        return ensemble.cluster(candidates.default(ensemble, len(nodes), n_clusters), n_clusters)

    return survey(ensemble, possible, cluster)
