"""What every member of the family has in common: the estimator API, invariances and bad input."""

import warnings

import numpy as np
import pytest
from helpers import two_views
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

import kernelclust as kc
from kernelclust.metrics import accuracy

pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")

CLUSTERERS = ["RMKC", "MMC", "IterSVR", "KernelKMeans", "MVKKM", "MVSpec", "SimpleMKKM"]
FAMILY = [*CLUSTERERS, "MKLClassifier"]


def make(name, n_clusters=3, **parameters):
    counted = {} if name == "MKLClassifier" else {"n_clusters": n_clusters, "n_init": 3}
    return getattr(kc, name)(**{**counted, "random_state": 0, **parameters})


def fitted_labels(model, views, truth):
    model.fit(views, truth)
    return model.predict(views) if isinstance(model, kc.MKLClassifier) else model.labels_


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", FAMILY)
def test_scikit_learn_checks(name):
    # Scaling and random starts see repeated rows, not weights; scikit-learn's KMeans fails these too.
    excused = {f"check_sample_weight_equivalence_on_{form}_data": "as KMeans" for form in ("dense", "sparse")}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(make(name, 2), expected_failed_checks=excused, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("n_clusters", [2, 4])
@pytest.mark.parametrize("name", FAMILY)
def test_predicts_held_out_samples(name, n_clusters):
    views, truth = two_views(160, n_clusters)
    training, new = ({v: x[part] for v, x in views.items()} for part in (slice(100), slice(100, None)))
    model = make(name, n_clusters)
    labels = fitted_labels(model, training, truth[:100])
    assert accuracy(truth, np.append(labels, model.predict(new))) == 1
    assert model.view_weights_.sum() == pytest.approx(1)


@pytest.mark.parametrize("name", CLUSTERERS)
def test_one_cluster(name):
    views, _ = two_views()
    model = make(name, 1).fit(views)
    assert not model.labels_.any()
    assert not model.predict(views).any()


@pytest.mark.parametrize("name", FAMILY)
@settings(max_examples=3)
@given(seed=st.integers(0, 1000), unit=st.sampled_from([1e-9, 1e9]))
def test_order_of_rows_and_units_do_not_matter(name, seed, unit):
    views, truth = two_views(45, 3, seed)
    order = np.random.default_rng(seed).permutation(45)
    changed = {"signal": views["signal"][order], "noise": unit * views["noise"][order]}
    first, second = make(name, scaling="none"), make(name, scaling="none")
    assert (
        accuracy(fitted_labels(first, views, truth)[order], fitted_labels(second, changed, truth[order])) == 1
    )
    assert second.objective_ == pytest.approx(first.objective_, rel=0.01)
    assert second.view_weights_ == pytest.approx(first.view_weights_, abs=0.02)


@pytest.mark.parametrize("name", FAMILY)
def test_same_result_on_two_threads_and_input_untouched(name):
    rng = np.random.default_rng(0)
    views, truth = [rng.normal(size=(60, 4)), rng.normal(size=(60, 3))], np.arange(60) % 3
    for view in views:
        view.flags.writeable = False
    one, two = make(name), make(name, n_jobs=2)
    assert np.array_equal(fitted_labels(one, views, truth), fitted_labels(two, views, truth))
    assert one.objective_ == two.objective_


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("name", FAMILY)
def test_precomputed_kernels_equal_features(name, form):
    views, truth = two_views(45, 3)
    kernels = [form(view @ view.T) for view in views.values()]
    on_features, on_kernels = make(name, kernels="linear", scaling="none"), make(name, kernels="precomputed")
    on_features.fit(views, truth)
    on_kernels.fit(kernels, truth)
    assert on_kernels.objective_ == pytest.approx(on_features.objective_, rel=1e-3)
    predicted = on_kernels.predict(kernels, diagonals=[kernel.diagonal() for kernel in kernels])
    assert np.array_equal(predicted, on_features.predict(views))
    for kernel, view in zip(kernels, views.values(), strict=True):
        assert np.array_equal(sparse.csr_array(kernel).toarray(), view @ view.T)


@pytest.mark.parametrize("name", FAMILY)
def test_landmarks_label_every_sample(name):
    views, truth = two_views(900, 3)
    model = make(name, memory_budget="1MB")
    with pytest.warns(kc.KernelclustWarning, match="landmarks"):
        labels = fitted_labels(model, views, truth)
    assert len(model.landmarks_) < 200
    assert accuracy(truth, labels) == 1


@pytest.mark.parametrize("name", FAMILY)
def test_constant_view_gets_no_weight(name):
    views, truth = two_views(45, 3)
    with pytest.warns(kc.KernelclustWarning, match="'flat' is constant"):
        model = make(name).fit({"flat": np.ones((45, 2)), **views}, truth)
    assert model.view_weights_[0] == 0


@pytest.mark.parametrize("name", CLUSTERERS)
def test_few_valued_view_is_kept_out(name):
    views, truth = two_views(60, 3)
    with pytest.warns(kc.KernelclustWarning, match="'batch' has only 2"):
        model = make(name).fit({"batch": (np.arange(60) % 2)[:, None], **views})
    assert accuracy(truth, model.labels_) == 1


@pytest.mark.parametrize("repeats", [1, 6])
@pytest.mark.parametrize("name", FAMILY)
def test_as_many_distinct_samples_as_clusters(name, repeats):
    truth = np.repeat(np.arange(3), repeats)
    model = make(name)
    assert accuracy(truth, fitted_labels(model, np.array([[0, 0], [1, 0], [0, 2.0]])[truth], truth)) == 1
    assert np.isfinite(model.objective_)


@pytest.mark.parametrize("name", FAMILY)
def test_bad_input_names_the_view(name):
    views, truth = two_views(30, 3)
    holed = views["noise"].copy()
    holed[4, 1] = np.nan
    for changed, parameters, message in (
        ({"noise": holed}, {"preparation": None}, "'noise'.*NaN"),
        ({"noise": holed[5:]}, {}, "'noise'"),
        ({}, {"kernels": "rfb"}, "'rbf'"),
        ({}, {"kernels": "precomputed"}, "'signal'.*square"),
        ({}, {"max_iter": 0}, "max_iter must be"),
        ({}, {"memory_budget": 100}, "too small"),
    ):
        with pytest.raises(ValueError, match=message):
            make(name, **parameters).fit({**views, **changed}, truth)


@pytest.mark.parametrize("name", CLUSTERERS)
def test_too_few_distinct_samples(name):
    with pytest.raises(ValueError, match="only 2 distinct"):
        make(name).fit(np.eye(2)[np.arange(10) % 2])


@pytest.mark.parametrize("name", FAMILY)
def test_stopping_early_warns(name):
    rng = np.random.default_rng(1)
    views = [rng.normal(size=(200, 2)) + rng.normal(size=(200, 2)) for _ in range(2)]
    views[1] = np.hstack([views[0], views[1]])
    learning = {"learn_weights": True} if name == "MMC" else {}
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        make(name, 2, max_iter=1, **learning).fit(views, views[1][:, 3] > 0)
