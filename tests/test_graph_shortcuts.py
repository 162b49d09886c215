"""Trees and sparse factors give what the scan and the plain eigensolvers give."""

import warnings

import joblib
import numpy as np
import pytest
from scipy import sparse

import kernelclust as kc
from kernelclust._numeric import eigen, neighbor_graph
from kernelclust._numeric.arrays import dense
from kernelclust._numeric.graph_inverse import inverse_near
from kernelclust._numeric.neighbors import k_smallest, shared_products
from kernelclust.model.model import model_of

RNG = np.random.default_rng(0)
TABLES = {
    "a line": RNG.permutation(1150)[:, None] + RNG.uniform(size=(1150, 1)) / 2,
    "a plane with outliers": RNG.standard_t(2, size=(1150, 2)),
    "ties and repeats": RNG.integers(0, 9, size=(1150, 3)).astype(float),
    "fewer distinct samples than neighbours": RNG.integers(0, 2, size=(1150, 2)).astype(float),
    "sparse": sparse.csr_array(RNG.poisson(0.7, size=(1150, 7)).astype(float)),
}


@pytest.mark.parametrize("name", ["neighbors", "local_rbf", "adaptive_neighbors"])
@pytest.mark.parametrize("table", TABLES)
def test_a_tree_finds_the_links_that_the_scan_does(name, table, monkeypatch):
    kernel, training, new = kc.part("kernel", name), TABLES[table][:1100], TABLES[table][1080:]
    scanned = kernel.fit(training)
    monkeypatch.setattr(neighbor_graph, "_TREE_SAMPLES", 1024)
    by_tree = kernel.fit(training)
    assert set(by_tree) - set(scanned) == {"tree_order", "tree_edges"}
    for rows in (training, new, new[:1]):
        found, expected = (dense(kernel.block(rows, training, state)) for state in (by_tree, scanned))
        assert abs(found - expected).max() < 1e-6


def test_a_model_with_a_tree_is_saved_whole(tmp_path):
    X = np.random.default_rng(0).uniform(size=(2200, 2)) * [3, 1]
    model = kc.WeightedKernelPCA(3, criterion=None, n_init=0, random_state=0).fit(X[:2100])
    assert "tree_order" in model_of(model).solution.kernel.basis.kernels[0].state
    kc.save(model, tmp_path / "model.kc")
    np.testing.assert_array_equal(kc.load(tmp_path / "model.kc").transform(X), model.transform(X))
    np.testing.assert_allclose(model.transform(X[:2100]), model.embedding_, atol=1e-12)


def ring(n):
    """Every eigenvalue but the first comes twice."""
    steps = sparse.eye_array(n, k=1) + sparse.eye_array(n, k=n - 1)
    return sparse.csr_array(steps + steps.T + 2 * sparse.eye_array(n))


@pytest.mark.parametrize("weighting", ["njw", "mincut"])
@pytest.mark.parametrize("graph", [ring(450), sparse.block_diag([ring(150), 3 * ring(270)], format="csr")])
def test_the_inverse_gives_the_dense_solution(weighting, graph, monkeypatch):
    inverses = []
    monkeypatch.setattr(
        eigen, "inverse_near", lambda *given: inverses.append(inverse_near(*given)) or inverses[-1]
    )
    settings = {"kernels": "precomputed", "weighting": weighting, "n_init": 0, "random_state": 0}
    count = 5 if graph.shape[0] == 450 else 6
    fast, plain = (
        kc.WeightedKernelPCA(count, eigen_solver=s, **settings).fit(graph) for s in ("auto", "dense")
    )
    assert len(inverses) == 1
    assert inverses[0] is not None
    np.testing.assert_allclose(fast.eigenvalues_, plain.eigenvalues_, atol=1e-10)
    found, expected = (model_of(each).solution.spectrum.vectors for each in (fast, plain))
    overlaps = np.linalg.svd(found.T @ expected, compute_uv=False)
    np.testing.assert_allclose(overlaps, 1, atol=1e-8)


def test_no_inverse_if_the_factor_would_fill_in_or_the_spectrum_goes_higher():
    links = sparse.random_array((600, 600), density=0.005, rng=np.random.default_rng(0))
    assert inverse_near((links + links.T) / 100, 1.0) is None
    assert inverse_near(ring(450) / 4, 0.9) is None
    assert inverse_near(ring(450) / 4, 1.0) is not None


@pytest.mark.parametrize("rank", [2, 200])
def test_the_block_solver_is_right_on_any_rank(rank):
    factor = np.random.default_rng(0).normal(size=(200, rank))
    matrix = factor @ factor.T
    vectors, converged = eigen._lobpcg(matrix / np.linalg.norm(matrix, 2), 5)
    assert converged
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(5), atol=1e-10)
    np.testing.assert_allclose(
        np.diag(vectors.T @ matrix @ vectors), np.linalg.eigvalsh(matrix)[-5:], atol=1e-5
    )


def test_the_block_solver_stops_short_without_touching_the_warning_filters(monkeypatch):
    with monkeypatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("error")
        patch.delattr(warnings, "catch_warnings")
        assert not eigen._lobpcg(ring(3000), 2)[1]


@pytest.mark.parametrize(("n", "k"), [(5, 5), (700, 1), (700, 6), (1000, 70)])
def test_the_k_smallest_are_those_of_a_stable_sort(n, k):
    rng = np.random.default_rng(0)
    matrix, offsets = rng.normal(size=(20, n)).round(1), rng.integers(2, size=n).astype(float)
    indices, values = k_smallest(matrix, k, offsets)
    np.testing.assert_array_equal(indices, np.argsort(matrix + offsets, kind="stable")[:, :k])
    np.testing.assert_array_equal(values, np.sort(matrix + offsets)[:, :k])
    np.testing.assert_array_equal(k_smallest(matrix, k, offsets, stable=False)[1], values)


def test_shared_products_give_distances_over_the_columns_that_both_have():
    X = np.random.default_rng(0).normal(size=(12, 5))
    X[X > 1] = np.nan
    rows, observed = np.nan_to_num(X), ~np.isnan(X)
    products, own, theirs = shared_products(rows[:4], rows[4:], observed[:4], observed[4:])
    np.testing.assert_allclose(own + theirs - 2 * products, np.nansum((X[:4, None] - X[4:]) ** 2, axis=2))


def test_kernels_are_chosen_alike_on_worker_processes():
    X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0], [4]], 30, axis=0)
    alone = kc.WeightedKernelPCA(random_state=0).fit(X)
    with joblib.parallel_config(backend="multiprocessing"):
        shared = kc.WeightedKernelPCA(random_state=0, n_jobs=2).fit(X)
    assert len(alone.kernel_selection_) > 1
    assert shared.kernel_selection_ == alone.kernel_selection_
