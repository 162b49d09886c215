"""AutoCluster's search for levels in other hands: on a kernel method's sample, or inside one cluster."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import numpy as np

from kernelclust._messages import warn
from kernelclust._numeric.arrays import distinct_groups
from kernelclust._numeric.neighbors import NeighborSearch
from kernelclust._numeric.threads import single_threaded
from kernelclust.data.order import shuffled_by_values
from kernelclust.data.sampling import Sampler
from kernelclust.data.table import Views
from kernelclust.features.geodesics import graph_links
from kernelclust.features.pipeline import ViewFeatures
from kernelclust.features.points import Points
from kernelclust.features.population import Population
from kernelclust.graphs.dependence import few_valued
from kernelclust.graphs.neighbor_graphs import SampleGraphs
from kernelclust.graphs.noise_test import NoiseTest, Unimodal
from kernelclust.methods import counts
from kernelclust.methods.ensemble import candidates
from kernelclust.methods.ensemble.ensemble import Clustering, Ensemble
from kernelclust.methods.ensemble.levels import Survey, survey
from kernelclust.methods.ensemble.nodes import Nodes
from kernelclust.methods.landmarks import Sampling

if TYPE_CHECKING:
    from kernelclust.methods.training import KernelTraining

_MOST_SURVEYED = 5000


def _surveyed_rows(
    views: Views, size: int, sampling: Sampling | None, sample_weight: np.ndarray | None, seed: int
) -> np.ndarray:
    """Return about `size` of the samples that have weight, in random order."""
    counted = np.ones(views.n_samples, dtype=bool) if sample_weight is None else sample_weight > 0
    if sampling is not None and counted.sum() > size:
        # Those come first that a uniform draw would miss, such as the members of a small cluster.
        first = sampling.priority[counted[sampling.priority]][:size]
        return np.random.default_rng(seed).permutation(first)
    order = shuffled_by_values(views, seed)
    order = order[counted[order]]
    return order if len(order) <= size else Sampler(views, size, None, seed, order).typical()


def _without_discrete_views(points: Points, n_clusters: int) -> Points:
    """Return the points without few-valued views, which get no weight in the fit beside a richer one."""
    rich = [not few_valued(distinct_groups(block), n_clusters) for block in points.blocks]
    return Points.complete(list(itertools.compress(points.blocks, rich))) if any(rich) else points


def surveyed_count(data: "KernelTraining") -> int:
    """Return how many samples the ensemble gets at most."""
    return data.settings.affordable_rows(data.views, _MOST_SURVEYED)


def ensemble_of(
    data: "KernelTraining", rows: np.ndarray, n_clusters: int, seed: int
) -> tuple[Ensemble, np.ndarray, Points]:
    """Return the ensemble of some samples in random order, each one's node, and their features."""
    points = data.coordinates(rows, seed)
    if data.settings.guard_discrete and data.steps.output != "joined":
        points = _without_discrete_views(points, n_clusters)
    nodes, homes, mass = points.distinct()
    widths = [block.shape[1] for block in nodes.blocks]
    graphs = SampleGraphs(nodes.matrix(), mass)
    return Ensemble(graphs, seed, data.settings.resources.n_jobs, widths), homes, points


def survey_sample(data: "KernelTraining", allowed: Sequence[int]) -> Survey:
    """Return the levels among the `allowed` numbers of clusters, by the usual members of the ensemble."""
    views, sampling, settings = data.views, data.sampling, data.settings
    seed, size = settings.resources.seeds(1)[0], max(surveyed_count(data), 2 * allowed[0])
    rows = _surveyed_rows(views, size, sampling, data.given.sample_weight, seed)
    with single_threaded():
        ensemble, homes, points = ensemble_of(data, rows, allowed[0], seed)
        nodes = ensemble.rows
        room = len(nodes), "distinct sample"
        if sampling is not None and len(sampling.landmarks) < len(nodes):
            room = len(sampling.landmarks), "landmark"
        free, known = counts.is_auto(settings.n_clusters), data.given.known_labels
        possible = counts.feasible_counts(allowed, free, known, *room, views.names, len(rows))

        def population(some: np.ndarray) -> Population | Unimodal:
            if data.steps.imputer is None and all(graph_links(view) is not None for view in views):
                return Population([ViewFeatures()] * len(views.names), views, rows[some], None)
            weights = [each.weight for each in data.steps.steps]
            if data.steps.imputer is None or len(points.blocks) < sum(map(bool, weights)):
                return Unimodal(points.take(some).matrix())
            return Population(data.steps.steps, views, rows[some], None)

        def cluster(count: int) -> Clustering:
            return ensemble.cluster(candidates.default(ensemble, len(nodes), count), count)

        return survey(ensemble, possible, cluster, NoiseTest(population, homes, seed)).whole(cluster)


def divided(
    nodes: Nodes, inside: np.ndarray, n_clusters: int | None, n_jobs: int | None, name: str
) -> Clustering:
    """Return the pieces of the nodes `inside` a cluster, and warn if it has no structure."""
    if (room := int(inside.sum())) < (n_clusters or 1):
        kind = "landmark" if nodes.on_landmarks else "distinct sample"
        raise ValueError(
            f"{name} has only {room} {kind}{'s' * (room != 1)}, too few for {n_clusters or 2} pieces"
        )
    sample, points = nodes.sample, nodes.points.take(inside)
    if sample is not None:
        sample = sample[
            inside[NeighborSearch(nodes.points.matrix(), np.float32).nearest(sample, 1).indices[:, 0]]
        ]
    mass = np.ones(room, dtype=int) if nodes.on_landmarks else nodes.mass[inside]
    ensemble = attrs.evolve(nodes, points=points, mass=mass, sample=sample).ensemble(n_jobs)
    rows, _, homes = ensemble.graphs.samples

    def cluster(count: int) -> Clustering:
        return ensemble.cluster(candidates.default(ensemble, room, count), count)

    allowed = range(1, room + 1) if n_clusters is None else [n_clusters]
    found = survey(
        ensemble, allowed, cluster, NoiseTest(lambda some: Unimodal(rows[some]), homes, nodes.seed)
    )
    if found.structure == "none" and n_clusters != 1:
        outcome = "it is left whole; give a number of pieces to divide it all the same"
        outcome = "its pieces are arbitrary" if n_clusters else outcome
        warn(f"{name} shows no structure of its own, so {outcome}")
    return found.levels[0].clustering
