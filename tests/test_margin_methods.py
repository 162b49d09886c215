"""Many-cluster RMKC, known labels, the choice of C, MMC, IterSVR and MKLClassifier."""

import itertools

import numpy as np
import pandas as pd
import public_data
import pytest
from helpers import solver_names, two_views, variance_by_definition
from properties.cases import reference_objective
from scipy import optimize
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR

import kernelclust as kc
from kernelclust._numeric.neighbor_graph import graph_of_kernel
from kernelclust.methods.margin.labellings import ManyClusters
from kernelclust.methods.margin.objective import MarginSettings
from kernelclust.methods.margin.pairs import PairwiseObjective, pairwise_gradient_weights
from kernelclust.methods.margin.regression import best_threshold
from kernelclust.methods.margin.rest import RestObjective, rest_gradient_weights
from kernelclust.metrics import accuracy
from kernelclust.protocols import KernelBlocks

pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")

EXACT = {"name": "smo", "tol": 1e-8}
AS_GIVEN = {"kernels": "precomputed", "normalize_kernels": False}
MARGIN_METHODS = [kc.RMKC, kc.MMC, kc.IterSVR]


def wine_kernels(step=3):
    X, truth = load_wine(return_X_y=True)
    parts = np.array_split(scale(X)[::step], 3, axis=1)
    return np.array([rbf_kernel(part, gamma=0.2) for part in parts]), truth[::step]


def summed_over_pairs(kernel, labels, ratio, C=1.0):
    """The objective, from scikit-learn's SVC on each pair of clusters."""
    total = 0.0
    for pair in itertools.combinations(np.unique(labels), 2):
        members = np.isin(labels, pair)
        block = kernel[np.ix_(members, members)]
        block = block / (variance_by_definition(block, labels[members]) if ratio else 1)
        svm = SVC(kernel="precomputed", C=C, tol=1e-7).fit(block, labels[members])
        (beta,), support = svm.dual_coef_, svm.support_
        total += np.abs(beta).sum() - beta @ block[np.ix_(support, support)] @ beta / 2
    return total


@pytest.mark.parametrize("ratio", [True, False])
@pytest.mark.parametrize("name", kc.available("combiner"))
@pytest.mark.parametrize(
    ("objective", "weights"),
    [(PairwiseObjective, pairwise_gradient_weights), (RestObjective, rest_gradient_weights)],
)
def test_gradient_with_three_classes(objective, weights, name, ratio):
    kernels, truth = wine_kernels()
    blocks, combiner, theta = (
        KernelBlocks.square(kernels),
        kc.part("combiner", name),
        np.array([0.2, 0.5, 0.3]),
    )
    settings = MarginSettings(kc.part("solver", "smo", tol=1e-9), 1.0, ratio)

    def state(at):
        return objective(combiner.combine(blocks, at), truth, settings).state

    slopes = [(state(theta + step).value - state(theta - step).value) / 2e-5 for step in 1e-5 * np.eye(3)]
    gradient = combiner.gradient(blocks, theta, weights(state(theta), ratio))
    assert gradient == pytest.approx(slopes, rel=1e-3, abs=1e-4)


@pytest.mark.sampled(6)
@pytest.mark.parametrize("n_clusters", [2, 4])
@pytest.mark.parametrize("solver", solver_names())
@pytest.mark.parametrize("method", [kc.RMKC, kc.MMC])
def test_objective_is_each_cluster_against_the_rest(method, solver, n_clusters):
    kernels, _ = wine_kernels()
    model = method(n_clusters, solver=solver, n_init=1, random_state=0, **AS_GIVEN).fit(list(kernels))
    combined = np.tensordot(model.kernel_weights_, kernels, 1)
    expected = reference_objective(combined, model.labels_, ratio=method is kc.RMKC)
    assert model.objective_ == pytest.approx(expected, rel=1e-3)
    assert (np.diff(model.objective_history_) <= 0).all()


@pytest.mark.parametrize("search", sorted(set(kc.available("label_search")) - {"exhaustive"}))
def test_many_clusters_mend_the_better_start(search):
    X = scale(two_views(80, 4)[0]["signal"])
    truth, kernel = two_views(80, 4)[1], X @ X.T
    start = truth.copy()
    start[np.flatnonzero(truth == 0)[:4]], start[np.flatnonzero(truth == 2)[:2]] = 1, 3
    margin = MarginSettings(kc.part("solver", "smo", tol=1e-8), 1.0)
    graph = graph_of_kernel(kernel, 10)
    starts = [np.roll(truth, 40) ^ (np.arange(80) % 3 == 0), start]
    labelling = ManyClusters(margin, starts, kc.part("label_search", search), 0.5, np.full(80, -1), graph)
    objective = labelling.start(kernel, None)
    assert np.array_equal(objective.state.labels, start)
    labelling.relabel(objective, np.random.default_rng(0))
    assert objective.state.value == pytest.approx(reference_objective(kernel, truth), rel=1e-5)
    assert np.array_equal(objective.state.labels, truth)


def test_a_giant_with_crumbs_is_far_from_the_least_objective():
    kernels, truth = wine_kernels(1)
    giant = np.zeros(len(truth), dtype=int)
    giant[np.argsort(kernels.sum(axis=(0, 1)))[:2]] = 1, 2
    found = [kc.ratio_objective(list(kernels), np.ones(3), labels) for labels in (truth, giant)]
    assert found == pytest.approx(
        [reference_objective(kernels.sum(axis=0), own) for own in (truth, giant)], rel=1e-3
    )
    assert 2 * found[0] < found[1]


def test_noisy_kernels_do_not_spoil_the_start():
    file = np.load(public_data.data_path("football_kernels.npz"))
    model = kc.RMKC(20, kernels="precomputed", random_state=0).fit([file[f"kernel{n}"] for n in range(9)])
    assert accuracy(file["y"], model.labels_) > accuracy(file["y"], model.initial_labels_) - 0.03


@pytest.mark.parametrize("n_clusters", [2, 3])
def test_scaling_the_kernel_moves_mmc_and_not_rmkc(n_clusters):
    kernels, _ = wine_kernels()

    def objective(method, factor):
        return method(n_clusters, random_state=0, **AS_GIVEN).fit(list(factor * kernels)).objective_

    assert objective(kc.RMKC, 64) == pytest.approx(objective(kc.RMKC, 1), rel=1e-6)
    assert objective(kc.MMC, 64) < objective(kc.MMC, 1) / 10


def test_ten_digits():
    X, truth = load_digits(return_X_y=True)
    assert accuracy(truth, kc.RMKC(10, random_state=0).fit_predict(X)) >= 0.85


def test_ten_digits_in_six_views():
    views, truth = public_data.load("mfeat")
    assert accuracy(truth, kc.RMKC(10, random_state=0).fit_predict(views)) >= 0.95


@pytest.mark.parametrize("n_clusters", [2, 3])
@pytest.mark.parametrize("method", MARGIN_METHODS)
def test_known_labels_name_the_clusters_and_never_move(method, n_clusters):
    views, truth = two_views(60, n_clusters)
    for names in (truth, (truth + 1) % n_clusters):
        known = np.where(np.arange(60) < 15, names, -1)
        known[0] = (known[0] + 1) % n_clusters  # wrong, but held all the same
        model = method(n_clusters, n_init=2, random_state=0).fit(views, known_labels=known)
        assert model.labels_[0] == known[0]
        assert np.array_equal(model.labels_[1:], names[1:])
        assert np.array_equal(model.predict(views)[1:], names[1:])


@pytest.mark.parametrize("cluster", [0, 1])
@pytest.mark.parametrize("n_clusters", [2, 3])
def test_one_known_sample_is_enough_to_name_its_cluster(n_clusters, cluster):
    views, truth = two_views(60, n_clusters)
    labels = kc.RMKC(n_clusters, random_state=0).fit_predict(views, known_labels={5: cluster})
    assert np.array_equal(labels == cluster, truth == truth[5])


def test_known_labels_choose_between_two_good_splits():
    corner, rng = np.arange(80) % 4, np.random.default_rng(0)
    X = 8 * np.column_stack([corner // 2, corner % 2]) + rng.normal(size=(80, 2))
    for wanted in (corner // 2, corner % 2):
        known = np.where(np.arange(80) < 8, wanted, -1)
        assert np.array_equal(kc.RMKC(random_state=0).fit_predict(X, known_labels=known), wanted)


@pytest.mark.parametrize("method", MARGIN_METHODS)
def test_all_labels_known(method):
    views, _ = two_views(30)
    for n_clusters in (2, 3):
        known = np.arange(30) % n_clusters
        assert np.array_equal(method(n_clusters, n_init=1).fit_predict(views, known_labels=known), known)


@pytest.mark.parametrize(
    ("model", "known", "message"),
    [
        (kc.RMKC(), [0] * 50 + [-1] * 10, "puts 50 of the 60"),
        (kc.RMKC(3), [0, 1] * 30, "no sample of cluster 2"),
        (kc.RMKC(C="best"), None, 'C, unless it is "auto"'),
        (kc.MMC(learn_weights=True, norm=None), None, "grow for ever"),
        (kc.IterSVR(balance=2), None, "balance must be"),
    ],
)
def test_bad_parameters(model, known, message):
    with pytest.raises(ValueError, match=message):
        model.fit(two_views()[0], known_labels=known)


@pytest.mark.parametrize("n_clusters", [2, 3])
def test_automatic_cost_equals_a_fit_at_the_cost_it_chose(n_clusters):
    X = load_iris().data[-50 * n_clusters :]
    chosen = kc.RMKC(n_clusters, C="auto", n_init=2, random_state=0).fit(X)
    again = kc.RMKC(n_clusters, C=chosen.C_, n_init=2, random_state=0).fit(X)
    assert np.array_equal(chosen.labels_, again.labels_)
    assert chosen.objective_ == again.objective_


def test_automatic_cost_is_not_the_one_with_the_lowest_objective():
    views, truth = public_data.pair("optdigits", 2, 3)
    model = kc.RMKC(C="auto", n_init=3, random_state=0).fit(views)
    assert model.C_ > 0.01
    assert accuracy(truth, model.labels_) > 0.95


def test_mmc_learns_weights_only_when_asked():
    views, _ = two_views()
    fixed, learned = (kc.MMC(learn_weights=flag, random_state=0).fit(views) for flag in (False, True))
    assert fixed.view_weights_ == pytest.approx([0.5, 0.5])
    assert learned.view_weights_[0] > 0.9
    assert learned.objective_ < fixed.objective_


@pytest.mark.parametrize("solver", solver_names())
def test_itersvr_ends_on_a_regression_of_its_own_labels(solver):
    kernel = wine_kernels()[0].mean(axis=0)
    model = kc.IterSVR(solver=solver, balance=0.1, n_init=2, random_state=0, **AS_GIVEN).fit(kernel)
    y = 2.0 * model.labels_ - 1
    svr = SVR(kernel="precomputed", epsilon=0, tol=1e-7).fit(kernel, y)
    fitted = svr.predict(kernel)
    primal = svr.dual_coef_[0] @ (fitted - svr.intercept_)[svr.support_] / 2 + np.abs(fitted - y).sum()
    assert model.objective_ == pytest.approx(primal, rel=1e-3)
    assert np.ptp(model.decision_function(kernel) - fitted) < 0.02
    assert np.array_equal(model.predict(kernel), model.labels_)
    assert abs(y.sum()) <= 6


@pytest.mark.parametrize("seed", range(6))
def test_threshold_is_the_best_within_the_limit(seed):
    rng = np.random.default_rng(seed)
    scores, pinned = rng.normal(0.5, 1, 30), rng.choice([-1.0, 1.0], 30) * (np.arange(30) < 2 * seed)

    def loss(threshold):
        y = np.where(pinned, pinned, np.sign(scores - threshold))
        return np.abs(scores - threshold - y).sum() if abs(y.sum()) <= 8 else np.inf

    ordered = np.sort(scores[pinned == 0])
    least = min(map(loss, (ordered[1:] + ordered[:-1]) / 2))
    assert loss(best_threshold(scores, 8, pinned)) == pytest.approx(least)


@pytest.mark.parametrize("solver", solver_names())
@pytest.mark.parametrize("n_classes", [2, 5])
def test_classifier_with_one_kernel_equals_svc(n_classes, solver):
    X, y = load_digits(n_class=n_classes, return_X_y=True)
    names, kernel = np.array(list("edcba"))[y[:100]], {"name": "rbf", "sigma": 30}
    ours = kc.MKLClassifier(
        kernels=kernel, solver={"name": solver, "tol": 1e-5}, C=2, scaling="none", normalize_kernels=False
    ).fit(X[:100], names)
    theirs = SVC(gamma=1 / 1800, C=2, tol=1e-6, break_ties=True).fit(X[:100], names)
    assert np.array_equal(ours.predict(X[100:]), theirs.predict(X[100:]))
    close = np.abs(ours.decision_function(X[100:]) - theirs.decision_function(X[100:])) < 1e-3
    assert close.mean() > 0.999  # an f within the tolerance of zero may vote either way


@pytest.mark.parametrize(
    ("objective", "norm"), [("margin", 1), ("margin", 2), ("margin", 4), ("ratio", 1), ("ratio", None)]
)
def test_classifier_objective_equals_a_general_optimiser(objective, norm):
    kernels, truth = wine_kernels(5)

    def value(free):
        theta = np.abs(np.append(free, 1.0))
        combined = np.tensordot(theta / np.linalg.norm(theta, norm or 1), kernels, 1)
        return summed_over_pairs(combined, truth, objective == "ratio")

    theirs = optimize.minimize(
        value, np.ones(2), method="Nelder-Mead", options={"xatol": 1e-2, "fatol": 1e-5}
    )
    ours = kc.MKLClassifier(objective=objective, norm=norm, solver=EXACT, **AS_GIVEN).fit(
        list(kernels), truth
    )
    assert ours.objective_ == pytest.approx(theirs.fun, rel=1e-4)
    assert ours.objective_ < ours.objective_history_[0]


def test_classifier_matches_classes_by_identifier():
    views, truth = two_views()
    ids = [f"s{i}" for i in range(60)]
    frames, y = {name: pd.DataFrame(view, ids) for name, view in views.items()}, pd.Series(truth, ids)[::-1]
    assert np.array_equal(kc.MKLClassifier().fit(frames, y).predict(frames), truth)
    with pytest.raises(ValueError, match="no class for sample 's59'"):
        kc.MKLClassifier().fit(frames, y[1:])


def test_classifier_keeps_a_rare_class_among_its_landmarks():
    views, truth = two_views(1000)
    truth[:3], views["signal"][:3] = 2, [0, 0, 12, 0]
    model = kc.MKLClassifier(n_landmarks=40, C=10, random_state=0).fit(views, truth)
    assert np.array_equal(model.predict(views), truth)
    with pytest.raises(ValueError, match="too few to hold class"):
        kc.MKLClassifier(n_landmarks=2).fit(views, truth)
