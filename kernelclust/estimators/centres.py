"""The estimators that group samples around centres."""

from typing import Any, Self

from kernelclust.estimators.base import KernelClusterer
from kernelclust.estimators.parameters import with_parameters
from kernelclust.methods.centres.kernel_kmeans import KernelKMeansMethod
from kernelclust.methods.centres.multiview import MVKKMMethod, MVSpecMethod, SimpleMKKMMethod


@with_parameters
class KernelKMeans(KernelClusterer):
    """k-means in the feature space of the kernels, equally weighted. No cluster is ever empty.

    Parameters
    ----------
    n_clusters : int, range, list or "auto"
        A number is taken as it is. Otherwise it is chosen as in `AutoCluster`, among any that are listed.
    kernels : part, list of parts, or dict from view name to either
        By default one RBF kernel per view.
    combiner : part
    init : "k-means++", "global", or a cluster number for each sample
        "global" is deterministic: it adds one cluster at a time, where that lowers the variance most.
    n_init : int
        Restarts of k-means++, or the samples that "global" tries as each new centre.
    max_iter : int
        Rounds of one run, which otherwise ends when no sample moves.
    views, preparation, scaling, normalize_kernels, guard_discrete,
    memory_budget, n_landmarks, random_state, n_jobs
        See the manual's pages on input and on large data.

    Attributes
    ----------
    labels_, sample_ids_, view_names_, view_weights_, kernel_names_, kernel_weights_, objective_, n_iter_
        `objective_` is the weighted mean squared distance from a sample to its centre.
    n_clusters_, levels_ : the number of clusters and, if it was chosen, the evidence for up to five.
    """

    _method_class = KernelKMeansMethod
    combiner: Any = "linear"
    init: Any = "k-means++"
    n_init: int = 10
    max_iter: int = 300

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        batch: Any = None,
        covariates: Any = None,
        groups: Any = None,
    ) -> Self:
        """Cluster X: one view, or a list or dict of views. `y` is ignored.

        `batch` names each sample's batch, and `covariates` are measurements such as age, each in one column
        or several; their effects are removed. `groups` names each sample's patient, who then counts once.
        """
        return self._fit(X, sample_weight=sample_weight, batch=batch, covariates=covariates, groups=groups)


@with_parameters
class MVKKM(KernelClusterer):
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
    views, preparation, scaling, normalize_kernels, guard_discrete,
    memory_budget, n_landmarks, random_state, n_jobs
        See the manual's pages on input and on large data.

    Attributes
    ----------
    labels_, sample_ids_, view_names_, view_weights_, kernel_names_, kernel_weights_, objective_, n_iter_
        `kernel_weights_` is wᵖ, scaled to sum to 1; `objective_` is Σ wᵥᵖEᵥ.
    objective_history_ : the objective after each round.
    n_clusters_, levels_ : the number of clusters and, if it was chosen, the evidence for up to five.
    """

    _method_class = MVKKMMethod
    p: float = 2.0
    init: str = "global"
    n_init: int = 10
    max_iter: int = 100
    tol: float = 1e-4
    guard_noise: bool = True


@with_parameters
class MVSpec(KernelClusterer):
    """`MVKKM` with the labels relaxed to eigenvectors. At p = 2 it is multiple kernel k-means (MKKM).

    Parameters
    ----------
    n_init : int
        Restarts of the k-means that groups the eigenvectors' rows.
    n_clusters, kernels, p, max_iter, tol, guard_noise
        As in `MVKKM`, whose attributes it also has.
    views, preparation, scaling, normalize_kernels, guard_discrete,
    memory_budget, n_landmarks, random_state, n_jobs
        See the manual's pages on input and on large data.

    Attributes
    ----------
    embedding_ : the rows of the leading eigenvectors, at unit length.
    """

    _method_class = MVSpecMethod
    p: float = 2.0
    n_init: int = 10
    max_iter: int = 100
    tol: float = 1e-4
    guard_noise: bool = True


@with_parameters
class SimpleMKKM(KernelClusterer):
    """Minimises over Σw = 1 the largest tr YᵀKY, for K = Σ wᵥ²Kᵥ on centred kernels of unit diagonal.

    It has nothing to tune. It evens out the kernels' influence, so weaker kernels get more weight, not less.

    Parameters
    ----------
    n_clusters, kernels, n_init, max_iter, tol, guard_noise
        As in `MVSpec`, whose attributes it also has. `kernel_weights_` is w², scaled to sum to 1, and
        `objective_` is tr YᵀKY / N.
    views, preparation, scaling, normalize_kernels, guard_discrete,
    memory_budget, n_landmarks, random_state, n_jobs
        See the manual's pages on input and on large data.
    """

    _method_class = SimpleMKKMMethod
    n_init: int = 10
    max_iter: int = 100
    tol: float = 1e-6
    guard_noise: bool = True
