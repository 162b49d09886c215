"""Questions, answers, and the edits of a fitted model."""

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score as ari

import kernelclust as kc

pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")
N = 240
TRUTH = np.arange(N) % 4


def blobs(seed=0, apart=9.0, n=N, prefix="s"):
    rows = np.random.default_rng(seed).normal(apart * np.eye(4, 6)[np.arange(n) % 4])
    return pd.DataFrame(rows, [f"{prefix}{i}" for i in range(n)], [*"abcdef"])


@pytest.fixture(scope="module")
def model():
    fitted = kc.AutoCluster().fit(blobs())
    assert fitted.labels_.tolist() == TRUTH.tolist()
    return fitted


def names(model):
    return model.cluster_names_[model.labels_]


def test_questions_cover_the_clusters_first_and_never_repeat(model):
    assert sorted(TRUTH[[int(each[1:]) for each in model.questions(4)]]) == [0, 1, 2, 3]
    asked = []
    for _ in range(3):
        asked += list(questions := model.questions(7))
        model = model.refine(
            {each: "" if each == questions[0] else f"c{int(each[1:]) % 4}" for each in questions}
        )
    assert len(set(asked)) == 21
    assert sorted([*asked, *model.questions(1000)]) == sorted(model.sample_ids_)


def test_answers_join_clusters_and_leave_the_untouched_alone(model):
    refined = model.refine({"s0": "Red  fox", "s1": " red FOX", "s2": "hen", "s3": None})
    assert refined.cluster_names_[:2].tolist() == ["Red fox", "hen"]
    np.testing.assert_array_equal(refined.labels_, np.array([0, 0, 1, 2])[TRUTH])
    assert refined.cluster_names_[2] == model.cluster_names_[3]
    assert refined.predict_names(blobs(1)[:3]).tolist() == ["Red fox", "Red fox", "hen"]
    assert model.n_clusters_ == 4


def test_answers_add_up_and_can_be_corrected(model):
    first, second = {"s0": "x", "s1": "y"}, {"s2": "X", "s3": "z"}
    stepwise = model.refine(first).refine(second)
    np.testing.assert_array_equal(names(stepwise), names(model.refine(first | second)))
    assert set(names(stepwise.refine({"s3": "y"}))) == {"x", "y"}


def test_a_wrong_answer_is_outvoted(model):
    answers = {f"s{i}": "wxyz"[i % 4] for i in range(20)} | {"s4": "x"}
    assert np.sum(names(model.refine(answers)) != np.array([*"wxyz"])[TRUTH]) <= 3


def test_the_view_and_feature_that_the_answers_follow_are_learned():
    def study(seed):
        rng = np.random.default_rng(seed)
        side = rng.integers(2, size=N)
        small = pd.DataFrame(rng.normal(np.c_[4 * side, np.zeros((N, 3))]))
        return {"large": blobs(seed).to_numpy(), "small": small.to_numpy()}, np.array(["left", "right"])[side]

    (views, sides), (new, new_sides) = study(0), study(1)
    refined = fitted = kc.AutoCluster(4, view_weights=[4, 1]).fit(views)
    for _ in range(3):
        refined = refined.refine({each: sides[each] for each in refined.questions(10)})
    assert abs(ari(sides, fitted.labels_)) < 0.05
    assert np.mean(names(refined) == sides) > 0.93 < np.mean(refined.predict_names(new) == new_sides)
    assert refined.view_weights_[1] > 0.5
    np.testing.assert_array_equal(refined.predict(views), refined.labels_)


def test_thirty_answers_name_the_digits():
    X, digits = load_digits(return_X_y=True)
    model = kc.AutoCluster().fit(X[:900])
    for _ in range(3):
        model = model.refine({each: str(digits[each]) for each in model.questions(10)})
    assert np.mean(names(model) == digits[:900].astype(str)) > 0.93


def test_pairs_join_and_divide(model):
    assert ari(np.array([0, 0, 1, 2])[TRUTH], model.refine(together=[("s0", "s1")]).labels_) == 1
    coarse = model.merge([0, 1])
    assert (
        ari(TRUTH, coarse.refine(apart=[("s0", "s1")], together=[("s0", "s4"), ("s1", "s5")]).labels_) > 0.98
    )
    assert set(names(model.refine({"s0": "x"}, together=[("s0", "s1")]))[TRUTH < 2]) == {"x"}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.refine({"s0": "x", "t9": "y"}), "no sample 't9'"),
        (lambda m: m.refine(["s0"]), "a dict or a Series"),
        (lambda m: m.refine(together=("s0", "s1")), "'s0' is no pair"),
        (
            lambda m: m.refine(together=[("s0", "s1"), ("s1", "s2")], apart=[("s0", "s2")]),
            "'s0', 's1', 's2' belong together",
        ),
        (lambda m: m.refine({"s0": "x", "s1": "y"}).refine(together=[("s0", "s1")]), "are named 'x', 'y'"),
        (lambda m: m.refine({"s0": "x", "s1": "X"}, apart=[("s0", "s1")]), "'s0', 's1' belong apart"),
        (lambda m: m.refine(pd.Series(["x", "y"], ["s0", "s0"])), "'s0' is named both"),
        (lambda m: m.merge([1, 7]), "no cluster 7; the clusters are 0 to 3"),
        (lambda m: m.merge([1, 1]), "two clusters or more"),
        (lambda m: m.split("fox"), "no cluster 'fox'"),
        (lambda m: m.split(0, 61), "only 60 distinct samples"),
        (lambda m: m.rename({0: "a", 1: " A"}), "would both be called"),
    ],
)
def test_bad_edits_are_named(model, edit, message):
    with pytest.raises(ValueError, match=message):
        edit(model)


@pytest.mark.parametrize("n_landmarks", [None, 120])
def test_merging_and_splitting_move_no_other_border(n_landmarks):
    X, new = blobs(apart=3, n=1200), blobs(1, 3, 1200)
    model = kc.AutoCluster(4, n_landmarks=n_landmarks).fit(X)
    merged, numbers = model.merge([1, 2]), np.array([0, 1, 1, 2])
    np.testing.assert_array_equal(merged.labels_, numbers[model.labels_])
    np.testing.assert_array_equal(merged.predict(new), numbers[model.predict(new)])
    divided, back = merged.split(1, 2), np.array([0, 1, 2, 1])
    np.testing.assert_array_equal(back[divided.labels_], merged.labels_)
    np.testing.assert_array_equal(back[divided.predict(new)], merged.predict(new))
    np.testing.assert_array_equal(divided.predict(X), divided.labels_)
    assert ari(model.labels_, divided.labels_) > 0.85


def test_a_split_finds_its_own_number_or_says_that_there_is_none(model):
    divided = model.merge([0, 1, 2]).rename({0: "fox"}).split("Fox")
    assert ari(TRUTH, divided.labels_) == 1
    assert sorted(set(names(divided)[TRUTH < 3])) == ["fox 1", "fox 2", "fox 3"]
    with pytest.warns(kc.KernelclustWarning, match="cluster 3 shows no structure"):
        np.testing.assert_array_equal(model.split(3).labels_, model.labels_)


def test_a_name_for_a_whole_cluster_outlasts_later_answers(model):
    named = model.merge([0, 1]).rename({0: "fox", 1: "hen"})
    later = named.refine({"s3": "HEN"})
    np.testing.assert_array_equal(names(later), np.array(["fox", "fox", "hen", "hen"])[TRUTH])
    assert "fox" in named.refine({"s1": "owl"}).cluster_names_


def test_evidence_is_kept_by_names_and_dropped_by_edits(model):
    assert model.rename({0: "fox"}).structure_ == "clear"
    merged = model.merge([0, 1])
    assert merged.structure_ is merged.levels_ is merged.recipe_ is merged.candidates_ is None
    assert merged.at(4).structure_ == "clear"
    assert merged.markers_["cluster"].max() == 2


@pytest.mark.parametrize("identifiers", [False, True])
def test_an_edited_model_is_saved_whole(model, identifiers, tmp_path):
    edited = model.refine({"s0": "fox", "s1": "fox", "s2": "hen"}).merge([1, 2])
    kc.save(edited, tmp_path / "m.kcm", identifiers=identifiers)
    loaded, new = kc.load(tmp_path / "m.kcm"), pd.concat([blobs(1), blobs(2, prefix="far")[:1] - 40])
    np.testing.assert_array_equal(loaded.predict_names(new), edited.predict_names(new))
    np.testing.assert_array_equal(loaded.confidence(new), edited.confidence(new))
    assert loaded.is_novel(new)[-1]
    sample = "s3" if identifiers else 3
    np.testing.assert_array_equal(names(loaded.refine({sample: "owl"})), names(edited.refine({"s3": "owl"})))
    if not identifiers:
        with pytest.raises(ValueError, match="saved without identifiers=True"):
            loaded.refine({"s3": "owl"})


def test_names_are_written_to_an_anndata():
    cells = anndata.AnnData(blobs())
    kc.annotate(cells, kc.AutoCluster().fit(cells).refine({"s0": "T", "s1": "T"}))
    assert cells.obs["kernelclust"][:4].tolist() == ["T", "T", "1", "2"]


def test_known_labels_may_be_names(model):
    known = {"s0": "fox", "s1": "Fox", "s2": "hen"}
    np.testing.assert_array_equal(
        names(kc.AutoCluster().fit(blobs(), known_labels=known)), names(model.refine(known))
    )
    for estimator in kc.AutoCluster(4), kc.WeightedKernelPCA(4, random_state=0):
        fitted = estimator.fit(blobs(), known_labels=["hen", None, "fox", *[None] * (N - 3)])
        assert names(fitted)[[4, 6]].tolist() == ["hen", "fox"]
        assert ari(TRUTH, fitted.labels_) == 1


def test_clusters_are_named_by_their_markers_and_shown_by_their_central_members(model):
    assert model.cluster_names_.tolist() == ["high a", "high b", "high c", "high d"]
    X = blobs()
    distances = ((X - X.groupby(TRUTH).transform("mean")) / X.std()).pow(2).sum(axis=1)
    ranks = distances.groupby(TRUTH).rank()[model.examples_["sample"]]
    assert model.examples_["cluster"].tolist() == np.repeat(range(4), 5).tolist()
    assert ranks.median() <= 8


def test_markers_of_counts_have_a_fold_change_a_share_and_their_support():
    rng, truth = np.random.default_rng(0), np.arange(200) % 2
    rates = np.tile(rng.lognormal(0, 1, 300), (2, 1))
    rates[:, :20] = np.where(np.arange(20) % 2 == np.arange(2)[:, None], 4, 0.5)
    counts = rng.poisson(rates[truth])
    counts[:, 20], counts[[0, 2, 4], 20] = 0, 60
    markers = kc.AutoCluster(2, preparation="sequencing").fit(counts).markers_.query("cluster == 0")
    columns = markers["feature"].astype(int).to_numpy()
    assert sorted(columns) == list(range(0, 20, 2))
    inside, outside = counts[truth == 0][:, columns], counts[truth == 1][:, columns]
    np.testing.assert_array_equal(markers["n_samples"], (inside > 0).sum(axis=0))
    np.testing.assert_allclose(
        markers[["share", "share_outside"]].T, [(inside > 0).mean(0), (outside > 0).mean(0)]
    )
    np.testing.assert_allclose(markers["fold_change"], inside.mean(axis=0) / outside.mean(axis=0), rtol=0.08)


def test_profiles_are_the_means_inside_and_outside(model):
    table = kc.profiles(model, blobs()[::-1]).pivot(index="cluster", columns="feature", values="inside")
    np.testing.assert_allclose(table, blobs().groupby(TRUTH).mean())
