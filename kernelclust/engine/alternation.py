"""Two-cluster RMKC: alternate between the kernel weights and the labels until J stops falling."""

from typing import Any

import attrs
import numpy as np

from kernelclust._numeric.arrays import dense
from kernelclust.engine.margin import MarginObjective, MarginSettings, MarginState, gradient_weights
from kernelclust.engine.starts import random_pair_scores, split_by_score
from kernelclust.engine.weights import WeightedKernel, armijo_step
from kernelclust.protocols import describe


@attrs.frozen(eq=False)
class Alternation:
    """The settings of one run."""

    kernel: WeightedKernel
    margin: MarginSettings
    search: Any
    limit: int
    n_candidates: int
    max_iter: int
    tol: float


@attrs.frozen(eq=False)
class MarginRun:
    """Where one run ended."""

    theta: np.ndarray
    state: MarginState
    history: list[float]
    converged: bool


def search_labels(
    search: Any, objective: MarginObjective, limit: int, fixed: np.ndarray, rng: np.random.Generator
) -> None:
    """Run a label search and hold it to its contract."""
    before = objective.state
    search.search(objective, limit, fixed, rng)
    if objective.value > before.value + objective.tolerance * abs(before.value):
        raise ValueError(f"{describe(search)} raised J from {before.value:g} to {objective.value:g}")
    if abs(objective.labels.sum()) > limit or (objective.labels != before.labels)[fixed].any():
        raise ValueError(f"{describe(search)} broke the balance limit or moved a fixed sample")
    if objective.value > before.value:
        objective.restore(before)


def _best_start(problem: Alternation, theta: np.ndarray, rng: np.random.Generator) -> MarginObjective:
    matrix = dense(problem.kernel.combine(theta))
    first, *others = (
        split_by_score(random_pair_scores(matrix, rng), problem.limit) for _ in range(problem.n_candidates)
    )
    objective = MarginObjective(matrix, first, problem.margin)
    best = objective.checkpoint()
    for labels in others:
        if objective.reset(labels) < best.value:
            best = objective.checkpoint()
    objective.restore(best)
    return objective


def alternate(problem: Alternation, seed: int) -> MarginRun:
    """One run from a random start. It holds one combined kernel at a time."""
    rng, kernel = np.random.default_rng(seed), problem.kernel
    theta = kernel.uniform()
    objective: MarginObjective | None = _best_start(problem, theta, rng)
    assert objective is not None
    state = objective.state
    fixed = np.zeros(len(state.labels), dtype=bool)
    history, step = [state.value], 0.5

    def solve_at(trial: np.ndarray) -> tuple[float, MarginObjective]:
        nonlocal objective
        objective = None  # free the current kernel before the next is built
        moved = MarginObjective(
            dense(kernel.combine(trial)), state.labels, problem.margin, state.solution.beta
        )
        return moved.value, moved

    for _ in range(problem.max_iter):
        least_gain = problem.tol * state.value
        search_labels(problem.search, objective, problem.limit, fixed, rng)
        state = objective.state
        if kernel.usable.sum() > 1 or (kernel.norm is None and not kernel.combiner.homogeneous):
            gradient = kernel.gradient(theta, gradient_weights(state, problem.margin.ratio))
            theta, moved, step = armijo_step(kernel, theta, state.value, gradient, solve_at, step, least_gain)
            if moved is not None:
                objective, state = moved, moved.state
            del moved
        history.append(state.value)
        if history[-2] - history[-1] <= least_gain:
            return MarginRun(theta, state, history, True)
        if objective is None:
            objective = solve_at(theta)[1]
            objective.restore(state)
    return MarginRun(theta, state, history, False)
