"""New samples are checked against the training samples, and new cohorts are aligned with them."""

import functools
import warnings

import numpy as np
import pandas as pd
import pytest
import simulated
from scipy import sparse, stats
from sklearn.metrics import adjusted_rand_score as ari

import kernelclust as kc
from kernelclust.cohorts.quantiles import QuantileMap
from kernelclust.data.annotated import NamedMatrix
from kernelclust.model.model import model_of

RNG = np.random.default_rng(2)  # the samples' noise is drawn from 0 and 1
CENTRES = 8 + RNG.normal(0, 1.5, 120) + RNG.normal(0, 0.8, (4, 120))
OFFSETS = RNG.normal(0, 2, 120)
CHANGES = {
    "z-scored": (lambda X: (X - X.mean()) / X.std(), "standardised"),
    "unlogged": (lambda X: 2**X, "training values look like logarithms"),
    "logged": (lambda X: np.log(X.clip(lower=0.5)), "another scale"),
    "in another unit": (lambda X: 10 * X, "spread (9|1).* times as widely"),
    "shifted": (lambda X: X + OFFSETS, "columns are shifted, most of all 'g"),
}


def cohort(kinds, size=20, seed=1):
    truth = np.tile(kinds, size)
    values = CENTRES[truth] + np.random.default_rng(seed).normal(size=(len(truth), 120))
    return pd.DataFrame(values).add_prefix("g"), truth


@functools.cache
def fitted(name="AutoCluster"):
    X, truth = cohort([0, 1, 2], 30, seed=0)
    model = getattr(kc, name)(3, random_state=0).fit(X)
    return model, pd.crosstab(model.labels_, truth).idxmax(axis=1).to_numpy()


def quietly(action, *arguments, **options):
    with warnings.catch_warnings(action="error", category=kc.KernelclustWarning):
        return action(*arguments, **options)


@pytest.mark.parametrize("name", ["AutoCluster", "KernelKMeans"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_cohort_is_named_and_can_be_aligned(change, name):
    (model, classes), (alter, cause) = fitted(name), CHANGES[change]
    with pytest.warns(kc.KernelclustWarning, match=f"view 'view0'.*unlike the training samples.*{cause}"):
        model.predict(alter(cohort([0, 1, 2])[0]))
    for kinds in [0, 1, 2], [0, 2], [1, 1, 1, 1, 2]:
        X, truth = cohort(kinds)
        np.testing.assert_array_equal(classes[quietly(model.predict, alter(X), batch="theirs")], truth)


@pytest.mark.parametrize(("kinds", "size"), [([0, 1, 2], 50), ([1], 200), ([0, 2], 2), ([2], 1)])
def test_any_mixture_of_known_kinds_raises_no_alarm(kinds, size):
    model, X = fitted()[0], cohort(kinds, size)[0]
    assert quietly(model.is_novel, X).mean() <= 0.05
    assert np.median(model.confidence(X)) > 0.95


@pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
@pytest.mark.parametrize("change", CHANGES)
def test_confidence_falls_and_alignment_restores_it(change):
    model, X = fitted()[0], CHANGES[change][0](cohort([0, 1, 2])[0])
    assert model.confidence(X).max() <= 0.5
    assert np.median(model.confidence(X, batch="theirs")) > 0.95


def test_a_new_kind_is_novel_among_known_ones_even_in_a_shifted_cohort():
    model, (X, truth) = fitted()[0], cohort([0, 1, 2, 3])
    for new, batch in (X, None), (X + OFFSETS, "theirs"):
        with pytest.warns(kc.KernelclustWarning, match="^2.% of the new samples.*of a new kind") as caught:
            novel = model.is_novel(new, batch=batch)
        assert len(caught) == 1
        assert novel[truth == 3].mean() >= 0.9
        assert novel[truth < 3].mean() <= 0.05


@pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
@pytest.mark.parametrize("name", ["AutoCluster", "KernelKMeans", "RMKC"])
def test_novelty_depends_on_no_other_sample(name):
    model, (X, truth) = fitted(name)[0], cohort([0, 1, 2, 3], 10)
    novel = model.is_novel(X)
    assert novel[truth == 3].mean() >= 0.9 > 0.1 >= novel[truth < 3].mean()
    np.testing.assert_array_equal(model.is_novel(X[::-1])[::-1], novel)
    np.testing.assert_array_equal(
        np.concatenate([model.is_novel(X[row : row + 3]) for row in range(0, 40, 3)]), novel
    )


@pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
def test_novelty_is_judged_on_the_features_that_a_query_has():
    model, (X, truth) = kc.AutoCluster(3).fit(cohort([0, 1, 2], 100, seed=0)[0]), cohort([0, 1, 2, 3], 50)
    novel = model.is_novel(X.iloc[:, ::3])
    assert novel[truth == 3].mean() >= 0.7 > 0.1 >= novel[truth < 3].mean()


@pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
@pytest.mark.parametrize("kind", range(4))
def test_a_cohort_of_one_kind_is_not_moved_onto_another(kind):
    (model, classes), X = fitted(), cohort([kind], 60)[0] + 0.1 * OFFSETS
    if kind == 3:
        assert model.is_novel(X, batch="theirs").mean() > 0.9
        assert model.confidence(X, batch="theirs").max() <= 0.5
    else:
        assert (classes[model.predict(X, batch="theirs")] == kind).all()


def test_a_cohort_needs_only_the_genes_that_the_model_uses():
    counts = pd.DataFrame(simulated.umi(np.random.default_rng(0))).add_prefix("g")
    model = kc.AutoCluster(3, preparation={"kind": "sequencing", "n_genes": 60}).fit(counts)
    used = counts.iloc[:, model_of(model).features.schema.layouts[0].used]
    assert used.shape[1] < counts.shape[1] / 10
    with warnings.catch_warnings(action="ignore"):
        assert ari(simulated.TRUTH, model.predict(used)) > 0.9
    with pytest.raises(ValueError, match=r"\(60 of 60\)"):
        model.predict(counts.drop(columns=used.columns))


def test_only_the_view_that_changed_is_named():
    X, new = cohort([0, 1, 2], 30, seed=0)[0], cohort([0, 1, 2])[0]
    model = kc.AutoCluster(3).fit({"rna": X.iloc[:, :60], "protein": X.iloc[:, 60:]})
    with pytest.warns(kc.KernelclustWarning) as caught:
        model.predict({"rna": new.iloc[:, :60], "protein": 2 ** new.iloc[:, 60:]})
    assert [str(each.message)[:14] for each in caught] == ["view 'protein'"]


def test_known_and_new_batches_come_in_one_call():
    X, truth = cohort([0, 1, 2], 30, seed=0)
    site = np.arange(len(X)) // 45
    model = kc.AutoCluster(3).fit(X + site[:, None] * OFFSETS, batch=site)
    new, kinds = cohort([0, 1, 2])[0], np.tile([0, 1, 2], 20)
    together = pd.concat([new + OFFSETS, 2**new, new - OFFSETS[::-1]], ignore_index=True)
    labels = quietly(model.predict, together, batch=np.repeat(["1", "unlogged", "shifted"], len(new)))
    assert ari([*truth, *np.tile(kinds, 3)], [*model.labels_, *labels]) == 1


def test_values_that_the_preparation_cannot_take_are_aligned_with_a_warning():
    counts = simulated.deep(np.random.default_rng(0))
    model = kc.AutoCluster(3).fit(counts[:60])
    with pytest.warns(kc.KernelclustWarning, match="standardised.*aligned as a new cohort"):
        labels = model.predict(np.nan_to_num(stats.zscore(counts[60:])))
    assert ari(simulated.TRUTH, [*model.labels_, *labels]) == 1
    counts[70, 5] = -1
    with pytest.raises(ValueError, match="row 10, column 5"):
        model.predict(counts[60:])


def test_a_cohort_too_small_to_align_is_taken_as_it_is():
    model, X = fitted()[0], cohort([0, 1, 2], 2)[0]
    with pytest.warns(kc.KernelclustWarning, match="'few' has fewer than 10 samples.*taken as they are"):
        np.testing.assert_array_equal(model.predict(X, batch="few"), model.predict(X))


def test_ranks_undo_any_rising_curve_and_keep_gaps():
    values = np.random.default_rng(0).normal(size=(200, 3))
    values[:, 2] = values[:, 2] > 1
    bent = np.column_stack([np.exp(values[:, 0]), values[:, 1] ** 3, 1 - values[:, 2]])
    mapping = QuantileMap.fit(bent, np.ones(200), values, np.ones(200))
    bent[0, 0], expected = np.nan, np.column_stack([values[:, :2], bent[:, 2]])
    expected[0, 0] = np.nan
    np.testing.assert_array_equal(mapping(bent), expected)


@pytest.mark.parametrize("name", ["AutoCluster", "RMKC", "WeightedKernelPCA"])
def test_absent_features_are_gaps_that_are_counted(name):
    X, new = cohort([0, 1, 2], seed=0)[0], cohort([0, 1, 2])[0]
    model = getattr(kc, name)(3, preparation="auto", random_state=0).fit(X)
    fewer = new.iloc[:, :35:-1]
    with pytest.warns(
        kc.KernelclustWarning, match=r"'g0', .*\(36 of 120\). They are taken for gaps"
    ) as caught:
        labels = model.predict(fewer)
    assert len(caught) == 1
    np.testing.assert_array_equal(labels, model.predict(fewer.reindex(columns=X.columns)))
    with pytest.raises(ValueError, match=r"view 'view0' lacks .*\(109 of 120\). It needs a tenth"):
        model.predict(new.iloc[:, :11])


@pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
def test_absent_features_of_a_sparse_view_are_the_same_gaps():
    counts = pd.DataFrame(simulated.umi(np.random.default_rng(0))).add_prefix("g")
    model, fewer = kc.AutoCluster(3).fit(counts[:60]), counts.iloc[60:, 400:]
    thin = NamedMatrix(sparse.csr_array(fewer.to_numpy()), fewer.index, fewer.columns)
    np.testing.assert_allclose(model.transform(thin), model.transform(fewer.reindex(columns=counts.columns)))


def test_samples_that_lack_a_view_are_no_more_often_novel():
    X, new = cohort([0, 1, 2], 60, seed=0)[0], cohort([0, 1, 2], 100)[0]
    model = kc.AutoCluster(3).fit({"rna": X.iloc[:, :110], "protein": X.iloc[:, 110:]})
    assert model.is_novel({"protein": new.iloc[:, 110:]}).mean() <= 0.05


def test_a_level_with_a_no_break_space_is_met_by_its_plain_spelling():
    answers = simulated.categories(np.random.default_rng(0))
    model = kc.AutoCluster(3).fit(answers.replace("maybe", "not\u00a0sure"))
    np.testing.assert_array_equal(model.predict(answers.replace("maybe", "not sure")), model.labels_)


def test_a_view_without_weight_does_not_stop_an_alignment():
    counts, X = simulated.deep(np.random.default_rng(0))[:60], cohort([0, 1, 2], seed=0)[0]
    model = kc.AutoCluster(3, view_weights=[1, 0]).fit([X, counts])
    labels = model.predict([X + OFFSETS, np.nan_to_num(stats.zscore(counts))], batch="theirs")
    np.testing.assert_array_equal(labels, model.labels_)
