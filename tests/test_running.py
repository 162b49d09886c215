"""Signals, threads, worker processes, and numbers at the edge of what a kernel or a float can tell apart."""

import signal
import threading
import warnings
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

import kernelclust as kc
from kernelclust._numeric.threads import run_all, stream_all
from kernelclust.protocols import Box, KernelclustWarning


def groups(n, width, seed=0):
    rng, truth = np.random.default_rng(seed), np.arange(n) % 3
    return rng.normal(size=(n, width)) + rng.normal(size=(3, width))[truth], truth


@pytest.fixture
def _python_hears_ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def osqp_problem(n, **settings):
    X, truth = groups(n, 2)
    return kc.part("solver", "osqp", **settings).prepare(rbf_kernel(X)), np.where(truth, 1.0, -1.0)


@pytest.mark.usefixtures("_python_hears_ctrl_c")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_osqp_on_every_thread(n_jobs):
    problems = [osqp_problem(150, tol=1e-300, max_iter=200_000) for _ in range(n_jobs)]
    stopped = threading.Semaphore(0)

    def solve(problem):
        try:
            problem[0].solve(problem[1], Box(C=1e4, loss="hinge"), 1.0)
        except KeyboardInterrupt:
            stopped.release()
            raise

    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        timer.start()
        run_all(solve, problems, n_jobs)
    assert all(stopped.acquire(timeout=10) for _ in problems)


@pytest.mark.usefixtures("_python_hears_ctrl_c")
def test_osqp_on_threads_leaves_ctrl_c_alive():
    def solve(_):
        prepared, y = osqp_problem(60, tol=1e-300, max_iter=300)
        for _ in range(10):
            prepared.solve(y, Box(C=1e4, loss="hinge"), 1.0)

    run_all(solve, range(4), 4)
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("runner", [run_all, stream_all])
def test_filters_that_overlap_on_threads_do_not_outlive_them(runner):
    step = SimpleNamespace(
        first_in=threading.Event(), second_in=threading.Event(), first_out=threading.Event()
    )

    def overlap(is_second):
        assert not is_second or step.first_in.wait(10)
        with warnings.catch_warnings(action="ignore"):
            (step.second_in if is_second else step.first_in).set()
            assert (step.first_out if is_second else step.second_in).wait(10)
        step.first_out.set()

    before = list(warnings.filters)
    list(runner(overlap, [False, True], 2))
    assert warnings.filters == before


def test_autocluster_gives_the_same_clusters_on_worker_processes():
    X, _ = groups(60, 5)
    alone = kc.AutoCluster(3).fit(X)
    with joblib.parallel_config(backend="multiprocessing"):
        shared = kc.AutoCluster(3, n_jobs=2).fit(X)
    assert shared.labels_.tolist() == alone.labels_.tolist()
    assert shared.candidates_.equals(alone.candidates_)


@pytest.mark.parametrize("name", ["KernelKMeans", "WeightedKernelPCA", "MKLClassifier"])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_kernel_that_is_the_identity_is_named(name, kernel):
    with pytest.warns(KernelclustWarning) as caught:
        getattr(kc, name)(kernels={"name": kernel, "sigma": 0.7}, random_state=0).fit(*groups(45, 60))
    assert any(f"'view0:{kernel}(sigma=0.7)' is so narrow" in str(each.message) for each in caught)


def test_autocluster_names_a_kernel_too_narrow_for_its_logarithm():
    with pytest.warns(KernelclustWarning) as caught:
        kc.AutoCluster(3, kernels={"name": "rbf", "sigma": 0.2}).fit(groups(45, 60)[0])
    assert any("is so narrow" in str(each.message) for each in caught)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernels", ["rbf", "rbf_bank", "linear", "laplacian"])
def test_usual_widths_and_the_narrow_end_of_a_bank_pass_in_silence(kernels):
    X, truth = groups(45, 60)
    assert adjusted_rand_score(truth, kc.KernelKMeans(3, kernels=kernels, random_state=0).fit(X).labels_) == 1


@pytest.mark.parametrize("name", ["AutoCluster", "KernelKMeans"])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("tiny", [[1, 1, 0], [1, 1, 1]], ids=["some", "all"])
def test_the_unit_of_a_column_may_be_tiny(name, storage, tiny):
    rng, truth = np.random.default_rng(0), np.arange(45) % 3
    X = rng.normal(size=(45, 3)) + np.outer(truth, [10, 15, 0])
    found = []
    for unit in 1e-60, 1e-200, 1e-290:
        table = storage(X * unit ** np.array(tiny))
        model = getattr(kc, name)(3, random_state=0).fit(table)
        assert adjusted_rand_score(truth, model.predict(table)) == 1
        found.append(model.objective_)
    assert found == pytest.approx([found[0]] * 3)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_tiny_column_can_be_a_marker(storage):
    rng, truth = np.random.default_rng(0), np.arange(45) % 3
    X = rng.normal(size=(45, 3)) + np.outer(truth, [10, 15, 0])
    usual, tiny = (kc.AutoCluster(3).fit(storage(X * [unit, unit, 1])).markers_ for unit in (1e-60, 1e-200))
    assert tiny["feature"].tolist() == usual["feature"].tolist()
    np.testing.assert_allclose(tiny["score"], usual["score"])


def test_sparse_indices_may_have_64_bits():
    X = np.random.default_rng(0).poisson(1, (12, 5)).astype(float)
    wide = sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    block = kc.part("kernel", "laplacian").block(wide, wide, {"sigma": 2.0})
    np.testing.assert_allclose(block, laplacian_kernel(X, gamma=0.5))
