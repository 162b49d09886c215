"""Alternate between the labels and the kernel weights until J stops falling."""

import copy
import functools
from typing import Any

import attrs
import numpy as np

from kernelclust._numeric.arrays import dense
from kernelclust.methods.margin.kernel_sum import KernelSum, Terms
from kernelclust.methods.margin.objective import gradient_of_sum
from kernelclust.methods.margin.pairs import PairwiseState
from kernelclust.methods.weights import WeightedKernel, armijo_step


@attrs.frozen(eq=False)
class SharedSums:
    """What all the runs on two clusters share, if K(θ) is a plain sum."""

    terms: Terms
    first: np.ndarray
    """K at the starting weights, most of whose rows the starts read."""

    @classmethod
    def of(cls, kernel: WeightedKernel) -> "SharedSums":
        return cls(Terms(kernel.blocks.matrices), kernel.combine(kernel.start))


@attrs.frozen(eq=False)
class Alternation:
    """The settings of one run."""

    kernel: WeightedKernel
    labelling: Any
    """One of the classes in `labellings`."""
    learn_weights: bool
    max_iter: int
    tol: float
    sums: SharedSums | None = None


@attrs.frozen(eq=False)
class MarginRun:
    """The result of one run: its weights, its starting labels, its final state and the history of J."""

    theta: np.ndarray
    start: np.ndarray
    state: PairwiseState
    history: list[float]
    converged: bool


def alternate(problem: Alternation, seed: int) -> MarginRun:
    """Run the alternation once, holding one combined kernel of its own at a time."""
    rng, kernel, labelling = np.random.default_rng(seed), problem.kernel, problem.labelling
    theta, sums = kernel.start, problem.sums
    terms = None if sums is None else copy.copy(sums.terms)

    def whole(theta: np.ndarray) -> np.ndarray:
        return dense(kernel.combine(theta))

    objective = labelling.start(whole(theta) if sums is None else sums.first, rng)
    state = objective.state
    start, history, step, converged = labelling.labels_of(state), [state.value], 0.5, False
    free_scale = kernel.norm is None and not kernel.combiner.homogeneous
    learn_weights = problem.learn_weights and (kernel.usable.sum() > 1 or free_scale)

    def solve_at(trial: np.ndarray) -> tuple[float, Any]:
        nonlocal objective
        objective = None  # free the current kernel before the next is built
        add_up = functools.partial(whole, trial)
        matrix = add_up() if terms is None else KernelSum(terms, trial, add_up, labelling.margin.solver)
        moved = labelling.resume(matrix, state)
        return moved.state.value, moved

    while not converged and len(history) <= problem.max_iter:
        if objective is None:
            objective = solve_at(theta)[1]
            objective.restore(state)
        least_gain = problem.tol * state.value
        labelling.relabel(objective, rng)
        state = objective.state
        if learn_weights:
            if terms is None:
                gradient = kernel.gradient(theta, labelling.gradient_weights(state))
            else:
                gradient = kernel.projected(theta, gradient_of_sum(terms, state, labelling.margin.ratio))
            theta, moved, step = armijo_step(kernel, theta, state.value, gradient, solve_at, step, least_gain)
            if moved is not None:
                objective, state = moved, moved.state
            del moved
        history.append(state.value)
        converged = history[-2] - history[-1] <= least_gain
    objective = None
    return MarginRun(
        theta, start, labelling.as_pairs(state, functools.partial(whole, theta)), history, converged
    )
