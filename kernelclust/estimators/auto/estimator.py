"""Clustering of several views with nothing to tune."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from kernelclust._messages import examples, warn
from kernelclust._numeric.neighbors import NeighborSearch
from kernelclust._numeric.threads import run_all, single_threaded
from kernelclust.engine.ensemble.consensus import Consensus, combine
from kernelclust.engine.ensemble.gaps import fill
from kernelclust.engine.ensemble.graphs import landmark_graphs, sample_graphs
from kernelclust.engine.ensemble.landmarks import Districts, nearest_landmarks, place_landmarks
from kernelclust.engine.ensemble.points import Points
from kernelclust.engine.ensemble.stability import resampled_overlap
from kernelclust.engine.kmeans import with_known
from kernelclust.estimators._base import features
from kernelclust.estimators._base.parameters import check_count, check_landmarks, with_parameters
from kernelclust.estimators._base.per_sample import check_per_sample
from kernelclust.estimators._base.plans import ViewPlan, plans
from kernelclust.estimators._base.views import ViewEstimator, draw_seeds
from kernelclust.estimators.auto import candidates
from kernelclust.views.budget import landmarks_needed, sample_size
from kernelclust.views.landmarks import Sampler
from kernelclust.views.markers import markers
from kernelclust.views.table import Views

_REFERENCE = 2000  # samples on which the number of clusters is chosen
_LANDMARKS, _LANDMARKS_PER_CLUSTER = 1000, 10
_COPIES = 6  # of the sample's features, at the peak of a fit on landmarks
_PILOTS = 100
_FEW, _REPEATED = 10, 5
_VOTERS, _LANDMARK_VOTERS = 8, 3
_STEPS = ("preparing views", "weighing views", "building graphs", "clustering", "labelling")


@with_parameters
class AutoCluster(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, ViewEstimator):
    """Prepares and weighs each view, then clusters by an ensemble of spectral embeddings.

    Parameters
    ----------
    n_clusters : int, "auto" or None
        Chosen from the data unless it is a number.
    max_clusters : int
        The most clusters to consider when choosing.
    preparation : kind, dict of options, or dict from view name to either
        The kinds are "auto", "continuous", "counts", "binary", "links" and "categorical". The options
        are `kind`, `scaling` ("auto", "standard" or "common"), `log` and `n_features`.
    kernels : "precomputed", part, list of parts, or dict from view name to these
        A view that has kernels is seen through them, in place of a preparation.
    view_weights : list, or dict from view name to number
        Weights to use instead of learned ones.
    candidates : list of dicts of "kernel" and "weighting"
        The members of the ensemble, in place of the built-in ones and those that plugins offer.
    verbose : bool
        Show a progress bar on standard error.
    views, memory_budget, n_landmarks, random_state, n_jobs
        Shared by all estimators; see the manual's pages on input and scale.

    Attributes
    ----------
    labels_, sample_ids_, view_names_, view_weights_, n_clusters_, landmarks_
    confidence_ : for each sample, the share of its neighbourhood that is in its own cluster.
    preparation_ : for each view, the options that were decided on.
    candidates_ : a DataFrame of the ensemble and its members, their cuts, and which was chosen.
    markers_ : a DataFrame of the ten columns that most set each cluster apart.
    objective_ : the cut of the chosen partition.
    selection_ : a DataFrame of the scores of each number of clusters; None if that was given.
    recipe_ : plain parameters such that `AutoCluster(**recipe_)` repeats this fit.
    """

    _allows_absent = True
    _per_sample_names = ("labels_", "confidence_")

    n_clusters: int | str | None = None
    max_clusters: int = 30
    preparation: Any = "auto"
    kernels: Any = None
    view_weights: Any = None
    candidates: Any = None
    views: Any = None
    memory_budget: Any = "2GB"
    n_landmarks: int | None = None
    verbose: bool = False
    random_state: Any = 0
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not self._is_precomputed()
        return tags

    def fit(self, X: Any, y: Any = None, *, known_labels: Any = None) -> "AutoCluster":
        """Cluster X: one view, or a list or dict of views. `y` is ignored.

        `known_labels` holds 0…K−1 for the samples whose cluster is known, and −1 for the rest.
        """
        return self._fit(X, known_labels=known_labels)

    def _fit_local(self, X: Any, **per_sample: Any) -> None:
        given = None if self.n_clusters in (None, "auto") else check_count("n_clusters", self.n_clusters)
        check_count("max_clusters", self.max_clusters, 2)
        self._candidates = candidates.resolve_all(self.candidates)
        integer = isinstance(self.random_state, int | np.integer)
        self._seed = int(self.random_state) if integer else draw_seeds(self.random_state, 1)[0]
        with tqdm(total=len(_STEPS), desc=_STEPS[0], disable=not self.verbose) as bar, single_threaded():

            def advance() -> None:
                bar.set_description_str(_STEPS[bar.n + 1], refresh=False)
                bar.update()
                bar.refresh()

            self._fit_steps(X, given, per_sample, advance)
            bar.update()

    def _fit_steps(self, X: Any, given: int | None, per_sample: Any, advance: Callable[[], None]) -> None:
        views, plans = self._read_training(X)
        known = check_per_sample(per_sample, views, given).get("known_labels")
        n_landmarks = self._count_landmarks(views.n_samples, given or 1)
        self._on_landmarks = n_landmarks is not None
        # In random order, so that any leading part is a fair sample and ties favour no end of the table.
        if n_landmarks is None:
            rows = np.random.default_rng(self._seed).permutation(views.n_samples)
        else:
            size = sample_size(n_landmarks, 8 * _COPIES * views.row_entries, self.memory_budget)
            sampler = Sampler(views, size, known, self._seed)
            rows = sampler.typical()
        prepared = features.prepare(plans, views, rows, self.view_weights, self._seed)
        views, points, self._features = prepared.views, prepared.points, prepared.features
        self.view_weights_ = self.kernel_weights_ = prepared.weights
        decisions = dict(zip(views.names, prepared.decisions, strict=True))
        self.preparation_ = {name: each.settings for name, each in decisions.items()}
        self.preparation_notes_ = {name: each.note for name, each in decisions.items()}
        self.kernel_names_ = [f"{name}:{each.kind}" for name, each in decisions.items()]
        self._voters, self._donors = (_LANDMARK_VOTERS if n_landmarks else _VOTERS), 5
        advance()
        advance()

        if n_landmarks is None:
            self._reference, node_of, self._reference_mass = points.distinct()
            self._nodes = fill(self._reference, self._reference)
            self.landmarks_: np.ndarray | None = None
            self._districts: Districts | None = None
        else:
            rows, points, node_of = self._place_landmarks(sampler, rows, points, n_landmarks, given or 1)
        mass = np.maximum(np.bincount(node_of, minlength=len(self._nodes)), 1)
        self._settle_count(views, given, known)
        self._candidates = self._candidates or candidates.default(
            self._nodes,
            views.n_samples if n_landmarks else len(self._nodes),
            self.n_clusters_,
            self._on_landmarks,
        )
        kernels = [candidate.kernel for candidate in self._candidates]
        if n_landmarks is None:
            graphs = sample_graphs(kernels, self._nodes, mass)
        else:
            graphs = landmark_graphs(kernels, points, self._nodes)
        advance()

        node_known = None if known is None else _node_labels(known[rows], node_of, len(mass))
        found = combine(
            self._candidates, graphs, self._nodes, mass, self.n_clusters_, node_known, self.n_jobs
        )
        self._keep(found, node_of[np.argsort(rows)] if known is None else None)
        advance()

        if n_landmarks is None:
            nodes = node_of[np.argsort(rows)]
            self.labels_ = self._node_labels[nodes]
            self.confidence_ = self._memberships[nodes, self.labels_]
        else:
            del points
            self.__dict__.update(self._map_views(views, self._per_sample))
        self.labels_ = with_known(self.labels_, known)
        self.markers_ = markers(views.take(rows), self.labels_[rows])
        self.recipe_ = self._recipe(plans, n_landmarks)

    def _split(self, X: Any) -> tuple[dict[str, Any], bool]:
        tables, named = super()._split(X)
        return features.as_frames(tables), named

    def _read_training(self, X: Any) -> tuple[Views, list[ViewPlan]]:
        tables, _ = self._split(X)
        views, planned = features.read_planned(tables, plans(list(tables), self.preparation, self.kernels))
        self._remember_layout(X, views)
        self._categories = [plan.categories for plan in planned]
        return features.encoded(self._categories, views, tables), planned

    def _read_new(self, tables: Mapping[str, Any], named: bool, diagonals: Any = None) -> Views:
        views = super()._read_new(tables, named, diagonals)
        tables = tables if named else dict(zip(views.names, tables.values(), strict=True))
        return features.admit_new(self._features, features.encoded(self._categories, views, tables))

    def _points(self, views: Views) -> Points:
        return features.to_points(self._features, views)

    def _count_landmarks(self, n_samples: int, n_clusters: int) -> int | None:
        wanted = min(max(_LANDMARKS, _LANDMARKS_PER_CLUSTER * n_clusters), n_samples // 2)
        count = landmarks_needed(n_samples, 1, self.memory_budget, check_landmarks(self.n_landmarks), wanted)
        if count is not None and count < 2 * n_clusters:
            raise ValueError(
                f"{count:,} landmarks are too few for {n_clusters} clusters; "
                "raise n_landmarks or memory_budget"
            )
        return count

    def _place_landmarks(
        self, sampler: Sampler, rows: np.ndarray, points: Points, count: int, n_clusters: int
    ) -> tuple[np.ndarray, Points, np.ndarray]:
        """Returns the sample with the remote rows added, its filled points, and each one's landmark."""
        views, pilots = sampler.views, points.take(slice(_PILOTS)).without_nan()

        def to_pilots(some: Views) -> np.ndarray:
            return nearest_landmarks(self._points(some).without_nan(), pilots, 1).distances[:, 0]

        remote = sampler.remotest(to_pilots, views.row_entries, count)[0]
        self._reference, _, self._reference_mass = points.take(slice(_REFERENCE)).distinct()
        if (added := np.setdiff1d(remote, rows)).size:
            rows, points = np.concatenate([rows, added]), points.append(self._points(views.take(added)))
        points = fill(points, self._reference)
        self._nodes, node_of = place_landmarks(
            points, np.flatnonzero(np.isin(rows, remote)), count, n_clusters
        )
        self._districts = Districts.survey(points, self._nodes, _LANDMARK_VOTERS + 1)
        self.landmarks_ = np.sort(rows[np.unique(node_of, return_index=True)[1]])
        return rows, points, node_of

    def _settle_count(self, views: Views, given: int | None, known: np.ndarray | None) -> None:
        self.selection_ = None
        if given is None:
            least = 1 if known is None else int(known.max()) + 1
            probe = fill(self._reference.take(slice(_REFERENCE)), self._reference)
            most = min(max(self.max_clusters, least), len(self._nodes))
            curve = candidates.count_clusters(probe, self._reference_mass[:_REFERENCE], most, self._seed)
            self.selection_ = pd.DataFrame(attrs.asdict(curve, recurse=False)).set_index("n_clusters")
            given = curve.best(least)
            # Too few distinct samples for a graph, but each met many times: those are the clusters.
            if given == 1 and len(self._nodes) <= min(most, _FEW) and self._reference_mass.min() >= _REPEATED:
                given = len(self._nodes)
            if given == 1:
                warn(
                    "the data show no cluster structure: no partition is clearly better than one of Gaussian "
                    "noise, so all samples are in one cluster; pass n_clusters to divide them all the same"
                )
        if (n_distinct := len(self._nodes)) < given:
            used = [name for name, weight in zip(views.names, self.view_weights_, strict=True) if weight]
            raise ValueError(
                f"view{'s' * (len(used) > 1)} {examples(used)}: only {n_distinct} distinct "
                f"sample{'s' * (n_distinct > 1)} among n_samples={views.n_samples}, "
                f"fewer than n_clusters={given}"
            )
        self.n_clusters_ = given

    def _keep(self, found: Consensus, nodes_in_order: np.ndarray | None) -> None:
        """Keep the result; clusters are numbered as met among `nodes_in_order`, if that is given."""
        order = np.arange(self.n_clusters_)
        if nodes_in_order is not None:
            order = pd.unique(np.concatenate([found.labels[nodes_in_order], order]))
        self._node_labels = np.argsort(order)[found.labels]
        self._memberships, self._embedding = found.memberships[:, order], found.embedding
        if not found.converged:
            warn("the eigensolver did not converge, so the clusters are approximate", ConvergenceWarning)
        self.objective_ = float(found.cuts[found.chosen])
        self.candidates_ = candidates.scoreboard(self._candidates, found)

    def _recipe(self, plans: list[ViewPlan], n_landmarks: int | None) -> dict[str, Any]:
        kernels = {plan.name: [candidates.plain(k) for k in plan.kernels] for plan in plans if plan.kernels}
        recipe = {
            "n_clusters": self.n_clusters_,
            "preparation": {name: dict(options) for name, options in self.preparation_.items()},
            "kernels": "precomputed" if self._is_precomputed() else kernels or None,
            "view_weights": dict(zip(self.view_names_, self.view_weights_.tolist(), strict=True)),
            "candidates": [candidates.plain_candidate(candidate) for candidate in self._candidates],
            "views": self.views,
            "memory_budget": self.memory_budget or math.inf,
            "n_landmarks": n_landmarks,
            "random_state": self._seed,
        }
        return {name: value for name, value in recipe.items() if value is not None}

    @property
    def _n_features_out(self) -> int:
        return self._embedding.shape[1]

    def _row_entries(self) -> int:
        dense_widths = (block.shape[1] for block in self._nodes.blocks if isinstance(block, np.ndarray))
        # Several times the need, so that a block stays in cache through its many passes.
        return 4 * (sum(dense_widths) + self.n_clusters_ + 32)

    def _prepare(self, views: Views) -> Any:
        """How much each node counts for each sample: a sparse matrix whose rows sum to 1."""
        points = fill(self._points(views), self._reference)
        if not self._on_landmarks:
            neighbors = NeighborSearch(self._nodes.blocks).nearest(points.blocks, _VOTERS + 1)
        elif self._districts is None:
            neighbors = nearest_landmarks(points, self._nodes, _LANDMARK_VOTERS + 1)
        else:
            neighbors = self._districts.nearest(points, self._nodes, _LANDMARK_VOTERS + 1)
        return neighbors.matrix(neighbors.interpolation())

    def _per_sample(self, prepared: Any) -> dict[str, np.ndarray]:
        labels = self._assign(prepared)
        shares = np.take_along_axis(prepared @ self._memberships, labels[:, None], axis=1)[:, 0]
        return {"labels_": labels, "confidence_": shares.clip(max=1)}

    def _assign(self, votes: Any) -> np.ndarray:
        return (votes @ np.eye(self.n_clusters_)[self._node_labels]).argmax(axis=1)

    def _confide(self, votes: Any) -> np.ndarray:
        return self._per_sample(votes)["confidence_"]

    def _embed(self, votes: Any) -> np.ndarray:
        return votes @ self._embedding

    def predict(self, X: Any, *, diagonals: Any = None) -> np.ndarray:
        """The cluster of each new sample, by a vote of its nearest training samples or landmarks.

        Views may be left out, and samples or cells may be missing. `diagonals` is never needed.
        """
        return self._map_new(X, diagonals, self._assign)

    def confidence(self, X: Any) -> np.ndarray:
        """As `confidence_`, for new samples."""
        return self._map_new(X, None, self._confide)

    def transform(self, X: Any) -> np.ndarray:
        """Each sample's place in the ensemble's embedding: the members' eigenvectors side by side."""
        return self._map_new(X, None, self._embed)

    def cluster_stability(self, n_resamples: int = 10) -> np.ndarray:
        """Each cluster's mean Jaccard index with its best match, when 80 % of the samples are reclustered.

        The preparation and the weights are held fixed, and known labels are not used.
        """
        check_is_fitted(self, "view_weights_")
        points, labels, members = self._nodes, self._node_labels, self._candidates
        if self._on_landmarks:
            points = fill(self._reference, self._reference)
            labels = labels[NeighborSearch(self._nodes.blocks).nearest(points.blocks, 1).indices[:, 0]]
            members = candidates.default(points, len(points), self.n_clusters_, on_landmarks=False)
        overlap = functools.partial(
            resampled_overlap, points, self._reference_mass, labels, members, self.n_clusters_
        )
        seeds = draw_seeds(self._seed, check_count("n_resamples", n_resamples))
        return pd.DataFrame(run_all(overlap, seeds, self.n_jobs)).mean().to_numpy()

    def _learned_kernel(self, views: Views) -> np.ndarray:
        """The likeness of these samples in the embedding, for drawing."""
        places = self._map_views(views, self._embed)
        return (places @ places.T).clip(min=0)


def _node_labels(known: np.ndarray, node_of: np.ndarray, n_nodes: int) -> np.ndarray:
    """The commonest known label among the samples of each node, or −1."""
    votes = np.zeros((n_nodes, known.max() + 1))
    np.add.at(votes, (node_of[known >= 0], known[known >= 0]), 1)
    return np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
