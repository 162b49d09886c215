"""The other numbers of clusters of an AutoCluster model, and how stable its clusters are."""

from typing import Any

import attrs
import numpy as np

from kernelclust._numeric.threads import single_threaded
from kernelclust.features.pipeline import older_model
from kernelclust.graphs.neighbor_graphs import SampleGraphs
from kernelclust.methods.ensemble.ensemble import Ensemble
from kernelclust.methods.ensemble.landmarks import nearest_landmarks
from kernelclust.methods.ensemble.method import NodeProblem
from kernelclust.methods.ensemble.nodes import Levels, NodeVote
from kernelclust.model.model import Model


def levels_of(model: Model) -> Levels | None:
    """Return the partitions of the model's levels and resamples, if it keeps them."""
    return model.solution.levels if isinstance(model.solution, NodeVote) else None


def level_labels(model: Model) -> dict[int, np.ndarray]:
    """Return the training labels for each number of clusters that the model keeps them for, its own first."""
    attributes, vote = model.attributes, model.solution
    labels = {attributes["n_clusters"]: attributes["labels"]}
    if isinstance(vote, NodeVote) and vote.levels is not None and not model.is_edited:
        for count, own in zip(attributes["levels"]["n_clusters"], vote.levels.labels, strict=True):
            if count not in labels:
                labels[int(count)] = vote.nodes.training_labels(model.results.samples, own)
    return labels


def resampled_labels(model: Model, rows: np.ndarray) -> np.ndarray:
    """Return resamples × rows: the clusters of some training samples in each resample."""
    levels = levels_of(model)
    assert levels is not None
    return levels.resampled[:, model.results.samples["homes"][rows, 0]]


def at(model: Model, n_clusters: int, candidates: Any, n_jobs: int | None) -> Model:
    """Return the model with another number of clusters, by a vote of these `candidates` on the same nodes."""
    vote, attributes = model.solution, model.results.attributes
    if not isinstance(vote, NodeVote) or vote.levels is None:
        raise ValueError(older_model("no levels"))
    if n_clusters == attributes["n_clusters"] and not model.is_edited:
        return model
    weights = dict(zip(model.features.schema.names, attributes["view_weights"], strict=True))
    problem = NodeProblem(vote.nodes, model.results.samples, candidates, weights, n_jobs)
    with single_threaded():
        _, cluster = problem.voting()
        found = cluster(problem.possible([n_clusters], free=False)[0])
        solved = problem.solved(found, vote.levels.labels, vote.levels.excerpt, attributes["recipe"])
    markers = vote.levels.excerpt.markers(problem.numbers(found)[found.labels])
    results = attrs.evolve(
        model.results,
        samples=solved.samples or {},
        attributes=attributes | solved.attributes | {"markers": markers},
        names=model.results.names if model.results.edits is None else [],
        edits=None,
    )
    return Model(model.features, solved.solution, results)


def cluster_stability(model: Model, n_resamples: int, n_jobs: int | None) -> np.ndarray:
    vote, imputer = model.solution, model.features.imputer
    assert isinstance(vote, NodeVote)
    nodes, labels = vote.nodes, vote.labels
    with single_threaded():
        if nodes.on_landmarks and nodes.sample is None and imputer:  # format 1 kept no samples but the donors
            points = imputer(imputer.donors)
            labels = labels[nearest_landmarks(points, nodes.points, 1).indices[:, 0]]
            ensemble = Ensemble(SampleGraphs(points.matrix(), nodes.mass), nodes.seed, n_jobs)
        else:
            ensemble = nodes.ensemble(n_jobs)
        return ensemble.cluster_stability(labels, vote.memberships.shape[1], n_resamples)
