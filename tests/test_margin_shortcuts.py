"""The optional shortcuts of combiners and solvers give what the plain methods give."""

from functools import partial

import attrs
import joblib
import numpy as np
import pytest
from helpers import solver_names
from sklearn.metrics.pairwise import rbf_kernel

import kernelclust as kc
from kernelclust.methods.margin.kernel_sum import KernelSum, Terms
from kernelclust.methods.margin.objective import (
    MarginObjective,
    MarginSettings,
    gradient_of_sum,
    gradient_weights,
)
from kernelclust.model.model import model_of
from kernelclust.parts.combiners import LinearCombiner
from kernelclust.parts.solvers import SMO
from kernelclust.protocols import KernelBlocks

POINTS = np.random.default_rng(0).normal(size=(90, 4)) + np.repeat([[0], [1.2]], 45, axis=0)
STACK = np.array([rbf_kernel(POINTS, gamma=0.1), POINTS @ POINTS.T, rbf_kernel(POINTS[:, :2])])


@attrs.define
class PlainSMO(SMO):
    """It overrides `prepare`, so the shortcut that it inherits must not be taken."""

    name = "plain"
    solves: list = attrs.field(factory=list)

    def prepare(self, kernel):
        inner, solves = SMO(self.tol).prepare(kernel), self.solves

        class Counting(type(inner)):
            def solve(self, *problem):
                solves.append(1)
                return inner.solve(*problem)

        return Counting.__new__(Counting)


@attrs.define
class PlainSum(LinearCombiner):
    name = "plain"
    calls: list = attrs.field(factory=list)

    def gradient(self, *given):
        self.calls.append(1)
        return LinearCombiner().gradient(*given)


def signs(seed):
    return np.random.default_rng(seed).choice([-1.0, 1.0], len(POINTS))


@pytest.mark.parametrize("solver", solver_names())
@pytest.mark.parametrize("ratio", [True, False])
def test_a_sum_read_by_rows_equals_the_whole_matrix(solver, ratio):
    terms, settings = Terms(STACK), MarginSettings(kc.part("solver", solver, tol=1e-6), 1.0, ratio)
    beta = None
    for seed, theta in enumerate(np.array([[0.5, 0.2, 0.3], [0.0, 1.0, 0.0], [2.0, 0.0, 1.0]])):
        whole = np.tensordot(theta, STACK, 1)
        summed = MarginObjective(
            KernelSum(terms, theta, whole.copy, settings.solver), signs(seed), settings, beta
        )
        summed.flip(np.array([3, 50]))
        plain, beta = MarginObjective(whole, summed.labels, settings), summed.beta
        assert summed.value == pytest.approx(plain.value, rel=1e-6)
        assert summed.state.scale == pytest.approx(plain.state.scale, rel=1e-12)
        np.testing.assert_allclose(summed.state.solution.kernel_beta, whole @ beta, atol=1e-9)
        np.testing.assert_allclose(summed.distances(7), plain.distances(7), atol=1e-12)
        weights = gradient_weights(summed.state, ratio)
        expected = LinearCombiner().gradient(KernelBlocks.square(STACK), theta, weights)
        np.testing.assert_allclose(gradient_of_sum(terms, summed.state, ratio), expected, atol=1e-7)


@pytest.mark.parametrize("ratio", [True, False])
@pytest.mark.parametrize(("C", "limit", "n_fixed"), [(1.0, 44, 0), (0.05, 88, 30), (20.0, 16, 10)])
def test_compiled_chains_end_where_single_flips_do(ratio, C, limit, n_fixed):
    start, fixed, stepwise = signs(1), np.arange(len(POINTS)) < n_fixed, PlainSMO(1e-8)
    fast, plain = (
        MarginObjective(STACK[0], start, MarginSettings(s, C, ratio)) for s in (SMO(1e-8), stepwise)
    )
    for objective in (fast, plain) * 3:
        kc.part("label_search", "least_confident", length=12).search(objective, limit, fixed, None)
    assert len(stepwise.solves) > 30
    assert (plain.labels != start).sum() > 5
    np.testing.assert_array_equal(fast.labels, plain.labels)
    assert fast.value == pytest.approx(plain.value, rel=1e-9)


@pytest.mark.parametrize("method", [kc.RMKC, partial(kc.MMC, learn_weights=True)], ids=["RMKC", "MMC"])
def test_a_whole_fit_is_the_same_without_any_shortcut(method):
    settings = {"kernels": ["linear", "rbf", "laplacian"], "n_init": 2, "random_state": 0}
    fast = method(solver=SMO(1e-8), **settings).fit(POINTS)
    plain = method(solver=PlainSMO(1e-8), combiner=PlainSum(), **settings).fit(POINTS)
    assert model_of(plain).solution.kernel.combiner.calls
    np.testing.assert_array_equal(fast.labels_, plain.labels_)
    np.testing.assert_allclose(fast.objective_history_, plain.objective_history_, rtol=1e-5)
    np.testing.assert_allclose(fast.kernel_weights_, plain.kernel_weights_, atol=1e-4)


def test_the_defaults_take_every_shortcut(monkeypatch):
    calls, combine = [], LinearCombiner.combine
    monkeypatch.setattr(
        LinearCombiner, "combine", lambda *given: calls.append(given[1].shape) or combine(*given)
    )
    monkeypatch.delattr(LinearCombiner, "gradient")
    monkeypatch.delattr(MarginObjective, "flip")
    assert kc.RMKC(preparation=None, random_state=0).fit(POINTS).n_iter_ > 1
    assert calls.count((90, 90)) == 1


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_workers_give_the_very_same_fit(backend):
    alone = kc.RMKC(n_init=4, random_state=0).fit(POINTS)
    with joblib.parallel_config(backend=backend):
        shared = kc.RMKC(n_init=4, random_state=0, n_jobs=2).fit(POINTS)
    np.testing.assert_array_equal(shared.objective_history_, alone.objective_history_)
    np.testing.assert_array_equal(shared.kernel_weights_, alone.kernel_weights_)
