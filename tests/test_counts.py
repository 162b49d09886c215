"""The clusterers other than AutoCluster, when the number of clusters is left to the data."""

import warnings

import attrs
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import two_views
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph

import kernelclust as kc
from kernelclust._messages import for_command_line
from kernelclust.methods.ensemble import levels, surveying

CLUSTERERS = [
    *(kc.WeightedKernelPCA, kc.RMKC, kc.MMC, kc.IterSVR),
    *(kc.KernelKMeans, kc.MVKKM, kc.MVSpec, kc.SimpleMKKM),
]
every_clusterer = pytest.mark.parametrize("method", CLUSTERERS)
pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")


def blobs(n_clusters, size=25):
    return make_blobs(size * n_clusters, centers=12 * np.eye(n_clusters, max(n_clusters, 4)), random_state=0)


def fitted(method, X, n_clusters="auto", **settings):
    quick = {"n_init": 2} if method in (kc.RMKC, kc.MMC, kc.IterSVR) else {}
    return method(n_clusters, random_state=0, **quick, **settings).fit(X)


def assert_found(model, truth):
    assert model.n_clusters_ == model.levels_["n_clusters"][0] == len(set(truth))
    assert adjusted_rand_score(truth, model.labels_) > 0.98


@pytest.mark.sampled(8)
@every_clusterer
@pytest.mark.parametrize("n_clusters", [2, 3, 7])
def test_separated_blobs_are_counted(method, n_clusters):
    X, truth = blobs(n_clusters)
    model = fitted(method, X)
    assert_found(model, truth)
    assert model.n_clusters == "auto"


@pytest.mark.sampled(2)
@every_clusterer
def test_rings_are_two(method):
    X, truth = make_circles(200, factor=0.3, noise=0.04, random_state=0)
    kernel = "neighbors" if method is kc.WeightedKernelPCA else {"name": "rbf", "sigma": 0.8}
    settings = {"balance": 0.03} if method is kc.IterSVR else {}
    model = method("auto", kernels=kernel, random_state=0, **settings).fit(X)
    assert model.n_clusters_ == 2
    if method is not kc.MVSpec:  # which does not part rings under an RBF kernel, even when told of two
        assert_found(model, truth)


@pytest.mark.sampled(2)
@every_clusterer
@pytest.mark.parametrize("n_views", [1, 2])
def test_noise_is_one_cluster(method, n_views):
    views = list(np.random.default_rng(0).normal(size=(n_views, 120, 5)))
    with pytest.warns(kc.KernelclustWarning, match="no cluster structure"):
        model = fitted(method, views)
    assert model.n_clusters_ == 1
    assert not model.labels_.any()
    assert not model.predict(views).any()


@pytest.mark.sampled(2)
@every_clusterer
def test_a_precomputed_kernel_is_counted(method):
    X, truth = blobs(3)
    assert_found(fitted(method, rbf_kernel(X, gamma=0.01), kernels="precomputed"), truth)


def neighbor_graph(X):
    links = kneighbors_graph(X, 10, include_self=True)
    return (links + links.T) / 2


@pytest.mark.sampled(2)
@pytest.mark.parametrize(("n_clusters", "size"), [(3, 60), (7, 30), (3, 3000)])
def test_a_neighbor_graph_is_counted(n_clusters, size):
    X, truth = blobs(n_clusters, size)
    assert_found(fitted(kc.WeightedKernelPCA, neighbor_graph(X), kernels="precomputed"), truth)


def test_a_neighbor_graph_of_rings_is_two():
    X, truth = make_circles(300, factor=0.5, noise=0.05, random_state=0)
    assert_found(fitted(kc.WeightedKernelPCA, neighbor_graph(X), kernels="precomputed"), truth)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("stored", ["toarray", "tocsr"])
def test_a_neighbor_graph_of_noise_is_one_cluster(stored):
    graph = neighbor_graph(np.random.default_rng(0).normal(size=(300, 4)))
    assert fitted(kc.WeightedKernelPCA, getattr(graph, stored)(), kernels="precomputed").n_clusters_ == 1


@attrs.define
class SharedLetters(kc.protocols.BasisKernel):
    takes = "objects"

    def block(self, rows, training, state):
        return np.array([[sum(map(str.__eq__, a, b)) for b in training] for a in rows], dtype=float)

    def diagonal(self, rows, state):
        return np.array([len(word) for word in rows], dtype=float)


def test_objects_are_counted_through_their_kernel():
    rng, truth = np.random.default_rng(0), np.arange(75) % 3
    letters = rng.choice(list("ACGT"), (3, 60))[truth]
    mutated = np.where(rng.random(letters.shape) < 0.15, rng.choice(list("ACGT"), letters.shape), letters)
    assert_found(
        fitted(kc.KernelKMeans, {"dna": list(map("".join, mutated))}, kernels=SharedLetters()), truth
    )


@pytest.mark.sampled(2)
@every_clusterer
def test_a_fit_on_landmarks_is_counted(method):
    X, truth = blobs(3, 70)
    model = fitted(method, X, n_landmarks=60)
    assert len(model.landmarks_) == 60
    assert_found(model, truth)


def test_large_data_are_counted_on_a_sample_that_keeps_a_rare_group(monkeypatch):
    sizes, real = [], surveying.survey
    monkeypatch.setattr(surveying, "survey", lambda *a: sizes.append(len(a[0].rows)) or real(*a))
    X, truth = make_blobs([20_000, 20_000, 20], centers=np.diag([12, 12, 40]), random_state=0)
    model = fitted(kc.KernelKMeans, X, n_landmarks=200, scaling="none")
    assert_found(model, truth)
    assert sizes == [surveying._MOST_SURVEYED]


@pytest.mark.sampled(2)
@every_clusterer
def test_dask_arrays_are_counted(method):
    X, truth = blobs(3, 400)
    model = fitted(method, da.from_array(X, chunks=500), n_landmarks=12, memory_budget="30KB", kernels="rbf")
    assert_found(model, truth)


@pytest.mark.sampled(3)
@every_clusterer
def test_a_choice_is_saved_and_fits_as_the_number_does(method, tmp_path):
    X, _ = blobs(3)
    model = fitted(method, X, range(2, 6))
    kc.save(model, tmp_path / "model.kcm")
    loaded = kc.load(tmp_path / "model.kcm")
    assert (loaded.n_clusters, loaded.n_clusters_) == (range(2, 6), 3)
    pd.testing.assert_frame_equal(loaded.levels_, model.levels_)

    model.set_params(n_clusters=3).fit(X)
    assert model.n_clusters_ == 3
    assert not hasattr(model, "levels_")
    assert model.objective_ == loaded.objective_
    np.testing.assert_array_equal(model.labels_, loaded.predict(X))


@pytest.mark.parametrize("asked", [range(5, 8), [6, 2], [5]])
def test_only_listed_counts_are_chosen(asked):
    model = fitted(kc.WeightedKernelPCA, blobs(3)[0], asked)
    assert set(model.levels_["n_clusters"]) | set(model.selection_.index) <= set(asked)
    assert model.n_clusters_ == model.selection_["score"].fillna(0).idxmax()


def test_one_cluster_of_noise_is_given_no_score():
    model = fitted(kc.WeightedKernelPCA, np.random.default_rng(0).normal(size=(120, 5)))
    assert len(model.selection_) > 1
    assert model.n_clusters_ == 1
    assert np.isnan(model.selection_["score"][1])


def test_max_clusters_is_the_only_ceiling():
    X, truth = blobs(24, 12)
    assert_found(fitted(kc.WeightedKernelPCA, X), truth)
    assert max(fitted(kc.WeightedKernelPCA, X, max_clusters=5).selection_.index) <= 5


@pytest.mark.parametrize("method", [kc.WeightedKernelPCA, kc.RMKC])
def test_known_labels_set_a_least_count(method):
    X, _ = blobs(2)
    known = np.append(np.arange(4), np.full(46, -1))
    model = method("auto", random_state=0).fit(X, known_labels=known)
    assert model.levels_["n_clusters"].min() >= 4
    np.testing.assert_array_equal(model.labels_[:4], known[:4])
    with pytest.raises(ValueError, match=r"names 4 clusters.*4 to 50 are possible"):
        method(range(2, 4)).fit(X, known_labels=known)


@pytest.mark.parametrize("settings", [{"kernels": "neighbors"}, {}])
def test_the_count_follows_the_view_weights(settings):
    views, truth = two_views(90, 3)
    views["noise"] += 20 * (np.arange(90) % 2)[:, None]
    assert_found(fitted(kc.WeightedKernelPCA, views, view_weights=[1, 0], **settings), truth)


@pytest.mark.parametrize("method", [kc.WeightedKernelPCA, kc.MVKKM])
def test_prepared_views_with_gaps_are_counted(method):
    X, truth = blobs(3, 40)
    views = {"a": pd.DataFrame(X), "b": pd.DataFrame(X + np.random.default_rng(0).normal(size=X.shape))[10:]}
    views["a"].iloc[20::9, 3] = np.nan
    assert_found(fitted(method, views, preparation="auto"), truth)


def test_a_guarded_view_does_not_split_the_clusters():
    X, truth = blobs(3, 40)
    views = {"signal": X, "sex": (np.arange(120) % 2)[:, None]}
    assert_found(fitted(kc.KernelKMeans, views), truth)
    assert fitted(kc.KernelKMeans, views, guard_discrete=False).n_clusters_ == 6


def test_samples_without_weight_are_not_counted():
    X, truth = blobs(4)
    weighted = kc.KernelKMeans("auto", preparation=None, random_state=0).fit(X, sample_weight=truth > 0)
    # The columns are still scaled by all the samples, so the evidence differs a little.
    without = sklearn.clone(weighted).fit(X[truth > 0])
    pd.testing.assert_frame_equal(weighted.levels_[:1], without.levels_[:1], rtol=0.1)


def test_three_small_blobs_beside_a_column_of_noise_count_as_three():
    X, truth = blobs(4)
    assert (
        kc.KernelKMeans("auto", preparation=None, random_state=0).fit(X, sample_weight=truth > 0).n_clusters_
        == 3
    )


def test_the_order_of_the_rows_does_not_move_the_evidence():
    X, _ = make_blobs(150, centers=6, cluster_std=2, random_state=0)
    pd.testing.assert_frame_equal(
        fitted(kc.KernelKMeans, X).levels_, fitted(kc.KernelKMeans, X[::-1]).levels_
    )


def test_a_near_tie_advises_only_what_the_estimator_has(monkeypatch):
    monkeypatch.setattr(levels, "_rival", lambda *found: levels.Rival(3, 0.3, False))
    with warnings.catch_warnings(record=True, action="always") as caught:
        fitted(kc.KernelKMeans, blobs(3)[0])
    (tie,) = (each.message for each in caught if "near tie" in str(each.message))
    assert str(tie).endswith("levels_ compares them, and n_clusters=3 fits the other")
    assert for_command_line(tie).endswith("; -k 3 fits the other")


@every_clusterer
@pytest.mark.parametrize(
    ("n_clusters", "settings", "message"),
    [
        (range(3, 3), {}, r"is empty.*range\(2, 7\)"),
        ([0, 2], {}, "at least 1"),
        (range(11, 14), {}, "only 10 distinct samples.*1 to 10 clusters are possible"),
        (range(7, 9), {"n_landmarks": 6}, "only 6 landmarks.*1 to 6 clusters are possible"),
    ],
)
def test_impossible_counts_say_what_is_possible(method, n_clusters, settings, message):
    with pytest.raises(ValueError, match=message):
        fitted(method, np.tile(blobs(2, 5)[0], (3, 1)), n_clusters, **settings)


def test_starting_labels_need_a_number():
    X, truth = blobs(2)
    with pytest.raises(ValueError, match="give that as n_clusters"):
        fitted(kc.KernelKMeans, X, init=truth)
