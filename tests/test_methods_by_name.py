"""Methods and members by name: `make`, a third party's method, and scikit-learn's clusterers as members."""

import inspect

import attrs
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.base import clone
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline

import kernelclust as kc
from kernelclust import registry
from kernelclust.cli import main
from kernelclust.estimators.making import ESTIMATORS
from kernelclust.protocols import Clusters, EnsembleMember, Method, Needs

TRUTH = np.arange(60) % 3
BUILT_IN = {
    "auto": kc.AutoCluster,
    "wkpca": kc.WeightedKernelPCA,
    "rmkc": kc.RMKC,
    "kernel_kmeans": kc.KernelKMeans,
    "mvkkm": kc.MVKKM,
    "mvspec": kc.MVSpec,
    "simple_mkkm": kc.SimpleMKKM,
    "itersvr": kc.IterSVR,
    "mmc": kc.MMC,
}


@pytest.fixture(autouse=True)
def fresh_registry(monkeypatch):
    monkeypatch.setattr(registry, "_current", None)


def views(seed=0):
    rng = np.random.default_rng(seed)
    return {name: pd.DataFrame(10 * np.eye(3, 4)[TRUTH] + rng.normal(size=(60, 4))) for name in "ab"}


def method(fit, name="mine", fields=(), **members):
    """A third party's method class, whose `fit` is a function of the training data and the count."""
    body = {"name": name, "fit": lambda self, data, n_clusters, resources: fit(data, n_clusters), **members}
    return attrs.make_class("Mine", dict(fields), (Method,), class_body=body)


def k_means(data, n_clusters):
    return KMeans(n_clusters, n_init=3, random_state=0).fit_predict(np.hstack(list(data.features.values())))


def reloaded(model, folder):
    kc.save(model, folder / "model.kcm")
    return kc.load(folder / "model.kcm")


@pytest.mark.parametrize("name", kc.available("method"))
def test_make_builds_every_method(name, tmp_path):
    model = kc.make(name, n_clusters=3, random_state=0)
    assert type(model) is BUILT_IN.get(name, kc.Clusterer)
    assert clone(model).get_params() == model.get_params()
    assert adjusted_rand_score(TRUTH, model.fit_predict(views())) == 1
    np.testing.assert_array_equal(reloaded(model, tmp_path).predict(views(1)), model.labels_)


@pytest.mark.parametrize("cls", [cls for cls in ESTIMATORS.values() if cls is not kc.Clusterer])
def test_an_estimator_has_its_methods_defaults(cls):
    def defaults(of):
        return {name: each.default for name, each in inspect.signature(of).parameters.items()}

    assert defaults(cls._method_class).items() <= defaults(cls).items()


@pytest.mark.parametrize("spelling", ["kernel_kmeans", "Kernel-KMeans", "KernelKMeans"])
def test_a_plugin_cannot_take_a_spelling_of_a_built_in_name(spelling):
    kc.register(method(k_means, "kernelkmeans"))
    assert type(kc.make(spelling)) is kc.KernelKMeans
    assert kc.make("kernelkmeans").method == "kernelkmeans"


def test_make_hands_each_parameter_to_its_owner():
    assert kc.make("rmkc", C=10, solver__tol=1e-5).get_params()["solver__tol"] == 1e-5
    model = kc.make("k_medoids", n_clusters=4, restarts=2)
    assert (model.n_clusters, model.method) == (4, {"name": "k_medoids", "restarts": 2})
    assert model.set_params(method__restarts=5).get_params()["method__restarts"] == 5


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("rmck", {}, r"unknown method 'rmck'\. Did you mean 'rmkc'"),
        (None, {}, "unknown method None"),
        ("absent:mine", {}, "needs the plugin absent, which is not installed"),
        ("mvkkm", {"C": 1}, "method mvkkm has no C; that is for .*rmkc"),
        ("rmkc", {"ballance": 1}, r"method rmkc: unknown parameter 'ballance'\. Did you mean 'balance'"),
        ("k_medoids", {"restart": 1}, "Did you mean 'restarts'"),
        ("k_medoids", {"restarts": 0}, "method 'k_medoids' .* must be >= 1"),
        ("k_medoids", {"method": "rmkc"}, "unknown parameter 'method'"),
    ],
)
def test_make_refuses(name, parameters, message):
    with pytest.raises(ValueError, match=message):
        kc.make(name, **parameters)


def test_an_argument_that_the_method_does_not_take_is_refused():
    with pytest.raises(ValueError, match="method 'k_medoids' takes no known_labels"):
        kc.make("k_medoids", n_clusters=3).fit(views(), known_labels=TRUTH)


@pytest.mark.parametrize("name", ["auto", "k_medoids"])
def test_a_misspelt_word_for_the_view_weights_is_refused(name):
    with pytest.raises(ValueError, match="view_weights needs one number for each of the views"):
        kc.make(name, view_weights="eqaul").fit(views())


FAULTS = {
    "short": (lambda *_: TRUTH[1:], r"labels of shape \(59,\); expected \(60,\)"),
    "nothing": (lambda *_: None, "returned NoneType as labels"),
    "ragged": (lambda *_: [[0], [0, 1]], "inhomogeneous"),
    "text": (lambda *_: TRUTH.astype(str), "text or objects as labels"),
    "fractions": (lambda *_: TRUTH / 2, "not whole numbers"),
    "NaN": (lambda *_: TRUTH * np.nan, "NaN"),
    "raises": (lambda *_: {}["genes"], "KeyError: 'genes'"),
}
METHOD_FAULTS = FAULTS | {
    "from one": (lambda *_: TRUTH + 1, "labels from 1 to 3; expected 0 to 2"),
    "writes": (lambda data, _: data.features["a"].fill(0), "read-only"),
    "unknown view": (lambda *_: Clusters(TRUTH, {"c": 1}), "weights must go by the names"),
    "no weight": (lambda *_: Clusters(TRUTH, {"a": 0}), "not all 0"),
    "listed weights": (lambda *_: Clusters(TRUTH, [0.5, 0.5]), "TypeError"),
    "attribute": (lambda *_: Clusters(TRUTH, attributes={"view_weights": 1}), "its own view_weights_"),
}


@pytest.mark.parametrize("fault", METHOD_FAULTS)
def test_a_faulty_method_is_named_once_and_changes_nothing(fault):
    fit, message = METHOD_FAULTS[fault]
    model = kc.Clusterer(3, method=method(k_means)()).fit(views())
    with pytest.raises(ValueError, match=message) as error:
        model.set_params(method=method(fit, "faulty")()).fit(views())
    assert str(error.value).count("method 'faulty'") == 1
    assert adjusted_rand_score(TRUTH, model.predict(views(1))) == 1


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_member_is_named_once(fault):
    partition, message = FAULTS[fault]
    body = {"name": "faulty", "partition": partition}
    member = attrs.make_class("Faulty", [], (EnsembleMember,), class_body=body)()
    with pytest.raises(ValueError, match=message) as error:
        kc.AutoCluster(3, candidates=["ward", member]).fit(views())
    assert str(error.value).count("member 'faulty'") == 1


@pytest.mark.parametrize("name", ["random_state", "seed", "scaling"])
def test_a_parameter_that_the_estimator_would_swallow_is_refused(name):
    kc.register(method(k_means, fields={name: attrs.field(default=None)}))
    with pytest.raises(ValueError, match=f"method 'mine' may not have a parameter {name}"):
        kc.make("mine").fit(views())


def test_a_method_says_how_much_each_view_counted(tmp_path):
    kc.register(method(lambda *given: Clusters(k_means(*given), {"b": 2}, {"rounds": 7})))
    model = reloaded(kc.make("mine", n_clusters=3).fit(views()), tmp_path)
    assert (model.view_weights_.tolist(), model.rounds_) == ([0, 1], 7)
    np.testing.assert_array_equal(model.predict({"b": views(1)["b"]}), model.labels_)


def test_a_method_gets_the_view_weights_that_it_asks_for():
    seen = {}
    needs = Needs(view_weights={"a": 1, "b": 3})
    mine = method(lambda data, k: seen.update(data.view_weights) or k_means(data, k), needs=needs)
    assert kc.Clusterer(3, method=mine()).fit(views()).view_weights_ == pytest.approx([0.25, 0.75])
    assert seen == pytest.approx({"a": 0.25, "b": 0.75})


@pytest.mark.parametrize("preparation", ["auto", None])
def test_features_have_a_row_for_a_sample_that_is_absent_from_their_view(preparation):
    X = {name: view.rename(index="s{}".format) for name, view in views().items()}
    X["b"] = X["b"].drop(["s0", "s10", "s20"])
    model = kc.Clusterer(3, method=method(k_means, needs=Needs(absent_views=True))(), preparation=preparation)
    assert adjusted_rand_score(TRUTH, model.fit_predict(X)) == 1


def test_a_broken_method_harms_no_other(tmp_path):
    kc.register(method(lambda *_: 1 / 0, "faulty"))
    assert adjusted_rand_score(TRUTH, kc.make("k_medoids", n_clusters=3).fit_predict(views())) == 1
    views()["a"].add_prefix("x").to_csv(path := tmp_path / "a.csv", index=False)

    def run(*arguments):
        return CliRunner().invoke(main, [*arguments, str(path), "-k", "3", "--out", str(tmp_path / "out")])

    refused = run("fit", "-m", "faulty")
    assert refused.exit_code == 2
    assert "Error: method 'faulty': ZeroDivisionError" in refused.output
    assert not (tmp_path / "out").exists()
    compared = run("compare", "-m", "faulty,k_medoids,kernel_kmeans", "--seeds", "1")
    assert "method 'faulty': ZeroDivisionError" in compared.output
    assert "k_medoids" in compared.output.partition("Agreement")[2]


def test_an_offered_member_that_writes_to_the_nodes_is_left_out():
    @attrs.define
    class Vandal(EnsembleMember):
        name = "vandal"

        def partition(self, nodes, n_clusters):
            nodes.rows[:] = nodes.rows[::-1]
            return np.arange(len(nodes.rows)) % n_clusters

    class Plugin:
        @kc.hookimpl
        def kernelclust_candidates(self):
            return [Vandal()]

    expected = kc.AutoCluster(3).fit(views())
    registry.installed().manager.register(Plugin(), "acme:offers")
    with pytest.warns(kc.KernelclustWarning, match="package acme .* member 'vandal' wrote to the nodes"):
        model = kc.AutoCluster(3).fit(views())
    pd.testing.assert_frame_equal(model.candidates_, expected.candidates_)


@pytest.mark.parametrize("n_landmarks", [None, 30])
@pytest.mark.parametrize(
    "clusterer", [KMeans(n_init=3), AgglomerativeClustering(), GaussianMixture(), DBSCAN(eps=0.4)], ids=repr
)
def test_a_scikit_learn_clusterer_is_a_member(clusterer, n_landmarks, tmp_path):
    before = repr(vars(clusterer))
    model = kc.AutoCluster(3, candidates=[clusterer], n_landmarks=n_landmarks).fit(views())
    assert repr(vars(clusterer)) == before
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    assert model.candidates_["candidate"].tolist() == ["ensemble", type(clusterer).__name__]
    loaded = reloaded(model, tmp_path)
    assert loaded.candidates[0].get_params() == clusterer.get_params()
    np.testing.assert_array_equal(loaded.predict(views(1)), model.labels_)
    np.testing.assert_array_equal(loaded.at(2).labels_, model.at(2).labels_)
    np.testing.assert_array_equal(kc.AutoCluster(**loaded.recipe_).fit_predict(views()), model.labels_)


@pytest.mark.parametrize(
    "candidate",
    [
        {"method": "sklearn", "clusterer": "AgglomerativeClustering", "parameters": {"linkage": "single"}},
        make_pipeline(PCA(2), GaussianMixture()),
    ],
    ids=["by name", "pipeline"],
)
def test_a_clusterer_by_name_or_in_a_pipeline_is_told_the_count(candidate):
    model = kc.AutoCluster(3, candidates=[candidate]).fit(views())
    assert adjusted_rand_score(TRUTH, model.labels_) == 1


def test_a_clusterer_that_finds_only_noise_is_outvoted():
    model = kc.AutoCluster(3, candidates=["ward", DBSCAN(eps=1e-9)]).fit(views())
    assert adjusted_rand_score(TRUTH, model.labels_) == 1


def test_a_clusterer_that_is_not_scikit_learns_own_cannot_be_saved(tmp_path):
    model = kc.AutoCluster(3, candidates=[make_pipeline(PCA(2), KMeans())]).fit(views())
    with pytest.raises(ValueError, match=r"cannot save .*candidates.*Pipeline"):
        kc.save(model, tmp_path / "model.kcm")
