"""Spectral clustering as weighted kernel PCA."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from kernelclust import registry
from kernelclust._messages import warn
from kernelclust._numeric.eigen import EIGEN_SOLVERS
from kernelclust._numeric.threads import single_threaded
from kernelclust.engine.low_rank import nystrom_map
from kernelclust.engine.spectral.novelty import Familiarity
from kernelclust.engine.spectral.prototypes import Partition, fit_partition
from kernelclust.engine.spectral.selection import CRITERIA
from kernelclust.engine.spectral.spectrum import EXTENSIONS, Spectrum, anchor_factor, fit_spectrum
from kernelclust.engine.spectral.supervision import eigenvectors_needed, fit_supervised_partition
from kernelclust.estimators._base.kernels import KernelClusterer
from kernelclust.estimators._base.parameters import check_choice, check_count, check_number
from kernelclust.estimators._base.views import draw_seeds, per_view
from kernelclust.estimators.landmarks import Sampling
from kernelclust.estimators.memory import budget_bytes
from kernelclust.estimators.wkpca_selection import Selector
from kernelclust.protocols import KernelBlocks, Matrix, describe
from kernelclust.views.basis import Basis, BasisPlan
from kernelclust.views.table import Views

_SAMPLES_PER_LANDMARK = 15
_SUBSET_BYTES = 2e8


class WeightedKernelPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelClusterer):
    """Spectral clustering that predicts: new samples are placed by their kernel PCA scores.

    Parameters
    ----------
    n_clusters : int or "auto"
        "auto" tries up to `max_clusters`, and gives one cluster, with a warning, if it sees no structure.
    kernels : part, list of parts, or dict from view name to either
        By default `neighbors`. Parameters left unset, such as `sigma`, are chosen by `criterion`.
    weighting, combiner : part
    weights : dict from view name to a number, optional
        The views' shares of the combined kernel; equal by default.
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
    views, scaling, normalize_kernels, guard_discrete, memory_budget, n_landmarks, random_state, n_jobs
        Shared by all estimators; see the manual's page on input.

    Attributes
    ----------
    labels_, sample_ids_, view_names_, view_weights_, kernel_names_, kernel_weights_, n_clusters_
    embedding_, membership_ : `transform` and `membership` of the training samples.
    eigenvalues_ : one for each column of the embedding; `objective_` is their sum.
    kernel_selection_ : the criterion for each candidate kernel, by name.
    selection_ : the score of each number of clusters, with n_clusters="auto".
    """

    _allows_absent = True
    _needs_definite = False
    _default_landmarks = 1000
    _per_sample_names = ("labels_", "embedding_", "membership_")
    n_clusters_: int

    def __init__(
        self,
        n_clusters: int | str = 2,
        *,
        kernels: Any = None,
        weighting: Any = "njw",
        combiner: Any = "linear",
        weights: Mapping[str, float] | None = None,
        criterion: str | None = "modularity",
        extension: str = "relaxed",
        center: bool = False,
        n_components: int | None = None,
        max_clusters: int = 20,
        eigen_solver: str = "auto",
        n_init: int = 5,
        views: Any = None,
        scaling: Any = "auto",
        normalize_kernels: bool = True,
        guard_discrete: bool = True,
        memory_budget: Any = "2GB",
        n_landmarks: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.kernels = kernels
        self.weighting = weighting
        self.combiner = combiner
        self.weights = weights
        self.criterion = criterion
        self.extension = extension
        self.center = center
        self.n_components = n_components
        self.max_clusters = max_clusters
        self.eigen_solver = eigen_solver
        self.n_init = n_init
        self.views = views
        self.scaling = scaling
        self.normalize_kernels = normalize_kernels
        self.guard_discrete = guard_discrete
        self.memory_budget = memory_budget
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, *, known_labels: Any = None) -> "WeightedKernelPCA":
        """Cluster X. `y` is ignored; `known_labels` has 0…K−1 where the class is known, and −1 elsewhere."""
        return self._fit(X, known_labels=known_labels)

    def transform(self, X: Any, *, diagonals: Any = None) -> np.ndarray:
        """The spectral embedding of new samples, the leading eigenvector first."""
        return self._map_new(X, diagonals, self._embed)

    def decision_function(self, X: Any, *, diagonals: Any = None) -> np.ndarray:
        """For two clusters, the score less the fitted threshold; else a column per cluster, largest best."""
        return self._map_new(X, diagonals, self._decide)

    def membership(self, X: Any, *, diagonals: Any = None) -> np.ndarray:
        """From 0, midway between two clusters, to 1, at a cluster's prototype."""
        return self._map_new(X, diagonals, self._membership)

    def is_novel(self, X: Any, *, diagonals: Any = None) -> np.ndarray:
        """True for a sample that is far from everything seen in training, whose label means little."""
        return self._map_new(X, diagonals, self._is_novel)

    def _default_kernels(self, n_views: int) -> list[Any]:
        return ["neighbors"]

    def _working_matrices(self) -> float:
        return 1

    def _sample(self, views: Views, kernels: Mapping[str, list[Any]], labels: Any) -> Sampling | None:
        # Given sparse graphs need no square matrix, and most of their rows would touch no landmark.
        if self.n_landmarks is None and all(
            v.form == "kernel" and sparse.issparse(v.data.values) for v in views
        ):
            probe = KernelBlocks.square([sparse.eye_array(2, format="csr")])
            if sparse.issparse(self._combiner.combine(probe, np.ones(1))):
                self.landmarks_ = None
                return None
        return super()._sample(views, kernels, labels)

    def _least_clusters(self) -> int:
        return 1 if self.n_clusters == "auto" else super()._least_clusters()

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
        check_count("max_clusters", self.max_clusters, 2)
        check_count("n_init", self.n_init, 0)
        self._seed = draw_seeds(self.random_state, 1)[0]

    def _theta(self, basis: Basis, usable: np.ndarray) -> np.ndarray:
        if not (self.weights is None or isinstance(self.weights, Mapping)):
            raise ValueError(f"weights must be a dict from view name to a number, not {self.weights!r}")
        given = per_view("weights", self.weights or {}, self.view_names_, 1.0)
        shares = np.array([check_number(f"the weight of view {name!r}", given[name]) for name in given])
        owners = basis.view_of_kernel
        theta = usable * shares[owners] / np.maximum(np.bincount(owners, usable), 1)[owners]
        if not theta.any():
            raise ValueError("weights leaves no view that varies with a weight above zero")
        return theta / theta.sum()

    def _graph(self, basis: Basis, blocks: KernelBlocks, theta: np.ndarray) -> Matrix:
        """The combined training kernel, once it is known to suit the weighting."""
        combined = self._combined(blocks, theta)
        if self._weighting.needs_degrees and combined.min() < 0:
            degrees = combined.sum(axis=1)
            if degrees.min() <= 1e-9 * abs(combined.diagonal()).mean():
                names = [
                    k.name
                    for k, matrix in zip(basis.kernels, blocks.matrices, strict=True)
                    if matrix.min() < 0
                ]
                raise ValueError(
                    f"kernel {', '.join(map(repr, names))} gives negative degrees (or ones that cancel), "
                    f"which {describe(self._weighting)} cannot take; use a positive kernel such as 'rbf', or "
                    "weighting='identity'"
                )
        return combined

    def _width(self, n_clusters: int) -> int:
        centred = self.center and not self._weighting.needs_degrees
        return self.n_components or max(1, n_clusters - centred)

    def _solve(self, kernel: Matrix, count: int, landmark_factor: Matrix | None = None) -> Spectrum:
        return fit_spectrum(
            kernel,
            self._weighting,
            count,
            center=self.center,
            extension=self.extension,
            solver=self.eigen_solver,
            landmark_factor=landmark_factor,
        )

    def _group(self, embedding: np.ndarray, n_clusters: int, n_init: int) -> Partition:
        # A graph's first eigenvector only reflects the degrees, so its second carries the split.
        column = None if (self.n_components or 0) > 2 else int(self._weighting.needs_degrees)
        return fit_partition(embedding, n_clusters, self._weighting.unit_rows, column, n_init, self._seed)

    def _fit_basis(self, views: Views, kernels: Mapping[str, list[Any]]) -> KernelBlocks:
        selector = Selector(self, BasisPlan.make(views, kernels, self._scalings()))
        self.selection_, self.n_clusters_ = (
            selector.choose_count() if self.n_clusters == "auto" else ({}, self.n_clusters)
        )
        if self.landmarks_ is not None:
            # A sparse kernel on landmarks only interpolates the subset's solution; narrow blurs it least.
            blocks = super()._fit_basis(views, selector.candidates[0])
            if sparse.issparse(self._combined(blocks, np.ones(len(blocks)))):
                return blocks
        self.kernel_selection_, chosen = selector.choose_kernels(self.n_clusters_)
        return super()._fit_basis(views, chosen)

    def _cluster(self, blocks: KernelBlocks, usable: np.ndarray, **per_sample: Any) -> None:
        kernel, known = self._training_kernel(blocks, usable), per_sample["known_labels"]
        self.__dict__.update(self._describe(self._fit_embedding(kernel, known)))

    def _cluster_large(
        self, views: Views, sampling: Sampling, blocks: KernelBlocks, usable: np.ndarray, **per_sample: Any
    ) -> None:
        """Solve on a larger subset, and reach every other sample through the landmarks."""
        among, known = self._training_kernel(blocks, usable), per_sample["known_labels"]
        m, graph = among.shape[0], None
        stored = among.nnz / m if sparse.issparse(among) else m
        row_bytes = 8 * (3 * stored + 4 * eigenvectors_needed(self.n_clusters_))
        room = min(budget_bytes(self.memory_budget) / 2, _SUBSET_BYTES) / row_bytes
        rows = sampling.subset(int(min(_SAMPLES_PER_LANDMARK * m, room)))
        subset = views.take(rows)
        pieces = list(self._stream_views(subset, self._combined))
        kernel = sparse.vstack(pieces, format="csr") if sparse.issparse(among) else np.vstack(pieces)
        del pieces
        if sparse.issparse(among):
            # The subset's own graph fits in memory, and keeps gaps that two steps would bridge.
            selector = Selector(
                self, BasisPlan.make(subset, self._kernel_parts(views.names), self._scalings())
            )
            self.kernel_selection_, chosen = selector.choose_kernels(self.n_clusters_)
            graph = selector.combined(chosen, self.kernel_weights_)
        if not self._weighting.needs_degrees and all(each.definite for each in self._basis.kernels):
            whitening = nystrom_map(among)
            factor = whitening @ (kernel @ whitening).T
        else:
            factor = anchor_factor(kernel)
        self._fit_embedding(kernel, None if known is None else known[rows], factor, graph)

    def _training_kernel(self, blocks: KernelBlocks, usable: np.ndarray) -> Matrix:
        self._set_weights(self._theta(self._basis, usable))
        kernel = self._graph(self._basis, blocks, self.kernel_weights_)
        self._familiarity = Familiarity.fit(blocks, kernel, self.kernel_weights_)
        return kernel

    def _fit_embedding(
        self,
        kernel: Matrix,
        known: np.ndarray | None,
        factor: Matrix | None = None,
        graph: Matrix | None = None,
    ) -> np.ndarray:
        """With `factor`, the kernel is against the landmarks; `graph`, if given, is solved in its place."""
        if known is not None:
            self.n_clusters_ = max(self.n_clusters_, int(known.max()) + 1)
        elif self.n_clusters == "auto" and self.n_clusters_ == 1:
            warn("the data show no cluster structure, so all samples are in one cluster")
        wanted = self.n_clusters_
        width = min(self._width(wanted), kernel.shape[0])
        count = width if known is None else max(width, min(eigenvectors_needed(wanted), kernel.shape[1] // 2))
        solved = self._solve(kernel, count, factor) if graph is None else self._solve(graph, count)
        self._spectrum = attrs.evolve(solved, landmark_factor=factor)
        with single_threaded():
            embedding = self._spectrum.embed(kernel)
        if known is None:
            self._partition = self._group(embedding, wanted, self.n_init)
        else:
            self._partition = fit_supervised_partition(
                embedding, self._spectrum.values, known, wanted, self._seed
            )
        self.eigenvalues_, self._n_features_out = self._spectrum.values[:width], width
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
