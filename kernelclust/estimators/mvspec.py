"""Multi-view spectral clustering (Tzortzis and Likas 2012)."""

from collections.abc import Sequence
from typing import Any

from kernelclust.estimators._base.multiview import RelaxedClusterer
from kernelclust.estimators.parameters import check_number, with_parameters
from kernelclust.methods.centres.weights import WeightRun, weighted_spectrum
from kernelclust.methods.weights import WeightedKernel


@with_parameters
class MVSpec(RelaxedClusterer):
    """`MVKKM` with the labels relaxed to eigenvectors. At p = 2 it is multiple kernel k-means (MKKM).

    Parameters
    ----------
    n_init : int
        Restarts of the k-means that groups the eigenvectors' rows.
    n_clusters, kernels, p, max_iter, tol, guard_noise
        As in `MVKKM`, whose attributes it also has.
    preparation : None, or as in `AutoCluster`
        "auto" prepares each view as its values call for, and takes gaps, absent views and categories.
        `preparation_` and `preparation_notes_` then say what was done.
    views, scaling, normalize_kernels, guard_discrete, memory_budget, n_landmarks, random_state, n_jobs
        See the manual's pages on input and on large data.

    Attributes
    ----------
    embedding_ : the rows of the leading eigenvectors, at unit length.
    """

    n_clusters: int | Sequence[int] | str = 2
    kernels: Any = None
    p: float = 2.0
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

    def _learn_weights(self, kernel: WeightedKernel) -> WeightRun:
        return weighted_spectrum(kernel, self.n_clusters_, self.p, self.max_iter, self.tol)
