"""Multi-view kernel k-means (Tzortzis and Likas 2012)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernelclust._numeric.arrays import dense
from kernelclust.estimators._base.multiview import MultiViewClusterer
from kernelclust.estimators.kernel_kmeans import INITS, carried_on, starting_runs, warn_if_unsettled
from kernelclust.estimators.parameters import check_choice, check_number, with_parameters
from kernelclust.graphs.kmeans import KMeans, KMeansRun, lowest_variance, nearest_center
from kernelclust.methods.centres.weights import WeightRun, weighted_kmeans
from kernelclust.methods.low_rank import LowRank
from kernelclust.methods.weights import WeightedKernel
from kernelclust.protocols import KernelBlocks


@with_parameters
class MVKKM(MultiViewClusterer):
    """Kernel k-means on Σ wᵥᵖKᵥ with Σw = 1, where kernels with tighter clusters get more weight.

    Parameters
    ----------
    n_clusters : int, range, list or "auto"
        A number is taken as it is. Otherwise it is chosen as in `AutoCluster`, among any that are listed.
    kernels : part, list of parts, or dict from view name to either
        By default ten RBF widths for one view, and one linear kernel per view for several.
    p : float
        At least 1. At 1 the best kernel takes all the weight; a larger p spreads it.
    init, n_init
        How the first partition, at equal weights, is found: "global" or "k-means++", as in `KernelKMeans`.
    max_iter, tol
        The fit ends when one round lowers the objective by less than the share `tol`.
    guard_noise : bool
        Leave out, with a warning, a winning view that is unrelated to the others and far less clustered.
    preparation : None, or as in `AutoCluster`
        "auto" prepares each view as its values call for, and takes gaps, absent views and categories.
        `preparation_` and `preparation_notes_` then say what was done.
    views, scaling, normalize_kernels, guard_discrete, memory_budget, n_landmarks, random_state, n_jobs
        See the manual's pages on input and on large data.

    Attributes
    ----------
    labels_, sample_ids_, view_names_, view_weights_, kernel_names_, kernel_weights_, objective_, n_iter_
        `kernel_weights_` is wᵖ, scaled to sum to 1; `objective_` is Σ wᵥᵖEᵥ.
    objective_history_ : the objective after each round.
    n_clusters_, levels_ : the number of clusters and, if it was chosen, the evidence for up to five.
    """

    n_clusters: int | Sequence[int] | str = 2
    kernels: Any = None
    p: float = 2.0
    init: str = "global"
    n_init: int = 10
    max_iter: int = 100
    tol: float = 1e-4
    guard_noise: bool = True
    views: Any = None
    preparation: Any = None
    scaling: Any = "auto"
    normalize_kernels: bool = True
    guard_discrete: bool = True
    memory_budget: Any = "2GB"
    n_landmarks: int | None = None
    random_state: Any = None
    n_jobs: int | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("p", self.p, low=1)
        check_choice("init", self.init, INITS)

    def _learn_weights(self, kernel: WeightedKernel) -> WeightRun:
        def start(problem: KMeans) -> KMeansRun:
            return lowest_variance(
                starting_runs(problem, self.init, self.n_init, self.random_state, self.n_jobs)
            )

        return weighted_kmeans(kernel, self.n_clusters_, self.p, start, self.max_iter, self.tol)

    def _label(self, blocks: KernelBlocks, solution: KMeansRun) -> None:
        self.labels_ = solution.labels
        problem = KMeans(dense(self._combined(blocks)), self.n_clusters_)
        self._centers, self._center_norms = problem.centers(self.labels_)
        warn_if_unsettled(solution)

    def _label_large(self, wider: LowRank, solution: KMeansRun) -> None:
        problem = KMeans(wider.features, self.n_clusters_, factored=True)
        # One partition of the landmarks is often a poor local optimum of the rest, so others compete with it.
        few = KMeans(wider.features[wider.landmarks], self.n_clusters_, factored=True)
        runs = [solution, *starting_runs(few, "k-means++", self.n_init, self.random_state, self.n_jobs)]
        best = lowest_variance(carried_on(problem, wider, runs, self.n_jobs))
        centers, self._center_norms = problem.centers(best.labels)
        self._centers = centers @ wider.projection.T
        warn_if_unsettled(best)

    def _assign(self, blocks: KernelBlocks) -> np.ndarray:
        return nearest_center(self._combined(blocks), self._centers, self._center_norms)
