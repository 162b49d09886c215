"""The objective of any number of clusters: each against the rest, under one pooled variance."""

from typing import NamedTuple

import numpy as np

from kernelclust._numeric.arrays import dense, membership
from kernelclust.methods.margin.objective import MarginSettings, checked_solve, variance_floor
from kernelclust.protocols import DualSolution, GradientWeights


class RestState(NamedTuple):
    """Labels from 0 up, and the hyperplane that parts each cluster from the rest. Never changed."""

    labels: np.ndarray
    scale: float
    solutions: list[DualSolution]
    value: float


def size_weights(sizes: np.ndarray) -> np.ndarray:
    """Return the weight of each cluster's J: 1/K for equal sizes, ½ for two clusters, more for a small one.

    A few outlying samples are easy to part from the rest, so a plain mean would be lowest for a giant cluster
    beside some tiny ones. Two clusters have the balance limit instead.
    """
    k = len(sizes)
    return (1 + (k - 2) * sizes.mean() / sizes) / (k * (k - 1))


class RestObjective:
    """J of a partition, under one kernel."""

    def __init__(
        self, kernel: np.ndarray, labels: np.ndarray, settings: MarginSettings, warm: RestState | None = None
    ) -> None:
        """`warm` is a warm start, which may come from another kernel."""
        self.kernel, self.settings = np.ascontiguousarray(kernel), settings
        self._solver, self._trace = settings.solver.prepare(self.kernel), float(kernel.trace())
        self._floor = variance_floor(self._trace, float(kernel.sum()), len(labels))
        starts = None
        if warm is not None:
            betas = np.array([solution.beta for solution in warm.solutions])
            starts = [
                DualSolution(*pair, 0.0, False) for pair in zip(betas, betas @ self.kernel, strict=True)
            ]
        self.state = self.solved(labels, starts)

    def solved(self, labels: np.ndarray, starts: list[DualSolution] | None = None) -> RestState:
        """Return the state of these labels, and stay at the present one."""
        sizes, scale = np.bincount(labels), 1.0
        if self.settings.ratio:
            sums = dense(membership(labels, len(sizes)) @ self.kernel)[labels, np.arange(len(labels))]
            scale = max((self._trace - sums @ (1 / sizes[labels])) / len(labels), self._floor)
        solved = [
            checked_solve(self._solver, self.settings, np.where(labels == c, 1.0, -1.0), scale, start)
            for c, start in enumerate(starts or [None] * len(sizes))
        ]
        value = float(size_weights(sizes) @ [value for _, value in solved])
        return RestState(labels, scale, [solution for solution, _ in solved], value)

    def restore(self, checkpoint: RestState) -> None:
        self.state = checkpoint


def rest_gradient_weights(state: RestState, ratio: bool) -> GradientWeights:
    """Return the W for which ∂J/∂θᵥ = ⟨W, ∂K/∂θᵥ⟩."""
    sizes, betas = np.bincount(state.labels), np.array([solution.beta for solution in state.solutions])
    weights = size_weights(sizes) / (2 * state.scale)
    if not ratio:
        return GradientWeights(0.0, betas, -weights)
    forms = [solution.beta @ solution.kernel_beta for solution in state.solutions]
    per_sample = float(weights @ forms) / (state.scale * len(state.labels))
    factors = np.vstack([betas, dense(membership(state.labels, len(sizes)))])
    return GradientWeights(per_sample, factors, np.concatenate([-weights, -per_sample / sizes]))
