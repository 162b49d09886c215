"""Ratio-based multiple kernel clustering."""

from collections.abc import Sequence
from typing import Any

from kernelclust import registry
from kernelclust.estimators._base.margin import MarginClusterer
from kernelclust.estimators.parameters import with_parameters


@with_parameters
class RMKC(MarginClusterer):
    """Finds clusters and kernel weights that minimise the ratio J of variance to margin.

    Parameters
    ----------
    n_clusters : int, range, list or "auto"
        A number is taken as it is. Otherwise it is chosen as in `AutoCluster`, among any that are listed.
        Above two, J is summed over the pairs of clusters, starting from a spectral partition.
    kernels : part, list of parts, or dict from view name to either
        By default ten RBF widths for one view, and one linear kernel per view for several.
    combiner, solver, label_search : part
        A name, a dict of `name` and parameters, or an instance. The length of the search is the
        label search's parameter `length`.
    norm : float or None
        The p of the constraint ‖θ‖ₚ = 1, at least 1; None for no constraint.
    C : float or "auto"
        The cost of a margin violation. "auto" fits at 0.01, 0.1, … 100 and keeps the partition that
        agrees best with the others.
    balance : float
        The limit on the difference in size between two clusters, as a share of the samples.
        With more clusters, each may lose this share of its starting size.
    n_init : int
        Restarts for two clusters; the one with the lowest J is kept.
    n_candidates : int
        Each restart begins from the best of this many random partitions.
    max_iter, tol
        A restart ends when one round lowers J by less than the share `tol`.
    preparation : None, or as in `AutoCluster`
        "auto" prepares each view as its values call for, and takes gaps, absent views and categories.
        `preparation_` and `preparation_notes_` then say what was done.
    views, scaling, normalize_kernels, guard_discrete, memory_budget, n_landmarks, random_state, n_jobs
        See the manual's pages on input and on large data.

    Attributes
    ----------
    labels_, sample_ids_, view_names_, view_weights_, kernel_names_, kernel_weights_, objective_
    objective_history_ : J at the start and after each round of the restart that was kept.
    initial_labels_ : the partition that it started from; of the landmarks, if there are any.
    C_ : the cost that was used.
    n_clusters_, levels_ : the number of clusters and, if it was chosen, the evidence for up to five.
    """

    _ratio = True

    n_clusters: int | Sequence[int] | str = 2
    kernels: Any = None
    combiner: Any = "linear"
    solver: Any = "smo"
    label_search: Any = "least_confident"
    norm: float | None = 1
    C: float | str = 1.0
    balance: float = 0.5
    n_init: int = 10
    n_candidates: int = 10
    max_iter: int = 200
    tol: float = 1e-3
    views: Any = None
    preparation: Any = None
    scaling: Any = "auto"
    normalize_kernels: bool = True
    guard_discrete: bool = True
    memory_budget: Any = "2GB"
    n_landmarks: int | None = None
    random_state: Any = None
    n_jobs: int | None = None

    def _label_search(self) -> Any:
        return registry.resolve("label_search", self.label_search)

    def _weight_rule(self) -> tuple[Any, float | None, bool]:
        return self.combiner, self.norm, True
