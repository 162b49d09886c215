import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import two_views
from scipy import linalg, sparse
from sklearn import datasets
from sklearn.decomposition import KernelPCA
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import parametrize_with_checks

import kernelclust as kc
from kernelclust import WeightedKernelPCA
from kernelclust._numeric.eigen import extreme_eigenpairs, kernel_components
from kernelclust.metrics import accuracy

IRIS = datasets.load_iris().data[::2]
OMEGA = rbf_kernel(IRIS, gamma=0.5)
DEGREES = OMEGA.sum(axis=1)
AS_GIVEN = {"kernels": "precomputed", "normalize_kernels": False, "random_state": 0}


def projector(vectors):
    return vectors @ np.linalg.pinv(vectors)


def shape(name, n, seed):
    if name == "rings":
        return datasets.make_circles(n, factor=0.5, noise=0.05, random_state=seed)
    if name == "moons":
        return datasets.make_moons(n, noise=0.05, random_state=seed)
    if name == "blobs":
        return datasets.make_blobs(n, centers=[[0, 0], [9, 0], [0, 9]], random_state=seed)
    return datasets.make_blobs(n, n_features=1000, centers=4, cluster_std=8, random_state=seed)


@parametrize_with_checks([WeightedKernelPCA(n_init=0)])
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("weighting", "matrix", "sign"),
    [
        ("alignment", OMEGA, 1),
        ("ncut", OMEGA / DEGREES[:, None], 1),
        ("njw", OMEGA / np.sqrt(np.outer(DEGREES, DEGREES)), 1),
        ("regularized", OMEGA / np.sqrt(np.outer(*[DEGREES + DEGREES.mean()] * 2)), 1),
        ("mincut", np.diag(DEGREES) - OMEGA, -1),
    ],
)
@pytest.mark.parametrize("solver", ["dense", "lanczos", "lobpcg"])
def test_embedding_solves_the_original_problem(weighting, matrix, sign, solver):
    values, vectors = linalg.eig(matrix)
    leading = np.argsort(-sign * values.real)[:3]
    model = WeightedKernelPCA(3, weighting=weighting, eigen_solver=solver, **AS_GIVEN).fit(OMEGA)
    np.testing.assert_allclose(model.eigenvalues_, values.real[leading], atol=1e-7)
    for ours, theirs in zip(model.transform(OMEGA).T, vectors.real.T[leading], strict=True):
        assert abs(ours @ theirs) / np.linalg.norm(ours) == pytest.approx(1, abs=1e-6)


def test_centred_identity_is_kernel_pca():
    new = IRIS[:9] + 0.3
    model = WeightedKernelPCA(
        kernels={"name": "rbf", "sigma": 1.0},
        weighting="identity",
        center=True,
        n_components=4,
        scaling=None,
        normalize_kernels=False,
    ).fit(IRIS)
    theirs = KernelPCA(4, kernel="rbf", gamma=0.5).fit(IRIS)
    ours, expected = model.transform(new), theirs.transform(new)
    np.testing.assert_allclose(ours * np.sign((ours * expected).sum(axis=0)), expected, atol=1e-8)
    np.testing.assert_allclose(model.eigenvalues_, theirs.eigenvalues_)


def test_raw_scores_and_nystrom_follow_their_formulas():
    block = rbf_kernel(IRIS[:9] + 0.3, IRIS, gamma=0.5)
    values, vectors = linalg.eigh(OMEGA / np.sqrt(np.outer(DEGREES, DEGREES)))
    scores = block @ (vectors[:, -2] / np.sqrt(DEGREES)) / values[-2]
    for weighting in ("ncut", "njw"):
        for extension, expected in (("scores", scores), ("nystrom", scores / np.sqrt(block.sum(axis=1)))):
            model = WeightedKernelPCA(weighting=weighting, extension=extension, **AS_GIVEN).fit(OMEGA)
            np.testing.assert_allclose(np.abs(model.transform(block)[:, 1]), np.abs(expected), atol=1e-9)
    with pytest.raises(ValueError, match="'mincut' has no extension 'nystrom'"):
        WeightedKernelPCA(weighting="mincut", extension="nystrom").fit(IRIS)


@pytest.mark.sampled(18)
@pytest.mark.parametrize("weighting", kc.available("weighting"))
@pytest.mark.parametrize("kernel", ["neighbors", "local_rbf", "rbf"])
@pytest.mark.parametrize("n_clusters", [2, 3])
@pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
def test_training_samples_get_their_own_results_back(weighting, kernel, n_clusters):
    model = WeightedKernelPCA(n_clusters, kernels=kernel, weighting=weighting, random_state=0).fit(IRIS)
    np.testing.assert_allclose(model.transform(IRIS), model.embedding_, atol=1e-7)
    np.testing.assert_array_equal(model.predict(IRIS), model.labels_)
    decision = model.decision_function(IRIS)
    np.testing.assert_array_equal(decision > 0 if n_clusters == 2 else decision.argmax(axis=1), model.labels_)


@pytest.mark.parametrize("name", ["rings", "moons", "blobs", "wide blobs"])
@pytest.mark.parametrize(("unit", "seed"), [(1e-6, 0), (1, 1), (1e6, 2)])
def test_defaults_generalise_from_a_third(name, unit, seed):
    X, truth = shape(name, 900, seed)
    model = WeightedKernelPCA(len(set(truth)), random_state=seed).fit(unit * X[:300])
    assert adjusted_rand_score(truth[300:], model.predict(unit * X[300:])) >= 0.98


@pytest.mark.parametrize("criterion", ["modularity", "variance", "line_fit", "eigengap"])
def test_selection_keeps_its_curve_and_finds_a_width_for_rings(criterion):
    X, truth = shape("rings", 400, 0)
    model = WeightedKernelPCA(kernels="rbf", criterion=criterion, random_state=0).fit(X)
    assert len(model.kernel_selection_) == 10
    assert model.kernel_selection_[model.kernel_names_[0]] == pytest.approx(
        max(model.kernel_selection_.values()), abs=1e-5
    )
    assert adjusted_rand_score(truth, model.labels_) > 0.98


@pytest.mark.parametrize("n_clusters", [2, 5, 9])
def test_auto_finds_the_number_of_clusters(n_clusters):
    views, _ = two_views(40 * n_clusters, n_clusters)
    model = WeightedKernelPCA("auto", random_state=0).fit(views["signal"])
    assert model.n_clusters_ == n_clusters == model.selection_["score"].idxmax()


@pytest.mark.sampled(1)
@pytest.mark.parametrize("n_features", [1, 2, 50])
def test_auto_says_when_there_is_no_structure(n_features):
    with pytest.warns(kc.KernelclustWarning, match="no cluster structure"):
        model = WeightedKernelPCA("auto").fit(np.random.default_rng(0).normal(size=(300, n_features)))
    assert model.n_clusters_ == 1
    assert not model.labels_.any()


@pytest.mark.parametrize("kernel", ["neighbors", "rbf", "local_rbf", "linear"])
def test_far_samples_are_flagged_and_borders_are_weak(kernel):
    X, _ = datasets.make_blobs(400, centers=[[0, 0], [5, 0]], random_state=0)
    weighting = "identity" if kernel == "linear" else "njw"
    model = WeightedKernelPCA(kernels=kernel, weighting=weighting, random_state=0).fit(X[:300])
    assert model.is_novel([[40, 40], [1e9, 0]]).all()
    assert model.is_novel(X[300:]).mean() <= 0.06
    assert np.isfinite(model.transform([[1e9, 0]])).all()
    near_border = np.abs(X[:, 0] - 2.5) < 0.5
    assert model.membership(X[near_border]).mean() < model.membership(X[~near_border]).mean() - 0.1


@pytest.mark.parametrize(("labelled", "least"), [(range(10), 0.93), ([7, 8, 9, 1, 3], 0.85)])
def test_known_labels_steer_and_keep_their_numbers(labelled, least):
    pixels, truth = datasets.load_digits(return_X_y=True)
    known = np.full(len(truth), -1)
    for digit in labelled:
        known[np.random.default_rng(digit).choice(np.flatnonzero(truth == digit), 5)] = digit
    model = WeightedKernelPCA(10, random_state=0).fit(pixels, known_labels=known)
    np.testing.assert_array_equal(model.labels_[known >= 0], known[known >= 0])
    assert all(np.bincount(model.labels_[truth == digit]).argmax() == digit for digit in labelled)
    assert accuracy(truth, model.labels_) >= least


def test_known_labels_are_matched_by_identifier_and_checked():
    views, truth = two_views()
    frame = pd.DataFrame(views["signal"], index=[f"s{i}" for i in range(60)])
    known = {f"s{truth.argmin()}": 1, f"s{truth.argmax()}": 0}
    np.testing.assert_array_equal(WeightedKernelPCA().fit(frame, known_labels=known).labels_, 1 - truth)
    for bad, message in (
        ({"nobody": 0}, "in no view: 'nobody'"),
        ([2] * 60, "row 0 has 2"),
        ([0], "60 samples"),
    ):
        with pytest.raises(ValueError, match=message):
            WeightedKernelPCA().fit(frame, known_labels=bad)


@pytest.mark.parametrize("combiner", kc.available("combiner"))
def test_samples_may_be_absent_from_a_view(combiner):
    (first, truth), second = datasets.make_blobs(90, centers=9 * np.eye(3), random_state=0), np.empty((90, 3))
    second[:] = 9 * np.eye(3)[truth] + np.random.default_rng(0).normal(size=(90, 3))
    views = {"a": pd.DataFrame(first).iloc[10:], "b": pd.DataFrame(second).iloc[:80]}
    model = WeightedKernelPCA(3, kernels="rbf", combiner=combiner, random_state=0).fit(views)
    assert list(model.sample_ids_) == [*range(10, 90), *range(10)]
    assert accuracy(truth[model.sample_ids_], model.labels_) > 0.95
    assert accuracy(truth, model.predict({"b": second})) > 0.95


@pytest.mark.parametrize("solver", ["auto", "dense", "lanczos", "lobpcg"])
def test_repeated_eigenvalues_are_all_found(solver):
    piece = rbf_kernel(np.random.default_rng(0).normal(size=(50, 2)))
    matrix = sparse.block_diag([piece] * 8, format="csr")
    expected = linalg.eigh(matrix.toarray())[1][:, -8:]
    first, second = (extreme_eigenpairs(matrix, 8, solver=solver) for _ in range(2))
    np.testing.assert_allclose(projector(first.vectors), projector(expected), atol=1e-5)
    np.testing.assert_array_equal(first.vectors, second.vectors)


def test_a_graph_in_too_many_pieces_warns_and_splits_none():
    X, truth = datasets.make_blobs(400, centers=50 * np.eye(5), random_state=0)
    with pytest.warns(kc.KernelclustWarning, match="5 pieces, more than the 2 clusters.*n_neighbors"):
        labels = WeightedKernelPCA(random_state=0).fit_predict(X)
    assert all(len(set(labels[truth == piece])) == 1 for piece in range(5))
    assert set(labels) == {0, 1}


@pytest.mark.parametrize("outlier", [[1e6, 1e6], [1e12, 0]])
def test_a_huge_outlier_does_not_take_a_cluster_by_default(outlier):
    X, truth = shape("blobs", 150, 0)
    labels = WeightedKernelPCA(3, random_state=0).fit_predict(np.vstack([X, outlier]))
    assert accuracy(truth, labels[:-1]) == 1


def test_an_isolated_sample_is_reported():
    kernel = linalg.block_diag(OMEGA, [[1.0]])
    with pytest.warns(kc.KernelclustWarning, match="isolated sample or outlier"):
        WeightedKernelPCA(**AS_GIVEN).fit(kernel)


AWKWARD = {
    "duplicates": np.repeat(IRIS[::3], 12, axis=0),
    "two points": np.repeat([[0.0, 1.0], [1.0, 0.0]], 20, axis=0),
    "outlier": np.vstack([IRIS, np.full(4, 1e9)]),
    "tied eigenvalues": np.eye(30),
    "lattice": np.indices((20, 20)).reshape(2, -1).T.astype(float),
}


@pytest.mark.sampled(20)
@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("kernel", ["neighbors", "local_rbf", "rbf"])
@pytest.mark.parametrize("weighting", ["njw", "ncut", "mincut", "identity"])
def test_awkward_data_give_finite_repeatable_results(name, kernel, weighting):
    X = AWKWARD[name]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", kc.KernelclustWarning)
        first, second = (
            WeightedKernelPCA(kernels=kernel, weighting=weighting, random_state=0).fit(X) for _ in range(2)
        )
    assert np.isfinite(first.embedding_).all()
    np.testing.assert_array_equal(first.labels_, second.labels_)
    assert len(np.unique(np.column_stack([X, first.labels_]), axis=0)) == len(np.unique(X, axis=0))


def test_negative_degrees_name_the_kernel():
    with pytest.raises(ValueError, match="'view0:linear' gives negative degrees"):
        WeightedKernelPCA(kernels="linear").fit(IRIS)


@pytest.mark.parametrize("n", [50, 1100])
def test_kernel_components_of_a_linear_kernel_are_the_principal_components(n):
    X = np.random.default_rng(0).normal(5, [4, 3, 2, 1], (n, 4))
    left, singular, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    values, vectors = kernel_components(X @ X.T, 3)
    np.testing.assert_allclose(values, singular[:3] ** 2)
    np.testing.assert_allclose(np.abs(vectors), np.abs(left[:, :3]), atol=1e-8)
    assert [len(kernel_components(kernel, 9)[0]) for kernel in (X @ X.T, np.ones((n, n)))] == [4, 0]
