import pickle
import warnings

import numpy as np
import pandas as pd
import public_data
import pytest
from helpers import solver_names, two_views
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kernelclust as kc
from kernelclust import RMKC, KernelclustWarning
from kernelclust.metrics import accuracy

VIEWS, TRUTH = two_views()


def test_finds_the_clusters_and_the_view_that_has_them():
    views, truth = two_views(120)
    model = RMKC(preparation=None, random_state=0).fit({name: view[:60] for name, view in views.items()})
    new = {name: views[name][60:] for name in ("noise", "signal")}
    assert accuracy(truth, np.append(model.labels_, model.predict(new))) == 1
    np.testing.assert_array_equal(model.decision_function(new) > 0, model.predict(new))
    assert model.view_weights_[0] > 0.9
    assert model.view_weights_.sum() == pytest.approx(1)
    assert model.kernel_names_ == ["signal:linear", "noise:linear"]
    assert model.objective_ == model.objective_history_[-1] < model.objective_history_[0]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(new), model.predict(new))


@pytest.mark.parametrize("key", public_data.PUBLISHED, ids=str)
def test_published_pairs(key):
    views, truth = public_data.pair(*key)
    assert 100 * accuracy(truth, RMKC(random_state=0).fit_predict(views)) >= public_data.PUBLISHED[key][0] - 1


def test_neighborhood_search_reaches_a_lower_objective():
    views, _ = public_data.pair("optdigits", 8, 9)
    single, grouped = (
        np.mean(
            [
                RMKC(label_search=search, preparation=None, n_init=1, random_state=seed).fit(views).objective_
                for seed in range(3)
            ]
        )
        for search in ("least_confident", "neighborhood")
    )
    assert grouped < single


def test_threads_change_nothing_and_inputs_stay_untouched():
    views, _ = public_data.pair("optdigits", 1, 8)
    kernel = rbf_kernel(views["pixels"], gamma=1e-3)
    for X, kernels in ((views["pixels"], None), (kernel, "precomputed")):
        before = X.copy()
        one, two = (
            RMKC(kernels=kernels, n_init=4, n_jobs=n_jobs, random_state=3).fit(X) for n_jobs in (1, 2)
        )
        np.testing.assert_array_equal(one.decision_function(X), two.decision_function(X))
        np.testing.assert_array_equal(X, before)


def test_pipeline_and_grid_search_reach_inside_parts():
    model = RMKC(views={"signal": range(4), "noise": slice(4, 9)}, kernels=["rbf"], n_init=1, random_state=0)
    grid = {"rmkc__kernels__0__sigma": [1e-3, 2.0], "rmkc__solver__tol": [1e-4]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, scoring="adjusted_rand_score", cv=2)
    with warnings.catch_warnings(action="ignore"):
        search.fit(np.hstack(list(VIEWS.values())), TRUTH)
    assert search.best_params_["rmkc__kernels__0__sigma"] == 2.0
    assert search.cv_results_["mean_test_score"] == pytest.approx([0, 1], abs=0.1)
    assert search.best_estimator_[-1].get_params()["solver__tol"] == 1e-4


def test_a_part_given_as_an_instance_is_never_changed():
    solver = kc.part("solver", "smo")
    model = clone(RMKC(solver=solver).set_params(solver__tol=0.01)).fit(VIEWS)
    assert (solver.tol, model.solver.tol) == (1e-3, 0.01)
    with pytest.raises(ValueError, match="Did you mean 'tol'"):
        model.set_params(solver__tool=1)


def test_precomputed_forms_agree_with_features():
    kernels = [view @ view.T for view in VIEWS.values()]
    expected = (
        RMKC(scaling=None, combiner="product", n_init=2, random_state=0).fit(VIEWS).decision_function(VIEWS)
    )
    model = RMKC(kernels="precomputed", combiner="product", n_init=2, random_state=0)
    diagonals = [kernel.diagonal()[:5] for kernel in kernels]
    for pack in (list, np.dstack):
        found = model.fit(pack(kernels)).decision_function(
            pack([k[:5] for k in kernels]), diagonals=diagonals
        )
        np.testing.assert_allclose(found, expected[:5], atol=0.02)
    with pytest.raises(ValueError, match="pass diagonals="):
        model.predict([kernel[:5] for kernel in kernels])


@pytest.mark.parametrize("levels", [2, 3])
def test_a_few_valued_view_is_held_out_and_named(levels):
    rng = np.random.default_rng(0)
    views = {
        "genes": VIEWS["signal"] + rng.normal(size=(60, 4)),
        "batch": rng.permutation(60)[:, None] % levels,
    }
    with pytest.warns(KernelclustWarning, match=f"view 'batch' has only {levels} distinct values"):
        model = RMKC(random_state=0).fit(views)
    assert accuracy(TRUTH, model.labels_) == 1
    assert model.view_weights_[1] == 0


def test_without_the_guard_a_two_valued_view_takes_over_but_not_in_silence():
    views = {"noise": VIEWS["noise"], "sex": (np.arange(60) % 2)[:, None]}
    with pytest.warns(KernelclustWarning, match="view 'sex' is a single column and took"):
        assert (
            accuracy(views["sex"][:, 0], RMKC(guard_discrete=False, random_state=0).fit_predict(views)) == 1
        )


def test_ending_on_the_balance_limit_warns_and_raising_it_helps():
    truth = np.arange(60) < 6
    X = np.random.default_rng(0).normal(size=(60, 1)) + 30 * truth[:, None]
    with pytest.warns(KernelclustWarning, match="balance limit, with clusters of 15 and 45"):
        RMKC(kernels="linear", random_state=0).fit(X)
    assert accuracy(truth, RMKC(kernels="linear", balance=0.9, random_state=0).fit_predict(X)) == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"max_iter": 1, "tol": 0}, "max_iter=1"), ({"solver": {"name": "smo", "max_iter": 1}}, "solver 'smo'")],
)
@pytest.mark.filterwarnings("ignore")
def test_not_converging_warns(parameters, message):
    with pytest.warns(ConvergenceWarning, match=message):
        RMKC(random_state=0, n_init=1, **parameters).fit(VIEWS["noise"])


def test_constant_columns_views_duplicates_and_zero_rows_are_harmless():
    signal = np.vstack([VIEWS["signal"], VIEWS["signal"][:10], np.zeros((2, 4))])
    views = {"signal": np.column_stack([signal, np.full(72, 0.1)]), "flat": np.full((72, 3), 7.3)}
    with pytest.warns(KernelclustWarning, match="view 'flat' is constant"):
        model = RMKC(kernels=["linear", "cosine", "rbf"], random_state=0).fit(views)
    assert accuracy(np.append(TRUTH, TRUTH[:10]), model.labels_[:70]) == 1
    assert list(model.view_weights_) == [1, 0]


@pytest.mark.parametrize("solver", solver_names())
def test_zero_variance_and_slight_indefiniteness(solver):
    points = np.repeat([[0.0, 1.0], [2.0, 5.0]], 10, axis=0)
    model = RMKC(solver=solver, n_init=1, random_state=0).fit(points)
    assert list(model.labels_) == list(model.predict(points)) == [0] * 10 + [1] * 10
    kernel = rbf_kernel(VIEWS["signal"], gamma=0.02) - 0.01 * np.eye(60)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        labels = RMKC(kernels="precomputed", solver=solver, n_init=1, random_state=0).fit_predict(kernel)
    assert accuracy(TRUTH, labels) == 1


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({"balance": 0}, VIEWS["signal"][:59], "no labelling meets balance=0"),
        ({}, {"a": np.ones((9, 2))}, "view 'a': only 1 distinct sample"),
        ({"solver": "smoo"}, VIEWS, "unknown solver 'smoo'. Did you mean 'smo'.*Known: .*osqp"),
        ({"kernels": {"noise": "rfb"}}, VIEWS, "view 'noise': unknown kernel 'rfb'"),
        ({"kernels": {"nose": "rbf"}}, VIEWS, "names the view 'nose'"),
        ({"kernels": {"name": "rbf", "sigma": -1}}, VIEWS, "sigma must be a positive number"),
        ({"kernels": "neighbors"}, VIEWS, "'signal:neighbors' is not positive semi-definite"),
        ({"label_search": "exhaustive"}, VIEWS, "at most 16 samples and got 60"),
        ({"preparation": None}, {"reads": ["ACGT", "TTGA"]}, "view 'reads'.*need a kernel that takes them"),
        ({"kernels": "global_alignment"}, [np.ones((5, 2))] * 9, "put each view of objects in a dict"),
        ({"norm": 0.5}, VIEWS, "norm must be a number of at least 1"),
        ({"C": 0}, VIEWS, "C.* must be a number above 0"),
        ({"n_clusters": 2.5}, VIEWS, "n_clusters must be a whole number"),
        ({"memory_budget": None}, np.zeros((10**6, 1)), r"needs \d+\.\d TB of memory"),
        (
            {"preparation": None},
            pd.DataFrame({"x": [1, 2, 3], "id": ["a", "b", "c"]}),
            "column 'id' is not numeric",
        ),
    ],
)
def test_bad_input_is_named(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        RMKC(**parameters).fit(X)
