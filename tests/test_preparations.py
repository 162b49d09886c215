"""Views are recognised for what they are, however stored, and prepared as the formulas say."""

import json

import attrs
import numpy as np
import pandas as pd
import public_data
import pytest
import simulated
from helpers import peak_bytes
from scipy import sparse, stats
from scipy.spatial.distance import pdist
from simulated import TRUTH, TYPICAL, N
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score

import kernelclust as kc
from kernelclust import registry
from kernelclust._numeric.arrays import dense
from kernelclust._numeric.denoise import Denoiser
from kernelclust.data.columns.views import typed_views
from kernelclust.data.read import read_training_views
from kernelclust.data.resources import Resources
from kernelclust.data.schema import as_frames
from kernelclust.features.plans import asks_for_categories, decision_for, view_plans
from kernelclust.parts.preparations.sequencing import _expected_logs
from kernelclust.protocols import TrainingView, ViewPreparation

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::kernelclust.KernelclustWarning")
BUILT_IN = [
    row.name for row in registry.listing() if (row.kind, row.package) == ("preparation", "kernelclust")
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def typical(name, seed=0):
    return TYPICAL[name][1](np.random.default_rng(seed))


def read(X, preparation):
    tables, settings = as_frames({"v": X}, ()), {"v": preparation}
    typed = typed_views(tables, (), None, ["v"] * asks_for_categories(settings, "v"))
    [plan] = view_plans(["v"], settings, "auto", {}, Resources())
    views, [layout] = read_training_views(tables, typed, {"v": plan.form}, True)
    return views.views[0], attrs.evolve(plan, layout=layout)


def prepared(X, preparation="auto", new=None):
    """The decision on X, and the features of X or of new rows, with no clustering."""
    view, plan = read(X, preparation)
    fitted, evidence = plan.fit(view, np.arange(view.n_samples), None)
    fitted = fitted.denoised(view, plan.resources)
    decision = decision_for(plan, fitted, evidence, joined=True)
    return decision, dense(fitted.transform(view if new is None else read(new, preparation)[0]))


def recovery(X, preparation="auto"):
    return adjusted_rand_score(TRUTH, kc.AutoCluster(3, preparation=preparation).fit_predict(X))


def assert_same_shape(found, expected, tolerance=1e-6):
    """The same distances between the rows, up to one factor."""
    found, expected = pdist(found), pdist(expected)
    np.testing.assert_allclose(found / found.mean(), expected / expected.mean(), atol=tolerance)


@pytest.mark.parametrize("name", TYPICAL)
def test_typical_data_are_recognised(name):
    for seed in range(3):
        decision = prepared(typical(name, seed), {"denoise": False})[0]
        assert decision.settings["kind"] == TYPICAL[name][0]
        method = {"sequencing": "log-counts", "antibodies": "log-ratios"}.get(TYPICAL[name][0])
        assert decision.note.startswith(f"Prepared as {method or TYPICAL[name][0]}, since ")


@pytest.mark.parametrize("name", ["UMI counts", "TPM", "intensities", "antibodies", "shares", "words"])
@pytest.mark.parametrize("unit", [1e-4, 1e6 / 7])
def test_the_unit_does_not_matter(name, unit):
    (first, expected), (second, found) = prepared(typical(name)), prepared(typical(name) * unit)
    assert first.settings["kind"] == second.settings["kind"]
    assert_same_shape(found, expected, 1e-3)


def test_words_are_tf_idf_of_the_roots():
    X = typical("words")
    seen = X[:, X[:80].any(axis=0)]
    expected = TfidfTransformer().fit(seen[:80]).transform(np.sqrt(seen[80:])).toarray()
    np.testing.assert_allclose(prepared(X[:80], {"kind": "counts", "denoise": False}, X[80:])[1], expected)


def test_antibodies_are_centred_log_ratios():
    X = typical("antibodies")
    assert_same_shape(prepared(X)[1], np.log((1 + X) / stats.gmean(1 + X, axis=1, keepdims=True)))


def test_a_composition_has_hellingers_distance():
    X = typical("shares")
    sizes = np.arange(1, N + 1)[:, None]
    np.testing.assert_allclose(pdist(prepared(X * sizes, "composition")[1]) ** 2, 2 - 2 * pdist(X, _overlap))


def _overlap(first, second):
    return np.sqrt(first * second).sum()


def test_component_scores_keep_their_spreads():
    assert_same_shape(prepared(typical("component scores"))[1], typical("component scores"))


@pytest.mark.parametrize("depth", [0.02, 1.0, 30.0])
def test_expected_logarithms_are_poisson_sums(depth):
    profile, counts = np.array([0, 1e-3, 0.3, 4, 90, 3000]), np.arange(100_000)
    expected = stats.poisson.pmf(counts, depth * profile[:, None]) @ np.log1p(counts / depth)
    np.testing.assert_allclose(_expected_logs(profile, depth), expected, rtol=1e-5)


def test_depth_alone_leaves_no_trace(rng):
    depths = rng.lognormal(0, 0.8, (300, 1))
    scores = prepared(rng.poisson(depths * rng.lognormal(-1, 1.5, 800)))[1]
    assert np.abs(np.corrcoef(np.log(depths.T), scores[:, :5].T)[0, 1:]).max() < 0.4


@pytest.mark.parametrize("name", ["UMI counts at one depth", "log-normalised", "logged UMI counts"])
def test_normalising_and_logging_are_undone(name):
    expected = prepared(typical("UMI counts"))[1]
    assert_same_shape(prepared(typical(name).astype(np.float32))[1], expected, 1e-3)


def test_the_informative_genes_are_kept(rng):
    rates = np.tile(rng.lognormal(1, 1, 900), (N, 1))
    rates[TRUTH == 0, :30] *= 12
    state = kc.part("preparation", "sequencing", n_genes=30).fit(
        TrainingView(X := rng.poisson(rates) * 1.0, X)
    )
    assert np.mean(state["genes"] < 30) > 0.9


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("unit", [1.0, 1e-60, 1e60])
def test_denoising_is_shrunken_pca(store, unit, rng):
    X = rng.normal(size=(200, 4)) * [8, 6, 4, 2] @ rng.normal(size=(4, 300)) + rng.normal(5, 1, (200, 300))
    denoiser = Denoiser.fit([store(unit * X[:100]), store(unit * X[100:150])], 150)
    found, expected = denoiser.transform(store(unit * X[150:])) / unit, PCA(4).fit(X[:150]).transform(X[150:])
    np.testing.assert_allclose(np.abs(found[:, :4] / denoiser.shrinkage[:4]), np.abs(expected), atol=0.01)
    spreads = found.std(axis=0)
    tempered = PCA(4).fit(X[:150]).explained_variance_ ** -0.2
    np.testing.assert_allclose(denoiser.shrinkage[:4], tempered / tempered[0], rtol=0.03)
    assert np.square(spreads[4:]).sum() < 0.01 * np.square(spreads[:4]).sum()


def with_explicit_zeros(X):
    return sparse.csr_matrix((X.ravel(), np.indices(X.shape).reshape(2, -1)), shape=X.shape)


def in_unsorted_pieces(X):
    """Each cell as two entries, and the columns backwards."""
    rows = sparse.csr_array(X[:, ::-1] / 2)
    columns = X.shape[1] - 1 - rows.indices
    return sparse.csr_array((rows.data.repeat(2), columns.repeat(2), 2 * rows.indptr), shape=X.shape)


STORES = [
    sparse.csr_array,
    sparse.csc_matrix,
    sparse.coo_array,
    with_explicit_zeros,
    in_unsorted_pieces,
    np.asfortranarray,
    lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    lambda X: X.astype(np.float32),
    lambda X: sparse.csr_array(X.astype(np.min_scalar_type(int(X.max()))) if (X % 1 == 0).all() else X),
    lambda X: X.astype(np.min_scalar_type(int(X.max()))) if (X % 1 == 0).all() else X,
]


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    "name",
    ["deep counts", "log2 CPM", "antibodies", "shares", "words", "mutations", "links", "small images"],
)
def test_storage_does_not_matter(name):
    X = typical(name).astype(np.float32).astype(float)
    decision, expected = prepared(X)
    for store in STORES:
        for found in (prepared(store(X), new=X), prepared(X, new=store(X))):
            assert found[0] == decision
            np.testing.assert_allclose(found[1], expected, atol=1e-8)


def test_storage_does_not_matter_when_the_rows_come_in_blocks(rng):
    X = rng.poisson(rng.gamma(0.3, 1.0, (3, 9000))[TRUTH]).astype(float)
    np.testing.assert_allclose(prepared(sparse.csr_array(X))[1], prepared(X)[1], atol=1e-8)


def test_totals_that_even_out_over_many_columns_are_no_composition(rng):
    X = rng.random((30, 60_000))
    assert prepared(X, {"denoise": False})[0].settings["kind"] != "composition"
    assert prepared(X / X.sum(axis=1, keepdims=True), {"denoise": False})[0].settings["kind"] == "composition"


def test_codes_are_categories_when_stored_sparse_too(rng):
    codes = rng.integers(3, size=(N, 5))
    np.testing.assert_array_equal(*(prepared(X, "categorical")[1] for X in (codes, sparse.csr_array(codes))))


def test_a_row_of_gaps_is_absent_when_stored_sparse_too():
    X = typical("words").astype(float)
    X[3] = np.nan
    tables = {"v": sparse.csr_array(X), "other": typical("measurements")}
    views = read_training_views(
        tables, typed_views(tables, (), None, ()), dict.fromkeys(tables, "mixed"), True
    )[0]
    assert np.flatnonzero(~views.views[0].present).tolist() == [3]


def test_gaps_in_a_sparse_view_leave_its_other_cells_in_place(rng):
    X = rng.normal(size=(N, 150)) * (rng.random((N, 150)) < 0.2)
    X[0, 0] = np.nan
    found = prepared(X, {"denoise": False})[1]
    np.testing.assert_allclose(found / np.nanmax(found), X / np.nanmax(X))


@pytest.mark.parametrize("name", ["deep counts", "UMI counts", "antibodies", "shares", "words"])
def test_a_gap_is_not_a_zero(name):
    X = typical(name).astype(float)
    gappy, settings = X.copy(), {"denoise": False}
    gappy[::2, : X.shape[1] // 3] = np.nan
    assert prepared(gappy)[0].settings["kind"] == TYPICAL[name][0]
    whole, found, zeroed = (prepared(X, settings, new)[1][::2] for new in (X, gappy, np.nan_to_num(gappy)))
    known = ~np.isnan(found)
    assert np.abs(found - whole)[known].mean() < 0.6 * np.abs(zeroed - whole)[known].mean()


def test_cohorts_with_other_panels_are_not_told_apart():
    X = typical("deep counts").astype(float)
    X[N // 2 :, :150] = np.nan
    assert recovery(X) == 1


def test_summary_counters_are_no_genes(rng):
    genes = pd.DataFrame(typical("deep counts")).add_prefix("g")
    decision, found = prepared(genes.assign(__no_feature=rng.integers(10**7, size=N)))
    assert "__no_feature" in decision.note
    assert_same_shape(found, prepared(genes)[1], 1e-3)


@pytest.mark.parametrize("name", ["fractional counts", "TPM", "log-normalised", "intensities"])
def test_groups_are_found_through_depth_and_skew(name):
    assert recovery(typical(name)) == 1


@pytest.mark.sampled(2)
@pytest.mark.parametrize("name", ["UMI counts", "antibodies", "shares", "intensities", "logged intensities"])
def test_a_row_of_zeros_is_an_absent_view(name):
    other, X = typical("measurements"), typical(name).astype(float)
    zeroed, absent = (np.where(np.arange(N)[:, None] < 9, filler, X) for filler in (0, np.nan))
    found, expected = (kc.AutoCluster(3).fit({"v": v, "other": other}) for v in (zeroed, absent))
    assert found.preparation_["v"]["kind"] == TYPICAL[name][0]
    np.testing.assert_array_equal(found.labels_, expected.labels_)
    np.testing.assert_allclose(found.view_weights_, expected.view_weights_, atol=2e-3)  # by the shuffle
    new = {"v": zeroed[:9], "other": other[:9]}
    np.testing.assert_allclose(found.transform(new), found.transform({"other": other[:9]}))
    np.testing.assert_array_equal(
        kc.AutoCluster(**found.recipe_).fit({"v": zeroed, "other": other}).labels_, found.labels_
    )


@pytest.mark.parametrize(
    ("name", "preparation"), [("mutations", "auto"), ("UMI counts", {"zeros": "measured"})]
)
def test_a_row_of_zeros_can_be_a_measurement(name, preparation):
    view, plan = read(typical(name) * (np.arange(N) > 0)[:, None], preparation)
    assert not plan.fit(view, np.arange(N), None)[0].zero_rows_are_absent


@pytest.mark.sampled(3)
@pytest.mark.parametrize("kind", ["auto", "sequencing", "counts", "binary", "composition", "continuous"])
def test_a_wide_sparse_view_is_never_dense_as_a_whole(kind, rng):
    n, width = 1000, 40_000
    places = np.repeat(np.arange(n), 80), (width * rng.random(80 * n) ** 3).astype(int)
    X = sparse.csr_array((1.0 + rng.poisson(0.3, 80 * n), places), shape=(n, width))
    assert peak_bytes(lambda: prepared(X, kind)) < 8 * n * width / 3


@pytest.mark.parametrize("store", [pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("kind", ["counts", "sequencing", "intensities", "antibodies", "composition"])
def test_a_negative_cell_is_named(kind, store):
    good = pd.DataFrame(typical("antibodies")).add_prefix("cd").rename("cell{}".format)
    bad = good.copy()
    bad.iloc[7, 2] = -1
    place = "sample 'cell7', column 'cd2'" if store is pd.DataFrame else "row 7, column 2"
    model = kc.AutoCluster(3, preparation=kind).fit({"tags": store(good)})
    for method in (model.predict, model.fit):
        with pytest.raises(ValueError, match=f"view 'tags' has negative values.*{kind}.*{place}$"):
            method({"tags": store(bad)})


def test_one_negative_cell_anywhere_rules_counts_out():
    X = np.tile(typical("antibodies"), (3, 1))
    X[-1, -1] = -1
    assert prepared(X)[0].settings["kind"] == "continuous"


def test_a_composition_that_sums_to_zero_is_named():
    good = typical("shares")
    bad, model = good * (np.arange(N) != 5)[:, None], kc.AutoCluster(3, preparation="composition").fit(good)
    for method in (model.predict, model.fit):
        with pytest.raises(
            ValueError, match=r"'view0' has a row that sums to zero.*row 5;.*'zeros': 'absent'"
        ):
            method(bad)


def test_counts_given_to_a_model_of_logarithms_are_refused():
    with pytest.raises(ValueError, match=r"view 'v': it was fitted on logarithms, but \S+ is too large"):
        prepared(typical("log-normalised"), new=typical("UMI counts at one depth"))


@pytest.mark.parametrize("level", [18, 25])
def test_zeros_that_look_unmeasured_get_a_warning_and_an_option(level, rng):
    X = simulated.log_intensities(rng, level=level)
    gaps = rng.random(X.shape) < rng.uniform(0.02, 0.3, (N, 1))
    zeroed = np.where(gaps, 0, X)
    with pytest.warns(kc.KernelclustWarning, match=r"view 'v'.*not measured.*'zeros': 'missing'"):
        decision, warned = prepared(zeroed)
    assert decision.settings["kind"] == "continuous"
    np.testing.assert_array_equal(prepared(zeroed, {"zeros": "measured"})[1], warned)
    expected = prepared(np.where(gaps, np.nan, X))[1]
    for store in (np.asarray, sparse.csr_array):
        np.testing.assert_allclose(prepared(store(zeroed), {"zeros": "missing"})[1], expected)


def test_with_zeros_for_gaps_a_row_of_zeros_is_absent():
    X = typical("measurements")[:, :4] * (np.arange(N) > 0)[:, None]
    views = {"v": X, "other": typical("logged intensities")}
    model = kc.AutoCluster(3, preparation={"v": {"zeros": "missing"}}).fit(views)
    first = {name: view[:1] for name, view in views.items()}
    np.testing.assert_allclose(model.transform(first), model.transform({"other": first["other"]}))


RELEASED = [
    ("measurements", "continuous", "common", False, None),
    ("intensities", "continuous", "standard", True, 50),
    ("words", "counts", "auto", False, None),
    ("deep counts", "counts", "auto", True, 200),
    ("binary", "binary", "common", False, None),
    ("mutations", "binary", "auto", False, 150),
    ("links", "links", "auto", False, None),
    ("categories", "categorical", "standard", False, None),
    ("categories and numbers", "mixed", "standard", True, None),
    ("categories and numbers", "mixed", "standard", False, 20),
]


@pytest.mark.parametrize(("name", "kind", "scaling", "log", "n_features"), RELEASED)
def test_released_recipes_run(name, kind, scaling, log, n_features):
    settings = {"kind": kind, "scaling": scaling, "log": log, "n_features": n_features}
    model = kc.AutoCluster(3, preparation={"view0": settings}).fit(typical(name))
    assert model.preparation_["view0"]["kind"] == kind
    assert adjusted_rand_score(TRUTH, model.labels_) > 0.9


def test_a_released_recipe_with_a_kernel_runs():
    X, settings = typical("measurements"), {"kind": "kernel", "scaling": "auto", "log": False}
    assert recovery(X @ X.T, {"view0": settings | {"n_features": None}}) == 1


@pytest.mark.parametrize("name", TYPICAL)
def test_the_settings_ask_for_the_same_again(name):
    decision, expected = prepared(typical(name))
    again, found = prepared(typical(name), json.loads(json.dumps(decision.settings)))
    assert again.settings == decision.settings
    np.testing.assert_array_equal(found, expected)


def degenerate(width):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(0, 1.5, (width, width))) * 1.0
    gappy = np.where(np.arange(width) % 2, np.nan, counts)
    return {
        "one column": counts[:, :1],
        "one row": counts[:1],
        "two rows": counts[:2],
        "zeros": 0 * counts,
        "constant": 0 * counts + 3.3,
        "one cell": np.diag(np.arange(width) == 1) * 2.5,
        "equal rows": np.tile(counts[0], (width, 1)),
        "columns of gaps": gappy,
        "zeros and gaps": 0 * gappy,
        "a value in each row": np.where(np.eye(width), counts + 0.5, np.nan),
        "tiny": counts * 1e-160,
        "subnormal": counts * 1e-310,
        "huge": counts * 1e145,
        "tiny and huge": counts * 10.0 ** rng.choice([-200, 0, 145], counts.shape),
        "thin, tiny and huge": (counts > 4) * 10.0 ** rng.choice([-200, 0, 145], counts.shape),
    }


@pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
@pytest.mark.parametrize("width", [12, 110])
@pytest.mark.parametrize("kind", ["auto", *BUILT_IN])
def test_degenerate_views_give_features_or_a_clear_error(kind, width):
    failures = {}
    for name, X in degenerate(12 if kind == "categorical" else width).items():
        try:
            assert not np.isinf(prepared(X, kind)[1]).any()
        except Exception as error:
            clear = "sums to zero" in str(error) or "must be a square table" in str(error)
            if not (isinstance(error, ValueError) and "view 'v'" in str(error) and clear):
                failures[name] = repr(error)
    assert failures == {}


@pytest.fixture
def register(monkeypatch):
    monkeypatch.setattr(registry, "_current", None)
    return kc.register


@attrs.define
class Cubes(ViewPreparation):
    name = "cubes"

    def suitability(self, view):
        return 0.95, "it says so"

    def fit(self, view):
        return {"middle": np.median(view.rows, axis=0)}

    def transform(self, rows, state):
        return np.cbrt(rows - state["middle"])


def test_a_plugins_preparation_joins_auto_and_is_saved(register, tmp_path):
    register(Cubes)
    X = typical("measurements")
    model = kc.AutoCluster(3).fit(X)
    assert model.preparation_notes_ == {"view0": "Prepared as cubes, since it says so."}
    kc.save(model, tmp_path / "model.kcm")
    np.testing.assert_array_equal(kc.load(tmp_path / "model.kcm").transform(X + 1), model.transform(X + 1))


@pytest.mark.parametrize(
    "members",
    [
        {"suitability": lambda self, view: 1 / 0},
        {"suitability": lambda self, view: (7, "very")},
        {"suitability": lambda self, view: 0.95},
        {"fault": lambda self, table: table["x"]},
        {"fit": lambda self, view: {}["x"]},
        {"transform": lambda self, rows, state: rows + np.inf},
    ],
)
def test_a_failing_plugin_is_named_and_left_out(members, register):
    register(type("Failing", (Cubes,), {"name": "failing", **members}))
    with pytest.warns(kc.KernelclustWarning, match="run-time: preparation 'failing' fails, and is left out"):
        assert prepared(typical("antibodies"))[0].settings["kind"] == "antibodies"


@pytest.mark.parametrize("order", [1, -1])
def test_a_tie_is_settled_by_trying_both(order, register):
    scrambled = {"name": "scrambled", "transform": lambda self, rows, state: np.sin(1e6 * rows)}
    for cls in [Cubes, type("Scrambled", (Cubes,), scrambled)][::order]:
        register(cls)
    decision = prepared(typical("measurements"))[0]
    assert decision.settings["kind"] == "cubes"
    assert "than as 'scrambled'" in decision.note


@pytest.mark.parametrize("name", ["bbc", "bbcsport"])
def test_news_is_taken_for_words_whichever_articles_come_first(name):
    for view in public_data.load(name)[0].values():
        for seed in range(4):
            rows = sparse.csr_array(np.random.default_rng(seed).permutation(view)[:200].astype(float))
            assert kc.part("preparation", "sequencing").suitability(TrainingView(rows, rows))[0] == 0
