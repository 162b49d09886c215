"""Maximum margin clustering."""

from typing import Any

from kernelclust import registry
from kernelclust.estimators._base.margin import MarginClusterer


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
    views, scaling, normalize_kernels, guard_discrete, memory_budget, n_landmarks, random_state, n_jobs
        Shared by all estimators; see the manual's page on input.
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        kernels: Any = None,
        combiner: Any = "linear",
        solver: Any = "smo",
        label_search: Any = "least_confident",
        learn_weights: bool = False,
        norm: float | None = 1,
        C: float | str = 1.0,
        balance: float = 0.5,
        n_init: int = 10,
        n_candidates: int = 10,
        max_iter: int = 200,
        tol: float = 1e-3,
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
        self.combiner = combiner
        self.solver = solver
        self.label_search = label_search
        self.learn_weights = learn_weights
        self.norm = norm
        self.C = C
        self.balance = balance
        self.n_init = n_init
        self.n_candidates = n_candidates
        self.max_iter = max_iter
        self.tol = tol
        self.views = views
        self.scaling = scaling
        self.normalize_kernels = normalize_kernels
        self.guard_discrete = guard_discrete
        self.memory_budget = memory_budget
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _label_search(self) -> Any:
        return registry.resolve("label_search", self.label_search)

    def _weight_rule(self) -> tuple[Any, float | None, bool]:
        return self.combiner, self.norm, bool(self.learn_weights)
