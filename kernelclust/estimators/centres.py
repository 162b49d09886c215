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
    kernels : part, list of parts, or dict from view name to either
        By default one RBF kernel per view.
    combiner : part
        How the basis kernels become one.
    init : "k-means++", "global", or a cluster number for each sample
        "k-means++", each sample's first cluster, or "global", which adds one centre at a time.
    n_init : int
        Restarts of k-means++, or the samples that "global" tries as each new centre.
    max_iter : int
        Rounds of one run, which otherwise ends when no sample moves.

    Attributes
    ----------
    objective_ : the weighted mean squared distance from a sample to its centre.
    n_iter_ : the number of rounds.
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

    Attributes
    ----------
    kernel_weights_ : wᵖ, scaled to sum to 1.
    n_iter_ : the number of rounds.
    objective_history_ : the objective after each round.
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
    kernels, p, max_iter, tol, guard_noise
        As in `MVKKM`, whose attributes it also has.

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
    kernels, n_init, max_iter, tol, guard_noise
        As in `MVSpec`, whose attributes it also has. `kernel_weights_` is w², scaled to sum to 1, and
        `objective_` is tr YᵀKY / N.
    """

    _method_class = SimpleMKKMMethod
    n_init: int = 10
    max_iter: int = 100
    tol: float = 1e-6
    guard_noise: bool = True
