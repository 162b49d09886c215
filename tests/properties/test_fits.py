"""Properties of whole RMKC fits: they improve on a wrong start, and ignore the norm and the scale."""

import itertools

import numpy as np
import pytest
from properties.cases import (
    COMBINERS,
    NORMS,
    combined,
    combiners,
    names,
    reference_objective,
    searches,
    solvers,
    tight,
)
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel

import kernelclust as kc
from kernelclust.methods.margin.labellings import ManyClusters, TwoClusters
from kernelclust.methods.margin.objective import MarginObjective
from kernelclust.methods.margin.rest import RestObjective

pytestmark = [
    pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning"),
    pytest.mark.filterwarnings("ignore:J was still falling"),
]

N = 12
LINEAR = kc.part("combiner", "linear")
VARIANTS = [(2, 1e-4), (None, 1e5)]  # a norm, and a factor for all the kernels

cluster_counts = pytest.mark.parametrize("n_clusters", [2, 3])


def in_two_and_three_clusters(chosen):
    """Three clusters are slow, so only one combiner meets every solver and search there."""
    cases = [*((combiner, 2) for combiner in chosen), (LINEAR, 3)]
    return pytest.mark.parametrize(("combiner", "n_clusters"), cases, ids=repr)


def problem(n_clusters):
    """Two views of the clusters and one of noise, which equal weights combine poorly."""
    rng, truth = np.random.default_rng(0), np.arange(N) % n_clusters
    first, second, noise = (gap * np.eye(4)[truth] + rng.normal(size=(N, 4)) for gap in (5, 5, 0))
    return [first @ first.T / 40, rbf_kernel(second, gamma=0.02), rbf_kernel(noise, gamma=0.03)], truth


def fit(data, n_clusters=2, known=None, **parameters):
    # Normalisation would undo any rescaling, and no test of scale could fail.
    plain = {"kernels": "precomputed", "normalize_kernels": False, "guard_discrete": False}
    settings = {"solver": tight("smo"), "n_init": 1, "n_candidates": 1, "random_state": 0, **plain}
    return kc.RMKC(n_clusters, **settings | parameters).fit(data, known_labels=known)


@pytest.fixture
def fit_from(monkeypatch):
    """`fit`, from given labels. RMKC's own start would leave the search nothing to do."""

    def fit_from(start, kernels, solver, search, **parameters):
        signs = 2.0 * start - 1
        monkeypatch.setattr(TwoClusters, "start", lambda self, K, _: MarginObjective(K, signs, self.margin))
        monkeypatch.setattr(ManyClusters, "start", lambda self, K, _: RestObjective(K, start, self.margin))
        # For speed, the costly searches get few kicks, or few samples to move.
        search = {"name": search, "kicks": 1} if search == "neighborhood" else search
        known = np.where(np.arange(N) < 5, -1, start) if search == "exhaustive" else None
        parts = {"solver": tight(solver), "label_search": search, "max_iter": 2}
        model = fit(kernels, start.max() + 1, known, **parts | parameters)
        assert adjusted_rand_score(model.initial_labels_, start) == 1
        return model

    return fit_from


def misplaced(truth):
    """The first two samples are put in the wrong clusters."""
    return np.concatenate([(truth[:2] + 1) % (truth.max() + 1), truth[2:]])


def assert_sound(model, kernels, combiner=LINEAR):
    theta = model.kernel_weights_
    assert (np.diff(model.objective_history_) <= 0).all()
    assert (theta >= 0).all()
    assert model.norm is None or np.linalg.norm(theta, model.norm) == pytest.approx(1)
    expected = reference_objective(combined(combiner, kernels, theta), model.labels_)
    assert model.objective_ == pytest.approx(expected, rel=1e-5)


def decisions(model, data):
    """The decision values, with the clusters numbered in order of appearance."""
    diagonals = [kernel.diagonal() for kernel in data] if model.kernels == "precomputed" else None
    values, order = model.decision_function(data, diagonals=diagonals), list(dict.fromkeys(model.labels_))
    return values[:, order] if values.ndim == 2 else values * (order[1] - order[0])


def assert_same_fit(first, first_data, second, second_data):
    # J(y) = J(−y), so rounding may decide which of two clusters gets which number.
    assert adjusted_rand_score(first.labels_, second.labels_) == 1
    np.testing.assert_allclose(second.objective_history_, first.objective_history_, rtol=1e-4)
    shares = [model.kernel_weights_ / model.kernel_weights_.sum() for model in (first, second)]
    np.testing.assert_allclose(*shares, atol=1e-4)
    np.testing.assert_allclose(decisions(first, first_data), decisions(second, second_data), atol=1e-4)


@pytest.mark.sampled(32)
@solvers
@searches
@in_two_and_three_clusters(COMBINERS)
def test_fits_mend_wrong_labels_and_weights(fit_from, solver, search, combiner, n_clusters):
    kernels, truth = problem(n_clusters)
    model = fit_from(misplaced(truth), kernels, solver, search, combiner=combiner)
    assert_sound(model, kernels, combiner)
    # Either step lowers J alone, so each must show its own gain.
    uniform = combined(combiner, kernels, np.full(3, 1 / 3))
    before, relabelled = (reference_objective(uniform, labels) for labels in (misplaced(truth), truth))
    assert model.objective_history_[0] == pytest.approx(before, rel=1e-5)
    assert adjusted_rand_score(model.labels_, truth) == 1
    assert model.objective_ < 0.95 * relabelled < 0.5 * before


@pytest.mark.sampled(16)
@solvers
@searches
@in_two_and_three_clusters(c for c in COMBINERS if c.homogeneous)
def test_fits_ignore_the_norm_and_a_common_scale(fit_from, solver, search, combiner, n_clusters):
    # J sees only the direction of θ, and steps are relative to ‖θ‖, so even a heuristic takes the same path.
    kernels, truth = problem(n_clusters)
    base = fit_from(misplaced(truth), kernels, solver, search, combiner=combiner)
    for norm, factor in VARIANTS:
        scaled = [factor * kernel for kernel in kernels]
        other = fit_from(misplaced(truth), scaled, solver, search, combiner=combiner, norm=norm)
        assert_same_fit(base, kernels, other, scaled)
        assert norm is None or np.linalg.norm(other.kernel_weights_, norm) == pytest.approx(1)


@pytest.mark.sampled(30)
@solvers
@searches
@combiners
def test_normalised_fits_ignore_the_scale_of_each_kernel(fit_from, solver, search, combiner):
    # Unnormalised, unequal factors move the starting θ, and so perhaps the local optimum.
    kernels, truth = problem(2)
    scaled = [factor * kernel for factor, kernel in zip((1e-4, 25, 1e5), kernels, strict=True)]
    parts = {"combiner": combiner, "normalize_kernels": True, "max_iter": 1}
    first, second = (fit_from(misplaced(truth), data, solver, search, **parts) for data in (kernels, scaled))
    assert_same_fit(first, kernels, second, scaled)


# Unless the combiner is homogeneous, each norm allows other kernels and has its own optimum.
# With no norm there may be none: J can keep falling as θ shrinks.
@pytest.mark.parametrize(
    ("combiner", "norm"), [(c, norm) for c in COMBINERS for norm in NORMS if norm or c.homogeneous], ids=repr
)
@cluster_counts
def test_no_nearby_weights_are_better(fit_from, combiner, n_clusters, norm):
    kernels, truth = problem(n_clusters)
    parts = {"combiner": combiner, "norm": norm, "max_iter": 200, "tol": 1e-7}
    model = fit_from(misplaced(truth), kernels, "smo", "least_confident", **parts)
    assert_sound(model, kernels, combiner)
    assert adjusted_rand_score(model.labels_, truth) == 1
    for step in 0.02 * model.kernel_weights_.sum() * np.vstack([np.eye(3), -np.eye(3)]):
        theta = np.maximum(model.kernel_weights_ + step, 0)
        theta /= 1 if norm is None else np.linalg.norm(theta, norm)
        nearby = reference_objective(combined(combiner, kernels, theta), model.labels_)
        assert nearby > model.objective_ * (1 - 1e-4)


@pytest.mark.parametrize("combiner", [c for c in COMBINERS if not c.homogeneous], ids=repr)
def test_the_norm_matters_to_other_combiners(fit_from, combiner):
    kernels, truth = problem(2)
    models = [
        fit_from(misplaced(truth), kernels, "smo", "least_confident", combiner=combiner, norm=norm)
        for norm in NORMS
    ]
    for model in models:
        assert_sound(model, kernels, combiner)
    for first, second in itertools.combinations(models, 2):
        assert first.objective_ != pytest.approx(second.objective_, rel=1e-3)


def samples_for(kernel, rng):
    """Samples with no clusters, on which both steps have work to do."""
    if hasattr(kernel, "examples"):
        return np.fromiter(kernel.examples(N, rng), dtype=object)
    if kernel.takes == "objects":
        return np.array(["".join(rng.choice(list("ACGT"), 30)) for _ in range(N)], dtype=object)
    if kernel.takes == "raw":
        return rng.poisson(rng.gamma(1.0, 8.0, (N, 6))).astype(float)
    table = rng.normal(size=(N, 4))
    return table - table.mean(axis=0)


DEFINITE = [k for k in (kc.part("kernel", name) for name in names("kernel")) if k.definite]


# The other tests here all use `precomputed`.
@pytest.mark.sampled(13)
@pytest.mark.parametrize("kernel", [k for k in DEFINITE if k.takes != "kernel"], ids=lambda k: k.name)
@cluster_counts
def test_fits_on_every_kernel_ignore_the_norm_and_the_scale(kernel, n_clusters):
    rng = np.random.default_rng(0)
    views = {name: samples_for(kernel, rng) for name in "ab"}
    matrices = [
        member.block(view, view, member.fit(view))
        for view in views.values()
        for member in (kernel.members(view) if hasattr(kernel, "members") else [kernel])
    ]
    base = fit(views, n_clusters, kernels=kernel, scaling=None, max_iter=3)
    assert_sound(base, matrices)
    assert base.objective_ < base.objective_history_[0]
    if n_clusters > 2:  # one start comes from the features, where there are any
        base, views = fit(matrices, n_clusters, max_iter=3), matrices
    for norm, factor in VARIANTS:
        scaled = [factor * matrix for matrix in matrices]
        assert_same_fit(base, views, fit(scaled, n_clusters, norm=norm, max_iter=3), scaled)


@searches
def test_searches_stop_at_the_balance_limit(fit_from, search):
    # Three samples lie far from the other nine, but a cluster needs four.
    points = np.random.default_rng(0).normal(size=(N, 2)) + 10 * (np.arange(N) >= 3)[:, None]
    start = (np.arange(N) >= 5).astype(int)
    for balance, smaller in [(0.5, 3), (0.34, 4)]:
        model = fit_from(start, points @ points.T, "smo", search, balance=balance)
        assert np.bincount(model.labels_).min() == smaller


def shapeless(seed, n):
    return rbf_kernel(np.random.default_rng(seed).normal(size=(n, 3)), gamma=0.2)


@pytest.mark.parametrize("seed", range(2))
def test_exhaustive_search_equals_brute_force(seed):
    kernel = shapeless(seed, 8)
    labellings = [np.array((1, *rest)) for rest in itertools.product((1, -1), repeat=7)]
    best = min(reference_objective(kernel, y) for y in labellings if abs(y.sum()) <= 4)
    for solver in ("smo", "osqp"):
        model = fit(kernel, label_search="exhaustive", solver=tight(solver))
        assert model.objective_ == pytest.approx(best, rel=1e-5)


def test_kicks_leave_optima_that_single_moves_cannot():
    # Searches need not agree with each other: all but `exhaustive` may stop at a local optimum.
    chains, kicks, best = (
        np.array([fit(shapeless(seed, N), label_search=search, tol=0).objective_ for seed in range(8)])
        for search in ("least_confident", "neighborhood", "exhaustive")
    )
    assert (best <= kicks * (1 + 1e-5)).all()
    assert (kicks <= chains * (1 + 1e-5)).all()
    assert (kicks < 0.95 * chains).any()
