import json

import numpy as np
import pandas as pd
import public_data
import pytest
from helpers import two_views
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, load_iris, make_blobs, make_circles, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.semi_supervised import LabelSpreading
from sklearn.utils.estimator_checks import parametrize_with_checks

import kernelclust as kc
from kernelclust import registry
from kernelclust._numeric.neighbors import NeighborSearch, own_neighbors
from kernelclust.features.imputation import fill
from kernelclust.features.points import Points
from kernelclust.graphs.cuts import leakage
from kernelclust.graphs.neighbor_graphs import SampleGraphs
from kernelclust.metrics import accuracy
from kernelclust.model.model import model_of

pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.protocols.KernelclustWarning")


def documents(truth, rng, vocabulary=300):
    topics = rng.dirichlet(np.full(vocabulary, 0.1), truth.max() + 1)
    return np.array([rng.multinomial(rng.integers(15, 40), topics[label]) for label in truth])


@pytest.fixture(scope="module")
def study():
    """Three views of three groups: measurements, words, and columns in mixed units."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=150)
    views = {
        "genes": 2 * rng.normal(size=(3, 20))[truth] + rng.normal(size=(150, 20)),
        "words": documents(truth, rng),
        "clinic": (3 * np.eye(3, 4)[truth] + rng.normal(size=(150, 4))) * [1e-3, 1, 1e3, 50],
    }
    return views, truth, kc.AutoCluster(3).fit(views)


@parametrize_with_checks([kc.AutoCluster(2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_neighbours_are_those_of_brute_force():
    rng = np.random.default_rng(0)
    full, thin = rng.normal(size=(700, 4)), sparse.random_array((700, 30), density=0.2, rng=rng, format="csr")
    joined = np.hstack([full, thin.toarray()])
    distances = cdist(joined, joined, "sqeuclidean")
    found = own_neighbors([full, thin], 6)
    np.testing.assert_array_equal(found.indices, np.argsort(distances)[:, 1:7])
    np.testing.assert_allclose(found.distances, np.sort(distances)[:, 1:7])


def test_the_tree_in_few_dimensions_finds_what_the_scan_does():
    X = np.random.default_rng(0).normal(size=(2100, 2))
    X[:10] = X[0]
    tree, scan = NeighborSearch(X), NeighborSearch(X)
    assert tree.tree is not None
    scan.tree = None
    for rows, k, others_only in [(X, 5, True), (X[:50] + 0.1, 1, False)]:
        found, expected = (search.nearest(rows, k, others_only) for search in (tree, scan))
        np.testing.assert_allclose(found.distances, expected.distances, atol=1e-12)
        np.testing.assert_allclose(((rows[:, None] - X[found.indices]) ** 2).sum(axis=2), found.distances)
    assert (tree.nearest(X, 5, True).indices != np.arange(len(X))[:, None]).all()


def test_adaptive_kernel_follows_its_formula_by_either_route():
    X, kernel = (
        np.random.default_rng(0).normal(size=(40, 3)),
        kc.part("kernel", "adaptive_neighbors", n_neighbors=5),
    )
    distances = cdist(X, X, "sqeuclidean") + np.diag(np.full(40, np.inf))
    shares = (np.sort(distances)[:, [5]] - distances).clip(min=0)
    shares /= shares.sum(axis=1, keepdims=True)
    fast = SampleGraphs(X, np.ones(40)).of_kernel(kernel)
    for graph in (fast, kernel.block(X, X, kernel.fit(X))):
        np.testing.assert_allclose(graph.toarray(), (shares + shares.T) / 2, atol=1e-4)


def test_leakage_of_a_path():
    path = np.eye(5, k=1) + np.eye(5, k=-1)
    # One link in four is cut and one node in five is added; the clusters hold 3/8 and 5/8 of the ends.
    expected = (1 / 4 + 1 / 5) / (2 * 3 / 8 * 5 / 8)
    for graph in path, sparse.csr_array(path):
        assert leakage(graph, np.array([0, 0, 1, 1, 1])) == pytest.approx(expected)


def test_gaps_are_filled_from_the_nearest_donors():
    place = np.repeat([[-5.0], [5.0]], 5, axis=0)
    donors = Points.complete([np.hstack([place, 2 * place]), 3 * place])
    gappy = Points(
        [np.array([[4.0, np.nan], [-4.0, -9.0]]), np.array([[14.0], [0.0]])], np.array([[1, 1], [1, 0]]) > 0
    )
    np.testing.assert_allclose(fill(gappy, donors).matrix(), [[4, 10, 14], [-4, -9, -15]])


def test_each_view_is_prepared_for_what_it_is(study):
    _, truth, model = study
    assert accuracy(truth, model.labels_) == 1
    decided = [(options["kind"], options["scaling"]) for options in model.preparation_.values()]
    assert decided == [("continuous", "standard"), ("counts", "auto"), ("continuous", "standard")]


@pytest.mark.parametrize("kind", ["binary", "links", "sequencing", "categorical", "mixed"])
def test_other_kinds_of_view(kind):
    rng = np.random.default_rng(1)
    truth = np.repeat([0, 1, 2], 50)
    edges = np.triu(rng.random((150, 150)) < np.where(truth[:, None] == truth, 0.2, 0.005), 1)
    answers = np.where(rng.random((150, 8)) < 0.85, truth[:, None], rng.integers(3, size=(150, 8)))
    survey = pd.DataFrame(np.array(["no", "maybe", "yes"])[answers]).mask(rng.random((150, 8)) < 0.03)
    X = {
        "binary": rng.random((150, 30)) < rng.choice([0.1, 0.9], (3, 30))[truth],
        "links": edges | edges.T,
        "sequencing": rng.poisson(rng.lognormal(2, 1, (3, 60))[truth] * rng.lognormal(0, 1, (150, 1))),
        "categorical": survey,
        "mixed": survey.assign(income=1e4 * (truth + rng.normal(size=150))),
    }[kind]
    model = kc.AutoCluster(3).fit(X)
    assert model.preparation_["view0"]["kind"] == kind
    assert accuracy(truth, model.labels_) > 0.95
    np.testing.assert_array_equal(model.predict(X[:20]), model.labels_[:20])


def test_a_network_of_small_cliques_does_not_outweigh_the_view_that_shows_the_clusters():
    rng = np.random.default_rng(0)
    truth, cliques = np.repeat([0, 1, 2], 200), np.arange(600) // 4
    edges = (cliques[:, None] == cliques) & ~np.eye(600, dtype=bool)
    table = rng.normal(size=(600, 30)) + rng.normal(size=(3, 30))[truth]
    model = kc.AutoCluster(3).fit({"network": edges, "table": table})
    assert model.preparation_["network"]["kind"] == "links"
    assert model.view_weights_[0] < model.view_weights_[1]
    assert accuracy(truth, model.labels_) > 0.95


def test_codes_can_be_declared_categories():
    truth = np.repeat([0, 1], 40)
    codes = 2 * np.random.default_rng(0).integers(2, size=(80, 6)) + truth[:, None]  # even or odd
    model = kc.AutoCluster(2, preparation="categorical").fit(codes)
    assert accuracy(truth, model.labels_) == 1
    assert model.predict([[99, 1, 3, np.nan, 1, 3]]) == model.labels_[-1]


def test_log_and_filter_equal_doing_them_by_hand():
    X = np.random.default_rng(0).lognormal(sigma=np.linspace(0.5, 2, 30), size=(80, 30))
    model = kc.AutoCluster(3, preparation={"view0": {"log": True, "n_features": 5}}).fit(X)
    by_hand = np.log1p(X)[:, np.argsort(np.log1p(X).var(axis=0))[-5:]]
    other = kc.AutoCluster(3, preparation="continuous").fit(by_hand)
    found, expected = (
        each.solution.nodes.points.matrix()[each.results.samples["homes"][:, 0]]
        for each in map(model_of, (model, other))
    )
    np.testing.assert_allclose(pdist(found), pdist(expected))


@pytest.mark.parametrize(
    "data",
    [
        make_circles(400, factor=0.5, noise=0.05, random_state=0),
        make_moons(400, noise=0.06, random_state=0),
        make_blobs([600, 100, 12], 10, random_state=0),
        make_blobs(150, 1000, centers=4, cluster_std=15, random_state=0),
        make_blobs(200, centers=np.outer([0, 10, 20], [1, 0, 0]), random_state=0),
    ],
    ids=["rings", "moons", "unbalanced", "wide", "along one column"],
)
def test_shapes(data):
    X, truth = data
    assert accuracy(truth, kc.AutoCluster(truth.max() + 1).fit_predict(X)) > 0.99


def test_more_pieces_than_clusters_are_joined_by_position():
    X, piece = make_blobs(240, centers=[[0, 0], [20, 0], [0, 20], [200, 200]], random_state=0)
    assert accuracy(piece == 3, kc.AutoCluster(2).fit_predict(X)) == 1


def test_near_copies_and_an_outlier_do_not_become_clusters():
    X, truth = make_blobs(300, centers=[[0, 0, 0], [5, 0, 0]], random_state=0)
    copies = X[0] + 1e-4 * np.random.default_rng(0).normal(size=(15, 3))
    labels = kc.AutoCluster(2).fit_predict(np.vstack([X, copies, X[:10], [[1e12, 0, 0]]]))
    assert accuracy(truth, labels[:300]) > 0.97
    np.testing.assert_array_equal(labels[315:325], labels[:10])


def test_useless_views_change_nothing(study):
    views, _, model = study
    rng = np.random.default_rng(2)
    useless = {"noise": 1e6 * rng.normal(size=(150, 40)), "coin": rng.integers(2, size=(150, 1))}
    with pytest.warns(kc.KernelclustWarning, match="'coin' agrees with no other view"):
        padded = kc.AutoCluster(3).fit({**views, **useless, "flat": np.ones((150, 2))})
    # Other views give the samples another order, and so the words another randomised decomposition.
    np.testing.assert_allclose(padded.view_weights_[:3], model.view_weights_, atol=2e-3)
    assert not padded.view_weights_[3:].any()
    np.testing.assert_array_equal(padded.labels_, model.labels_)


def test_a_lone_real_view_is_told_from_noise():
    views, truth = two_views(120, 3)
    model = kc.AutoCluster(3).fit({**views, "coin": np.arange(120)[:, None] % 2})
    assert model.view_weights_.tolist() == [1, 0, 0]
    assert accuracy(truth, model.labels_) == 1


def test_units_order_and_storage_change_nothing(study):
    views, _, model = study
    other = [views["clinic"] * 1e-9, sparse.csr_array(views["words"] * 0.37), views["genes"] * 1e9]
    again = kc.AutoCluster(3, n_jobs=2).fit(other)
    np.testing.assert_allclose(again.view_weights_[::-1], model.view_weights_, rtol=1e-4)
    np.testing.assert_array_equal(again.labels_, model.labels_)
    np.testing.assert_allclose(again.confidence_, model.confidence_, atol=1e-4)


def test_missing_samples_and_cells(study):
    views, truth, complete = study
    rng = np.random.default_rng(3)
    frames = {name: pd.DataFrame(view, [f"s{i}" for i in range(150)]) for name, view in views.items()}
    frames = {
        "genes": frames["genes"].mask(rng.random((150, 20)) < 0.2)[:120],
        "words": frames["words"][30:].sample(frac=1, random_state=0),
        "clinic": frames["clinic"][::2],
    }
    model = kc.AutoCluster(3).fit(frames)
    assert accuracy(truth[[int(name[1:]) for name in model.sample_ids_]], model.labels_) > 0.98
    np.testing.assert_array_equal(model.predict(frames), model.labels_)
    assert np.mean(complete.predict({"words": views["words"]}) == complete.labels_) > 0.98


def test_a_sample_only_in_an_unused_view_is_reported():
    views, _ = two_views()
    views["signal"][7] = np.nan
    with pytest.warns(kc.KernelclustWarning, match="no weight hold row 7"):
        assert len(kc.AutoCluster(2, view_weights=[1, 0]).fit_predict(views)) == 60


def test_views_that_hardly_overlap_are_reported():
    frame = pd.DataFrame(two_views()[0]["signal"], [f"s{i}" for i in range(60)])
    with pytest.warns(kc.KernelclustWarning, match="shares only 2 samples"):
        kc.AutoCluster(2).fit({"first": frame[:31], "second": frame[29:]})


def test_a_few_repeated_samples_are_their_own_clusters():
    assert kc.AutoCluster().fit_predict(np.tile(np.eye(3), (10, 1))).tolist() == [0, 1, 2] * 10


@pytest.mark.parametrize("form", ["gaussian", "linear", "named"])
def test_kernels_as_views(form):
    X, truth = make_circles(300, factor=0.4, noise=0.04, random_state=0)
    table = {"gaussian": rbf_kernel(X, X[:200], gamma=3), "linear": X @ X[:200].T, "named": X}[form]
    model = kc.AutoCluster(2, kernels="rbf" if form == "named" else "precomputed").fit(table[:200])
    assert accuracy(truth, model.predict(table)) == 1


def test_digits_held_out_and_with_known_labels():
    X, truth = load_digits(return_X_y=True)
    model = kc.AutoCluster(10).fit(X[::2])
    assert accuracy(truth[1::2], model.predict(X[1::2])) > 0.8
    known = np.where(np.arange(899) < 50, truth[::2], -1)
    spread = LabelSpreading("knn", alpha=0.9, max_iter=200).fit(X[::2], known).transduction_
    assert np.sum(model.fit(X[::2], known_labels=known).labels_ == truth[::2]) >= np.sum(spread == truth[::2])


def test_known_labels_steer_and_unlabelled_classes_are_found():
    X, corner = make_blobs(200, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], random_state=0)
    for truth in (corner % 2, corner // 2):
        known = np.where(np.arange(200) < 16, truth, -1)
        np.testing.assert_array_equal(kc.AutoCluster(2).fit(X, known_labels=known).labels_, truth)
    labels = kc.AutoCluster().fit(X, known_labels={int(np.argmax(corner == 0)): 3}).labels_
    assert accuracy(corner, labels) == 1
    assert set(labels[corner == 0]) == {3}


@pytest.mark.parametrize("n_clusters", [2, 5, 12])
def test_it_counts_clear_clusters(n_clusters):
    model = kc.AutoCluster().fit(make_blobs(25 * n_clusters, 6, centers=n_clusters, random_state=0)[0])
    assert model.n_clusters_ == model.selection_["score"].idxmax() == n_clusters


@pytest.mark.parametrize("n_features", [2, 50])
def test_noise_has_no_structure(n_features):
    with pytest.warns(kc.KernelclustWarning, match="no cluster structure"):
        model = kc.AutoCluster().fit(np.random.default_rng(0).normal(size=(150, n_features)))
    assert model.n_clusters_ == 1
    assert not model.labels_.any()


def test_explanations():
    X, truth = load_iris(return_X_y=True, as_frame=True)
    model = kc.AutoCluster(3).fit(X)
    labels, right = model.labels_, model.labels_ == truth  # clusters are numbered as met
    assert model.confidence_[~right].mean() < model.confidence_[right].mean() - 0.02
    np.testing.assert_allclose(model.confidence(X), model.confidence_, atol=1e-6)
    assert model.set_output(transform="pandas").transform(X[5:]).index.equals(X.index[5:])
    stability = model.cluster_stability(5)
    assert stability[0] == 1 > stability[1]  # only setosa stands apart
    gaps = (X[labels == 0].mean() - X[labels != 0].mean()) / X.std(ddof=0)
    np.testing.assert_allclose(
        model.markers_.query("cluster == 0").set_index("feature")["score"][gaps.index], gaps
    )


@pytest.mark.parametrize("settings", [{}, {"n_clusters": 3, "n_landmarks": 40, "random_state": None}])
def test_the_recipe_repeats_the_fit(study, settings):
    model = kc.AutoCluster(**settings).fit(study[0])
    again = kc.AutoCluster(**json.loads(json.dumps(model.recipe_))).fit(study[0])
    np.testing.assert_array_equal(again.confidence_, model.confidence_)
    pd.testing.assert_frame_equal(again.candidates_, model.candidates_)


def test_a_plugin_can_offer_a_candidate(study, monkeypatch):
    offer = {"kernel": {"name": "rbf", "sigma": 0.5}, "weighting": "random_walk"}
    offers = [("theirs", offer), ("careless", {"kernel": "linear"})]
    monkeypatch.setattr(registry.Registry, "candidates", lambda *_, **__: offers)
    with pytest.warns(kc.KernelclustWarning, match="package careless offers a candidate that fails"):
        model = kc.AutoCluster(3).fit(study[0])
    assert model.candidates_["candidate"].iloc[-1] == "rbf(sigma=0.5) + random_walk"
    assert model.candidates_["agreement"].iloc[-1] > 0.9


def test_progress_goes_to_standard_error(capsys):
    kc.AutoCluster(2, verbose=True).fit(two_views()[0])
    out, err = capsys.readouterr()
    assert not out
    assert "clustering" in err


def test_the_budget_turns_on_landmarks_which_keep_a_small_cluster():
    rings, ring = make_circles(40_000, factor=0.5, noise=0.04, random_state=0)
    speck = np.random.default_rng(0).normal([4, 0], 0.05, (25, 2))
    X, truth = np.vstack([rings, speck]), np.append(ring, [2] * 25)
    with pytest.warns(kc.KernelclustWarning, match="works on 353 landmarks"):
        model = kc.AutoCluster(3, memory_budget="1MB").fit(X)
    assert accuracy(truth, model.labels_) == 1
    np.testing.assert_array_equal(model.predict(X[::7]), model.labels_[::7])
    model_of(model).solution.nodes.districts.served_by[:] = 1  # so that every landmark is searched
    usual = ~model.is_novel(X)  # the others have less
    assert usual.mean() > 0.95
    assert np.mean(np.isclose(model.confidence(X), model.confidence_, atol=1e-3)[usual]) > 0.999


def test_a_cluster_of_few_landmarks_is_not_outvoted_by_a_large_neighbour():
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(4), [2640, 2640, 2640, 80])
    X = rng.normal(size=(8000, 80)) * np.linspace(1, 0.5, 80) + 3.5 * np.eye(80)[truth]
    model = kc.AutoCluster(4, n_landmarks=400, preparation={"view": {"scaling": "common"}}).fit({"view": X})
    nodes, votes = model_of(model).solution.nodes, model_of(model).results.samples
    small = np.isin(np.arange(len(nodes.points)), votes["homes"][0, :3])
    surrounded = small[votes["homes"][:, :3]].all(axis=1)
    assert ((votes["shares"] * small[votes["homes"]]).sum(axis=1)[surrounded] < 0.5).any()
    assert nodes.training_labels(votes, small.astype(int))[surrounded].all()
    assert kc.metrics.adjusted_rand_score(truth, model.labels_) > 0.9
    np.testing.assert_array_equal(model.predict({"view": X}), model.labels_)
    usual = ~model.is_novel({"view": X})
    np.testing.assert_allclose(model.confidence({"view": X})[usual], model.confidence_[usual], atol=1e-3)


def test_landmarks_with_sparse_and_missing_views(study):
    views, truth, _ = study
    X = [sparse.csr_array(views["words"]), np.where(np.arange(150)[:, None] % 4, views["genes"], np.nan)]
    model = kc.AutoCluster(n_landmarks=45).fit(X)
    assert accuracy(truth, model.labels_) > 0.98
    assert model.cluster_stability(2).min() > 0.9


def test_landmarks_of_a_wide_sparse_view_survive_saving(tmp_path):
    truth = np.arange(400) % 4
    X = sparse.csr_array(documents(truth, np.random.default_rng(0), vocabulary=600))
    kc.save(kc.AutoCluster(4, n_landmarks=60).fit(X[:300]), tmp_path / "model.kcm")
    assert accuracy(truth, kc.load(tmp_path / "model.kcm").predict(X)) > 0.98


def test_dask_arrays_give_the_local_labels(study):
    array = pytest.importorskip("dask.array")
    views, _, local = study
    lazy = {name: array.from_array(view, chunks=(40, -1)) for name, view in views.items()}
    model = kc.AutoCluster(3).fit(lazy)
    np.testing.assert_array_equal(model.labels_, local.labels_)
    np.testing.assert_array_equal(model.predict(lazy).compute(), local.labels_)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_clusters": 0}, "n_clusters must be"),
        ({"n_clusters": 61}, "only 60 distinct samples"),
        ({"preparation": "count"}, "Did you mean 'counts'"),
        ({"preparation": {"signl": "counts"}}, "'signl', which is neither a view"),
        ({"preparation": {"signal": {"logs": True}}}, "view 'signal': unknown option 'logs'"),
        ({"preparation": {"signal": "counts"}}, "view 'signal' has negative values"),
        ({"preparation": {"log": True}, "kernels": "rbf"}, "goes to its kernels as it is"),
        ({"view_weights": [1]}, "one number for each of the views"),
        ({"view_weights": [1, -1]}, "the weight of view 'noise'"),
        ({"candidates": ["rbf"]}, "unknown member 'rbf'"),
        ({"candidates": [{"weighting": "njw"}]}, "a candidate is a member's name, a dict"),
        ({"candidates": [{"kernel": "linear"}]}, "kernel 'linear' has negative values"),
        ({"memory_budget": 1000}, "too small"),
    ],
)
def test_bad_parameters(settings, message):
    with pytest.raises(ValueError, match=message):
        kc.AutoCluster(**{"n_clusters": 2, **settings}).fit(two_views()[0])


def test_a_slip_in_a_column_of_numbers_is_not_a_category():
    frame = pd.DataFrame({"dose": ["1", "2", "2", "oops", "3"]}, index=list("abcde"))
    with pytest.raises(ValueError, match=r"column 'dose' is not numeric \(sample 'd'"):
        kc.AutoCluster(2).fit(frame)


@pytest.mark.sampled(1)
@pytest.mark.parametrize(("name", "floor"), [("mfeat", 0.97), ("bbcsport", 0.97), ("football_kernels", 0.79)])
def test_public_sets(name, floor):
    views, truth = public_data.load(name)
    model = kc.AutoCluster(truth.max() + 1, kernels="precomputed" if "kernels" in name else None)
    assert accuracy(truth, model.fit_predict(views)) >= floor
