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
