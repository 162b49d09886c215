"""Maximum margin clustering."""

from collections.abc import Sequence
from typing import Any

from kernelclust import registry
from kernelclust.estimators._base.margin import MarginClusterer
from kernelclust.estimators.parameters import with_parameters


@with_parameters
class MMC(MarginClusterer):
    """Finds the labels on which an SVM has the lowest objective: `RMKC` without the variance.

    Parameters
    ----------
    learn_weights : bool
        Learn the kernel weights too, rather than keep them equal.
    norm : float
        The p of the constraint ‖θ‖ₚ = 1. Unlike RMKC's, the result depends on it, and learning needs it.
    n_clusters, kernels, combiner, solver, label_search, C, balance, n_init, n_candidates, max_iter, tol
        As in `RMKC`, whose attributes it also has.
    preparation : None, or as in `AutoCluster`
        "auto" prepares each view as its values call for, and takes gaps, absent views and categories.
        `preparation_` and `preparation_notes_` then say what was done.
    views, scaling, normalize_kernels, guard_discrete, memory_budget, n_landmarks, random_state, n_jobs
        See the manual's pages on input and on large data.
    """

    n_clusters: int | Sequence[int] | str = 2
    kernels: Any = None
    combiner: Any = "linear"
    solver: Any = "smo"
    label_search: Any = "least_confident"
    learn_weights: bool = False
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
        return self.combiner, self.norm, bool(self.learn_weights)
