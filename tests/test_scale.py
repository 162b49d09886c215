"""Landmarks, the memory budget and streaming."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import peak_bytes
from scipy import sparse
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph

import kernelclust as kc
from kernelclust.data.resources import budget_bytes
from kernelclust.features.points import Points
from kernelclust.methods.ensemble.landmarks import place_landmarks

CLUSTERERS = ["RMKC", "WeightedKernelPCA", "KernelKMeans", "MMC", "IterSVR", "MVKKM", "MVSpec", "SimpleMKKM"]
BLOBS, TRUTH = make_blobs(6000, centers=9 * np.eye(2, 6), random_state=0)


@pytest.mark.parametrize("name", CLUSTERERS)
def test_above_the_budget_every_clusterer_turns_to_landmarks_and_says_so(name):
    model = getattr(kc, name)(kernels="rbf", memory_budget="3MB", random_state=0)
    with pytest.warns(
        kc.KernelclustWarning, match=r"more than memory_budget='3MB', so it works on \d+ landmarks"
    ):
        model.fit(BLOBS)
    assert 100 <= len(model.landmarks_) < 500
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.99
    np.testing.assert_array_equal(model.predict(BLOBS), model.labels_)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("weighting", ["njw", "ncut", "mincut"])
def test_landmarks_follow_rings_with_no_square_matrix(weighting):
    X, truth = make_circles(30_000, factor=0.5, noise=0.04, random_state=0)
    model = kc.WeightedKernelPCA(weighting=weighting, n_landmarks=500, random_state=0)
    model.fit(X[:2000])  # compile first
    assert peak_bytes(lambda: model.fit(X)) < 100e6  # the kernel would take 7,200 MB
    assert adjusted_rand_score(truth, model.labels_) > 0.99
    assert model.embedding_.shape == (30_000, 2)


def test_low_rank_kernel_pca_approximates_the_exact_one():
    settings = {
        "kernels": {"name": "rbf", "sigma": 3},
        "weighting": "identity",
        "center": True,
        "scaling": None,
    }
    exact, low_rank = (
        kc.WeightedKernelPCA(n_landmarks=n, normalize_kernels=False, random_state=0, **settings).fit(
            BLOBS[:1200]
        )
        for n in (None, 300)
    )
    np.testing.assert_allclose(np.abs(low_rank.embedding_), np.abs(exact.embedding_), atol=0.02)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", ["WeightedKernelPCA", "KernelKMeans"])
@pytest.mark.parametrize("seed", range(2))
def test_small_clusters_are_not_lost_by_the_sampling(name, seed):
    X, truth = make_blobs([20_000, 20_000, 700, 30], centers=20 * np.eye(4, 10), random_state=seed)
    model = getattr(kc, name)(4, preparation=None, n_landmarks=300, random_state=seed).fit(X)
    assert np.bincount(truth[model.landmarks_], minlength=4).min() >= 10
    if name == "WeightedKernelPCA":  # the k-means objective itself prefers to split a large cluster
        assert adjusted_rand_score(truth, model.labels_) > 0.999
        for small in (2, 3):
            (label,) = set(model.labels_[truth == small])
            assert (truth[model.labels_ == label] == small).mean() > 0.9


def test_known_labels_and_precomputed_kernels_work_on_landmarks():
    known = np.where(np.arange(1500) < 6, 1 - TRUTH[:1500], -1)
    kernel = rbf_kernel(BLOBS[:1500], gamma=0.05)
    for model in (kc.WeightedKernelPCA(), kc.RMKC(n_init=1)):
        model.set_params(kernels="precomputed", n_landmarks=120, random_state=0).fit(
            kernel, known_labels=known
        )
        np.testing.assert_array_equal(model.labels_, 1 - TRUTH[:1500])


@pytest.mark.parametrize(("preparation", "share"), [(None, 0.6), ("auto", 0.8)])
def test_a_float32_memory_map_is_never_copied_whole(tmp_path, preparation, share):
    X = np.lib.format.open_memmap(tmp_path / "wide.npy", "w+", np.float32, (100_000, 400))
    X[:] = np.tile(BLOBS[:2000, :4], (50, 100))
    X = np.load(tmp_path / "wide.npy", mmap_mode="r")
    model = kc.WeightedKernelPCA(n_landmarks=200, preparation=preparation, random_state=0).fit(X[:1000])
    assert peak_bytes(lambda: model.fit(X).transform(X)) < share * X.nbytes
    assert adjusted_rand_score(np.tile(TRUTH[:2000], 50), model.labels_) > 0.99


def test_sparse_views_stay_sparse():
    rng, topics = np.random.default_rng(0), np.arange(3000) % 2
    words = rng.integers(100, size=(3000, 30)) + 400_000 * topics[:, None]
    X = sparse.csr_array(
        (np.ones(words.size), words.ravel(), np.arange(0, words.size + 1, 30)), (3000, 500_000)
    )
    model = kc.WeightedKernelPCA(n_landmarks=300, random_state=0)
    assert peak_bytes(lambda: model.fit(X)) < 200e6  # the landmarks alone would take 1,200 MB if dense
    assert adjusted_rand_score(topics, model.labels_) == 1


def overlapping(n, width, n_clusters):
    rng, truth = np.random.default_rng(0), np.arange(n) % n_clusters
    return 3 * np.eye(width)[truth] + rng.normal(size=(n, width)), truth


# SimpleMKKM measures angles about the landmarks' mean, which is not quite that of all the samples.
@pytest.mark.parametrize(("name", "least"), [("MVKKM", 0.99), ("MVSpec", 0.99), ("SimpleMKKM", 0.9)])
def test_few_landmarks_that_span_the_kernel_give_the_exact_clusters(name, least):
    X, _ = overlapping(900, 12, 4)
    settings = {"kernels": "linear", "scaling": None, "random_state": 0}
    exact, few = (getattr(kc, name)(4, n_landmarks=n, **settings).fit(X) for n in (None, 40))
    assert adjusted_rand_score(exact.labels_, few.labels_) > least
    np.testing.assert_array_equal(few.predict(X), few.labels_)


def test_margin_methods_start_from_more_than_the_landmarks():
    X, _ = overlapping(2000, 40, 5)
    model = kc.MMC(5, kernels="linear", n_landmarks=80, random_state=0).fit(X)
    best = X[model.landmarks_, :5].argmax(axis=1)  # the rule of one who knows the centres
    assert kc.metrics.accuracy(best, model.initial_labels_) > 0.9


def test_a_few_landmarks_do_not_take_most_samples_in_many_dimensions():
    points = Points.complete([np.random.default_rng(0).standard_t(5, size=(4000, 50))])
    landmarks, homes = place_landmarks(points, np.empty(0, dtype=int), 200, 2)
    assert 190 <= len(landmarks) <= 200
    assert np.sort(np.bincount(homes))[-20:].sum() < 0.23 * len(homes)


def test_landmarks_even_out_noise_in_many_dimensions():
    X, truth = overlapping(3000, 80, 4)
    model = kc.WeightedKernelPCA(4, n_landmarks=400, random_state=0).fit(X)
    assert (
        kc.metrics.accuracy(truth, model.labels_) > kc.metrics.accuracy(truth, X[:, :4].argmax(axis=1)) - 0.05
    )


def test_a_graph_of_all_the_samples_is_kept_while_it_fits():
    model = kc.WeightedKernelPCA(criterion=None, memory_budget="20MB", random_state=0)
    model.fit(BLOBS[:3000])  # compile first
    assert peak_bytes(lambda: model.fit(BLOBS)) < 20e6  # its square matrices would take 576 MB
    assert model.landmarks_ is None
    # Equal samples are all linked, and so are many neighbours: neither graph is small.
    for X, kernels in (BLOBS[np.arange(6000) % 20], None), (BLOBS, {"name": "neighbors", "n_neighbors": 100}):
        with pytest.warns(kc.KernelclustWarning) as caught:
            model.set_params(kernels=kernels).fit(X)
        assert "landmarks" in str(caught[0].message)


def test_a_given_sparse_graph_needs_no_landmarks():
    graph = kneighbors_graph(BLOBS, 8)
    model = kc.WeightedKernelPCA(kernels="precomputed", memory_budget="3MB").fit(graph + graph.T)
    assert model.landmarks_ is None
    assert adjusted_rand_score(TRUTH, model.labels_) == 1


def test_only_dense_matrices_count_against_the_machine(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10e6))
    model = kc.WeightedKernelPCA(memory_budget=None, criterion=None).fit(BLOBS[:2000])
    assert model.landmarks_ is None
    for dense in ({"kernels": "rbf"}, {"eigen_solver": "dense"}):
        with pytest.raises(ValueError, match=r"this fit needs 64\.0 MB"):
            kc.WeightedKernelPCA(memory_budget=None, **dense).fit(BLOBS[:2000])


def test_threads_do_not_change_a_landmark_fit():
    X = np.tile(BLOBS, (5, 1))
    one, two = (kc.WeightedKernelPCA(n_landmarks=400, n_jobs=n, random_state=0).fit(X) for n in (1, 2))
    np.testing.assert_array_equal(one.embedding_, two.embedding_)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"memory_budget": "10kB"}, "too small: 100 landmarks need 160.0 KB"),
        ({"memory_budget": "1MB", "n_landmarks": 2000}, "fewer n_landmarks"),
        ({"memory_budget": "lots"}, "memory_budget must be"),
        ({"n_landmarks": 1}, "n_landmarks must be"),
        ({"n_landmarks": 3, "n_clusters": 5}, "n_landmarks=3 is too few"),
    ],
)
def test_impossible_budgets_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        kc.WeightedKernelPCA(**parameters).fit(BLOBS)


def test_sizes_are_read_in_decimal_and_binary_units():
    assert [budget_bytes(size) for size in ("2GB", "1.5 kb", "1MiB", 77)] == [2e9, 1500, 2**20, 77]
