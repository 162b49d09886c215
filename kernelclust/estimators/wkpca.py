"""Spectral clustering as weighted kernel PCA."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from kernelclust import registry
from kernelclust._messages import warn
from kernelclust._numeric.arrays import stack
from kernelclust._numeric.eigen import EIGEN_SOLVERS
from kernelclust.data.resources import budget_bytes, require_memory
from kernelclust.data.sampling import Sampling
from kernelclust.data.table import Views
from kernelclust.estimators._base.kernels import KernelClusterer
from kernelclust.estimators._base.preparing import agreed_weights
from kernelclust.estimators._base.views import draw_seeds, per_view
from kernelclust.estimators.parameters import check_choice, check_count, check_number, with_parameters
from kernelclust.features.basis import BasisPlan
from kernelclust.features.pipeline import given_weights
from kernelclust.methods import counts
from kernelclust.methods.ensemble.levels import Survey
from kernelclust.methods.spectral import sparse_graphs
from kernelclust.methods.spectral.method import SpectralMethod, subset_size
from kernelclust.methods.spectral.novelty import Familiarity
from kernelclust.methods.spectral.selection import CRITERIA
from kernelclust.methods.spectral.spectrum import EXTENSIONS
from kernelclust.methods.spectral.tuning import Choice, Selector
from kernelclust.protocols import KernelBlocks, Matrix, describe


@with_parameters
class WeightedKernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelClusterer):
    """Spectral clustering that predicts: new samples are placed by their kernel PCA scores.

    Parameters
    ----------
    n_clusters : int, range, list or "auto"
        A number is taken as it is. Otherwise it is chosen as in `AutoCluster`, among any that are listed.
    max_clusters : int or None
        The most clusters that "auto" considers.
    kernels : part, list of parts, or dict from view name to either
        By default `neighbors`. Parameters left unset, such as `sigma`, are chosen by `criterion`.
    weighting, combiner : part
    view_weights : "auto", list, or dict from view name to number
        "auto" learns them from how the views agree, as does the default if there is a `preparation`.
        With either parameter, one graph is built on the weighted views side by side; but if `kernels` or
        `combiner` is set too, these are the views' shares of the combined kernel.
    weights : dict from view name to a number, optional
        In place of `view_weights`, the views' shares of the combined kernel; 1 for a view that is left out.
    criterion : "modularity", "variance", "line_fit", "eigengap", or None for no selection
    extension : "relaxed", "scores" or "nystrom"
        How samples are embedded: by the weighting's relaxed solution, the raw scores, or the baseline.
    center : bool
        Centre the kernel, which makes `identity` kernel PCA. The graph weightings need no centring.
    n_components : int, optional
        The width of the embedding; by default the number of clusters.
    eigen_solver : "auto", "dense", "lanczos" or "lobpcg"
    n_init : int
        Random starts of k-means in the embedding, beside the one by pivoted QR.
    preparation : None, or as in `AutoCluster`
        "auto" prepares each view as its values call for, and takes gaps, absent views and categories.
        `preparation_` and `preparation_notes_` then say what was done.
    views, scaling, normalize_kernels, guard_discrete, memory_budget, n_landmarks, random_state, n_jobs
        See the manual's pages on input and on large data.

    Attributes
    ----------
    labels_, sample_ids_, view_names_, view_weights_, kernel_names_, kernel_weights_
    n_clusters_, levels_ : the number of clusters and, if it was chosen, the evidence for up to five.
    embedding_, membership_ : `transform` and `membership` of the training samples.
    eigenvalues_ : one for each column of the embedding; `objective_` is their sum.
    kernel_selection_ : the criterion for each candidate kernel, by name.
    selection_ : a dict of the score of each number of clusters; empty if that was given.
    """

    _masks_absent = True
    _needs_definite = False
    _works_sparse = True
    _default_landmarks = 1000
    _per_sample_names = ("labels_", "embedding_", "membership_")

    n_clusters: int | Sequence[int] | str = 2
    kernels: Any = None
    weighting: Any = "njw"
    combiner: Any = "linear"
    view_weights: Any = None
    weights: Mapping[str, float] | None = None
    criterion: str | None = "modularity"
    extension: str = "relaxed"
    center: bool = False
    n_components: int | None = None
    max_clusters: int | None = None
    eigen_solver: str = "auto"
    n_init: int = 5
    views: Any = None
    preparation: Any = None
    scaling: Any = "auto"
    normalize_kernels: bool = True
    guard_discrete: bool = True
    memory_budget: Any = "2GB"
    n_landmarks: int | None = None
    random_state: Any = None
    n_jobs: int | None = None

    def fit(
        self, X: Any, y: Any = None, *, known_labels: Any = None, batch: Any = None
    ) -> "WeightedKernelPCA":
        """Cluster X. `y` is ignored; `known_labels` has 0…K−1 where the class is known, and −1 elsewhere.

        `batch` names each sample's batch, in one column or several; their effects are removed.
        """
        return self._fit(X, known_labels=known_labels, batch=batch)

    def fit_transform(self, X: Any, y: Any = None, **arguments: Any) -> np.ndarray:
        return self.fit(X, y, **arguments).transform(X, batch=arguments.get("batch"))

    def transform(self, X: Any, *, diagonals: Any = None, batch: Any = None) -> np.ndarray:
        """The spectral embedding of new samples, the leading eigenvector first."""
        return self._transform_new(X, diagonals, batch, self._embed)

    def decision_function(self, X: Any, *, diagonals: Any = None, batch: Any = None) -> np.ndarray:
        """For two clusters, the score less the fitted threshold; else a column per cluster, largest best."""
        return self._map_new(X, diagonals, batch, self._decide)

    def membership(self, X: Any, *, diagonals: Any = None, batch: Any = None) -> np.ndarray:
        """From 0, midway between two clusters, to 1, at a cluster's prototype."""
        return self._map_new(X, diagonals, batch, self._membership)

    def is_novel(self, X: Any, *, diagonals: Any = None, batch: Any = None) -> np.ndarray:
        """True for a sample that is far from everything seen in training, whose label means little."""
        return self._map_new(X, diagonals, batch, self._is_novel)

    def _default_kernels(self, n_views: int) -> list[Any]:
        return ["neighbors"]

    def _working_matrices(self) -> float:
        return 1

    def _affords_graph(self, views: Views, kernels: Mapping[str, list[Any]], probe: BasisPlan) -> bool:
        def widest(some: Views) -> KernelBlocks:
            selector = Selector(self._method(np.ones(1)), self._plan(some, kernels), self.criterion, None)
            return selector.fitted(selector.candidates[-1]).blocks

        if all(view.form == "kernel" and sparse.issparse(view.data.values) for view in views):
            return True  # it is there already
        return self.eigen_solver != "dense" and sparse_graphs.is_affordable(
            views, probe.views.row_entries, probe.n_kernels, widest, self.memory_budget
        )

    def _allowed_counts(self) -> Sequence[int]:
        return counts.allowed_counts(self.n_clusters, self.max_clusters)

    def _keep_count(self, found: Survey | None) -> None:
        super()._keep_count(found)
        self.selection_ = {} if found is None else counts.selection_scores(found)

    def _check_parameters(self) -> None:
        self._combiner = registry.resolve("combiner", self.combiner)
        self._weighting = registry.resolve("weighting", self.weighting)
        check_choice("eigen_solver", self.eigen_solver, EIGEN_SOLVERS)
        check_choice("extension", self.extension, EXTENSIONS)
        if self.extension != "relaxed" and not hasattr(self._weighting, "extension_factors"):
            raise ValueError(
                f"{describe(self._weighting)} has no extension {self.extension!r}; use 'relaxed'"
            )
        if self.criterion is not None:
            check_choice("criterion", self.criterion, CRITERIA)
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        check_count("n_init", self.n_init, 0)
        self._seed = draw_seeds(self.random_state, 1)[0]

    def _joins_views(self) -> bool:
        # A sum of graphs links two groups that any one view confuses; a joint graph, only if all views do.
        asked = self.preparation is not None or self.view_weights is not None
        return asked and self.kernels is None and self.combiner == "linear"

    def _asked_weights(self) -> np.ndarray | None:
        if self.view_weights is not None and self.weights is not None:
            raise ValueError("view_weights and weights both set the views' shares; give only one of them")
        if isinstance(self.view_weights, str):
            check_choice("view_weights", self.view_weights, ("auto",))
            return None
        if self.view_weights is not None:
            return given_weights(self.view_weights, self.view_names_)
        if self.weights is None and self.preparation is not None:
            return None
        if not (self.weights is None or isinstance(self.weights, Mapping)):
            raise ValueError(f"weights must be a dict from view name to a number, not {self.weights!r}")
        given = per_view("weights", self.weights or {}, self.view_names_, 1.0)
        return np.array([check_number(f"the weight of view {name!r}", given[name]) for name in given])

    def _shares(self, views: Views, kernels: Mapping[str, list[Any]]) -> np.ndarray:
        if self._joined:
            return np.ones(1)
        if (asked := self._asked_weights()) is not None:
            return asked
        if self._is_prepared:  # they were learned with the preparation
            return self.view_weights_
        if len(kernels) == 1:
            return np.ones(1)
        return agreed_weights(views, kernels, self._scalings(views.names), self._seed)

    def _method(self, shares: np.ndarray) -> SpectralMethod:
        settings = self.center, self.extension, self.eigen_solver, self.n_components, self.n_init, self._seed
        return SpectralMethod(self._combiner, shares, self._weighting, *settings)

    def _cluster_views(
        self,
        views: Views,
        kernels: Mapping[str, list[Any]],
        sampling: Sampling | None,
        shares: np.ndarray,
        **per_sample: Any,
    ) -> None:
        method, known = self._method(shares), per_sample["known_labels"]
        plan = self._plan(views if sampling is None else views.take(sampling.landmarks), kernels)
        if self.eigen_solver == "dense":  # even of a sparse kernel
            require_memory(plan.views.n_samples, 2)
        selector = Selector(method, plan, self.criterion, self.n_jobs)
        choice = None if sampling is None else selector.fitted(selector.candidates[0])
        if choice is None or not sparse.issparse(self._combined(choice.blocks, np.ones(len(choice.blocks)))):
            del choice
            choice = selector.choose_kernels(self.n_clusters_)
        self._keep_basis(choice.basis)
        self._set_weights(method.theta(choice.basis, self._usable(choice.blocks)))
        kernel, self.kernel_selection_ = self._adopt(method, choice), choice.scores
        if sampling is None:
            solved = choice.solved_at(self.kernel_weights_)
            self.__dict__.update(self._describe(self._fit_embedding(method, kernel, known, solved=solved)))
            return
        rows = sampling.subset(subset_size(kernel, self.n_clusters_, budget_bytes(self.memory_budget)))
        subset, known = views.take(rows), known if known is None else known[rows]
        if sparse.issparse(kernel):
            self._fit_own_graph(method, selector, subset, kernels, known)
        else:
            kernel, factor = self._through_landmarks(method, kernel, subset)
            self._fit_embedding(method, kernel, known, solved=None, factor=factor)

    def _adopt(self, method: SpectralMethod, choice: Choice) -> Matrix:
        """Make these the model's kernels, at the weights that it has, and return their combination."""
        self._keep_basis(choice.basis)
        kernel = method.graph(choice.basis, choice.blocks, self.kernel_weights_)
        self._familiarity = Familiarity.fit(choice.blocks, kernel, self.kernel_weights_)
        return kernel

    def _through_landmarks(
        self, method: SpectralMethod, among: Matrix, subset: Views
    ) -> tuple[Matrix, Matrix]:
        """The subset's kernel against the landmarks, and the factor that leads from those back to it."""
        kernel = stack(list(self._stream_views(subset, self._combined)))
        return kernel, method.landmark_factor(self._basis, among, kernel)

    def _fit_own_graph(
        self,
        method: SpectralMethod,
        landmarks: Selector,
        subset: Views,
        kernels: Mapping[str, list[Any]],
        known: Any,
    ) -> None:
        """Solve on the subset's own graph, which keeps gaps that two steps through landmarks would bridge."""
        selector = Selector(method, self._plan(subset, kernels), self.criterion, self.n_jobs)
        choice, theta = selector.choose_kernels(self.n_clusters_), self.kernel_weights_
        graph, self.kernel_selection_ = method.graph(choice.basis, choice.blocks, theta), choice.scores
        solved, partition, embedding = method.fit(graph, self.n_clusters_, known, choice.solved_at(theta))
        labels, best, agreement = partition.labels(embedding), landmarks.candidates[0], -np.inf

        def through(candidate: Any) -> tuple[Matrix, Matrix]:
            return self._through_landmarks(method, self._adopt(method, landmarks.fitted(candidate)), subset)

        # The landmarks only interpolate that solution. A narrow kernel keeps thin gaps and a wide one evens
        # out noise, so it is widened for as long as more of the solution comes through.
        for candidate in landmarks.candidates if len(landmarks.candidates) > 1 else ():
            kernel, factor = through(candidate)
            _, partition, embedding = method.fit(kernel, self.n_clusters_, known, solved, factor, graph)
            if (score := adjusted_rand_score(labels, partition.labels(embedding))) <= agreement:
                break
            best, agreement = candidate, score
        kernel, factor = through(best)
        self._fit_embedding(method, kernel, known, solved=solved, factor=factor, graph=graph)

    def _fit_embedding(
        self, method: SpectralMethod, kernel: Matrix, known: Any, **solving: Any
    ) -> np.ndarray:
        wanted = self.n_clusters_
        self._spectrum, self._partition, embedding = method.fit(kernel, wanted, known, **solving)
        self._n_features_out = min(method.width(wanted), kernel.shape[0])
        self.eigenvalues_ = self._spectrum.values[: self._n_features_out]
        self.objective_, self.n_clusters_ = float(self.eigenvalues_.sum()), len(self._partition.prototypes)
        self._report(embedding, wanted)
        return embedding

    def _report(self, embedding: np.ndarray, wanted: int) -> None:
        widen = "widen the kernel (more n_neighbors, or a larger sigma)"
        sizes = np.bincount(self._partition.labels(embedding))
        if not self._spectrum.converged:
            warn(
                f"the eigensolver did not converge; {widen}, or use eigen_solver='dense'", ConvergenceWarning
            )
        if self._spectrum.n_pieces > wanted > 1:
            warn(
                f"the graph falls into {self._spectrum.n_pieces} pieces, more than the {wanted} clusters, "
                f"so pieces were grouped arbitrarily; raise n_clusters, or {widen}"
            )
        elif self.n_clusters_ < wanted:
            warn(f"the embedding separates only {self.n_clusters_} of {wanted} clusters; try another kernel")
        elif sizes.min() == 1 and len(embedding) >= 10 * wanted:
            warn(f"an isolated sample or outlier has taken a cluster for itself; remove it, or {widen}")

    def _scores(self, blocks: KernelBlocks) -> np.ndarray:
        return self._spectrum.embed(self._combined(blocks))

    def _describe(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "labels_": self._partition.labels(scores),
            "embedding_": scores[:, : self._n_features_out],
            "membership_": self._partition.membership(scores),
        }

    def _per_sample(self, prepared: KernelBlocks) -> dict[str, np.ndarray]:
        return self._describe(self._scores(prepared))

    def _embed(self, blocks: KernelBlocks) -> np.ndarray:
        return self._scores(blocks)[:, : self._n_features_out]

    def _assign(self, blocks: KernelBlocks) -> np.ndarray:
        return self._partition.labels(self._scores(blocks))

    def _decide(self, blocks: KernelBlocks) -> np.ndarray:
        return self._partition.decision(self._scores(blocks))

    def _membership(self, blocks: KernelBlocks) -> np.ndarray:
        return self._partition.membership(self._scores(blocks))

    def _is_novel(self, blocks: KernelBlocks) -> np.ndarray:
        return self._familiarity.is_novel(blocks, self._combined(blocks), self.kernel_weights_)
