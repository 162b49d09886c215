"""Clustering of several views with nothing to tune."""

import copy
import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from kernelclust._messages import warn
from kernelclust._numeric.arrays import row_blocks
from kernelclust._numeric.neighbors import Nearest, NeighborSearch
from kernelclust._numeric.threads import single_threaded
from kernelclust.data.order import shuffled_by_values
from kernelclust.data.per_sample import check_per_sample
from kernelclust.data.resources import sample_size
from kernelclust.data.sampling import Sampler
from kernelclust.data.table import Views
from kernelclust.estimators._base.receiving import ReceivingEstimator
from kernelclust.estimators._base.views import draw_seeds
from kernelclust.estimators.parameters import check_count, with_parameters
from kernelclust.explain.markers import excerpt, markers, markers_of_excerpt
from kernelclust.explain.profiles import gauges
from kernelclust.features import pipeline as features
from kernelclust.features.imputation import DONORS, fill
from kernelclust.features.plans import ViewPlan, plans
from kernelclust.graphs.kmeans import with_known
from kernelclust.graphs.neighbor_graphs import LandmarkGraphs, SampleGraphs
from kernelclust.graphs.resampling import voted
from kernelclust.methods import counts
from kernelclust.methods.ensemble import candidates
from kernelclust.methods.ensemble.ensemble import Clustering, Ensemble
from kernelclust.methods.ensemble.floor import projected
from kernelclust.methods.ensemble.landmarks import nearest_landmarks
from kernelclust.methods.ensemble.levels import survey
from kernelclust.methods.ensemble.nodes import (
    Nodes,
    Placed,
    count_landmarks,
    fills_many_dimensions,
    may_keep_graph,
    sparing_small,
    usual_landmarks,
)

_COPIES = 6  # of the sample's features, at the peak of a fit on landmarks
_EXCERPT = 2000  # samples kept for the markers of other levels
_STEPS = ("preparing views", "placing samples", "clustering", "labelling")


def _can_tell_novelty(model: "AutoCluster") -> bool:
    if hasattr(model, "view_weights_") and not hasattr(model, "_examples"):
        raise AttributeError(
            "this model was saved by kernelclust 0.2 or earlier; fit it again to use is_novel"
        )
    return True


@with_parameters
class AutoCluster(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, ReceivingEstimator):
    """Prepares and weighs each view, finds the levels of structure, and clusters by a vote of methods.

    Parameters
    ----------
    n_clusters : int, range, list, "auto" or None
        A number is taken as it is. Otherwise it is chosen from the data, among those listed if any are.
    max_clusters : int or None
        The most clusters to consider when choosing freely.
    preparation : part, dict of options, or dict from view name to either
        "auto", or a name from `available("preparation")`. The options are `kind`, the part's own
        parameters such as `scaling`, and `log`, `n_features`, `zeros` and `denoise`.
    kernels : "precomputed", part, list of parts, or dict from view name to these
        A view that has kernels is seen through them, in place of a preparation.
    view_weights : list, or dict from view name to number
        Weights to use instead of learned ones.
    candidates : list of dicts, of "kernel" and "weighting" or of "method" and "geometry"
        The members of the ensemble, in place of the built-in ones and those that plugins offer.
    verbose : bool
        Show a progress bar, and how each view was prepared, on standard error.
    views, memory_budget, n_landmarks, random_state, n_jobs
        Shared by most estimators; see the manual's pages on input and scale.

    Attributes
    ----------
    labels_, sample_ids_, view_names_, view_weights_, n_clusters_, landmarks_
    levels_ : a DataFrame of up to five numbers of clusters, best first, with their evidence; see `at`.
    structure_ : "clear", "weak" or "none".
    confidence_ : for each sample, the share of its neighbourhood that is in its own cluster.
    preparation_, preparation_notes_ : for each view, the options that were decided on, and why.
    candidates_ : a DataFrame of the ensemble and its members, with their cuts and votes.
    batch_effects_ : if `batch` was given, each view's share of variance between batches, before and after.
    markers_ : a DataFrame of the ten columns that most set each cluster apart.
    objective_ : the cut of the partition.
    selection_ : a DataFrame of the scores of each number of clusters; None if that was given.
    recipe_ : plain parameters such that `AutoCluster(**recipe_)` gives these clusters again.
    """

    _allows_absent = True
    _per_sample_names = ("labels_", "confidence_", "_homes", "_shares", "_known")

    n_clusters: int | Sequence[int] | str | None = None
    max_clusters: int | None = None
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

    def fit(self, X: Any, y: Any = None, *, known_labels: Any = None, batch: Any = None) -> "AutoCluster":
        """Cluster X: one view, or a list or dict of views. `y` is ignored.

        `known_labels` holds 0…K−1 for the samples whose cluster is known, and −1 for the rest.
        `batch` names each sample's batch, in one column or several; their effects are removed.
        """
        return self._fit(X, known_labels=known_labels, batch=batch)

    def fit_transform(self, X: Any, y: Any = None, **arguments: Any) -> np.ndarray:
        return self.fit(X, y, **arguments).transform(X, batch=arguments.get("batch"))

    def _fit_local(self, X: Any, **per_sample: Any) -> None:
        allowed = counts.allowed_counts(self.n_clusters, self.max_clusters)
        candidates.resolve_all(self.candidates)
        integer = isinstance(self.random_state, int | np.integer)
        self._seed = int(self.random_state) if integer else draw_seeds(self.random_state, 1)[0]
        with tqdm(total=len(_STEPS), desc=_STEPS[0], disable=not self.verbose) as bar, single_threaded():

            def advance() -> None:
                bar.set_description_str(_STEPS[bar.n + 1], refresh=False)
                bar.update()
                bar.refresh()

            self._fit_steps(X, allowed, per_sample, advance)
            bar.update()
        for name, note in self.preparation_notes_.items() if self.verbose else ():
            print(f"{name}: {note}", file=sys.stderr)

    def _fit_steps(
        self, X: Any, allowed: Sequence[int], per_sample: Any, advance: Callable[[], None]
    ) -> None:
        views, planned = self._read_training(X)
        per_sample = check_per_sample(per_sample, views, self.n_clusters)
        self._known = per_sample["known_labels"]
        nodes, prepared, n_landmarks = self._place(views, planned, per_sample, allowed[0], advance)
        views = prepared.views
        self._keep_nodes(nodes, views)
        advance()

        ensemble = self._ensemble()
        found = survey(ensemble, self._possible(allowed), functools.partial(self._cluster, ensemble))
        self.levels_, self.structure_ = counts.levels_table(found), found.structure
        self.selection_ = None
        if counts.fixed_count(self.n_clusters) is None:
            self.selection_ = counts.selection_table(found)
            counts.warn_of_doubts(found)
        advance()

        self.recipe_ = self._recipe(planned, n_landmarks)
        self._level_labels = np.array(
            [self._numbers(x.clustering)[x.clustering.labels] for x in found.levels]
        )
        self._adopt(found.levels[0].clustering)
        marked = nodes.rows if self._on_landmarks else slice(None)
        gauged = gauges(self, views.take(marked))
        self.markers_ = markers(views.take(marked), self.labels_[marked], gauged)
        self._excerpt_nodes = nodes.homes[:_EXCERPT]
        self._excerpt = excerpt(
            views.take(nodes.rows[:_EXCERPT]), [*self._level_labels[:, self._excerpt_nodes]], gauged
        )
        spaces = features.spaces_of(views.names, (each.preparation for each in self._features))
        kept = self._keep_examples(views, spaces, prepared.correction, self.labels_, nodes.rows)
        self._warn_of_lone_split(self.labels_[kept])

    def _place(
        self, views: Views, planned: list[ViewPlan], per_sample: Any, fewest: int, advance: Callable[[], None]
    ) -> tuple[Nodes, features.Prepared, int | None]:
        """Prepare the views, and make nodes of all the samples or of this many landmarks."""
        n, budget = views.n_samples, self.memory_budget
        landmarks = functools.partial(count_landmarks, n, fewest, budget, self.n_landmarks)
        sparse_members = all(map(candidates.is_sparse, candidates.resolve_all(self.candidates)))
        # Whether such a graph is worth its time shows only in the features.
        undecided = self.n_landmarks is None and sparse_members and may_keep_graph(views, 0, budget)
        count = usual_landmarks(n, fewest) if undecided else landmarks()
        # In random order, so that any leading part is a fair sample and ties favour no end of the table.
        rows = order = shuffled_by_values(views, self._seed)
        if count is not None:
            size = sample_size(count, 8 * _COPIES * views.row_entries, budget)
            sampler = Sampler(views, size, self._known, self._seed, order)
            rows = sampler.typical()
        prepared = features.prepare(planned, views, rows, self.view_weights, self._seed, per_sample["batch"])
        self._keep_preparation(prepared)
        advance()
        if count is None:
            return Nodes.of_samples(prepared.points, rows), prepared, None
        width = sum(block.shape[1] for block in prepared.points.blocks)
        if undecided and may_keep_graph(views, width, budget) and fills_many_dimensions(prepared.points):
            points = features.to_points(prepared.features, prepared.views.take(order))
            return Nodes.of_samples(points, order), prepared, None
        count = landmarks() or count if undecided else count
        return Nodes.of_landmarks(prepared, sampler, rows, count, fewest), prepared, count

    def _read_training(self, X: Any) -> tuple[Views, list[ViewPlan]]:
        tables, _ = self._split(X)
        asked = plans(list(tables), self.preparation, self.kernels, self.memory_budget)
        views, planned = features.read_planned(tables, asked)
        self._remember_layout(X, views)
        self._categories = [plan.categories for plan in planned]
        return features.encoded(self._categories, views, tables), planned

    def _keep_preparation(self, prepared: features.Prepared) -> None:
        decisions = dict(zip(self.view_names_, prepared.decisions, strict=True))
        self._features, self._donors = prepared.features, DONORS
        self.view_weights_ = self.kernel_weights_ = prepared.weights
        self.preparation_ = {name: each.settings for name, each in decisions.items()}
        self.preparation_notes_ = {name: each.note for name, each in decisions.items()}
        self.kernel_names_ = [f"{name}:{each.kind}" for name, each in decisions.items()]

    def _keep_nodes(self, nodes: Nodes, views: Views) -> None:
        """Also where each sample stands among the nodes, which holds for any number of clusters."""
        self._nodes, self._reference = nodes.points, nodes.reference
        self._reference_mass, self._axes, self._smooth = nodes.reference_mass, nodes.axes, nodes.smooth
        self._sample, self._districts, self._voters = nodes.sample, nodes.districts, nodes.voters
        self._on_landmarks = nodes.sample is not None
        self._node_known = None if self._known is None else nodes.known_labels(self._known)
        if self._on_landmarks:
            self.landmarks_: np.ndarray | None = np.sort(
                nodes.rows[np.unique(nodes.homes, return_index=True)[1]]
            )
            self._homes, self._shares = self._map_views(views, self._places).values()
        else:
            self.landmarks_, self._homes = None, nodes.homes[np.argsort(nodes.rows), None]
            self._shares = np.ones(self._homes.shape, dtype=np.float32)

    def _ensemble(self) -> Ensemble:
        rows = self._nodes.matrix()
        sample, mass = self._sample, self._reference_mass
        graphs = SampleGraphs(rows, mass) if sample is None else LandmarkGraphs(rows, sample)
        return Ensemble(graphs, self._seed, self.n_jobs)

    def _possible(self, allowed: Sequence[int]) -> Sequence[int]:
        """Those of the counts that the known labels and the distinct samples leave room for."""
        used = [name for name, weight in zip(self.view_names_, self.view_weights_, strict=True) if weight]
        free = counts.is_auto(self.n_clusters) and len(allowed) > 1
        nodes = "landmark" if self._on_landmarks else "distinct sample"
        return counts.feasible_counts(
            allowed, free, self._known, len(self._nodes), nodes, used, len(self._homes)
        )

    def _cluster(self, ensemble: Ensemble, n_clusters: int) -> Clustering:
        n_samples = len(self._homes) if self._on_landmarks else len(self._nodes)
        members = candidates.resolve_all(self.candidates) or candidates.default(
            ensemble, n_samples, n_clusters
        )
        return ensemble.cluster(members, n_clusters, self._node_known)

    def _numbers(self, found: Clustering) -> np.ndarray:
        """Each cluster's number: they count up as the samples meet them, unless known labels name them."""
        every = np.arange(found.n_clusters)
        return (
            np.argsort(pd.unique(np.append(found.labels[self._homes[:, 0]], every)))
            if self._known is None
            else every
        )

    def _counted(self, homes: np.ndarray, shares: np.ndarray, node_labels: np.ndarray) -> np.ndarray:
        return sparing_small(homes, shares, node_labels) if self._smooth else shares

    def _training_labels(self, node_labels: np.ndarray) -> np.ndarray:
        shares = self._counted(self._homes, self._shares, node_labels)
        votes = Nearest(self._homes, shares, len(self._nodes)).matrix(shares)
        return with_known(voted(votes, node_labels[None])[0].astype(int), self._known)

    def _adopt(self, found: Clustering) -> None:
        numbers = self._numbers(found)
        self.n_clusters_, self._node_labels = found.n_clusters, numbers[found.labels]
        self._memberships, self._embedding = found.memberships[:, np.argsort(numbers)], found.embedding
        self._resampled, self.labels_ = found.resampled, self._training_labels(self._node_labels)
        self.confidence_ = np.empty(len(self.labels_))
        for block in row_blocks(*self._homes.shape):
            own = self._memberships[self._homes[block], self.labels_[block, None]]
            shares = self._counted(self._homes[block], self._shares[block], self._node_labels)
            self.confidence_[block] = (own * shares).sum(axis=1).clip(max=1)
        if not found.converged:
            warn("the eigensolver did not converge, so the clusters are approximate", ConvergenceWarning)
        self.objective_, self.candidates_ = float(found.cuts[0]), candidates.scoreboard(found)
        members = [candidates.plain_candidate(member) for member in found.members]
        self.recipe_ = {**self.recipe_, "n_clusters": self.n_clusters_, "candidates": members}

    def _recipe(self, planned: list[ViewPlan], n_landmarks: int | None) -> dict[str, Any]:
        """All but the number of clusters and the members, which go with a level."""
        kernels = {plan.name: [candidates.plain(k) for k in plan.kernels] for plan in planned if plan.kernels}
        recipe = {
            "preparation": {name: dict(options) for name, options in self.preparation_.items()},
            "kernels": "precomputed" if self._is_precomputed() else kernels or None,
            "view_weights": dict(zip(self.view_names_, self.view_weights_.tolist(), strict=True)),
            "views": self.views,
            "memory_budget": self.memory_budget or math.inf,
            "n_landmarks": n_landmarks,
            "random_state": self._seed,
        }
        return {name: value for name, value in recipe.items() if value is not None}

    def at(self, n_clusters: int) -> "AutoCluster":
        """A fitted model with this many clusters, of the same prepared samples. This one is not changed.

        Any number will do, not only those in `levels_`. Its `markers_` come from an excerpt of the data.
        """
        check_is_fitted(self, "view_weights_")
        if not hasattr(self, "levels_"):
            raise ValueError("this model was saved by kernelclust 0.1, which kept no levels; fit it again")
        count = self._possible([check_count("n_clusters", n_clusters)])[0]
        other = copy.copy(self).set_params(n_clusters=count)
        if count != self.n_clusters_:
            with single_threaded():
                other._adopt(self._cluster(self._ensemble(), count))
            other.markers_ = markers_of_excerpt(self._excerpt, other._node_labels[self._excerpt_nodes])
        return other

    @property
    def _n_features_out(self) -> int:
        return self._embedding.shape[1]

    def _row_entries(self) -> int:
        dense_widths = (block.shape[1] for block in self._nodes.blocks if isinstance(block, np.ndarray))
        # Several times the need, so that a block stays in cache through its many passes.
        return 4 * (sum(dense_widths) + 48)

    def _prepare(self, views: Views) -> Placed:
        points = fill(features.to_points(self._features, views), self._reference, self._donors)
        points = projected(points, self._axes)
        if not self._on_landmarks:
            neighbors = NeighborSearch(self._nodes.blocks).nearest(points.blocks, self._voters + 1)
        elif self._districts is None:
            neighbors = nearest_landmarks(points, self._nodes, self._voters + 1)
        else:
            neighbors = self._districts.nearest(points, self._nodes, self._voters + 1)
        return Placed(views, neighbors, getattr(self, "_examples", None), self._smooth)

    def _places(self, placed: Placed) -> dict[str, np.ndarray]:
        """The votes in few bytes, without the farthest node, which only marks where they fall to zero."""
        return {
            "_homes": placed.neighbors.indices[:, : self._voters].astype(
                np.min_scalar_type(len(self._nodes))
            ),
            "_shares": placed.shares[:, : self._voters].astype(np.float32),
        }

    def _per_sample(self, prepared: Placed) -> dict[str, np.ndarray]:
        labels, own_share = self._outcome(prepared)
        return self._places(prepared) | {"labels_": labels, "confidence_": own_share}

    def _votes(self, placed: Placed) -> sparse.csr_array:
        return placed.neighbors.matrix(
            self._counted(placed.neighbors.indices, placed.shares, self._node_labels)
        )

    def _assign(self, placed: Placed) -> np.ndarray:
        return voted(self._votes(placed), self._node_labels[None])[0].astype(int)

    def _outcome(self, placed: Placed) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's cluster, and its share in that cluster."""
        votes = self._votes(placed)
        labels = voted(votes, self._node_labels[None])[0].astype(int)
        shares = np.take_along_axis(votes @ self._memberships, labels[:, None], axis=1)
        return labels, shares[:, 0].clip(max=1)

    def _confide(self, placed: Placed) -> np.ndarray:
        return self._outcome(placed)[1] * placed.views.trust / np.maximum(placed.strangeness, 1)

    def _is_novel(self, placed: Placed) -> np.ndarray:
        return placed.strangeness > 1

    def _embed(self, placed: Placed) -> np.ndarray:
        return placed.neighbors.matrix(placed.shares) @ self._embedding

    def predict(self, X: Any, *, diagonals: Any = None, batch: Any = None) -> np.ndarray:
        """The cluster of each new sample, by a vote of its nearest training samples or landmarks.

        Views may be left out, and samples, columns or cells may be missing. `diagonals` is never needed.
        `batch` is as in `fit`, or one name for all; a batch that the fit never saw is aligned to it.
        """
        return self._map_new(X, diagonals, batch, self._assign)

    def confidence(self, X: Any, *, batch: Any = None) -> np.ndarray:
        """As `confidence_`, for new samples; less for those that are unlike the training samples."""
        return self._map_new(X, None, batch, self._confide)

    @available_if(_can_tell_novelty)
    def is_novel(self, X: Any, *, batch: Any = None) -> np.ndarray:
        """True for a sample that is unlike all those seen in training, whose label means little."""
        return self._map_new(X, None, batch, self._is_novel)

    def transform(self, X: Any, *, batch: Any = None) -> np.ndarray:
        """Each sample's place in the ensemble's embedding: its graphs' eigenvectors side by side."""
        return self._transform_new(X, None, batch, self._embed)

    def cluster_stability(self, n_resamples: int = 10) -> np.ndarray:
        """Each cluster's mean Jaccard index with its best match, when 80 % of the samples are reclustered.

        The match may be at any resolution. The preparation and the weights are held fixed, and known labels
        are not used.
        """
        check_is_fitted(self, "view_weights_")
        labels = self._node_labels
        with single_threaded():
            if self._on_landmarks and self._sample is None:  # format 1 kept only the reference samples
                points = fill(self._reference, self._reference, self._donors)
                labels = labels[nearest_landmarks(points, self._nodes, 1).indices[:, 0]]
                ensemble = Ensemble(
                    SampleGraphs(points.matrix(), self._reference_mass), self._seed, self.n_jobs
                )
            else:
                ensemble = self._ensemble()
            return ensemble.cluster_stability(
                labels, self.n_clusters_, check_count("n_resamples", n_resamples)
            )

    def _learned_kernel(self, views: Views) -> np.ndarray:
        """The likeness of these samples in the embedding, for drawing."""
        places = self._map_views(views, self._embed)
        return (places @ places.T).clip(min=0)
