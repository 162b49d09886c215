import sys

import numpy as np
import pytest
from helpers import solver_names
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.svm import SVC, SVR

import kernelclust as kc
from kernelclust.protocols import Box

LOSSES = ["hinge", "absolute"]


def problem(n, seed, kernel=rbf_kernel):
    rng = np.random.default_rng(seed)
    y = np.where(np.arange(n) % 3, 1.0, -1.0)
    return kernel(rng.normal(size=(n, 4)) + 0.7 * y[:, None]), y


def kkt_gap(kernel, y, box, scale, solution):
    lower, upper = box.bounds(y)
    beta, near = solution.beta, 1e-8 * box.C
    assert abs(beta.sum()) < 1e-7 * box.C
    assert (lower - near <= beta).all()
    assert (beta <= upper + near).all()
    np.testing.assert_allclose(solution.kernel_beta, kernel @ beta, atol=1e-7 * box.C)
    residual = y - kernel @ beta / scale - solution.bias
    return max(residual[beta < upper - near].max(initial=0), -residual[beta > lower + near].min(initial=0))


@pytest.mark.parametrize("solver", solver_names())
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("C", "scale"), [(1.0, 1.0), (10.0, 0.3)])
def test_decision_values_equal_scikit_learns(solver, loss, C, scale):
    kernel, y = problem(50, 0)
    solution = kc.part("solver", solver, tol=1e-5).prepare(kernel).solve(y, Box(C, loss), scale)
    settings = {"kernel": "precomputed", "C": C, "tol": 1e-7}
    if loss == "hinge":
        expected = SVC(**settings).fit(kernel / scale, y).decision_function(kernel / scale)
    else:
        expected = SVR(epsilon=0, **settings).fit(kernel / scale, y).predict(kernel / scale)
    assert solution.converged
    np.testing.assert_allclose(solution.kernel_beta / scale + solution.bias, expected, atol=2e-3)


@pytest.mark.parametrize("loss", LOSSES)
@given(
    n=st.integers(4, 150), seed=st.integers(0, 999), C=st.sampled_from([0.01, 1, 100]), linear=st.booleans()
)
def test_warm_starts_stay_optimal_through_flips_and_scales(loss, n, seed, C, linear):
    kernel, y = problem(n, seed, linear_kernel if linear else rbf_kernel)
    solver, solution, rng = kc.part("solver", "smo").prepare(kernel), None, np.random.default_rng(seed)
    for _ in range(6):
        y[rng.integers(2, n, size=rng.integers(1, 4))] *= -1
        scale, start = rng.uniform(0.3, 3), solution
        kept = None if start is None else start.beta.copy()
        solution = solver.solve(y, Box(C, loss), scale, start)
        assert solution.converged
        assert kkt_gap(kernel, y, Box(C, loss), scale, solution) <= 1e-3
        assert start is None or np.array_equal(start.beta, kept)


@pytest.mark.parametrize("gamma", [0.25, 30])
@pytest.mark.parametrize("loss", LOSSES)
def test_problems_larger_than_the_working_set(gamma, loss):
    kernel, y = problem(1500, 0, lambda X: rbf_kernel(X, gamma=gamma))
    solution = kc.part("solver", "smo").prepare(kernel).solve(y, Box(2, loss), 1.0)
    assert kkt_gap(kernel, y, Box(2, loss), 1.0, solution) <= 1e-3


def test_smo_reaches_a_tight_tolerance_on_a_read_only_kernel():
    kernel, y = problem(80, 1)
    kernel = np.asfortranarray(kernel)
    kernel.flags.writeable = False
    solution = kc.part("solver", "smo", tol=1e-10).prepare(kernel).solve(y.astype(int), Box(1), 1)
    assert kkt_gap(kernel, y, Box(1), 1.0, solution) <= 1e-10


@pytest.mark.parametrize("name", ["smo", "osqp"])
def test_running_out_of_iterations_is_reported(name):
    kernel, y = problem(80, 1)
    assert not kc.part("solver", name, max_iter=3).prepare(kernel).solve(y, Box(1), 1.0).converged


def test_a_missing_libsvm_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "libsvm", None)
    with pytest.raises(ImportError, match=r"extra \[libsvm\]"):
        kc.part("solver", "libsvm").prepare(np.eye(3))
