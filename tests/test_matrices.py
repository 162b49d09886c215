"""The matrices of several fields get a preparation that finds their groups, and a note on what was done."""

import numpy as np
import pytest
import simulated
from scipy import sparse
from simulated import TRUTH, N
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

import kernelclust as kc
from kernelclust._numeric.arrays import column_ends
from kernelclust.protocols import TrainingView

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::kernelclust.KernelclustWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit(X, preparation="auto"):
    return kc.AutoCluster(3, preparation=preparation).fit(X)


def kind(model):
    return model.preparation_["view0"]["kind"]


def recovery(model):
    return adjusted_rand_score(TRUTH, model.labels_)


def fills_low(model):
    return "limit of detection" in model.preparation_notes_["view0"]


def proteins(rng, switched=15, shift=0.0, width=600):
    """Return log intensities, in which each group has some proteins that the others lack."""
    logs = rng.normal(25, 2, width) + rng.normal(0, 0.7, (N, width)) + rng.normal(0, shift, (3, width))[TRUTH]
    own = np.arange(3 * switched) % 3 == TRUTH[:, None]
    logs[:, : 3 * switched] = 19 + 6 * own + rng.normal(0, 0.7, own.shape)
    return logs


def detected(rng, logs, limit=22, sharpness=2):
    return np.where(rng.random(logs.shape) < 1 / (1 + np.exp(sharpness * (logs - limit))), np.nan, logs)


@pytest.mark.parametrize("logged", [True, False])
@pytest.mark.parametrize(("limit", "sharpness", "at_random"), [(22, 2, 0), (23, 20, 0), (22, 2, 0.1)])
def test_groups_that_differ_in_what_is_detected_are_found(limit, sharpness, at_random, logged, rng):
    X = detected(rng, proteins(rng), limit, sharpness)
    X[rng.random(X.shape) < at_random] = np.nan
    model = fit(X if logged else 2**X)
    assert fills_low(model)
    assert recovery(model) > 0.9


def test_undetected_values_do_not_hide_groups_that_differ_in_level(rng):
    assert recovery(fit(detected(rng, proteins(rng, 0, 0.25), 24, 1))) > 0.9


@pytest.mark.parametrize("pattern", ["random", "uneven", "panels", "runs"])
def test_gaps_of_other_causes_are_left_to_neighbours(pattern, rng):
    X = proteins(rng, 0, 0.3)
    runs = np.isnan(detected(rng, X[:10], 23, 1))
    missing = {
        "random": rng.random(X.shape) < 0.2,
        "uneven": rng.random(X.shape) < rng.uniform(0, 0.5, X.shape[1]),
        "panels": np.outer(np.arange(N) < N // 2, np.arange(X.shape[1]) < 200),
        "runs": runs[np.arange(N) // 12],
    }
    X[missing[pattern]] = np.nan
    np.testing.assert_array_equal(fit(X).transform(X), fit(X, {"impute": "neighbors"}).transform(X))


def test_a_smaller_panel_is_not_taken_for_undetected_values(rng):
    X = detected(rng, proteins(rng, shift=0.2))
    smaller = np.where(np.outer(np.arange(N) < N // 2, np.arange(X.shape[1]) >= 400), np.nan, X)
    assert recovery(fit(smaller)) > 0.9
    assert adjusted_rand_score(TRUTH, fit(X).predict(smaller)) > 0.9


def test_the_limits_are_saved(rng, tmp_path):
    X = detected(rng, proteins(rng))
    model = fit(X)
    kc.save(model, tmp_path / "model.kcm")
    np.testing.assert_allclose(kc.load(tmp_path / "model.kcm").transform(X[:1]), model.transform(X)[:1], 1e-5)


def test_low_values_can_be_asked_for(rng):
    X = rng.normal(size=(N, 9)) + 6 * (np.arange(9) % 3 == TRUTH[:, None])
    X[X < 0.5] = np.nan
    filled = np.where(np.isnan(X), np.nanmin(X, axis=0), X)
    model = fit(X, {"impute": "low"})
    np.testing.assert_allclose(model.transform(X), model.transform(filled), atol=1e-9)
    words = simulated.words(rng).astype(float)
    gappy = sparse.csr_array(np.where((words == 0) & (rng.random(words.shape) < 0.01), np.nan, words))
    np.testing.assert_array_equal(fit(gappy, {"impute": "low"}).labels_, fit(words).labels_)


@pytest.mark.parametrize(("genes", "level"), [(166, -1.5), (166, -0.8), (60, 0)])
def test_a_small_gene_panel_is_sequencing(genes, level, rng):
    rates = rng.lognormal(level, 1.6, genes) * np.where(rng.random((3, genes)) < 0.08, 6, 1)
    X = rng.poisson(rates[TRUTH] * rng.lognormal(0, 0.7, (N, 1)) * rng.gamma(0.35, 1 / 0.35, (N, genes)))
    assert kind(fit(X)) == "sequencing"


@pytest.mark.parametrize("unevenness", [0, 0.8])
def test_reads_of_taxa_are_no_words(unevenness, rng):
    shares = normalize(np.exp(rng.normal(0, 2, 400) + rng.normal(size=(3, 400))), "l1")
    depths = rng.lognormal(8.5, unevenness, N).astype(int)
    model = fit(rng.multinomial(depths, [rng.dirichlet(15 * shares[group] + 1e-4) for group in TRUTH]))
    assert kind(model) == "sequencing"
    assert recovery(model) > 0.8


def test_recurrent_mutations_outweigh_passengers(rng):
    chances = 0.01 * rng.lognormal(0, 0.7, 200) * rng.lognormal(0, 1, (N, 1))
    chances[:, :12] += 0.65 * (np.arange(12) % 3 == TRUTH[:, None])
    model = fit(rng.random(chances.shape) < chances)
    assert "more weight" not in model.preparation_notes_["view0"]
    assert recovery(model) > 0.8


@pytest.mark.parametrize(("vocabulary", "length"), [(800, 6), (800, 60), (150, 200), (600, 1000)])
def test_tf_idf_is_counts_however_long_the_texts(vocabulary, length, rng):
    X = TfidfTransformer().fit_transform(simulated.words(rng, vocabulary, length))
    assert kind(fit(X)) == "counts"


@pytest.mark.parametrize("unit_length", [False, True])
@pytest.mark.parametrize(("bias", "pooled"), [(0, 1), (-1.2, 1), (-1, 20), (0, 20)])
def test_embeddings_that_are_never_negative_are_measurements(bias, pooled, unit_length, rng):
    inputs = (rng.normal(size=(3, 20))[TRUTH] + rng.normal(size=(N, 20))) @ rng.normal(0, 0.2, (20, 512))
    X = (inputs + bias + rng.normal(size=(pooled, N, 512))).clip(min=0).mean(axis=0)
    assert kind(fit(normalize(X) if unit_length else X)) == "continuous"


@pytest.mark.parametrize(("width", "zeros"), [(6, 0), (12, 0), (12, 0.3), (25, 0.1)])
def test_spending_in_whole_amounts_is_no_panel(width, zeros, rng):
    logs = 3 + 1.5 * TRUTH[:, None] + rng.normal(0, 0.6, (3, width))[TRUTH] + rng.normal(0, 0.6, (N, width))
    assert kind(fit(np.rint(np.exp(logs)) * (rng.random(logs.shape) > zeros))) == "continuous"


@pytest.mark.parametrize("name", ["antibodies", "UMI counts", "TPM", "tf-idf"])
def test_notes_do_not_say_whose_data_a_view_resembles(name, rng):
    note = fit(simulated.TYPICAL[name][1](rng)).preparation_notes_["view0"]
    assert not any(word in note for word in ("antibod", "sequencing", "molecule", "TPM", "tf-idf"))


@pytest.mark.parametrize("written", [lambda counts: counts, np.log1p, lambda counts: np.log1p(counts) ** 1.1])
def test_sparse_counts_are_projected_as_their_dense_features_would_be(written):
    rng = np.random.default_rng(0)
    rows = sparse.csr_array(written(simulated.umi(rng).astype(float)))
    part = kc.part("preparation", "sequencing", n_genes=300)
    state = part.fit(TrainingView(rows, rows))
    features = part.transform(rows, state)
    axes = rng.normal(size=(features.shape[1], 4))
    np.testing.assert_allclose(part.project(rows, state, axes), features @ axes, rtol=1e-4, atol=1e-4)


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_the_ends_of_sparse_columns_count_their_zeros_and_skip_their_gaps():
    rng = np.random.default_rng(0)
    table = rng.choice([0, 0, np.nan, -2.0, 1.5, 3.0], (4, 500))
    least, most = column_ends(sparse.csr_array(table))
    np.testing.assert_array_equal([least, most], [np.nanmin(table, axis=0), np.nanmax(table, axis=0)])
