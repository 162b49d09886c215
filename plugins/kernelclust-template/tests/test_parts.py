"""The conformance checks cannot know what a part is meant to compute; these tests do."""

import itertools
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import stats
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel

import kernelclust as kc
from kernelclust.protocols import KernelBlocks
from kernelclust.testing import strategies

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=10)


@seeded
@given(strategies.tables())
def test_spearman_is_scipys(table):
    expected = ((1 + stats.spearmanr(table, axis=1).statistic) / 2) ** 4
    np.testing.assert_allclose(kc.part("kernel", "spearman").block(table, table, {}), expected, atol=1e-12)


def test_angles_are_as_far_apart_as_their_chord():
    first, second = kc.part("preparation", "angles", period=24).transform(np.array([[23.0], [3.0]]), {})
    assert np.linalg.norm(first - second) == pytest.approx(1)  # a sixth of the circle


def test_auto_takes_angles_only_where_the_columns_say_so():
    truth = np.arange(80) % 2
    bearings = pd.DataFrame(np.random.default_rng(0).normal(180 * truth[:, None], 20, (80, 2)) % 360)
    model = kc.AutoCluster(2).fit(bearings.add_suffix("_degrees"))
    assert model.preparation_["view0"]["kind"] == "angles"
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert model.fit(bearings.add_suffix("_metres")).preparation_["view0"]["kind"] == "continuous"


def test_the_example_beats_rbf():
    ours, rbf = runpy.run_path(Path(__file__).parents[1] / "example.py")["compare"](0)
    assert ours > rbf + 0.3


@seeded
@given(strategies.kernel_problems())
def test_anova_sums_the_products_of_every_subset(problem):
    kernels, theta, _ = problem
    terms = [weight * kernel for weight, kernel in zip(theta, kernels, strict=True)]
    subsets = (subset for size in range(len(terms)) for subset in itertools.combinations(terms, size + 1))
    combined = kc.part("combiner", "anova").combine(KernelBlocks.square(kernels), theta)
    np.testing.assert_allclose(combined, sum(np.prod(subset, axis=0) for subset in subsets), atol=1e-12)


@pytest.mark.parametrize("C", [0.01, 1, 1000])
@seeded
@given(problem=strategies.kernel_problems())
def test_active_set_agrees_with_smo(C, problem):
    expected = kc.ratio_objective(*problem, C=C, solver={"name": "smo", "tol": 1e-7})
    assert kc.ratio_objective(*problem, C=C, solver="active_set") == pytest.approx(expected, rel=1e-6)


def test_exchange_finds_equal_clusters_where_single_moves_are_stuck():
    X, truth = make_blobs(60, centers=5 * np.eye(2, 20), random_state=0)

    def score(search):
        model = kc.RMKC(
            kernels="linear", label_search=search, balance=0, n_init=1, n_candidates=1, preparation=None
        )
        runs = (model.set_params(random_state=seed).fit_predict(X) for seed in range(5))
        return np.mean([adjusted_rand_score(truth, labels) for labels in runs])

    assert score("exchange") > score("least_confident") + 0.3


def test_diffusion_has_the_eigenvalues_of_its_random_walk():
    kernel = rbf_kernel(np.random.default_rng(0).normal(size=(30, 2)))
    flattened = kernel / np.outer(kernel.sum(axis=1), kernel.sum(axis=1)) ** 0.8
    values = np.linalg.eigvals(flattened / flattened.sum(axis=1, keepdims=True)).real
    model = kc.WeightedKernelPCA(3, kernels="precomputed", weighting={"name": "diffusion", "alpha": 0.8})
    np.testing.assert_allclose(model.fit(kernel).eigenvalues_, np.sort(values)[:-4:-1])


SHARED = """label\tGroup\tnumOtus\tOtu1\tOtu2\tOtu3
0.03\t007\t3\t5\t0\t2\t
0.03\tF3D1\t3\t1\t9\t4\t
0.05\t007\t2\t5\t2\t
0.05\tF3D1\t2\t10\t4\t
"""


def test_mothur_gives_a_view_for_each_label(tmp_path):
    (path := tmp_path / "gut.shared").write_text(SHARED)
    views = kc.io.read_views(path).views
    assert views["0.03"].loc["007"].to_dict() == {"Otu1": 5, "Otu2": 0, "Otu3": 2}
    assert views["0.05"].loc["F3D1"].to_dict() == {"Otu1": 10, "Otu2": 4}
    assert list(kc.io.read_views(f"{path}:0.05").views) == ["0.05"]


def test_mothur_refuses_a_line_that_is_cut_short(tmp_path):
    (path := tmp_path / "gut.shared").write_text(SHARED[:-4])
    with pytest.raises(ValueError, match=r"gut\.shared: reader 'mothur' .* line 5: 1 counts, for 2 OTUs"):
        kc.io.read_views(path)


def test_mothur_does_not_take_a_thousands_separator_for_a_decimal_point(tmp_path):
    (path := tmp_path / "gut.shared").write_text(SHARED.replace("\t9\t", "\t1.400\t"))
    with pytest.raises(ValueError, match=r"line 3: .*'1\.400'"):
        kc.io.read_views(path)


def test_k_medoids_reaches_the_best_pair_of_medoids():
    x = np.random.default_rng(0).normal(size=20) + 4 * (np.arange(20) % 2)
    weights, distances = np.arange(1.0, 21.0), np.abs(x[:, None] - x) / x.std()
    best = min(weights @ distances[:, pair].min(axis=1) for pair in itertools.combinations(range(20), 2))
    model = kc.make("k_medoids", preparation=None, random_state=0).fit(x[:, None], sample_weight=weights)
    assert model.objective_ == pytest.approx(best)


def test_density_peaks_counts_the_samples_that_a_node_stands_for():
    def labels(mass):
        nodes = SimpleNamespace(rows=np.array([[0.0], [1.0], [3.0], [6.0]]), mass=np.array(mass))
        return kc.part("member", "density_peaks").partition(nodes, 2).tolist()

    assert labels([9, 1, 1, 8]) == [0, 0, 0, 1]
    assert labels([9, 1, 8, 1]) == [0, 0, 1, 1]
