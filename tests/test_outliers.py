"""Samples that belong to no cluster."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import adjusted_rand_score as ari

import kernelclust as kc
from kernelclust.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")


def with_strays(n, seed=0, count=12):
    """Three Gaussians of n samples in all, then `count` samples that lie 25 to 40 deviations away."""
    rng, truth = np.random.default_rng(seed), np.arange(n) % 3
    strays = rng.normal(size=(count, 6))
    strays *= rng.uniform(25, 40, (count, 1)) / np.linalg.norm(strays, axis=1, keepdims=True)
    X = np.vstack([5 * np.eye(3).repeat(2, axis=1)[truth] + rng.normal(size=(n, 6)), strays])
    return X, truth, np.arange(len(X)) >= n


@pytest.mark.parametrize(("n", "settings"), [(300, {}), (3000, {"n_landmarks": 150})])
def test_strays_are_marked_and_take_no_cluster(n, settings, tmp_path):
    X, truth, stray = with_strays(n)
    model = kc.AutoCluster(3, **settings).fit(X)
    assert ari(truth, model.labels_[:n]) > 0.98
    kc.save(model, tmp_path / "model.kcm")
    for each in model, kc.load(tmp_path / "model.kcm").at(5):
        np.testing.assert_array_equal(each.outliers_, stray)
        np.testing.assert_array_equal(each.predict(X), each.labels_)
        assert set(each.labels_[:n]) == set(range(each.n_clusters_))
        assert not each.confidence_[stray].any()
        assert not each.confidence(X)[stray].any()


def test_a_stray_has_the_nearest_cluster_unless_its_label_is_known():
    X, truth, _ = with_strays(150, count=0)
    X = np.vstack([X, 30 * np.eye(3).repeat(2, axis=1)])
    model = kc.AutoCluster(3).fit(X)
    assert model.outliers_[150:].all()
    assert ari([*truth, 0, 1, 2], model.labels_) == 1
    guided = kc.AutoCluster(3).fit(X, known_labels=[0, 1, 2, *[-1] * 147, 0, -1, -1])
    assert guided.outliers_[150:].tolist() == [False, True, True]


KINDS = {
    "one Gaussian column": lambda draw: draw(size=(2000, 1)),
    "two Gaussian columns": lambda draw: draw(size=(2000, 2)),
    "many Gaussian columns": lambda draw: draw(size=(500, 30)),
    "a tight rare group": lambda draw: np.vstack([draw(size=(600, 4)), draw(30, 0.3, (5, 4))]),
    "a diffuse cluster around": lambda draw: np.vstack([draw(0, 0.1, (400, 8)), draw(1, 3, (100, 8))]),
    "a small diffuse cluster beside": lambda draw: np.vstack([draw(0, 0.1, (600, 3)), draw(15, 3, (30, 3))]),
}


@pytest.mark.parametrize("settings", [{}, {"n_landmarks": 100}])
@pytest.mark.parametrize("kind", KINDS)
def test_members_of_clusters_are_not_outliers(kind, settings):
    X = KINDS[kind](np.random.default_rng(0).normal)
    assert not kc.AutoCluster(2, **settings).fit(X).outliers_.any()


def test_dask_marks_strays_that_its_sample_lacks():
    array = pytest.importorskip("dask.array")
    X, _, stray = with_strays(30_000)
    model = kc.AutoCluster(3, memory_budget="4MB", n_landmarks=100).fit(array.from_array(X, (10_000, 6)))
    np.testing.assert_array_equal(model.outliers_, stray)
    assert not model.confidence_[stray].any()


def test_the_command_lists_and_counts_them(tmp_path):
    X, _, stray = with_strays(150, count=4)
    table = pd.DataFrame(X, [f"s{999 - i}" for i in range(len(X))], list("abcdef"))
    table.rename_axis("sample").to_csv(tmp_path / "table.csv")
    result = CliRunner().invoke(
        main, ["fit", str(tmp_path / "table.csv"), "-k", "3", "--out", str(run := tmp_path / "run")]
    )
    assert pd.read_csv(run / "labels.csv")["outlier"].tolist() == stray.tolist()
    assert json.loads((run / "summary.json").read_text())["n_outliers"] == 4
    assert "4 samples far from every cluster" in result.output
    assert "4 samples far from every cluster" in (run / "report.html").read_text("utf-8")
