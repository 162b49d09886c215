"""Properties of J and its gradient at given labels, for every solver and combiner."""

import numpy as np
import pytest
from helpers import variance_by_definition
from properties.cases import (
    NORMS,
    combined,
    combiners,
    homogeneous_combiners,
    reference_objective,
    solvers,
    tight,
)
from sklearn.metrics.pairwise import rbf_kernel

import kernelclust as kc
from kernelclust.methods.margin.objective import MarginObjective, MarginSettings, gradient_weights
from kernelclust.methods.margin.pairs import PairwiseObjective, pairwise_gradient_weights
from kernelclust.methods.weights import WeightedKernel
from kernelclust.protocols import GradientWeights, KernelBlocks

FACTORS = [1e-4, 0.37, 1e5]

seeds = pytest.mark.parametrize("seed", range(2))


def problem(seed, n=14, gap=1.5):
    """Two kernels of unit size, weights for them, and labels."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.where(np.arange(n) < n // 2 - seed % 2, 1.0, -1.0))
    first, second = (rng.normal(size=(n, 3)) + gap * share * y[:, None] for share in (1, 0.6))
    return (
        [rbf_kernel(first, gamma=0.1), second @ second.T / np.square(second).sum(axis=1).mean()],
        rng.uniform(0.2, 1, 2),
        y,
    )


def solved(kernel, y, solver, ratio=True, C=1.0):
    return MarginObjective(kernel, y, MarginSettings(tight(solver), C, ratio))


def assert_same_solution(first, second, order=slice(None)):
    assert second.value == pytest.approx(first.value, rel=1e-5)
    np.testing.assert_allclose(second.margins, first.margins[order], atol=1e-4)


@solvers
@combiners
@seeds
def test_objective_ignores_scale_offset_sign_and_order(solver, combiner, seed):
    kernels, theta, y = problem(seed)
    kernel, order = combined(combiner, kernels, theta), np.random.default_rng(seed).permutation(len(y))
    base = solved(kernel, y, solver)
    for factor in FACTORS:
        assert_same_solution(base, solved(factor * kernel, y, solver))
    assert_same_solution(base, solved(kernel + 50, y, solver))
    assert_same_solution(base, solved(kernel, -y, solver))
    assert_same_solution(base, solved(kernel[np.ix_(order, order)], y[order], solver), order)


@solvers
@combiners
@seeds
@pytest.mark.parametrize("C", [0.1, 1.0])
def test_primal_and_dual_equal_the_reference(solver, combiner, C, seed):
    kernels, theta, y = problem(seed, gap=0.3)
    kernel = combined(combiner, kernels, theta)
    objective, expected = solved(kernel, y, solver, C=C), reference_objective(kernel, y, C)
    # The classes overlap, so the box must bind.
    assert (y * objective.beta).max() == pytest.approx(C)
    assert (y * objective.beta).min() >= -1e-9
    assert objective.beta.sum() == pytest.approx(0, abs=1e-8)
    ratio = objective.beta @ kernel @ objective.beta / variance_by_definition(kernel, y)
    primal = ratio / 2 + C * np.maximum(0, 1 - objective.margins).sum()
    dual = kc.ratio_objective(kernels, theta, y, C=C, combiner=combiner, solver=tight(solver))
    assert (primal, dual) == pytest.approx((expected, expected), rel=1e-5)


@solvers
@seeds
def test_flips_and_undo_equal_solving_afresh(solver, seed):
    (kernel, _), _, y = problem(seed)
    objective = solved(kernel, y, solver)
    start = objective.checkpoint()
    objective.flip(3)
    objective.flip(np.array([0, 5]))
    assert_same_solution(
        solved(kernel, y * np.where(np.isin(np.arange(14), (0, 3, 5)), -1, 1), solver), objective
    )
    objective.restore(start)
    assert_same_solution(solved(kernel, y, solver), objective)


@solvers
@combiners
@pytest.mark.parametrize("ratio", [True, False])
@pytest.mark.parametrize("n_clusters", [2, 3])
def test_gradient_matches_finite_differences(solver, combiner, ratio, n_clusters):
    kernels, theta, y = problem(n_clusters)
    settings = MarginSettings(tight(solver), 1.0, ratio)
    if n_clusters == 2:
        objective, weights_of = MarginObjective, gradient_weights
    else:
        objective, weights_of = PairwiseObjective, pairwise_gradient_weights
        y = np.where(np.arange(len(y)) < 3, 2, y > 0)

    def state(family, weights):
        return objective(family.combine(family.normalize(weights)), y, settings).state

    for norm in NORMS:
        family = WeightedKernel(KernelBlocks.square(kernels), combiner, norm, np.ones(2, dtype=bool))
        theta = family.normalize(theta)
        base = state(family, theta)
        gradient = family.gradient(theta, weights_of(base, ratio))
        rises = [state(family, theta + h).value - state(family, theta - h).value for h in 1e-4 * np.eye(2)]
        np.testing.assert_allclose(gradient, np.divide(rises, 2e-4), atol=1e-4 * base.value)
        if ratio and combiner.homogeneous:
            assert theta @ gradient == pytest.approx(0, abs=1e-6 * base.value)


@combiners
@seeds
def test_combiner_gradient_with_absent_samples(combiner, seed):
    kernels, theta, y = problem(seed)
    present = np.arange(14) % 5 != np.array([[0], [1]])
    masked = KernelBlocks.square([k * np.outer(mask, mask) for k, mask in zip(kernels, present, strict=True)])
    blocks = KernelBlocks(masked.matrices, masked.row_diagonals, masked.column_diagonals, present, present)
    weights = GradientWeights(0.3, np.array([y, np.arange(14) / 14]), np.array([1.0, -2.0]))
    slopes = [
        combiner.combine(blocks, theta + h) - combiner.combine(blocks, theta - h) for h in 1e-6 * np.eye(2)
    ]
    expected = [np.vdot(weights.toarray(), slope) / 2e-6 for slope in slopes]
    np.testing.assert_allclose(combiner.gradient(blocks, theta, weights), expected, rtol=1e-5, atol=1e-6)


@solvers
@homogeneous_combiners
@seeds
def test_homogeneous_combiners_ignore_the_size_of_theta(solver, combiner, seed):
    kernels, theta, y = problem(seed)
    values = [
        kc.ratio_objective(kernels, t, y, combiner=combiner, solver=tight(solver))
        for t in np.outer([1, *FACTORS], theta)
    ]
    assert values[1:] == pytest.approx([values[0]] * len(FACTORS), rel=1e-5)


@solvers
@seeds
def test_controls_are_not_invariant(solver, seed):
    kernels, theta, y = problem(seed)
    plain = [solved(factor * kernels[0], y, solver, ratio=False).value for factor in (1, 10)]
    assert plain[1] < 0.9 * plain[0]
    product = [
        kc.ratio_objective(kernels, t, y, combiner="product", solver=solver) for t in (theta, 10 * theta)
    ]
    assert product[1] != pytest.approx(product[0], rel=0.02)
