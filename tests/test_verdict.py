"""The verdict on whether there are clusters, and the one population that the data are compared with."""

import numpy as np
import pandas as pd
import pytest
from benchmarks.noise import KINDS, graph
from scipy import stats
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.neighbors import kneighbors_graph

import kernelclust as kc
from kernelclust._numeric.copula import Copula, rotated
from kernelclust.methods.ensemble.gaps import beside

pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.protocols.KernelclustWarning")


def drawn(table, leaders=None):
    copula = Copula(table, leaders)
    return copula.table(rotated(copula.scores, np.random.default_rng(1)))


@pytest.mark.parametrize("shape", [(50, 4), (8, 30)])
def test_a_rotation_keeps_the_covariance_exactly(shape):
    rng = np.random.default_rng(0)
    rows = rng.exponential(size=shape) @ rng.normal(size=(shape[1], shape[1]))
    np.testing.assert_allclose(np.cov(rotated(rows, rng).T), np.cov(rows.T), atol=1e-9)


def test_a_draw_keeps_skew_zeros_steps_gaps_and_correlations():
    rng = np.random.default_rng(0)
    a, b, c = (rng.normal(size=(3, 2000)) + rng.normal(size=2000)) / 2**0.5
    table = np.column_stack([np.exp(a), b.clip(min=0), np.rint(c).clip(-2, 2)])
    table[::7, 0] = np.nan
    draw = drawn(table)
    np.testing.assert_array_equal(np.isnan(draw), np.isnan(table))
    assert (stats.ks_2samp(draw, table, nan_policy="omit").statistic < 0.04).all()
    assert np.mean(draw[:, 1] == 0) == pytest.approx(0.5, abs=0.04)
    assert set(draw[:, 2]) == {-2, -1, 0, 1, 2}
    np.testing.assert_allclose(*(pd.DataFrame(each).corr("spearman") for each in (draw, table)), atol=0.1)


def test_a_draw_gives_each_sample_one_level_of_a_category():
    table = np.eye(3)[np.random.default_rng(0).choice(3, 200, p=[0.7, 0.2, 0.1])]
    draw = drawn(table, np.zeros(3, dtype=int))
    assert (draw.sum(axis=1) == 1).all()
    np.testing.assert_array_equal(draw.sum(axis=0), table.sum(axis=0))


def test_a_draw_fills_the_valley_between_two_groups():
    column = np.random.default_rng(0).normal(12 * (np.arange(600) % 2))[:, None]
    assert np.mean(np.abs(column - 6) < 2) == 0 < 0.1 < np.mean(np.abs(drawn(column) - 6) < 2)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("kind", KINDS)
def test_one_population_is_one_cluster(kind):
    model = kc.AutoCluster().fit(KINDS[kind](np.random.default_rng(0), 100))
    assert (model.n_clusters_, model.structure_) == (1, "none")


def test_two_groups_in_one_column_are_clusters():
    truth = np.arange(180) % 3 == 2
    model = kc.AutoCluster().fit(np.random.default_rng(0).normal(40 + 56 * truth, 7).round()[:, None])
    assert (ari(truth, model.labels_), model.structure_) == (1, "clear")


def test_the_neighbour_graph_of_groups_has_clusters():
    truth = np.arange(150) % 3
    rows = np.random.default_rng(0).normal(5 * np.eye(5)[truth])
    assert ari(truth, kc.AutoCluster().fit_predict(graph(kneighbors_graph(rows, 10)))) > 0.9


def test_a_group_too_rare_for_a_random_probe_is_found():
    truth = np.arange(3000) < 8
    model = kc.AutoCluster(2).fit(np.random.default_rng(0).normal(5 * truth[:, None], size=(3000, 10)))
    assert (ari(truth, model.labels_), model.structure_) == (1, "clear")


def test_copies_of_noise_are_no_clusters():
    rows = np.random.default_rng(0).normal(size=(60, 5))
    assert kc.AutoCluster().fit(np.repeat(rows, 4, axis=0)).structure_ == "none"


def test_a_few_samples_met_many_times_are_the_clusters():
    truth = np.arange(60) % 4
    model = kc.AutoCluster().fit(np.random.default_rng(0).normal(size=(4, 5))[truth])
    assert ari(truth, model.labels_) == 1


@pytest.mark.parametrize("X", [np.ones((1, 3)), np.ones((40, 3)), np.ones((40, 300)), np.eye(4)])
def test_too_few_different_samples_are_one_cluster(X):
    with pytest.warns(kc.KernelclustWarning, match="too few of the samples differ"):
        model = kc.AutoCluster().fit(X)
    assert (model.n_clusters_, model.structure_) == (1, "none")


def three_in_two_views():
    """Only the first view tells cluster 0 from the others, and only the second tells those apart."""
    rng, truth = np.random.default_rng(0), np.arange(300) % 3
    first = rng.normal(size=(300, 4)) + np.outer(truth == 0, [14, 9, 0, 0])
    second = rng.normal(size=(300, 4)) + np.outer(np.array([0, -1, 1])[truth], [0, 0, 3, 2])
    return {
        "first": pd.DataFrame(first, columns=[*"abcd"]),
        "second": pd.DataFrame(second, columns=[*"efgh"]),
    }


def test_each_fork_names_the_view_and_the_feature_that_part_its_sides(tmp_path):
    model = kc.AutoCluster(3, view_weights=[2, 1]).fit(three_in_two_views())
    root, below = model.splits().itertuples()
    assert (root.left, root.right, below.left, below.right) == ((0,), (1, 2), (1,), (2,))
    assert (root.n_samples, below.n_samples) == (300, 200)
    assert root.views["first"] > 0.9 < below.views["second"]
    assert (set(root.features[:2]), set(below.features[:2])) == ({"a", "b"}, {"g", "h"})
    assert min(root.above_noise, below.above_noise) > 2
    assert min(root.stability, below.stability) > 0.9
    kc.save(model, tmp_path / "m.kcm")
    pd.testing.assert_frame_equal(kc.load(tmp_path / "m.kcm").splits(), model.splits())


def test_a_fork_through_one_population_stands_no_higher_than_noise():
    forks = kc.AutoCluster(4, view_weights=[2, 1]).fit(three_in_two_views()).splits()
    assert (forks["above_noise"] < 1.4).sum() == 1
    assert forks["above_noise"].idxmin() == forks["stability"].idxmin()
    assert kc.AutoCluster(1).fit(three_in_two_views()).splits().empty


def test_a_rare_group_that_peels_off_a_large_one_is_kept():
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(4), [900, 900, 900, 30])
    labels = kc.AutoCluster().fit(np.eye(12)[truth] * 5 + rng.normal(size=(2730, 12))).labels_
    assert ari(truth, labels) > 0.97
    assert 25 <= np.sum(labels == labels[-1]) <= 35


def test_a_small_group_leaves_no_sliver_of_its_cluster():
    groups, labels = np.array([1, 1, 0, 2, 0, 0]), np.array([0, 0, 0, 1, 1, 2])
    found = beside(groups, labels, np.array([300.0, 300, 6, 60, 40, 500]))
    assert ari(found, [0, 0, 0, 1, 2, 3]) == 1
