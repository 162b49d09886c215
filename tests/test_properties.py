"""The mathematical properties, over every combination of installed parts."""

import itertools

import numpy as np
import pytest
from helpers import solver_names, variance_by_definition
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel

import kernelclust as kc
from kernelclust.engine.margin.objective import MarginObjective, MarginSettings, gradient_weights
from kernelclust.engine.weights import WeightedKernel
from kernelclust.protocols import GradientWeights, KernelBlocks

pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")

COMBINERS = [kc.part("combiner", name) for name in kc.available("combiner")]
COMBINERS.append(kc.part("combiner", "polynomial", offset=0))
HOMOGENEOUS = [combiner for combiner in COMBINERS if combiner.homogeneous]
NORMS = [1, 2, None]

solvers = pytest.mark.parametrize("solver", solver_names())
combiners = pytest.mark.parametrize("combiner", COMBINERS, ids=repr)
seeds = st.integers(0, 10_000)
factors = st.sampled_from([1e-4, 0.37, 25.0, 1e5])
few = settings(max_examples=4)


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


def tight(solver):
    return kc.part("solver", solver, tol=1e-6)


def solved(kernel, y, solver, ratio=True):
    return MarginObjective(kernel, y, MarginSettings(tight(solver), 1.0, ratio))


def combined(combiner, kernels, theta):
    return combiner.combine(KernelBlocks.square(kernels), theta)


def assert_same_solution(first, second, order=slice(None)):
    assert second.value == pytest.approx(first.value, rel=1e-4)
    np.testing.assert_allclose(second.margins, first.margins[order], atol=3e-3)


@solvers
@combiners
@few
@given(seed=seeds, factor=factors)
def test_objective_ignores_scale_offset_sign_and_order(solver, combiner, seed, factor):
    kernels, theta, y = problem(seed)
    kernel, order = combined(combiner, kernels, theta), np.random.default_rng(seed).permutation(len(y))
    base = solved(kernel, y, solver)
    assert_same_solution(base, solved(factor * kernel, y, solver))
    assert_same_solution(base, solved(kernel + 50, y, solver))
    assert_same_solution(base, solved(kernel, -y, solver))
    assert_same_solution(base, solved(kernel[np.ix_(order, order)], y[order], solver), order)


@solvers
@combiners
@few
@given(seed=seeds)
def test_primal_equals_dual_and_solvers_agree(solver, combiner, seed):
    kernels, theta, y = problem(seed, gap=0.7)
    kernel = combined(combiner, kernels, theta)
    objective, variance = solved(kernel, y, solver), variance_by_definition(kernel, y)
    w_squared = objective.beta @ kernel @ objective.beta / variance**2
    primal = variance * w_squared / 2 + np.maximum(0, 1 - objective.margins).sum()
    assert objective.value == pytest.approx(primal, rel=1e-4)
    assert_same_solution(objective, solved(kernel, y, "smo"))
    assert kc.ratio_objective(kernels, theta, y, combiner=combiner, solver=solver) == pytest.approx(
        primal, rel=5e-3
    )


@solvers
@given(seed=seeds)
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
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("ratio", [True, False])
@settings(max_examples=2)
@given(seed=seeds)
def test_gradient_matches_finite_differences(solver, combiner, norm, ratio, seed):
    kernels, theta, y = problem(seed)
    family = WeightedKernel(KernelBlocks.square(kernels), combiner, norm, np.ones(2, dtype=bool))
    theta = family.normalize(theta)

    def value(weights):
        return solved(family.combine(family.normalize(weights)), y, solver, ratio).value

    base = solved(family.combine(theta), y, solver, ratio)
    gradient = family.gradient(theta, gradient_weights(base.state, ratio))
    expected = [(value(theta + step) - value(theta - step)) / 2e-3 for step in 1e-3 * np.eye(2)]
    np.testing.assert_allclose(gradient, expected, atol=5e-3 * base.value)
    if ratio and combiner.homogeneous:
        assert theta @ gradient == pytest.approx(0, abs=1e-6 * base.value)


@combiners
@given(seed=seeds)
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
@pytest.mark.parametrize("combiner", HOMOGENEOUS, ids=repr)
@few
@given(seed=seeds, factor=factors)
def test_homogeneous_combiners_ignore_the_size_of_theta(solver, combiner, seed, factor):
    kernels, theta, y = problem(seed)
    values = [
        kc.ratio_objective(kernels, t, y, combiner=combiner, solver=tight(solver))
        for t in (theta, factor * theta)
    ]
    assert values[1] == pytest.approx(values[0], rel=1e-4)


@solvers
@few
@given(seed=seeds)
def test_controls_are_not_invariant(solver, seed):
    kernels, theta, y = problem(seed)
    plain = [solved(factor * kernels[0], y, solver, ratio=False).value for factor in (1, 10)]
    assert plain[1] < 0.9 * plain[0]
    product = [
        kc.ratio_objective(kernels, t, y, combiner="product", solver=solver) for t in (theta, 10 * theta)
    ]
    assert product[1] != pytest.approx(product[0], rel=0.02)


def fit(kernels, **parameters):
    settings = {
        "kernels": "precomputed",
        "normalize_kernels": False,
        "guard_discrete": False,
        "random_state": 0,
    }
    return kc.RMKC(**{"n_init": 1, "n_candidates": 3, **settings, **parameters}).fit(kernels)


@solvers
@combiners
@pytest.mark.parametrize("search", kc.available("label_search"))
@pytest.mark.parametrize("norm", NORMS)
@settings(max_examples=2)
@given(seed=seeds, factor=factors)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_whole_fits(solver, combiner, search, norm, seed, factor):
    kernels, _, _ = problem(seed, n=6, gap=2.5)
    parts = {
        "solver": kc.part("solver", solver, tol=1e-4),
        "combiner": combiner,
        "label_search": search,
        "norm": norm,
        "max_iter": 2,
    }
    model = fit(kernels, **parts)
    assert (np.diff(model.objective_history_) <= 0).all()
    assert abs(2 * model.labels_.sum() - 6) <= 3
    assert (model.kernel_weights_ >= 0).all()
    assert norm is None or np.linalg.norm(model.kernel_weights_, norm) == pytest.approx(1)
    again = kc.ratio_objective(
        kernels, model.kernel_weights_, model.labels_, combiner=combiner, solver=tight("smo")
    )
    assert model.objective_ == pytest.approx(again, rel=1e-3)
    if combiner.homogeneous:
        scaled_kernels = [factor * kernel for kernel in kernels]
        scaled = fit(scaled_kernels, **parts)
        np.testing.assert_array_equal(scaled.labels_, model.labels_)
        assert scaled.objective_ == pytest.approx(model.objective_, rel=5e-3)
        np.testing.assert_allclose(
            scaled.decision_function(scaled_kernels), model.decision_function(kernels), atol=0.02
        )


@solvers
@pytest.mark.parametrize("combiner", HOMOGENEOUS, ids=repr)
@settings(max_examples=2)
@given(seed=seeds)
def test_the_exhaustive_optimum_is_the_same_under_every_norm(solver, combiner, seed):
    kernels, _, _ = problem(seed, n=6, gap=2.5)
    parts = {
        "solver": kc.part("solver", solver, tol=1e-4),
        "combiner": combiner,
        "label_search": "exhaustive",
        "tol": 1e-5,
    }
    first, *others = (fit(kernels, norm=norm, **parts) for norm in NORMS)
    for other in others:
        np.testing.assert_array_equal(other.labels_, first.labels_)
        assert other.objective_ == pytest.approx(first.objective_, rel=1e-3)


@few
@given(seed=seeds)
def test_exhaustive_search_equals_brute_force(seed):
    (kernel, _), _, _ = problem(seed, n=8, gap=0.3)
    labellings = [
        np.array((1, *rest)) for rest in itertools.product((1, -1), repeat=7) if abs(1 + sum(rest)) <= 4
    ]
    best = min(solved(kernel, y, "smo").value for y in labellings)
    assert fit(kernel, label_search="exhaustive", solver=tight("smo")).objective_ == pytest.approx(
        best, rel=1e-5
    )


@pytest.mark.parametrize("weighting", kc.available("weighting"))
@combiners
@few
@given(seed=seeds, factor=factors)
def test_spectral_clusters_ignore_scale_and_order(weighting, combiner, seed, factor):
    rng = np.random.default_rng(seed)
    centres = 5 * np.eye(3)[np.arange(30) % 3]
    kernels = [rbf_kernel(centres + rng.normal(size=(30, 3)), gamma=gamma) for gamma in (0.05, 0.1)]
    order = rng.permutation(30)

    def spectral(matrices, normalize):
        parts = {"weighting": weighting, "combiner": combiner, "normalize_kernels": normalize}
        return kc.WeightedKernelPCA(3, kernels="precomputed", random_state=0, n_init=2, **parts).fit(matrices)

    # Without normalisation only a homogeneous combiner can be invariant, and that is the harder test.
    normalize = not combiner.homogeneous
    base = spectral(kernels, normalize)
    scaled = spectral([factor * kernel for kernel in kernels], normalize)
    permuted = spectral([kernel[np.ix_(order, order)] for kernel in kernels], normalize)
    assert adjusted_rand_score(base.labels_, scaled.labels_) == 1
    assert adjusted_rand_score(base.labels_[order], permuted.labels_) == 1
    np.testing.assert_allclose(scaled.membership_, base.membership_, atol=1e-5)
    np.testing.assert_allclose(permuted.eigenvalues_, base.eigenvalues_, atol=1e-8)
