"""AutoCluster's method: a vote among several partitions of the nodes."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import attrs
import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from kernelclust import registry
from kernelclust._messages import warn
from kernelclust._numeric.threads import single_threaded, using
from kernelclust.data.checks import all_precomputed
from kernelclust.data.resources import Resources
from kernelclust.data.table import Views
from kernelclust.explain.depth import gauges
from kernelclust.explain.excerpt import Excerpt
from kernelclust.explain.markers import markers
from kernelclust.features.pipeline import Features
from kernelclust.features.plans import ViewPlan
from kernelclust.features.population import Population
from kernelclust.graphs.noise_test import NoiseTest
from kernelclust.methods import counts
from kernelclust.methods.ensemble import candidates
from kernelclust.methods.ensemble.ensemble import Cluster, Clustering, Ensemble
from kernelclust.methods.ensemble.levels import Survey, survey
from kernelclust.methods.ensemble.nodes import Levels, Nodes, NodeVote
from kernelclust.methods.ensemble.placing import Placed
from kernelclust.methods.settings import Settings
from kernelclust.methods.solution import Scores, Solved
from kernelclust.protocols import Needs

_EXCERPT = 2000  # samples from which the markers of other levels come


@attrs.frozen(eq=False)
class NodeProblem:
    """The nodes and the training samples' places among them, from which any number of clusters can be had."""

    nodes: Nodes
    samples: Scores
    """Each sample's "homes" and "shares", whether it is among the "outliers", and any "known" label."""
    candidates: Any
    weights: dict[str, float]
    n_jobs: int | None

    def possible(self, allowed: Sequence[int], free: bool) -> Sequence[int]:
        """Return those of the counts that the known labels and the distinct samples leave room for."""
        room = len(self.nodes.points), "landmark" if self.nodes.on_landmarks else "distinct sample"
        used, known = [name for name, weight in self.weights.items() if weight], self.samples.get("known")
        return counts.feasible_counts(allowed, free, known, *room, used, len(self.samples["homes"]))

    def voting(self) -> tuple[Ensemble, Cluster]:
        """Return the nodes' ensemble, and the function that takes its members' vote."""
        ensemble, given = self.nodes.ensemble(self.n_jobs), candidates.resolve_all(self.candidates)
        n = len(self.samples["homes"]) if self.nodes.on_landmarks else len(self.nodes.points)
        return ensemble, lambda count: ensemble.cluster(
            given or candidates.default(ensemble, n, count), count, self.nodes.known
        )

    def numbers(self, found: Clustering) -> np.ndarray:
        """Return each cluster's number: in the order of the samples, unless known labels name them."""
        every, first = np.arange(found.n_clusters), found.labels[self.samples["homes"][:, 0]]
        return every if "known" in self.samples else np.argsort(pd.unique(np.append(first, every)))

    def level_labels(self, found: Survey) -> np.ndarray:
        return np.array([self.numbers(each.clustering)[each.clustering.labels] for each in found.levels])

    def solved(
        self, found: Clustering, level_labels: np.ndarray, excerpt: Excerpt, recipe: dict[str, Any]
    ) -> Solved:
        if not found.converged:
            warn("the eigensolver did not converge, so the clusters are approximate", ConvergenceWarning)
        numbers, homes, shares = self.numbers(found), self.samples["homes"], self.samples["shares"]
        levels, memberships = (
            Levels(level_labels, found.resampled, excerpt),
            found.memberships[:, np.argsort(numbers)],
        )
        vote = NodeVote(self.nodes, numbers[found.labels], memberships, found.embedding, levels)
        labels = self.nodes.training_labels(self.samples, vote.labels)
        confidence = vote.confidence(homes, shares, labels) * ~self.samples.get("outliers", np.False_)
        members = [candidates.as_candidate(member) for member in found.members]
        attributes = {
            "n_clusters": found.n_clusters,
            "objective": float(found.cuts[0]),
            "candidates": candidates.scoreboard(found),
            "recipe": recipe | {"n_clusters": found.n_clusters, "candidates": members},
        }
        samples = self.samples | {"labels": labels, "confidence": confidence}
        return Solved(vote, samples, np.array([*self.weights.values()]), attributes)


@attrs.frozen(eq=False)
class LaterLevels:
    """Stands for the attributes "levels" and "selection" until someone asks for them."""

    problem: NodeProblem
    survey: Survey

    def find(self) -> tuple[np.ndarray, dict[str, Any]]:
        """Return the nodes' labels at each level, and the attributes."""
        with using(self.problem.n_jobs), single_threaded():
            whole = self.survey.whole(self.problem.voting()[1])
        return self.problem.level_labels(whole), counts.evidence(whole)


@attrs.frozen(eq=False, slots=False)
class NodeTraining:
    """What the ensemble's `fit` receives."""

    views: Views
    steps: Features
    plans: list[ViewPlan]
    placed: Placed
    known: np.ndarray | None
    settings: Settings
    candidates: Any
    prepared: dict[str, Any]
    """The part of the recipe that says how the views were prepared."""

    @property
    def landmarks(self) -> np.ndarray | None:
        """One sample for each landmark, if there are any."""
        rows, homes = self.placed.rows, self.placed.homes
        return (
            np.sort(rows[np.unique(homes, return_index=True)[1]]) if self.placed.nodes.on_landmarks else None
        )

    @property
    def order(self) -> np.ndarray:
        return self.placed.rows

    @cached_property
    def problem(self) -> NodeProblem:
        nodes, n_jobs = self.placed.nodes, self.settings.resources.n_jobs
        if nodes.on_landmarks:
            samples = self.views.map_blocks(
                lambda b: nodes.compact(*nodes.nearest(self.steps(b))), nodes.row_entries, n_jobs
            )
        else:
            order = np.argsort(self.placed.rows)
            homes, shares = self.placed.homes[order, None], np.ones((len(order), 1), dtype=np.float32)
            samples = {"homes": homes, "shares": shares, "outliers": self.placed.outliers[order]}
        if self.known is not None:
            samples |= {"known": self.known, "outliers": samples["outliers"] & (self.known < 0)}
        weights = {name: each.weight for name, each in zip(self.views.names, self.steps.steps, strict=True)}
        return NodeProblem(nodes, samples, self.candidates, weights, n_jobs)

    @cached_property
    def noise_test(self) -> NoiseTest:
        placed = self.placed
        return NoiseTest(
            lambda some: Population(self.steps.steps, self.views, placed.rows[some], placed.nodes.axes),
            placed.homes,
            placed.nodes.seed,
        )

    @cached_property
    def survey(self) -> Survey:
        """The levels among the numbers of clusters that the user allows."""
        allowed = counts.allowed_counts(self.settings.n_clusters, self.settings.max_clusters)
        with single_threaded():
            possible = self.problem.possible(
                allowed, counts.is_auto(self.settings.n_clusters) and len(allowed) > 1
            )
            ensemble, cluster = self.problem.voting()
            return survey(ensemble, possible, cluster, self.noise_test)

    def choose_count(self, allowed: Sequence[int]) -> tuple[int, dict[str, Any]]:
        """As `KernelTraining.choose_count`, but a number that was given gets its evidence too."""
        if counts.fixed_count(self.settings.n_clusters) is None:
            later = dict.fromkeys(("levels", "selection"), LaterLevels(self.problem, self.survey))
            return counts.chosen(self.survey, keeps_partitions=True), later
        return allowed[0], {"levels": counts.levels_table(self.survey), "selection": None}

    def solve(self, method: Any, n_clusters: int) -> Solved:
        with single_threaded():
            return method.fit(self, n_clusters, self.settings.resources)

    def recipe(self) -> dict[str, Any]:
        """Return the parameters that repeat the fit, but for the number of clusters and the members."""
        kernels = {plan.name: [*map(registry.as_spec, plan.kernels)] for plan in self.plans if plan.kernels}
        recipe = {
            **self.prepared,
            "kernels": "precomputed" if all_precomputed(self.settings.kernels) else kernels or None,
            "view_weights": dict(self.problem.weights),
            "views": self.settings.views,
            "column_types": self.settings.column_types,
            "memory_budget": self.settings.resources.memory_budget or math.inf,
            "n_landmarks": self.placed.n_landmarks,
            "random_state": self.placed.nodes.seed,
        }
        return {name: value for name, value in recipe.items() if value is not None}


@attrs.frozen
class EnsembleMethod:
    """Clusters by a vote among spectral clustering, communities and mixtures, in several geometries."""

    kind: ClassVar[str] = "method"
    name = "auto"
    view_weights: Any = None
    candidates: Any = None

    def __attrs_post_init__(self) -> None:
        candidates.resolve_all(self.candidates)

    @property
    def needs(self) -> Needs:
        weights = "auto" if self.view_weights is None else self.view_weights
        return Needs(absent_views=True, arguments=("known_labels",), view_weights=weights)

    @property
    def is_sparse(self) -> bool:
        return all(map(candidates.is_sparse, candidates.resolve_all(self.candidates)))

    def fit(self, data: NodeTraining, n_clusters: int, resources: Resources) -> Solved:
        problem, rows, found = data.problem, data.placed.rows, data.survey
        marked = rows if problem.nodes.on_landmarks else slice(None)
        gauged = gauges(data.steps, data.views.take(marked))
        own = found.levels[0].clustering
        homes = data.placed.homes[:_EXCERPT]
        excerpt = Excerpt.of(data.views.take(rows[:_EXCERPT]), homes, found.partitions, gauged)
        solved = problem.solved(own, problem.level_labels(found), excerpt, data.recipe())
        assert solved.samples is not None
        labels = solved.samples["labels"][marked]
        solved.attributes["markers"] = markers(data.views.take(marked), labels, gauged)
        solved.attributes["structure"] = data.survey.structure
        return solved
