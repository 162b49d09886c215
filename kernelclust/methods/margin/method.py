"""RMKC, MMC, IterSVR and supervised MKL, which all end in one hyperplane for each pair of clusters."""

import itertools
from collections.abc import Set
from typing import Any, ClassVar, Literal

import attrs
import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from kernelclust import registry
from kernelclust._messages import examples, warn
from kernelclust._numeric.arrays import dense
from kernelclust._numeric.threads import run_all, single_threaded
from kernelclust.data.checks import check_choice, check_count, check_number
from kernelclust.data.resources import Resources
from kernelclust.data.table import Views
from kernelclust.features.basis import Basis
from kernelclust.methods.base import KernelMethod
from kernelclust.methods.margin.alternation import Alternation, MarginRun, SharedSums, alternate
from kernelclust.methods.margin.cost import COSTS, most_agreed
from kernelclust.methods.margin.graph_start import informed_starts
from kernelclust.methods.margin.labellings import GivenLabels, ManyClusters, TwoClusters
from kernelclust.methods.margin.objective import MarginSettings
from kernelclust.methods.margin.pairs import hyperplanes, votes
from kernelclust.methods.margin.regression import SignOfRegression, separating_bias
from kernelclust.methods.margin.starts import balance_limit, size_range
from kernelclust.methods.solution import KernelSolution, LearnedKernel, Scores, Solved
from kernelclust.methods.training import KernelTraining
from kernelclust.methods.weights import WeightedKernel
from kernelclust.protocols import LabelSearch, Matrix, Needs, describe


@attrs.frozen(eq=False)
class Hyperplanes(KernelSolution):
    """Assigns a sample by the votes of hyperplanes, one cluster against one."""

    coefficients: Matrix
    """Pairs × N."""
    biases: np.ndarray
    n_clusters: int
    outputs = frozenset({"labels", "decision"})

    @property
    def row_entries(self) -> int:
        return self.kernel.basis.row_entries + 2 * len(self.biases)

    def score(self, block: Views, wanted: Set[str]) -> Scores:
        decisions = dense(self.kernel(block) @ self.coefficients.T) + self.biases
        if self.n_clusters <= 2:
            return {"labels": (decisions[:, 0] > 0).astype(int), "decision": decisions[:, 0]}
        decisions = votes(decisions, self.n_clusters)
        return {"labels": decisions.argmax(axis=1), "decision": decisions}


def _run(task: tuple[Alternation, int]) -> MarginRun:
    return alternate(*task)


def _check_norm(norm: float | None, scale_free: bool) -> None:
    """Check the norm of the weights. `scale_free` says that the objective gains nothing from larger ones."""
    if norm is None and not scale_free:
        raise ValueError("norm=None would let the weights grow for ever, as that widens the margin; set norm")
    if norm is not None and norm != np.inf:
        check_number("norm", norm, low=1)


@attrs.frozen
class _MarginMethod(KernelMethod):
    combiner: Any = "linear"
    solver: Any = "smo"
    C: Any = 1.0
    max_iter: int = 200
    tol: float = 1e-3

    def _check_descent(self) -> None:
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol)
        registry.resolve("combiner", self.combiner)
        registry.resolve("solver", self.solver)

    def _biases(self, run: MarginRun, fitted: np.ndarray) -> np.ndarray:
        return fitted

    def _solved(
        self, data: KernelTraining, kernel: LearnedKernel, run: MarginRun, **attributes: Any
    ) -> Solved:
        if not run.converged:
            warn(f"J was still falling after max_iter={self.max_iter} rounds; raise it", ConvergenceWarning)
        if not all(pair.margin.solution.converged for pair in run.state.pairs.values()):
            solver = describe(registry.resolve("solver", self.solver))
            warn(f"{solver} did not converge; raise its max_iter or tol, or lower C", ConvergenceWarning)
        (coefficients, biases), labels = hyperplanes(run.state), run.state.labels
        planes = Hyperplanes(kernel, coefficients, self._biases(run, biases), int(labels.max()) + 1)
        history = {"objective_history": np.array(run.history), "n_iter": len(run.history) - 1}
        return data.solved(planes, {"labels": labels}, objective=run.state.value, **history, **attributes)


@attrs.frozen
class MKLMethod(_MarginMethod):
    """Learns kernel weights and hyperplanes for labels that are all given."""

    name = "mkl"
    max_iter: int = 500
    tol: float = 1e-5
    objective: str = "margin"
    norm: float | None = 1

    def __attrs_post_init__(self) -> None:
        _check_norm(self.norm, check_choice("objective", self.objective, ("margin", "ratio")) == "ratio")
        self._check_descent()
        check_number("C", self.C, above=True)

    def fit(self, data: KernelTraining, n_clusters: int, resources: Resources) -> Solved:
        classes, codes, combiner = (
            data.given.classes,
            data.known_labels,
            registry.resolve("combiner", self.combiner),
        )
        assert classes is not None
        assert codes is not None
        if len(lost := np.delete(classes, codes)):
            raise ValueError(
                f"{len(codes):,} landmarks are too few to hold class {examples(lost)}; "
                "raise n_landmarks or memory_budget"
            )
        basis, blocks, usable = data.fit_kernels(combiner)
        margin = MarginSettings(
            registry.resolve("solver", self.solver), float(self.C), self.objective == "ratio"
        )
        kernel = WeightedKernel(blocks, combiner, self.norm, usable)
        with single_threaded():
            run = alternate(Alternation(kernel, GivenLabels(margin, codes), True, self.max_iter, self.tol), 0)
        return self._solved(data, LearnedKernel(basis, combiner, run.theta), run, classes=classes)


@attrs.frozen
class _MarginClustering(_MarginMethod):
    """Searches for labels. Subclasses differ in the objective, the label step and whether weights move."""

    ratio: ClassVar[bool] = False
    loss: ClassVar[Literal["hinge", "absolute"]] = "hinge"
    balance: float = 0.5
    n_init: int = 10
    n_candidates: int = 10

    def _search(self) -> LabelSearch:
        raise NotImplementedError

    def _weight_rule(self) -> tuple[float | None, bool]:
        """Return the norm of the weights, and whether they are learned."""
        raise NotImplementedError

    def __attrs_post_init__(self) -> None:
        norm, learned = self._weight_rule()
        _check_norm(norm, self.ratio or not learned)
        self._check_descent()
        check_count("n_init", self.n_init)
        check_count("n_candidates", self.n_candidates)
        check_number("balance", self.balance, high=1)
        if not (isinstance(self.C, str) and self.C == "auto"):
            check_number('C, unless it is "auto",', self.C, above=True)
        self._search()

    @property
    def needs(self) -> Needs:
        weights = None if self._weight_rule()[1] else "equal"
        return Needs(kernel=None, arguments=("known_labels",), view_weights=weights)

    def _labellings(
        self,
        data: KernelTraining,
        basis: Basis,
        kernel: WeightedKernel,
        margin: MarginSettings,
        seeds: list[int],
    ) -> list[TwoClusters | ManyClusters]:
        """Return the start and the label step of each run."""
        known = np.full(basis.n_samples, -1) if data.known_labels is None else data.known_labels
        counts, n_free = np.bincount(known[known >= 0], minlength=data.n_clusters), np.sum(known < 0)
        if np.sum(counts == 0) > n_free:
            raise ValueError(
                f"known_labels names no sample of cluster {examples(np.flatnonzero(counts == 0))}, and "
                f"leaves only {n_free} unknown; lower n_clusters, or mark more samples as −1"
            )
        if data.n_clusters > 2:
            starts, graph = informed_starts(data, basis, kernel, known, seeds)
            return [ManyClusters(margin, starts, self._search(), self.balance, known, graph)]
        limit = balance_limit(self.balance, len(known))
        if counts.max() > size_range(len(known), limit)[1]:
            raise ValueError(
                f"no labelling meets balance={self.balance}: known_labels puts {counts.max()} of the "
                f"{len(known)} samples in cluster {counts.argmax()}; raise balance"
            )
        published = TwoClusters(margin, self._search(), limit, self.n_candidates, known)
        if data.settings.preparation is None:
            return [published] * len(seeds)
        # Random starts would reach a lower J, but on text, links and omics at a worse split.
        return [
            attrs.evolve(published, first=own)
            for own in informed_starts(data, basis, kernel, known, seeds)[0]
        ]

    def fit(self, data: KernelTraining, n_clusters: int, resources: Resources) -> Solved:
        combiner, (norm, learned) = registry.resolve("combiner", self.combiner), self._weight_rule()
        basis, blocks, usable = data.fit_kernels(combiner)
        owners, n = basis.view_of_kernel, basis.n_samples
        prior = (data.shares / np.bincount(owners))[owners] if learned and data.settings.preparation else None
        kernel = WeightedKernel(blocks, combiner, norm, usable, prior)
        costs = COSTS if isinstance(self.C, str) else [float(self.C)]
        if n_clusters == 1:
            labels, own = np.zeros(n, dtype=int), LearnedKernel(basis, combiner, kernel.uniform())
            trivial = {"objective": 0.0, "objective_history": np.zeros(1), "n_iter": 1, "C": costs[0]}
            planes = Hyperplanes(own, sparse.csr_array((1, n)), -np.ones(1), 1)
            return data.solved(planes, {"labels": labels}, initial_labels=labels, **trivial)
        seeds = resources.seeds(self.n_init)
        margin = MarginSettings(registry.resolve("solver", self.solver), costs[0], self.ratio, self.loss)
        labellings = self._labellings(data, basis, kernel, margin, seeds)
        with single_threaded():
            sums = SharedSums.of(kernel) if n_clusters == 2 and kernel.is_sum else None

        def best_run(cost: float) -> MarginRun:
            at_cost = (attrs.evolve(each, margin=attrs.evolve(margin, C=cost)) for each in labellings)
            problems = [Alternation(kernel, each, learned, self.max_iter, self.tol, sums) for each in at_cost]
            runs = run_all(_run, list(zip(problems, itertools.cycle(seeds))), resources.n_jobs)
            return min(runs, key=lambda run: run.state.value)

        runs, first = [best_run(cost) for cost in costs], labellings[0]
        cramped = [isinstance(first, TwoClusters) and first.cramped(run.state.labels) for run in runs]
        best = runs[chosen := most_agreed([run.state.labels for run in runs], cramped)]
        if cramped[chosen] and (data.known_labels is None or data.known_labels.min() < 0):
            smaller, larger = sorted(np.bincount(best.state.labels))
            warn(
                f"the fit ended on the balance limit, with clusters of {smaller} and {larger}; "
                f"if one may really be smaller, raise balance (now {self.balance})"
            )
        own = LearnedKernel(basis, combiner, best.theta)
        return self._solved(data, own, best, C=costs[chosen], initial_labels=best.start)


@attrs.frozen
class RMKCMethod(_MarginClustering):
    """Finds clusters and kernel weights that minimise the ratio J of variance to margin."""

    name = "rmkc"
    title = "ratio-based multiple kernel clustering, which minimises the ratio of variance to margin"
    ratio = True
    label_search: Any = "least_confident"
    norm: float | None = 1

    def _search(self) -> LabelSearch:
        return registry.resolve("label_search", self.label_search)

    def _weight_rule(self) -> tuple[float | None, bool]:
        return self.norm, True


@attrs.frozen
class MMCMethod(RMKCMethod):
    """Finds the labels on which an SVM has the lowest objective: RMKC without the variance."""

    name = "mmc"
    title = "maximum margin clustering"
    ratio = False
    learn_weights: bool = False

    def _weight_rule(self) -> tuple[float | None, bool]:
        return self.norm, bool(self.learn_weights)


@attrs.frozen
class IterSVRMethod(_MarginClustering):
    """Alternates a regression on the labels, with absolute loss, and relabelling by its sign."""

    name = "itersvr"
    title = "maximum margin clustering with iterated support vector regression"
    loss = "absolute"
    balance: float = 0.3

    def _search(self) -> Any:
        return SignOfRegression()

    def _weight_rule(self) -> tuple[float | None, bool]:
        return 1, False

    def _biases(self, run: MarginRun, fitted: np.ndarray) -> np.ndarray:
        return np.array([separating_bias(pair.margin) for pair in run.state.pairs.values()])
