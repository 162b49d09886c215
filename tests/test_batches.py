"""Batch effects are removed in a fit, whatever mixture of clusters each batch holds."""

import warnings

import numpy as np
import pandas as pd
import public_data
import pytest
import simulated
from scipy import sparse
from sklearn.metrics import adjusted_rand_score as ari

import kernelclust as kc
from kernelclust.cohorts.evidence import differ
from kernelclust.cohorts.matching import Matching
from kernelclust.model.model import model_of

ESTIMATORS = [name for name in kc.__all__ if hasattr(getattr(kc, name), "fit")]
MIXTURES = {
    "equal": [[1, 1, 1]] * 2,
    "unequal": [[8, 1, 1], [1, 1, 8]],
    "one in common": [[1, 1, 0], [0, 1, 1]],
    "one of a single kind": [[1, 1, 1], [0, 1, 0]],
    "three": [[1, 1, 0], [1, 1, 1], [0, 1, 1]],
}


def study(mixtures=MIXTURES["equal"], effect=3.0, width=40, size=60, seed=0):
    """Measurements, their clusters and batches, and each batch's true shift."""
    rng = np.random.default_rng(seed)
    truth = np.concatenate([np.repeat(range(3), np.array(own) * size // sum(own)) for own in mixtures])
    batch = np.repeat(range(len(mixtures)), size)
    centres, shifts = rng.normal(0, 1.2, (3, width)), rng.normal(0, effect, (len(mixtures), width))
    order = rng.permutation(len(truth))
    X = centres[truth] + shifts[batch] + rng.normal(size=(len(truth), width))
    return X[order], truth[order], batch[order], shifts


def quietly(action, *arguments, **options):
    with warnings.catch_warnings(action="error", category=kc.KernelclustWarning):
        return action(*arguments, **options)


@pytest.mark.parametrize("effect", [0, 1.5])
@pytest.mark.parametrize("name", MIXTURES)
def test_the_true_shifts_are_found(name, effect):
    X, _, batch, shifts = study(MIXTURES[name], effect)
    found = Matching.find(X, batch).estimator(X, np.ones(len(X), dtype=bool), base=0) @ X
    assert np.sqrt(np.mean((found - (shifts - shifts[0])) ** 2)) < 0.35  # centring misses by 0.85


@pytest.mark.parametrize("seed", range(3))
def test_a_shift_along_a_row_of_clusters_is_not_cut_short(seed):
    truth, batch = np.arange(120) % 3, np.arange(120) // 60
    X = (6 * truth + 20 * batch + np.random.default_rng(seed).normal(size=120))[:, None]
    found = Matching.find(X, batch).estimator(X, np.ones(120, dtype=bool), base=0) @ X
    assert found[1, 0] == pytest.approx(20, abs=1)


def test_meaningless_batches_are_seldom_taken_for_real():
    rng = np.random.default_rng(0)
    X, *_ = study(effect=0)
    assert sum(differ(X, rng.integers(3, size=len(X))) for _ in range(500)) <= 3
    assert differ(*study(effect=0.5)[::2])


@pytest.mark.sampled(10)
@pytest.mark.parametrize("preparation", [None, "auto"])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_takes_a_batch_and_keeps_it(name, preparation, tmp_path):
    X, truth, batch, _ = study(size=30, width=24)
    views = {"a": X[:, :12], "b": X[:, 12:]}
    model = getattr(kc, name)(
        random_state=0, preparation=preparation or ("auto" if name == "AutoCluster" else None)
    )
    model.set_params(**({} if name == "MKLClassifier" else {"n_clusters": 3})).fit(views, truth, batch=batch)
    kc.save(model, tmp_path / "m.kcm")
    assert ari(truth, quietly(kc.load(tmp_path / "m.kcm").predict, views, batch=batch)) > 0.9
    assert (model.batch_effects_["before"] > 0.4).all()
    assert (model.batch_effects_["after"] < 0.02).all()
    assert not hasattr(model.fit(views, truth), "batch_effects_")


def test_the_share_of_variance_is_that_between_the_batches():
    X, _, batch, _ = study()
    model = kc.KernelKMeans(3, scaling="none").fit(X, batch=batch)
    between = pd.DataFrame(X).groupby(batch).transform("mean").var(ddof=0).sum()
    assert model.batch_effects_.loc["view0", "before"] == pytest.approx(between / X.var(axis=0).sum())


def test_a_meaningless_batch_changes_nothing():
    X, *_ = study(effect=0)
    plain, model = kc.AutoCluster().fit(X), quietly(kc.AutoCluster().fit, X, batch=np.arange(len(X)) % 3)
    np.testing.assert_array_equal(model.transform(X), plain.transform(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("make", [simulated.umi, simulated.words])
def test_counts_with_a_factor_for_each_feature_in_each_batch(make, form):
    rng, batch = np.random.default_rng(0), np.arange(simulated.N) // 60
    counts = make(rng)
    kept = np.where(np.arange(counts.shape[1]) % 3 == batch[:, None], 0.05, 1.0)
    X = form(rng.binomial(counts, kept) + rng.poisson(0.5 * counts.mean() * (kept < 1) * 8))
    assert ari(simulated.TRUTH, kc.AutoCluster(3).fit(X).labels_) < 0.6
    assert ari(simulated.TRUTH, kc.AutoCluster(3).fit(X, batch=batch).labels_) > 0.9


def test_several_columns_are_matched_by_identifier_in_any_spelling():
    X, truth, site, _ = study(size=90)
    plate = np.arange(len(X)) % 3
    X += np.random.default_rng(1).normal(0, 3, (3, X.shape[1]))[plate]
    frame = pd.DataFrame(X).rename(index="s{}".format)
    table = pd.DataFrame({"site": site, "plate": plate * 1.0}, frame.index)
    model = kc.AutoCluster(3).fit(frame, batch=table[::-1])
    assert ari(truth, model.labels_) == 1
    for batch in (table[["plate", "site"]], np.column_stack([site, plate]), [table["site"], table["plate"]]):
        np.testing.assert_array_equal(quietly(model.predict, frame, batch=batch), model.labels_)
    np.testing.assert_array_equal(
        model.fit_transform(frame, batch=table), model.transform(frame, batch=table)
    )
    with pytest.raises(ValueError, match="fitted with the batch columns 'site', 'plate'"):
        model.predict(frame, batch=site)


def test_gaps_and_absent_views_do_not_bend_the_shifts():
    X, truth, batch, _ = study(MIXTURES["unequal"])
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    X[:20, :20] = np.nan
    assert ari(truth, kc.AutoCluster(3).fit([X[:, :20], X[:, 20:]], batch=batch).labels_) > 0.95


def test_a_precomputed_kernel_is_corrected_or_refused():
    X, truth, batch, _ = study(width=8, effect=2, seed=3)
    assert ari(truth, kc.AutoCluster(3, kernels="precomputed").fit(X @ X.T, batch=batch).labels_) > 0.9
    with pytest.raises(ValueError, match="batches cannot be corrected"):
        kc.KernelKMeans(3, kernels="precomputed").fit(X @ X.T, batch=batch)


@pytest.mark.parametrize("name", ["AutoCluster", "KernelKMeans", "WeightedKernelPCA"])
def test_on_landmarks_even_a_rare_batch_is_corrected(name):
    X, truth, batch, _ = study([[1, 1, 1]] * 3, size=1500, width=20)
    kept = (batch < 2) | (np.cumsum(batch == 2) <= 30)
    model = getattr(kc, name)(3, n_landmarks=100, random_state=0).fit(X[kept], batch=batch[kept])
    assert ari(truth[kept], model.labels_) > 0.98
    assert ari(truth[kept][batch[kept] == 2], model.labels_[batch[kept] == 2]) > 0.85


def test_samples_that_come_with_no_batch_are_given_the_nearest():
    X, _, batch, _ = study()
    model = kc.AutoCluster(3).fit(X, batch=batch)
    with pytest.warns(kc.KernelclustWarning, match="batch that it is nearest to"):
        np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_a_batch_that_is_the_clusters_is_left_in_with_a_warning():
    X, truth, _, _ = study(effect=0)
    with pytest.warns(kc.KernelclustWarning, match="nothing shows that they hold the same kinds.*left in"):
        assert ari(truth, kc.AutoCluster(3).fit(X, batch=truth).labels_) == 1


@pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
@pytest.mark.parametrize("mixtures", [[[9, 1, 0], [0, 1, 9]], [[1, 1, 0], [0, 0, 1]], MIXTURES["unequal"]])
def test_naming_batches_that_have_no_effect_costs_nothing(mixtures):
    X, truth, batch, _ = study(mixtures, effect=0, size=100)
    assert ari(truth, kc.AutoCluster().fit(X, batch=batch).labels_) == 1


def test_a_batch_that_hits_one_cluster_harder_is_removed_there_too(tmp_path):
    def draw(seed):
        rng, truth, batch = np.random.default_rng(seed), np.arange(600) % 4, np.arange(600) // 300
        return rng.normal(centres[truth] + np.outer(batch * np.where(truth, 1, 3.2), shift)), truth, batch

    centres, shift = (
        np.random.default_rng(5).normal(0, 1.5, (4, 60)),
        np.random.default_rng(6).normal(0, 0.6, 60),
    )
    (X, truth, batch), (new, new_truth, new_batch) = draw(0), draw(1)
    model = kc.AutoCluster().fit(X, batch=batch)
    assert ari(truth, model.labels_) > 0.98
    assert model.batch_effects_["after"].max() < 0.02
    kc.save(model, tmp_path / "m.kcm")
    assert ari(new_truth, kc.load(tmp_path / "m.kcm").predict(new, batch=new_batch)) > 0.98


def test_markers_and_profiles_are_free_of_the_batch():
    rng, site = np.random.default_rng(0), np.repeat([0, 1], 100)
    truth = np.repeat([0, 1, 2, 0, 1, 2], [70, 20, 10, 10, 20, 70])
    clean = rng.normal(8 + 1.5 * (np.arange(200) // 30 == truth[:, None]))
    X = clean + 4 * np.outer(site - 0.5, np.arange(200) >= 160)
    model = kc.AutoCluster(3).fit(X, batch=site)
    for markers in model.markers_, model.at(2).markers_:
        assert markers["feature"].astype(int).max() < 90
    with warnings.catch_warnings(action="ignore"):
        means = kc.profiles(model, X).pivot(index="cluster", columns="feature", values="inside")
    assert np.abs(means[[*map(str, range(160, 200))]] - 8).max(axis=None) < 0.6


def impure(seed=0, n=150):
    subtypes, normal = (np.random.default_rng(9).normal(0, size, (2, 200)) for size in (0.45, 4))
    rng, truth = np.random.default_rng(seed), np.arange(n) % 2
    purity = pd.Series(rng.uniform(0.2, 1, n), name="purity")
    return rng.normal(8 + subtypes[truth] + np.outer(1 - purity, normal[0])), truth, purity


@pytest.mark.parametrize("argument", ["covariates", "batch"])
@pytest.mark.parametrize("name", ["AutoCluster", "KernelKMeans"])
def test_a_measurement_is_regressed_out(name, argument, tmp_path):
    (X, truth, purity), (new, new_truth, new_purity) = impure(), impure(1, 40)
    model = getattr(kc, name)(2, random_state=0)
    assert ari(truth, model.fit(X).labels_) < 0.2
    assert ari(truth, quietly(model.fit, X, **{argument: purity}).labels_) > 0.95
    assert model.batch_effects_.eval("before > 0.2 and after < 0.02").all()
    kc.save(model, tmp_path / "m.kcm")
    loaded = kc.load(tmp_path / "m.kcm")
    assert ari(new_truth, quietly(loaded.predict, new, **{argument: new_purity})) > 0.85
    with pytest.warns(kc.KernelclustWarning, match="'purity' of each sample is estimated"):
        assert ari(new_truth, loaded.predict(new)) > 0.85


def test_a_covariate_is_the_slope_of_least_squares_within_batches():
    X, _, batch, _ = study()
    age = np.random.default_rng(1).normal(50 + 10 * batch, 8)
    X = X + np.outer(age, np.linspace(-0.2, 0.2, X.shape[1]))
    terms = model_of(
        kc.KernelKMeans(3, preparation=None).fit(X, batch=batch, covariates=age)
    ).features.reference.batches
    slopes = np.linalg.lstsq(np.column_stack([age, np.eye(2)[batch]]), X)[0][0]
    np.testing.assert_allclose(terms.offsets["view0"][-1], slopes * age.std(ddof=1))


def test_odd_covariates_are_named():
    X, _, purity = impure()
    for column, message in (
        (purity.mask(purity < 0.25), r"lacks \d+ values.*its mean"),
        (0 * purity, "one value"),
    ):
        with pytest.warns(kc.KernelclustWarning, match=f"covariate 'purity' .*{message}"):
            kc.AutoCluster(2).fit(X, covariates=column)
    with pytest.raises(ValueError, match="covariate 'purity' has 'high', which is no number"):
        kc.AutoCluster(2).fit(X, covariates=purity.astype(object).mask(purity > 0.9, "high"))


def biopsies(apart):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(60), np.where(np.arange(60) < 3, 15, 2))
    own = rng.normal(rng.normal(0, apart, (2, 30))[np.arange(60) % 2])
    return rng.normal(own[patient], 0.3), patient


@pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
def test_one_patients_biopsies_are_no_subtype():
    X, patient = biopsies(0)
    assert kc.AutoCluster().fit(X).n_clusters_ > 1 == kc.AutoCluster().fit(X, groups=patient).n_clusters_
    X, patient = biopsies(1)
    for model in kc.AutoCluster(), kc.WeightedKernelPCA(2, random_state=0), kc.RMKC(random_state=0):
        assert ari(patient % 2, model.fit(X, groups=patient).labels_) == 1
        np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_a_sample_without_a_group_counts_by_itself():
    X, patient = biopsies(1)
    with pytest.warns(kc.KernelclustWarning, match="'patient' gives no group for row 0, 1.*counts by itself"):
        model = kc.AutoCluster(2).fit(
            X, groups=pd.Series(patient, name="patient").mask(np.arange(len(X)) < 2)
        )
    assert len(model.landmarks_) == 62


def test_a_batch_of_two_is_left_as_it_is():
    X, truth, batch, _ = study(effect=1)
    with pytest.warns(kc.KernelclustWarning, match="batch 'tiny' has fewer than 3 samples.*left as they are"):
        model = kc.AutoCluster(3).fit(X, batch=["tiny", "tiny", *batch[2:]])
    assert ari(truth[2:], model.labels_[2:]) == 1


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (pd.Series({"s0": "a", "s1": "b"}, name="site"), "'site' gives no batch for sample 's2', 's3'"),
        (["a", None, "a", "", "b", "b"], "no batch for sample 's1', 's3'"),
        ("site", "not a column's name"),
        (["a", "b"], r"shape \(2,\), but there are 6 samples"),
        (pd.Series(list("ab"), ["s0", "s0"]), "names samples twice: 's0'"),
    ],
)
def test_bad_batches_are_named(batch, message):
    with pytest.raises(ValueError, match=message):
        kc.AutoCluster(2).fit(pd.DataFrame(study()[0][:6]).rename(index="s{}".format), batch=batch)


@pytest.mark.parametrize("name", ["AutoCluster", "KernelKMeans"])
def test_a_split_that_one_view_has_alone_is_pointed_out(name):
    rng, (X, _, batch, shifts) = np.random.default_rng(0), study(effect=0)
    views = {"rna": X[:, :25] + rng.normal(size=(len(X), 25)), "protein": X[:, 25:]}
    quietly(getattr(kc, name)(3, random_state=0).fit, views)
    views["protein"] = views["protein"] + rng.normal(0, 4, (len(shifts), 15))[batch]
    with pytest.warns(kc.KernelclustWarning, match="split that only view 'protein' has"):
        getattr(kc, name)(6, random_state=0).fit(views)
    quietly(getattr(kc, name)(3, random_state=0).fit, views, batch=batch)


@pytest.mark.parametrize("name", ["sc_mixology3_batch", "stemcells"])
def test_real_batches(name):
    with np.load(public_data.data_path(f"{name}.npz")) as file:
        X, truth, batch = file["view0"], file["y"], file["batch"]
    if name == "stemcells":
        truth, kept = truth == 0, slice(None)
    else:
        kept = truth != (batch == batch[0])  # each batch lacks another cell line
    model = kc.AutoCluster(len(set(truth))).fit(X[kept], batch=batch[kept])
    # The three fibroblasts of one study lie as far from the other fibroblasts as from the stem cells.
    assert kc.metrics.accuracy(truth[kept], model.labels_) > 0.975
