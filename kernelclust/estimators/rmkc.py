"""Ratio-based multiple kernel clustering."""

import functools
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from kernelclust import registry
from kernelclust.engine.alternation import Alternation, alternate
from kernelclust.engine.margin import MarginSettings
from kernelclust.engine.parallel import run_all
from kernelclust.engine.starts import balance_limit
from kernelclust.engine.weights import WeightedKernel
from kernelclust.estimators.base import draw_seeds
from kernelclust.estimators.guards import warn
from kernelclust.estimators.kernel_base import KernelClusterer
from kernelclust.estimators.parameters import check_count, check_number
from kernelclust.protocols import KernelBlocks, describe


class RMKC(KernelClusterer):
    """Finds clusters and kernel weights that minimise the ratio J of variance to margin.

    Parameters
    ----------
    n_clusters : int
    kernels : part, list of parts, or dict from view name to either
        By default ten RBF widths for one view, and one linear kernel per view for several.
    combiner, solver, label_search : part
        A name, a dict of `name` and parameters, or an instance. The length of the search is the
        label search's parameter `length`.
    norm : float or None
        The p of the constraint ‖θ‖ₚ = 1, at least 1; None for no constraint.
    C : float
        The cost of a margin violation.
    balance : float
        The limit on the difference in size between two clusters, as a share of the samples.
    n_init : int
        Restarts; the one with the lowest J is kept.
    n_candidates : int
        Each restart begins from the best of this many random partitions.
    max_iter, tol
        A restart ends when one round lowers J by less than the share `tol`.
    views, scaling, normalize_kernels, guard_discrete, memory_budget, n_landmarks, random_state, n_jobs
        Shared by all estimators; see the manual's page on input.

    Attributes
    ----------
    labels_, sample_ids_, view_names_, view_weights_, kernel_names_, kernel_weights_, objective_
    objective_history_ : J at the start and after each round of the restart that was kept.
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        kernels: Any = None,
        combiner: Any = "linear",
        solver: Any = "smo",
        label_search: Any = "least_confident",
        norm: float | None = 1,
        C: float = 1.0,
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

    def fit(self, X: Any, y: Any = None) -> "RMKC":
        """Cluster X: one view, or a list or dict of views. `y` is ignored."""
        return self._fit(X)

    def _check_parameters(self) -> None:
        if self.n_clusters > 2:
            raise ValueError(f"RMKC finds at most two clusters, not {self.n_clusters}")
        for name in ("n_init", "n_candidates", "max_iter"):
            check_count(name, getattr(self, name))
        if self.norm is not None and self.norm != np.inf:
            check_number("norm", self.norm, low=1)
        check_number("C", self.C, above=True)
        check_number("balance", self.balance, high=1)
        check_number("tol", self.tol)
        self._combiner = registry.resolve("combiner", self.combiner)
        registry.resolve("solver", self.solver)
        registry.resolve("label_search", self.label_search)

    def _cluster(self, blocks: KernelBlocks, usable: np.ndarray, **per_sample: Any) -> None:
        n = blocks.shape[0]
        kernel = WeightedKernel(blocks, self._combiner, self.norm, usable)
        if self.n_clusters == 1:
            self._set_weights(kernel.uniform())
            self.labels_, self._coefficients, self._bias = np.zeros(n, dtype=int), np.zeros(n), -1.0
            self.objective_, self.objective_history_, self.n_iter_ = 0.0, np.zeros(1), 1
            return
        margin = MarginSettings(registry.resolve("solver", self.solver), self.C)
        search, limit = registry.resolve("label_search", self.label_search), balance_limit(self.balance, n)
        problem = Alternation(kernel, margin, search, limit, self.n_candidates, self.max_iter, self.tol)
        seeds = draw_seeds(self.random_state, self.n_init)
        best = min(
            run_all(functools.partial(alternate, problem), seeds, self.n_jobs),
            key=lambda run: run.state.value,
        )
        state = best.state
        sign = -state.labels[0]  # the first sample is in cluster 0
        self._set_weights(best.theta)
        self.labels_ = (sign * state.labels > 0).astype(int)
        self._coefficients, self._bias = sign * state.solution.beta / state.scale, sign * state.solution.bias
        self.objective_, self.objective_history_ = state.value, np.array(best.history)
        self.n_iter_ = len(best.history) - 1
        if not best.converged:
            warn(f"J was still falling after max_iter={self.max_iter} rounds; raise it", ConvergenceWarning)
        if not state.solution.converged:
            warn(
                f"{describe(margin.solver)} did not converge; raise its max_iter or tol, or lower C",
                ConvergenceWarning,
            )
        if 0 < limit == abs(state.labels.sum()) < n - 2:
            warn(
                f"the fit ended on the balance limit, with clusters of {(n - limit) // 2} and "
                f"{(n + limit) // 2}; if one may really be smaller, raise balance (now {self.balance})"
            )

    def _decide(self, blocks: KernelBlocks) -> np.ndarray:
        return self._combined(blocks) @ self._coefficients + self._bias

    def _assign(self, blocks: KernelBlocks) -> np.ndarray:
        return (self._decide(blocks) > 0).astype(int)

    def decision_function(self, X: Any, *, diagonals: Any = None) -> np.ndarray:
        """f(x) for each new sample: positive for cluster 1, and ±1 on the margins."""
        return self._map_new(X, diagonals, self._decide)
