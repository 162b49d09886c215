"""What the margin methods share: one hyperplane for each pair of clusters, and the search for labels."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

import attrs
import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from kernelclust import registry
from kernelclust._messages import examples, warn
from kernelclust._numeric.arrays import dense
from kernelclust._numeric.threads import run_all, single_threaded
from kernelclust.data.sampling import Sampling
from kernelclust.data.table import Views
from kernelclust.estimators._base.kernels import KernelClusterer, KernelEstimator
from kernelclust.estimators._base.views import draw_seeds
from kernelclust.estimators.parameters import check_count, check_number
from kernelclust.methods.margin.alternation import Alternation, MarginRun, SharedSums, alternate
from kernelclust.methods.margin.cost import COSTS, most_agreed
from kernelclust.methods.margin.graph_start import landmarks_partition, starting_partition
from kernelclust.methods.margin.labellings import ManyClusters, TwoClusters
from kernelclust.methods.margin.objective import MarginSettings
from kernelclust.methods.margin.pairs import hyperplanes, votes
from kernelclust.methods.margin.starts import balance_limit, size_range
from kernelclust.methods.weights import WeightedKernel
from kernelclust.protocols import KernelBlocks, describe

_KMEANS_RUNS = 3  # for each candidate start; the candidates are many
_MOST_IN_START = 10_000  # samples; each of the start's six graphs compares every pair of them
_START_COPIES = 6  # of their features, with those graphs counted in

Start = Callable[[WeightedKernel, list[int]], tuple[np.ndarray, Any]]
"""From the kernels and some seeds to a first partition into more than two clusters, and its graph."""


def check_norm(norm: Any, scale_free: bool) -> None:
    """`scale_free` says that the objective gains nothing from larger weights."""
    if norm is None and not scale_free:
        raise ValueError("norm=None would let the weights grow for ever, as that widens the margin; set norm")
    if norm is not None and norm != np.inf:
        check_number("norm", norm, low=1)


def _or_unknown(known: np.ndarray | None, n_samples: int) -> np.ndarray:
    return np.full(n_samples, -1) if known is None else known


class MarginEstimator(KernelEstimator):
    """An estimator that predicts by the votes of hyperplanes, one against one."""

    solver: Any
    max_iter: int
    tol: float

    def _check_descent(self, combiner: Any) -> None:
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol)
        self._combiner = registry.resolve("combiner", combiner)
        registry.resolve("solver", self.solver)

    def _keep(self, run: MarginRun) -> None:
        self._set_weights(run.theta)
        self._coefficients, self._biases = hyperplanes(run.state)
        self._n_groups = int(run.state.labels.max()) + 1
        self.objective_, self.objective_history_ = run.state.value, np.array(run.history)
        self.n_iter_ = len(run.history) - 1
        if not run.converged:
            warn(f"J was still falling after max_iter={self.max_iter} rounds; raise it", ConvergenceWarning)
        if not all(pair.margin.solution.converged for pair in run.state.pairs.values()):
            solver = describe(registry.resolve("solver", self.solver))
            warn(f"{solver} did not converge; raise its max_iter or tol, or lower C", ConvergenceWarning)

    def _row_entries(self) -> int:
        return super()._row_entries() + 2 * len(getattr(self, "_biases", ()))  # none until fitted

    def _decide(self, blocks: KernelBlocks) -> np.ndarray:
        decisions = dense(self._combined(blocks) @ self._coefficients.T) + self._biases
        return decisions[:, 0] if self._n_groups <= 2 else votes(decisions, self._n_groups)

    def _assign(self, blocks: KernelBlocks) -> np.ndarray:
        decisions = self._decide(blocks)
        return (decisions > 0).astype(int) if decisions.ndim == 1 else decisions.argmax(axis=1)

    def decision_function(self, X: Any, *, diagonals: Any = None, batch: Any = None) -> np.ndarray:
        """For two groups f(x), positive for the second and ±1 on the margins; for more, each one's votes."""
        return self._map_new(X, diagonals, batch, self._decide)


class MarginClusterer(MarginEstimator, KernelClusterer):
    """RMKC, MMC and IterSVR, which differ in the objective, the label step and whether weights move."""

    C: Any
    balance: float
    n_init: int
    n_candidates: int

    _ratio: ClassVar[bool] = False
    _loss: ClassVar[Literal["hinge", "absolute"]] = "hinge"

    def _label_search(self) -> Any:
        raise NotImplementedError

    def _weight_rule(self) -> tuple[Any, float | None, bool]:
        """The combiner, the norm of the weights, and whether they are learned."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, *, known_labels: Any = None, batch: Any = None) -> Self:
        """Cluster X: one view, or a list or dict of views. `y` is ignored.

        `known_labels` gives a cluster from 0 up for samples that are held fixed, and −1 for the rest.
        `batch` names each sample's batch, in one column or several; their effects are removed.
        """
        return self._fit(X, known_labels=known_labels, batch=batch)

    def _check_parameters(self) -> None:
        combiner, norm, learned = self._weight_rule()
        check_norm(norm, self._ratio or not learned)
        self._check_descent(combiner)
        check_count("n_init", self.n_init)
        check_count("n_candidates", self.n_candidates)
        check_number("balance", self.balance, high=1)
        if not (isinstance(self.C, str) and self.C == "auto"):
            check_number('C, unless it is "auto",', self.C, above=True)
        self._label_search()

    def _cluster(self, blocks: KernelBlocks, usable: np.ndarray, **per_sample: Any) -> None:
        known = _or_unknown(per_sample["known_labels"], blocks.shape[0])

        def start(kernel: WeightedKernel, seeds: list[int]) -> tuple[np.ndarray, Any]:
            matrix = dense(kernel.combine(kernel.uniform()))
            return starting_partition(matrix, self.n_clusters_, known, seeds, self.n_jobs, self._is_prepared)

        self._search(blocks, usable, known, start)

    def _cluster_large(
        self, views: Views, sampling: Sampling, blocks: KernelBlocks, usable: np.ndarray, **per_sample: Any
    ) -> None:
        known = _or_unknown(per_sample["known_labels"], views.n_samples)

        def start(kernel: WeightedKernel, seeds: list[int]) -> tuple[np.ndarray, Any]:
            combined = functools.partial(self._combined, theta=kernel.uniform())
            wider = self._low_rank(views, sampling, combined, _MOST_IN_START, _START_COPIES)
            return landmarks_partition(
                wider, self.n_clusters_, known[wider.rows], seeds, self.n_jobs, self._is_prepared
            )

        self._search(blocks, usable, known[sampling.landmarks], start)

    def _search(self, blocks: KernelBlocks, usable: np.ndarray, known: np.ndarray, start: Start) -> None:
        n, (_, norm, learned) = blocks.shape[0], self._weight_rule()
        kernel = WeightedKernel(blocks, self._combiner, norm, usable)
        costs = COSTS if isinstance(self.C, str) else [float(self.C)]
        if self.n_clusters_ == 1:
            self._set_weights(kernel.uniform())
            self.labels_ = self.initial_labels_ = np.zeros(n, dtype=int)
            self._coefficients, self._biases, self._n_groups = sparse.csr_array((1, n)), -np.ones(1), 1
            self.objective_, self.objective_history_, self.n_iter_, self.C_ = 0.0, np.zeros(1), 1, costs[0]
            return
        seeds, solver = draw_seeds(self.random_state, self.n_init), registry.resolve("solver", self.solver)
        margin = MarginSettings(solver, costs[0], self._ratio, self._loss)
        labelling = self._labelling(kernel, margin, known, seeds, start)
        with single_threaded():
            sums = SharedSums.of(kernel) if self.n_clusters_ == 2 and kernel.is_sum else None

        def best_run(cost: float) -> MarginRun:
            at_cost = attrs.evolve(labelling, margin=attrs.evolve(margin, C=cost))
            problem = Alternation(kernel, at_cost, learned, self.max_iter, self.tol, sums)
            run = functools.partial(alternate, problem)
            runs = run_all(run, seeds if self.n_clusters_ == 2 else seeds[:1], self.n_jobs)
            return min(runs, key=lambda run: run.state.value)

        runs = [best_run(cost) for cost in costs]
        cramped = [labelling.cramped(run.state.labels) for run in runs]
        chosen = most_agreed([run.state.labels for run in runs], cramped)
        best, self.C_ = runs[chosen], costs[chosen]
        self.labels_, self.initial_labels_ = best.state.labels, best.start
        self._keep(best)
        if cramped[chosen] and self.n_clusters_ == 2 and (known < 0).any():
            smaller, larger = sorted(np.bincount(self.labels_))
            warn(
                f"the fit ended on the balance limit, with clusters of {smaller} and {larger}; "
                f"if one may really be smaller, raise balance (now {self.balance})"
            )

    def _labelling(
        self,
        kernel: WeightedKernel,
        margin: MarginSettings,
        known: np.ndarray,
        seeds: list[int],
        start: Start,
    ) -> TwoClusters | ManyClusters:
        counts, n_free = np.bincount(known[known >= 0], minlength=self.n_clusters_), np.sum(known < 0)
        if np.sum(counts == 0) > n_free:
            raise ValueError(
                f"known_labels names no sample of cluster {examples(np.flatnonzero(counts == 0))}, and "
                f"leaves only {n_free} unknown; lower n_clusters, or mark more samples as −1"
            )
        if self.n_clusters_ > 2:
            with single_threaded():
                first, graph = start(kernel, seeds[:_KMEANS_RUNS])
            least = np.ceil(np.bincount(first) * (1 - self.balance)).clip(1).astype(int)
            return ManyClusters(margin, first, self._label_search(), least, known, graph)
        limit = balance_limit(self.balance, len(known))
        if counts.max() > size_range(len(known), limit)[1]:
            raise ValueError(
                f"no labelling meets balance={self.balance}: known_labels puts {counts.max()} of the "
                f"{len(known)} samples in cluster {counts.argmax()}; raise balance"
            )
        return TwoClusters(margin, self._label_search(), limit, self.n_candidates, known)
