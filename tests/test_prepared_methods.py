"""`preparation=` on the estimators that put kernels on each view, and WeightedKernelPCA's view weights."""

import attrs
import numpy as np
import pandas as pd
import public_data
import pytest
from helpers import two_views
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

import kernelclust as kc
from kernelclust.features.pipeline import Imputer
from kernelclust.metrics import accuracy

pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")

NAMES = [
    *("RMKC", "MMC", "IterSVR", "KernelKMeans", "MVKKM", "MVSpec", "SimpleMKKM"),
    *("WeightedKernelPCA", "MKLClassifier"),
]


def make(name, n_clusters=3, **parameters):
    counted = {} if name == "MKLClassifier" else {"n_clusters": n_clusters, "n_init": 3}
    return getattr(kc, name)(**{**counted, "preparation": "auto", "random_state": 0, **parameters})


def labels_of(model, views):
    return model.predict(views) if isinstance(model, kc.MKLClassifier) else model.labels_


def related(n, seed=0):
    """Two views of the same three clusters."""
    rng, truth = np.random.default_rng(seed), np.arange(n) % 3
    return {name: rng.normal(size=(n, 6)) + 8 * np.tile(np.eye(3), 2)[truth] for name in "ab"}, truth


def with_gaps(n):
    views, truth = related(n)
    views["a"][::7, 2] = views["a"][3::10] = views["b"][4::10] = np.nan
    return views, truth


def untidy(n):
    """A table with gaps and text, and counts of unequal depth that some samples lack."""
    (views, truth), rng = related(n), np.random.default_rng(1)
    clinic = pd.DataFrame(views["a"]).add_prefix("x").assign(site=np.array(["north", "south", "west"])[truth])
    clinic.loc[::7, "x2"] = clinic.loc[::11, "site"] = np.nan
    rates = np.exp(rng.normal(size=(3, 150)))[truth] * np.exp(rng.normal(size=(n, 1)) / 2)
    views = {"clinic": clinic, "genes": pd.DataFrame(rng.poisson(3 * rates))[np.arange(n) % 10 != 4]}
    return {name: view.rename(index="s{}".format) for name, view in views.items()}, truth


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", NAMES)
def test_gaps_categories_and_absent_views_in_fit_predict_and_a_saved_model(name, tmp_path):
    views, truth = untidy(150)
    first = [f"s{row}" for row in range(90)]
    training = {key: view[view.index.isin(first)] for key, view in views.items()}
    model = make(name).fit(training, truth[:90])
    assert accuracy(truth[:90], labels_of(model, training)) == 1
    assert accuracy(truth, model.predict(views)) == 1
    assert np.array_equal(model.predict({"clinic": views["clinic"]}), model.predict(views))
    auto = kc.AutoCluster(3).fit(training)
    assert model.preparation_ == auto.preparation_
    assert model.preparation_notes_.keys() == views.keys()
    kc.save(model, tmp_path / "model.kcm")
    assert np.array_equal(kc.load(tmp_path / "model.kcm").predict(views), model.predict(views))


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", NAMES)
def test_landmarks(name):
    views, truth = untidy(600)
    model = make(name, n_landmarks=90).fit(views, truth)
    assert len(model.landmarks_) == 90
    assert accuracy(truth, labels_of(model, views)) == 1


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", NAMES)
def test_dask(name):
    arrays = pytest.importorskip("dask.array")
    views, truth = with_gaps(3000)
    lazy = {key: arrays.from_array(view, (1000, -1)) for key, view in views.items()}
    model = make(name, memory_budget="1MB").fit(lazy, truth)
    assert accuracy(truth, np.asarray(labels_of(model, lazy))) == 1
    assert np.array_equal(model.predict(lazy).compute(), model.predict(views))


def test_landmarks_keep_a_rare_cluster():
    views, truth = with_gaps(6000)
    for view in views.values():
        view[:12] = np.random.default_rng(0).normal(-15, size=(12, 6))
    truth[:12] = 3
    assert accuracy(truth, make("KernelKMeans", 4, n_landmarks=100, n_init=10).fit(views).labels_) == 1


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", ["KernelKMeans", "WeightedKernelPCA", "MKLClassifier"])
def test_scikit_learn_checks(name):
    excused = {f"check_sample_weight_equivalence_on_{form}_data": "as KMeans" for form in ("dense", "sparse")}
    results = check_estimator(make(name, 2), expected_failed_checks=excused, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_kernels_see_features_of_unit_total_variance():
    views, _ = related(60)
    shared = {"kernels": {"name": "rbf", "sigma": 0.7}, "normalize_kernels": False}
    model = make("KernelKMeans", preparation={"kind": "continuous", "scaling": "standard"}, **shared)
    by_hand = make("KernelKMeans", preparation=None, scaling="none", **shared)
    by_hand.fit({name: scale(view) / np.sqrt(6) for name, view in views.items()})
    assert model.fit(views).objective_ == pytest.approx(by_hand.objective_)


def test_a_sample_is_placed_alone_as_in_company_and_storage_does_not_matter():
    views, _ = with_gaps(60)
    model = make("RMKC").fit(views)
    alone = [model.decision_function({key: view[[row]] for key, view in views.items()}) for row in range(8)]
    assert np.vstack(alone) == pytest.approx(model.decision_function(views)[:8])
    counts = untidy(60)[0]["genes"].to_numpy()
    assert make("MVKKM").fit(sparse.csr_array(counts)).objective_ == pytest.approx(
        make("MVKKM").fit(counts).objective_
    )


def test_the_model_keeps_its_number_of_donors(monkeypatch):
    views, _ = with_gaps(60)
    model = make("RMKC").fit(views)
    before = model.decision_function(views)
    usual = Imputer.of
    monkeypatch.setattr(Imputer, "of", lambda points: attrs.evolve(usual(points), count=1))
    assert np.array_equal(model.decision_function(views), before)
    assert not np.array_equal(make("RMKC").fit(views).decision_function(views), before)


def test_a_refit_forgets_the_preparation():
    views, _ = related(60)
    model = make("KernelKMeans").fit(views)
    assert hasattr(model, "preparation_")
    model.set_params(preparation=None).fit(views)
    assert dir(model) == dir(kc.KernelKMeans(3, preparation=None).fit(views))


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", NAMES)
def test_precomputed_kernels_pass_by(name):
    views, truth = related(60)
    kernel = rbf_kernel(views["b"], gamma=0.01)
    with_it, without = (make(name, kernels="precomputed", preparation=p) for p in ("counts", None))
    assert with_it.fit(kernel, truth).objective_ == without.fit(kernel, truth).objective_
    views["a"][::4], views["b"] = np.nan, kernel
    model = make(name, kernels={"b": "precomputed"}).fit(views, truth)
    assert accuracy(truth, model.predict(views, diagonals=np.ones(60))) == 1
    assert model.preparation_notes_["b"].startswith("Not prepared")
    again = make(name, kernels={"b": "precomputed"}, preparation=model.preparation_).fit(views, truth)
    assert again.objective_ == model.objective_


def test_objects_pass_by():
    pytest.importorskip("kernelclust_bio")
    (views, truth), rng = related(45), np.random.default_rng(0)
    views["a"][::4] = np.nan
    views["b"] = ["".join(rng.choice(list(["AC", "GT", "AT"][kind]), 60)) for kind in truth]
    model = make("KernelKMeans", kernels={"b": "spectrum"}).fit(views)
    assert accuracy(truth, model.predict(views)) == 1
    views["b"][1] = None
    assert accuracy(truth, model.predict(views)) == 1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"scaling": {"b": "standard"}, "preparation": {"b": "counts"}}, "view 'b'.*does not apply"),
        ({"preparation": "cuonts"}, "view 'a'.*'counts'"),
        ({"preparation": {"b": "counts"}}, "view 'b' has .*row 0"),
        ({"preparation": {"b": "counts"}, "kernels": {"b": "precomputed"}}, "'b'.* only set scaling"),
        ({"preparation": "kernel"}, "needs kernels='precomputed'"),
    ],
)
def test_bad_settings(parameters, message):
    views, _ = related(30)
    views["b"][0, 0] = -1
    with pytest.raises(ValueError, match=message):
        make("RMKC", **parameters).fit(views)


def test_without_a_preparation_the_errors_offer_one():
    holed, absent = related(30)[0], related(30)[0]
    holed["a"][2, 1] = absent["a"][2] = np.nan
    text = untidy(30)[0]["clinic"].dropna()
    for views in holed, absent, text, text.to_numpy():
        with pytest.raises(ValueError, match='preparation="auto"'):
            kc.RMKC(preparation=None).fit(views)


@pytest.mark.parametrize(
    "parameters",
    [
        {"view_weights": "auto"},
        {"preparation": "auto"},
        {"preparation": "auto", "kernels": "neighbors"},
        {"view_weights": "auto", "kernels": "precomputed"},
    ],
)
def test_learned_view_weights_leave_noise_out(parameters):
    views, truth = related(120)
    views["noise"] = two_views(120)[0]["noise"]
    if parameters.get("kernels") == "precomputed":
        views = {name: rbf_kernel(view, gamma=0.05) for name, view in views.items()}
    with pytest.warns(kc.KernelclustWarning, match="'noise' agrees with no other view") as caught:
        model = kc.WeightedKernelPCA(3, random_state=0, **parameters).fit(views)
    assert len(caught) == 1
    assert model.view_weights_ == pytest.approx([0.5, 0.5, 0], abs=0.1)
    assert accuracy(truth, model.labels_) == 1


def test_a_classifier_has_classes_and_no_clusters():
    model = make("MKLClassifier").fit(*related(30))
    assert len(model.classes_) == 3
    assert not hasattr(model, "n_clusters_")


def test_a_scaling_or_a_width_keeps_a_complete_table_unprepared():
    views = related(30)[0]
    for asked in {"scaling": {"a": None, "b": "standard"}}, {"kernels": {"name": "rbf", "sigma": 2.0}}:
        models = (
            kc.KernelKMeans(3, preparation=p, random_state=0, **asked).fit(views) for p in ("auto", None)
        )
        assert len({model.objective_ for model in models}) == 1
    views["a"][0, 0] = np.nan
    decided = kc.KernelKMeans(3, scaling={"a": None, "b": "standard"}).fit(views).preparation_
    assert (decided["a"]["kind"], decided["a"]["scaling"]) == ("scaled", "none")
    assert (decided["b"]["kind"], decided["b"]["scaling"]) == ("continuous", "standard")


def incomplete(kernels, rng):
    kernels = [kernel.copy() for kernel in kernels]
    for sample in rng.choice(len(kernels[0]), len(kernels[0]) // 3, replace=False):
        lost = kernels[rng.integers(len(kernels))]
        lost[sample] = np.nan
        if lost.shape[0] == lost.shape[1]:
            lost[:, sample] = np.nan
    return kernels


@pytest.mark.parametrize("method", kc.available("method"))
def test_every_method_takes_incomplete_kernels(method):
    (views, truth), rng = related(150), np.random.default_rng(0)
    # The offsets differ, so filling with zeros would make clusters of the patterns of absence.
    whole = [rbf_kernel(view, gamma=0.02) + 5 * number for number, view in enumerate(views.values())]
    training, new = [k[:90, :90] for k in whole], incomplete([k[90:, :90] for k in whole], rng)
    for kernels in training, incomplete(training, rng):
        model = kc.make(method, n_clusters=3, kernels="precomputed", random_state=0).fit(kernels)
        found = model.predict(new, diagonals=[k.diagonal()[90:] for k in whole])
        assert accuracy(truth, np.append(model.labels_, found)) > 0.95


def test_a_sample_that_no_kernel_has_is_named():
    kernels = [rbf_kernel(view) for view in related(30)[0].values()]
    for kernel in kernels:
        kernel[7] = kernel[:, 7] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        kc.MVKKM(3, kernels="precomputed").fit(kernels)


@pytest.mark.parametrize("preparation", [None, "auto"])
def test_given_view_weights(preparation):
    views, _ = related(60)
    listed = {"view_weights": [3, 1]}
    for given in listed, {"view_weights": {"b": 1, "a": 3}}, listed | {"kernels": "neighbors"}:
        model = kc.WeightedKernelPCA(3, preparation=preparation, **given).fit(views)
        assert model.view_weights_ == pytest.approx([0.75, 0.25])
    for given, message in (
        ({"view_weights": "atuo"}, "'auto'"),
        ({"view_weights": [1]}, "one number for each"),
        ({"view_weights": [1, -1]}, "view 'b'"),
    ):
        with pytest.raises(ValueError, match=message):
            kc.WeightedKernelPCA(3, preparation=preparation, **given).fit(views)


@pytest.mark.parametrize("preparation", [None, "auto"])
@pytest.mark.parametrize("n_landmarks", [None, 150])
def test_one_graph_on_the_weighted_views_separates_what_each_view_confuses(
    preparation, n_landmarks, tmp_path
):
    rng, truth = np.random.default_rng(0), np.arange(400) % 4
    views = {
        name: rng.normal(size=(400, 3)) + 8 * side[:, None]
        for name, side in (("a", truth % 2), ("b", truth // 2))
    }
    shared = {"preparation": preparation, "n_landmarks": n_landmarks, "random_state": 0}
    model = kc.WeightedKernelPCA(4, view_weights="auto", **shared).fit(views)
    assert accuracy(truth, model.labels_) == 1
    assert model.scalings_.keys() == views.keys()
    again = kc.WeightedKernelPCA(4, view_weights=model.view_weights_, **shared).fit(views)
    assert np.array_equal(again.embedding_, model.embedding_)
    kc.save(model, tmp_path / "model.kcm")
    loaded = kc.load(tmp_path / "model.kcm")
    assert np.array_equal(loaded.predict(views), model.labels_)
    assert accuracy(truth % 2, np.isin(loaded.predict({"a": views["a"]}), model.labels_[[1, 3]])) == 1


@pytest.mark.sampled(1)
@pytest.mark.parametrize("parameters", [{"preparation": "auto"}, {"view_weights": "auto"}])
def test_weighted_views_tell_the_digits_of_mfeat_apart(parameters):
    views, truth = public_data.load("mfeat")
    assert accuracy(truth, kc.WeightedKernelPCA(10, random_state=0, **parameters).fit(views).labels_) > 0.95


def test_a_start_chosen_by_agreement_does_not_halve_a_large_cluster():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2], [240, 25, 25])
    points = rng.normal(size=(290, 2)) + np.array([[0, 0], [9, 0], [9, 6]])[truth]
    assert accuracy(truth, make("RMKC").fit(points).initial_labels_) > 0.98
