"""AutoCluster with no number of clusters: the levels, their evidence, and the parts that find them."""

import copy
import itertools
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from fixtures import make_models
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score as ari

import kernelclust as kc
from kernelclust._numeric.neighbors import NeighborSearch
from kernelclust.features.prepare import PreparedView
from kernelclust.graphs.communities import joined, sweep
from kernelclust.methods.ensemble.consensus import agreements, best_overlaps, consensus
from kernelclust.methods.ensemble.ensemble import Ensemble
from kernelclust.model.levels import level_labels
from kernelclust.model.model import model_of

pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.protocols.KernelclustWarning")


@pytest.fixture(scope="module")
def nested():
    """Three families of three groups each."""
    rng = np.random.default_rng(0)
    group = rng.permutation(360) % 9
    X = 9 * np.eye(12)[group // 3] + 4 * np.eye(12)[3 + group] + rng.normal(size=(360, 12)) * 0.8
    return X, group, kc.AutoCluster().fit(X)


def test_communities_reach_the_best_modularity_of_a_small_graph():
    side = np.arange(8) // 4
    links = np.triu(np.random.default_rng(3).random((8, 8)) * np.where(side[:, None] == side, 1, 0.3), 1)
    graph, resolutions = links + links.T, (2.0, 1.0, 0.2)
    every = np.array(list(itertools.product(range(4), repeat=8)))

    def modularity(labels, resolution):
        gains = graph - resolution * np.outer(graph.sum(axis=0), graph.sum(axis=0)) / graph.sum()
        return ((labels[..., None] == labels[..., None, :]) * gains).sum(axis=(-2, -1))

    for labels, resolution in zip(sweep(sparse.csr_array(graph), resolutions), resolutions, strict=True):
        assert modularity(labels, resolution) >= modularity(every, resolution).max() - 1e-12


def test_communities_join_by_links_first_and_then_by_position():
    graph = sparse.csr_array(np.eye(4) + np.fliplr(np.diag([0.1, 0, 0, 0.1])))  # only the two ends are linked
    rows, mass = np.array([[0.0], [50], [52], [9]]), np.ones(4)
    assert ari(joined(graph, np.arange(4), 3, rows, mass), [0, 1, 2, 0]) == 1
    assert ari(joined(graph, np.arange(4), 2, rows, mass), [0, 1, 1, 0]) == 1


def test_agreements_are_scikit_learns_with_repeated_samples():
    rng = np.random.default_rng(0)
    partitions, mass = rng.integers([[2], [5], [9]], size=(3, 60)), rng.integers(1, 4, 60)
    partitions[1, :40] = partitions[0, :40]
    repeated = np.repeat(partitions, mass, axis=1)
    np.testing.assert_allclose(
        agreements(partitions, mass), [[ari(a, b) for a in repeated] for b in repeated]
    )


def test_overlaps_are_jaccard_indices():
    others = [np.array([0, 0, 1, 1, 1, 1]), np.array([0, 0, 0, 0, 1, 1])]
    found = best_overlaps(np.array([0, 0, 0, 1, 1, 1]), others, np.ones(6), 3)
    np.testing.assert_allclose(found, [3 / 4, 3 / 4, np.nan])


def test_the_consensus_mends_each_members_own_slips():
    truth = np.arange(90) % 3
    slipped = np.array(
        [np.where(np.arange(90) // 10 == member, (truth + 1) % 3, truth) for member in range(5)]
    )
    renamed = (slipped + np.arange(5)[:, None]) % 3
    assert ari(truth, consensus(renamed, 3, np.ones(90))) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_neighbours_are_those_of_brute_force_with_ties_in_order(dtype):
    X = np.random.default_rng(0).integers(4, size=(1500, 8)).astype(float)
    distances = cdist(X, X, "sqeuclidean") + np.diag(np.full(1500, np.inf))
    found = NeighborSearch(X, dtype).nearest(X, 60, others_only=True)
    np.testing.assert_array_equal(found.indices, np.argsort(distances, kind="stable")[:, :60])
    kept = np.arange(0, 1500, 2)
    np.testing.assert_array_equal(
        found.among(kept, 5).indices, np.argsort(distances[:, kept], kind="stable")[:, :5]
    )


def test_both_levels_of_nested_groups_are_found(nested):
    _, group, model = nested
    levels = model.levels_.set_index("n_clusters")
    assert set(levels.index[:2]) == {3, 9}
    assert levels.index[0] == model.n_clusters_ == model.selection_["score"].idxmax()
    assert (levels.loc[[3, 9], "stability"] > 0.95).all()
    assert (levels.loc[[3, 9], "above_noise"] > 2).all()
    assert (ari(group // 3, model.at(3).labels_), ari(group, model.at(9).labels_)) == (1, 1)
    assert model.structure_ == "clear"


def test_later_levels_are_voted_on_once_and_only_when_asked_for(monkeypatch):
    X, counts, vote = load_wine().data, [], Ensemble.cluster
    monkeypatch.setattr(Ensemble, "cluster", lambda *given: counts.append(given[2]) or vote(*given))
    model = kc.AutoCluster().fit(X)
    model.predict(X), model.markers_, model.confidence_, model.cluster_names_
    in_fit = set(counts)
    assert set(model.levels_["n_clusters"]) - in_fit
    assert set(model.levels_["n_clusters"]) <= set(counts)
    counts.clear()
    assert set(model.levels_["n_clusters"]) <= set(model.selection_.index)
    assert not counts


def test_a_copy_that_is_made_before_the_later_levels_finds_the_same(tmp_path):
    model = kc.AutoCluster().fit(load_wine().data)
    copies = [pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    kc.save(copy.deepcopy(model), tmp_path / "model.kcm")
    assert len(model.levels_) > 1
    for other in (*copies, kc.load(tmp_path / "model.kcm")):
        pd.testing.assert_frame_equal(other.levels_, model.levels_)
        pd.testing.assert_frame_equal(other.selection_, model.selection_)
    for count, labels in level_labels(model_of(model)).items():
        np.testing.assert_array_equal(labels, model.at(count).labels_)


@pytest.mark.parametrize("count", [3, 5])
def test_at_equals_a_fit_with_that_count_and_prepares_nothing(nested, count, tmp_path, monkeypatch):
    X, _, model = nested
    fresh, before = kc.AutoCluster(count).fit(X), model.labels_.copy()
    kc.save(model, tmp_path / "all.kcm")
    with monkeypatch.context() as patch:
        patch.delattr(PreparedView, "transform")
        other = kc.load(tmp_path / "all.kcm").at(count)
        model.at(count)
    np.testing.assert_array_equal(model.labels_, before)
    kc.save(other, tmp_path / "one.kcm")
    for labels in (
        other.labels_,
        kc.load(tmp_path / "one.kcm").predict(X),
        kc.AutoCluster(**other.recipe_).fit_predict(X),
    ):
        np.testing.assert_array_equal(labels, fresh.labels_)
    np.testing.assert_allclose(other.confidence_, fresh.confidence_)
    pd.testing.assert_frame_equal(other.markers_, fresh.markers_)


@pytest.mark.parametrize("lazy", [False, True])
def test_at_labels_every_sample_of_a_fit_on_landmarks(lazy):
    X, truth = make_blobs(6000, centers=[[0, 0], [12, 0], [60, 0], [72, 0]], random_state=0)
    known = np.where(np.arange(6000) == np.argmax(truth == 0), 1, -1)
    data = pytest.importorskip("dask.array").from_array(X, chunks=(1500, 2)) if lazy else X
    model = kc.AutoCluster(4, memory_budget="200KB").fit(data, known_labels=known).at(2)
    np.testing.assert_array_equal(model.labels_, truth < 2)
    usual = ~model.is_novel(X)  # the others have less
    assert usual.mean() > 0.95
    np.testing.assert_allclose(model.confidence_[usual], model.confidence(X)[usual], atol=1e-6)


@pytest.mark.parametrize(
    ("counts", "best"), [(range(2, 6), 3), (range(7, 400), 9), ([4, 9, 20], 9), (range(5, 6), 5)]
)
def test_a_range_is_chosen_from(nested, counts, best):
    model = kc.AutoCluster(counts).fit(nested[0])
    assert model.n_clusters_ == best
    assert set(model.levels_["n_clusters"]) <= set(counts)


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        (range(5, 5), r"is empty; give a number from 1 up"),
        (range(4), "starts below 1"),
        ([2, 2.5], "whole number"),
        (range(400, 500), "only 360 distinct samples.*1 to 360 clusters are possible"),
    ],
)
def test_an_impossible_range_is_refused(nested, counts, message):
    with pytest.raises(ValueError, match=message):
        kc.AutoCluster(counts).fit(nested[0])


def test_at_refuses_what_it_cannot_give(nested):
    for count, message in (
        (0, "at least 1"),
        (361, "1 to 360 clusters are possible"),
        ("auto", "whole number"),
    ):
        with pytest.raises(ValueError, match=message):
            nested[2].at(count)
    with pytest.raises(ValueError, match="kept no levels"):
        kc.load(make_models.FOLDER / "0.1.0" / "AutoCluster.kcm").at(2)


def test_there_is_no_ceiling_unless_one_is_set():
    X, truth = make_blobs(45 * 15, 8, centers=45, center_box=(-30, 30), random_state=0)
    assert ari(truth, kc.AutoCluster().fit_predict(X)) == 1
    assert kc.AutoCluster(max_clusters=30).fit(X).levels_["n_clusters"].max() <= 30


def spirals():
    arm, turn = np.arange(330) % 3, np.sqrt(np.linspace(4, 64, 330))
    return turn[:, None] * np.column_stack([np.cos(turn + arm * 2.1), np.sin(turn + arm * 2.1)]), arm


def rings_among_noisy_columns():
    X, truth = make_circles(800, factor=0.4, noise=0.03, random_state=0)
    rng = np.random.default_rng(0)
    return X @ np.linalg.qr(rng.normal(size=(8, 2)))[0].T + rng.normal(0, 0.03, (800, 8)), truth


@pytest.mark.parametrize(
    "data",
    [
        make_moons(150, noise=0.06, random_state=0),
        make_moons(500, noise=0.08, random_state=0),
        spirals(),
        rings_among_noisy_columns(),
    ],
    ids=["few moons", "moons", "spirals", "rings in 8 columns"],
)
def test_thin_shapes_stay_whole(data):
    assert ari(data[1], kc.AutoCluster().fit_predict(data[0])) > 0.97


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    ("sizes", "n_features"), [([300, 300, 12], 30), ([490, 10], 2), ([1500, 1500, 15], 40)]
)
def test_a_rare_group_is_found(sizes, n_features):
    X, truth = make_blobs(
        sizes,
        centers=np.outer([0, 1, -1][: len(sizes)], np.full(n_features, 12 / n_features**0.5)),
        random_state=0,
    )
    assert ari(truth, kc.AutoCluster().fit_predict(X)) == 1


def test_a_rare_group_that_modularity_overlooks_is_found_by_the_other_members():
    truth, centres = np.repeat(range(4), [2000, 1500, 200, 30]), 12 * np.eye(4, 30)
    centres[3] = centres[2] + 5 * np.eye(30)[5]
    labels = kc.AutoCluster().fit_predict(centres[truth] + np.random.default_rng(0).normal(size=(3730, 30)))
    assert labels.max() == 3
    assert kc.metrics.accuracy(truth[-230:], labels[-230:]) > 0.9


@pytest.mark.parametrize(("n_conditions", "n_replicates"), [(3, 3), (2, 5)])
def test_a_tiny_study_is_found(n_conditions, n_replicates):
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(n_conditions), n_replicates)
    X = rng.normal(0, 0.7, (n_conditions, 1000))[truth] + rng.normal(size=(len(truth), 1000))
    assert ari(truth, kc.AutoCluster().fit_predict(X)) == 1


@pytest.mark.sampled(3)
@pytest.mark.parametrize("n_features", [1, 3, 150])
@pytest.mark.parametrize("draw", ["uniform", "exponential", "lognormal"])
def test_noise_of_any_shape_is_one_cluster(draw, n_features):
    model = kc.AutoCluster().fit(getattr(np.random.default_rng(0), draw)(size=(120, n_features)))
    assert (model.n_clusters_, model.structure_, model.levels_["n_clusters"][0]) == (1, "none", 1)


def test_two_depths_of_one_library_are_one_cluster():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(-1, 1.5, 600) * rng.choice([1, 5], (150, 1)))
    assert kc.AutoCluster().fit(counts).n_clusters_ == 1


def test_overlapping_clusters_are_returned_with_a_warning():
    X, truth = make_blobs(400, centers=3.6 / 2**0.5 * np.eye(4, 12), random_state=0)
    with pytest.warns(kc.KernelclustWarning, match="structure is weak"):
        model = kc.AutoCluster().fit(X)
    assert model.structure_ == "weak"
    assert ari(truth, model.labels_) > 0.6


def test_a_near_tie_is_said_aloud(nested, monkeypatch):
    X, _, model = nested
    monkeypatch.setattr("kernelclust.methods.ensemble.levels._TIE", 0.01)
    with pytest.warns(kc.KernelclustWarning, match="near tie") as caught:
        kc.AutoCluster().fit(X)
    said = re.search(r"and (\d+), which (divide|join).* move (\d+)% .*at\(\1\)", str(caught[0].message))
    moved = 1 - kc.metrics.accuracy(model.labels_, model.at(int(said[1])).labels_)
    assert int(said[3]) == round(100 * moved) >= 25
    assert (said[2] == "divide") == (int(said[1]) > model.n_clusters_)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("settings", [{}, {"n_landmarks": 40}])
@pytest.mark.parametrize("columns", [slice(None), slice(6, 7)], ids=["table", "one column"])
def test_the_order_of_the_rows_changes_nothing(settings, columns):
    X, order = load_wine().data[:, columns], np.random.default_rng(0).permutation(178)
    first, second = (kc.AutoCluster(range(4, 9), **settings).fit(rows) for rows in (X, X[order]))
    assert ari(first.labels_[order], second.labels_) == 1
    pd.testing.assert_frame_equal(first.levels_, second.levels_)


def test_a_weak_view_gets_little_weight():
    rng, truth = np.random.default_rng(0), np.arange(300) % 3
    strong, weak = (
        rng.normal(0, size, (3, 200))[truth] + rng.normal(size=(300, 200)) for size in (0.4, 0.13)
    )
    model = kc.AutoCluster(3).fit([strong, weak])
    assert 0 < model.view_weights_[1] < 0.25
    assert ari(truth, model.labels_) > 0.98


def test_members_can_be_chosen_by_method():
    X, truth = make_circles(300, factor=0.4, noise=0.04, random_state=0)
    by_graph, by_centres = (
        kc.AutoCluster(2, candidates=[{"method": m}]).fit(X) for m in ("communities", "ward")
    )
    assert ari(truth, by_graph.labels_) == 1 > 0.3 > ari(truth, by_centres.labels_)
    with pytest.raises(ValueError, match="Did you mean 'mixture'"):
        kc.AutoCluster(2, candidates=[{"method": "mixtures"}]).fit(X)
