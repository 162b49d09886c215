"""KernelKMeans, MVKKM, MVSpec and SimpleMKKM against independent answers."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import two_views, variance_by_definition
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics.pairwise import cosine_similarity

import kernelclust as kc
from kernelclust.graphs import kmeans
from kernelclust.metrics import accuracy, purity

PLAIN = {"kernels": "linear", "scaling": "none", "normalize_kernels": False}
WEIGHTED = [kc.MVKKM, kc.MVSpec, kc.SimpleMKKM]


def related_views(n=60, noise=(1.0, 2.0, 4.0)):
    rng = np.random.default_rng(0)
    views = [5 * np.eye(3, 6)[np.arange(n) % 3] + level * rng.normal(size=(n, 6)) for level in noise]
    return [view - view.mean(axis=0) for view in views]


@pytest.mark.parametrize("weighted", [False, True])
def test_linear_kernel_equals_scikit_learn(weighted):
    X, rng = load_digits().data[:500], np.random.default_rng(0)
    start, weights = rng.integers(10, size=400), rng.uniform(0, 3, 400) if weighted else np.ones(400)
    centres = [np.average(X[:400][start == c], axis=0, weights=weights[start == c]) for c in range(10)]
    theirs = KMeans(10, init=np.array(centres), tol=0).fit(X[:400], sample_weight=weights)
    ours = kc.KernelKMeans(10, init=start, **PLAIN).fit(X[:400], sample_weight=weights)
    assert np.array_equal(ours.labels_, theirs.labels_)
    assert ours.objective_ * weights.sum() == pytest.approx(theirs.inertia_)
    assert np.array_equal(ours.predict(X[400:]), theirs.predict(X[400:]))


def test_a_start_from_centres_equals_scikit_learn():
    X = load_digits().data[:400]
    ours = kmeans.KMeans(X, 10, factored=True).from_centers(X[:10] + 0.1)
    assert np.array_equal(ours.labels, KMeans(10, init=X[:10] + 0.1, tol=0).fit(X).labels_)


@pytest.mark.parametrize("factored", [False, True])
def test_seeded_k_means_holds_known_labels_and_finds_the_class_that_has_none(factored):
    X, truth = related_views(noise=(0.5,))[0], np.arange(60) % 3
    known = np.where((np.arange(60) < 15) & (truth < 2), truth, -1)
    known[0] = truth[0] = 1  # held, though it lies in cluster 0
    problem = kmeans.KMeans(X if factored else X @ X.T, 3, factored=factored)
    assert np.array_equal(problem.seeded((np.arange(60) + 1) % 3, known).labels, truth)


@pytest.mark.filterwarnings("error")
def test_a_held_sample_is_not_taken_to_fill_an_empty_cluster():
    known = np.array([0, 0, 2, 2])
    run = kmeans.KMeans(np.arange(4.0)[:, None], 3, factored=True).seeded(np.array([0, 1, 2, 2]), known)
    assert np.array_equal(run.labels, known)
    assert run.variance == pytest.approx(0.25)


def test_global_start_is_deterministic_and_finds_the_optimum():
    X = np.random.default_rng(0).normal(size=(8, 2))
    least = min(variance_by_definition(X @ X.T, np.array(y)) for y in itertools.product(range(3), repeat=8))
    first, second = (kc.KernelKMeans(3, init="global", random_state=seed, **PLAIN).fit(X) for seed in (0, 1))
    assert np.array_equal(first.labels_, second.labels_)
    assert first.objective_ == pytest.approx(least)


@pytest.mark.parametrize("init", ["k-means++", "global", np.zeros(40, dtype=int)])
def test_no_cluster_is_empty(init):
    X = np.append(np.zeros(30), np.arange(1, 11))[:, None]
    weights = np.append(np.ones(38), [0, 0])
    model = kc.KernelKMeans(9, init=init, random_state=0).fit(X, sample_weight=weights)
    assert np.bincount(model.labels_, weights, minlength=9).min() > 0


def test_weights_equal_repeated_rows():
    X, counts = load_iris().data, np.arange(150) % 3
    model = kc.KernelKMeans(4, init="global", n_init=1, **PLAIN)
    repeated = model.fit(np.repeat(X, counts, axis=0)).predict(X)
    assert accuracy(repeated, model.fit(X, sample_weight=counts).labels_) == 1


def test_low_rank_path_uses_more_than_the_landmarks():
    X = np.random.default_rng(0).normal(size=(1500, 3))
    start = (X[:, :3] > 0).sum(axis=1)
    model = kc.KernelKMeans(4, init=start, n_landmarks=20, **PLAIN).fit(X)
    # Three dimensions are spanned exactly, so this must be a fixed point of k-means on all the samples.
    means = np.array([X[model.labels_ == c].mean(axis=0) for c in range(4)])
    settled = KMeans(4, init=means, tol=0).fit(X)
    assert np.array_equal(model.labels_, settled.labels_)
    assert model.objective_ * 1500 == pytest.approx(settled.inertia_)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (kc.KernelKMeans(init="globl"), {}, "'global'"),
        (kc.KernelKMeans(init=[0, 1]), {}, "init has 2 labels"),
        (kc.KernelKMeans(init=[0, 2] * 30), {}, "0…1"),
        (kc.KernelKMeans(), {"sample_weight": np.eye(60)[0]}, "only 1 of"),
        (kc.MVKKM(p=0.5), {}, "p must be"),
        (kc.MVSpec(p=np.nan), {}, "p must be"),
    ],
)
def test_bad_parameters(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(two_views()[0], **arguments)


def relaxed_variances(kernels, theta):
    top = np.linalg.eigh(np.tensordot(theta, kernels, 1))[1][:, -3:]
    return np.array([np.trace(kernel) - np.trace(top.T @ kernel @ top) for kernel in kernels]) / len(top)


@pytest.mark.parametrize("p", [1.3, 2, 5])
@pytest.mark.parametrize("method", [kc.MVKKM, kc.MVSpec])
def test_weights_are_the_best_for_the_clusters(method, p):
    views = related_views()
    kernels = np.array([view @ view.T for view in views])
    model = method(3, p=p, tol=1e-12, random_state=0, **PLAIN).fit(views)
    if method is kc.MVKKM:
        variances = np.array([variance_by_definition(kernel, model.labels_) for kernel in kernels])
    else:
        variances = relaxed_variances(kernels, model.kernel_weights_)
    weights = model.kernel_weights_ ** (1 / p) / np.sum(model.kernel_weights_ ** (1 / p))
    assert model.objective_ == pytest.approx(weights**p @ variances)
    others = np.random.default_rng(0).dirichlet(np.ones(3), 20_000)
    assert model.objective_ <= (others**p @ variances).min() * (1 + 1e-9)
    assert (np.diff(model.objective_history_) <= 1e-12).all()


@pytest.mark.parametrize("method", [kc.MVKKM, kc.MVSpec])
def test_extreme_powers(method):
    views = related_views()
    for p in (1, 1 + 1e-9):
        assert method(3, p=p).fit(views).view_weights_ == pytest.approx([1, 0, 0])
    weights = method(3, p=5000).fit(views).view_weights_
    assert weights[0] > weights[1] > weights[2] > 0


def test_simple_mkkm_reaches_the_minimum_on_a_grid():
    views = related_views(noise=(1.0, 3.0))
    first, second = map(cosine_similarity, views)
    grid = np.linspace(0, 1, 401)
    values = [np.linalg.eigvalsh(w**2 * first + (1 - w) ** 2 * second)[-3:].sum() / 60 for w in grid]
    model = kc.SimpleMKKM(3, scaling="none").fit([view + 7 for view in views])
    assert model.objective_ == pytest.approx(min(values), rel=1e-4)
    roots = np.sqrt(model.kernel_weights_)
    assert roots[0] / roots.sum() == pytest.approx(grid[np.argmin(values)], abs=0.005)


@pytest.mark.parametrize("method", [kc.MVSpec, kc.SimpleMKKM])
def test_extension_gives_the_training_labels_back(method):
    views = related_views(noise=(3.0, 4.0))
    model = method(3, kernels=["rbf", "linear"], random_state=0).fit(views)
    assert np.array_equal(model.predict(views), model.labels_)


def test_simple_mkkm_asks_for_diagonals():
    kernels = [view @ view.T for view in related_views()]
    with pytest.raises(ValueError, match="diagonals="):
        kc.SimpleMKKM(3, kernels="precomputed").fit(kernels).predict(kernels)


@pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
@pytest.mark.parametrize("width", [2, 5, 100])
@pytest.mark.parametrize("n_clusters", [2, 3, 5])
@pytest.mark.parametrize("method", WEIGHTED)
def test_noise_in_tiny_units_does_not_win(method, n_clusters, width):
    views, _ = two_views(100, n_clusters)
    views["noise"] = 1e-8 * np.random.default_rng(1).normal(size=(100, width))
    model = method(n_clusters, scaling="none", random_state=0).fit(views)
    assert model.view_weights_[0] > 0.5


def test_noise_guard_speaks_and_can_be_turned_off():
    views, _ = two_views()
    with pytest.warns(kc.KernelclustWarning, match="'noise' would take most weight"):
        kc.SimpleMKKM().fit(views)
    assert kc.SimpleMKKM(guard_noise=False).fit(views).view_weights_[1] > 0.5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", WEIGHTED)
def test_noise_guard_spares_views_that_complement_each_other(method):
    truth, rng = np.arange(120) % 4, np.random.default_rng(0)
    views = [8 * np.eye(2, 4)[half] + rng.normal(size=(120, 4)) for half in (truth // 2, truth % 2)]
    assert method(4, random_state=0).fit(views).view_weights_.min() > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(5))
def test_noise_guard_spares_a_weak_view_among_few_samples(seed):
    rng, centres = np.random.default_rng(seed), 5 * np.eye(3, 6)[np.arange(15) % 3]
    views = [centres + level * rng.normal(size=(15, 6)) for level in (0.5, 1.5)]
    assert kc.SimpleMKKM(3, random_state=0).fit(views).view_weights_.min() > 0


def test_metrics_on_a_worked_example():
    truth, labels = list("aaaaabbb"), [7, 7, 7, 2, 2, 7, 7, 5]
    assert accuracy(truth, labels) == 4 / 8  # either a–7 with b–5, or a–2 with b–7
    assert purity(truth, labels) == 6 / 8
    with pytest.raises(ValueError, match="same samples"):
        accuracy(truth, labels[1:])
    for blank in ([0, np.nan], ["a", None], ["a", np.nan]):
        with pytest.raises(ValueError, match="labels_true is NaN or None in row 1"):
            purity(blank, [0, 1])


def test_metrics_match_series_by_identifier():
    truth = pd.Series([0, 0, 0, 1], index=list("abcd"))
    assert accuracy(truth, truth[::-1]) == purity(truth, truth[::-1]) == 1
    assert accuracy(truth, pd.Series([1, 1, 1, 0])) == 1
    with pytest.raises(ValueError, match="same samples"):
        accuracy(truth, truth.rename({"a": "z"}))


def test_accuracy_equals_the_best_renaming():
    truth, labels = np.random.default_rng(0).integers(4, size=(2, 50))
    best = max(np.mean(np.array(names)[labels] == truth) for names in itertools.permutations(range(4)))
    assert accuracy(truth, labels) == best
