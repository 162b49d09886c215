"""What MVKKM, MVSpec and SimpleMKKM share."""

from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from kernelclust import registry
from kernelclust._messages import warn
from kernelclust._numeric.arrays import reciprocal
from kernelclust._numeric.threads import single_threaded
from kernelclust.data.sampling import Sampling
from kernelclust.data.table import Views
from kernelclust.estimators._base.kernels import KernelClusterer
from kernelclust.estimators._base.views import draw_seeds
from kernelclust.estimators.parameters import check_count, check_number
from kernelclust.graphs.kmeans import KMeans, nearest_center
from kernelclust.methods.centres.noise import is_noise
from kernelclust.methods.centres.weights import WeightRun, leading_pairs
from kernelclust.methods.guards import lets_it_compete
from kernelclust.methods.low_rank import LowRank
from kernelclust.methods.weights import WeightedKernel
from kernelclust.protocols import KernelBlocks, Matrix


class MultiViewClusterer(KernelClusterer):
    """Learns a weighted sum of kernels for k-means, and does not let a view of noise win."""

    n_init: int
    max_iter: int
    tol: float
    guard_noise: bool

    def fit(self, X: Any, y: Any = None, *, batch: Any = None) -> Self:
        """Cluster X: one view, or a list or dict of views. `y` is ignored.

        `batch` names each sample's batch, in one column or several; their effects are removed.
        """
        return self._fit(X, batch=batch)

    def _check_parameters(self) -> None:
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol)
        self._combiner = registry.resolve("combiner", "linear")

    def _learn_weights(self, kernel: WeightedKernel) -> WeightRun:
        raise NotImplementedError

    def _label(self, blocks: KernelBlocks, solution: Any) -> None:
        """Set `labels_`, and whatever `_assign` needs, once the weights are known."""
        raise NotImplementedError

    def _label_large(self, wider: LowRank, solution: Any) -> None:
        """As `_label`, on many more samples than the landmarks that the weights were learned on."""
        raise NotImplementedError

    def _kernel_of(self, blocks: KernelBlocks) -> Matrix:
        """The learned kernel between any samples and the training samples."""
        return self._combined(blocks)

    def _cluster(self, blocks: KernelBlocks, usable: np.ndarray, **per_sample: Any) -> None:
        with single_threaded():
            self._label(blocks, self._weigh(blocks, usable))

    def _cluster_large(
        self, views: Views, sampling: Sampling, blocks: KernelBlocks, usable: np.ndarray, **per_sample: Any
    ) -> None:
        with single_threaded():
            solution = self._weigh(blocks, usable)
            if self.n_clusters_ == 1:  # the kernel may be zero, and have no features
                self._label(blocks, solution)
            else:
                self._label_large(self._low_rank(views, sampling, self._kernel_of), solution)

    def _weigh(self, blocks: KernelBlocks, usable: np.ndarray) -> Any:
        """Set the weights and the objective; return the labels or eigenpairs that go with them."""
        owners = self._basis.view_of_kernel
        while True:
            kernel = WeightedKernel(blocks, self._combiner, 1, usable)
            run = self._learn_weights(kernel)
            self._set_weights(run.theta)
            winner = int(self.view_weights_.argmax())
            if not (self.guard_noise and is_noise(kernel, owners, winner, self.n_clusters_)):
                break
            usable = usable & (owners != winner)
            problem = (
                f"view {self.view_names_[winner]!r} would take most weight, but looks like noise: it is "
                "unrelated to every other view and far less clustered; it gets no weight "
            )
            warn(lets_it_compete(problem, "guard_noise"))
        self.objective_, self.objective_history_ = run.history[-1], np.array(run.history)
        self.n_iter_ = len(run.history)
        if not run.converged:
            warn(
                f"the weights did not settle in max_iter={self.max_iter} rounds; raise it", ConvergenceWarning
            )
        return run.solution


class RelaxedClusterer(MultiViewClusterer):
    """Relaxes the labels to the kernel's leading eigenvectors, whose unit rows k-means then groups."""

    _per_sample_names = ("labels_", "embedding_")

    def _group(self, vectors: np.ndarray, projection: np.ndarray, converged: bool) -> None:
        if not converged:
            warn("the eigensolver did not converge", ConvergenceWarning)
        self.embedding_, self._projection = normalize(vectors), projection
        problem = KMeans(self.embedding_, self.n_clusters_, factored=True)
        self.labels_ = problem.from_seeds(draw_seeds(self.random_state, self.n_init), self.n_jobs).labels
        self._centers, self._center_norms = problem.centers(self.labels_)

    def _label(self, blocks: KernelBlocks, solution: Any) -> None:
        self._group(solution.vectors, solution.vectors * reciprocal(solution.values), solution.converged)

    def _label_large(self, wider: LowRank, solution: Any) -> None:
        # The eigenvectors of FFᵀ are those of the small FᵀF, carried through F.
        values, vectors, converged = leading_pairs(wider.features.T @ wider.features, self.n_clusters_)
        axes = vectors / np.sqrt(values)
        self._group(wider.features @ axes, wider.projection @ axes, converged)

    def _embed(self, blocks: KernelBlocks) -> np.ndarray:
        return normalize(self._kernel_of(blocks) @ self._projection)

    def _assign(self, blocks: KernelBlocks) -> np.ndarray:
        return self._per_sample(blocks)["labels_"]

    def _per_sample(self, prepared: KernelBlocks) -> dict[str, np.ndarray]:
        embedding = self._embed(prepared)
        return {
            "labels_": nearest_center(embedding, self._centers, self._center_norms),
            "embedding_": embedding,
        }
