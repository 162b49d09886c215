"""Each cluster in the units of the user's tables."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import simulated
from scipy import sparse

import kernelclust as kc
from kernelclust.explain.markers import contrast
from kernelclust.explain.profiles import Profiles
from kernelclust.report.descriptions import amounts, percent


def test_profiles_hold_what_pandas_computes(cli, clusters):
    rng, kinds = np.random.default_rng(0), np.arange(80) % 2
    ids = pd.Index([f"c{i}" for i in range(80)], name="id")
    table = pd.DataFrame(
        {
            "contract": np.where(kinds, "monthly", rng.choice(["yearly", "=2 years"], 80)),
            "tenure": rng.normal(40 - 30 * kinds, 3).round(),
            "debt": rng.normal(-1e9 + 50 * kinds, 9),
            "paperless": (rng.random(80) < 0.1 + 0.8 * kinds).astype(float),
            "constant": 7.0,
        },
        ids,
    )
    table.iloc[::9, 1] = np.nan
    table[::-1].to_csv("customers.csv")
    cli("fit customers.csv -k 2 --out run")
    profiles, labels = pd.read_csv("run/profiles.csv", dtype={"cluster": str}), clusters("run")[ids]
    values = pd.get_dummies(table, prefix_sep="=", dtype=float)
    for cluster, found in profiles.set_index("feature").groupby("cluster"):
        assert found["effect"].is_monotonic_decreasing
        found, inside, outside = (
            found.loc[values.columns],
            values[labels == cluster],
            values[labels != cluster],
        )
        effects = ((inside.mean() - outside.mean()) / values.std(ddof=0)).fillna(0)
        assert np.allclose(found[["inside", "outside"]].T, [inside.mean(), outside.mean()], 1e-12, 1e-9)
        assert np.allclose(found["effect"], effects, atol=1e-6)
        assert found["measure"].tolist() == ["mean", "mean", "share", "mean", "share", "share", "share"]
    assert len(profiles) == 14
    text = " ".join(re.sub("<[^>]*>|&nbsp;", " ", Path("run/report.html").read_text()).split())
    short, long = table["tenure"].groupby(1 - kinds).mean()
    assert f"tenure {short:.0f} against {long:.0f}" in text
    assert "contract: monthly 100% against 0%" in text


def as_written(counts, form):
    return {
        "counts": counts,
        "sparse counts": sparse.csr_array(counts),
        "with gaps": np.where(np.random.default_rng(0).random(counts.shape) < 0.1, np.nan, counts),
        "logged counts": np.log2(1 + counts),
        "logged estimates": np.log2(1 + counts * np.random.default_rng(0).uniform(0.8, 1, counts.shape)),
    }[form]


@pytest.mark.parametrize(
    ("kind", "width", "form"),
    [
        ("sequencing", 200, "counts"),
        ("sequencing", 200, "with gaps"),
        ("sequencing", 200, "logged counts"),
        ("sequencing", 200, "logged estimates"),
        ("counts", 200, "sparse counts"),
        ("antibodies", 30, "counts"),
    ],
)
def test_depth_makes_no_marker(kind, width, form):
    """One cluster has two raised genes; the other was sequenced five times as deeply."""
    rng, deep = np.random.default_rng(0), np.arange(100) % 2 == 1
    rates = rng.lognormal(2.5, 0.7, width) * np.where(deep[:, None], 5, np.where(np.arange(width) < 2, 5, 1))
    X = as_written(rng.poisson(rng.gamma(20, rates / 20)), form)
    model = kc.KernelKMeans(2, preparation=kind, init=deep.astype(int)).fit(X)
    profiles = Profiles(model, X)
    assert np.median(contrast(profiles.views.views[0], [model.labels_]).effects[0]) < -1.3  # as they stand
    profile = next(profiles.tables())
    assert set(profile["feature"][:2]) == {"0", "1"}
    assert set(profile["measure"]) == {"mean at one depth"}
    assert profile["effect"].iloc[1] > 1.5
    assert abs(profile["effect"].median()) < 0.5


def test_counts_are_scaled_to_the_mean_total_and_normalised_logarithms_are_left_alone():
    counts = simulated.umi(np.random.default_rng(0), 300)
    scaled = counts * counts.sum(axis=1).mean() / counts.sum(axis=1, keepdims=True)
    for X, expected in (counts, scaled), (np.log1p(scaled), np.log1p(scaled)):
        model = kc.KernelKMeans(3, preparation="sequencing", n_init=1, random_state=0).fit(X)
        inside = next(Profiles(model, X).tables()).sort_index()["inside"]
        assert np.allclose(inside, expected[model.labels_ == 0].mean(axis=0))


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ((9.2, 38.4), ["9", "38"]),
        ((7.412, 7.389), ["7.412", "7.389"]),
        ((91234.5, -30000), ["91,234", "−30,000"]),
        ((0.2, 18), ["0.20", "18"]),
        ((3e-9, 0), ["3.0e−09", "0.0e+00"]),
    ],
)
def test_amounts_have_the_digits_that_tell_them_apart(values, texts):
    assert amounts(*values) == texts


def test_only_none_and_all_are_said_to_be():
    assert list(map(percent, [0, 0.001, 0.88, 0.999, 1])) == ["0%", "<1%", "88%", ">99%", "100%"]


def test_a_models_markers_of_counts_are_those_of_its_profiles():
    counts = simulated.umi(np.random.default_rng(0), 150) * (1 + 4 * (simulated.TRUTH[:, None] == 0))
    model = kc.AutoCluster(3, preparation="sequencing").fit(counts)
    for each in model, model.at(2):
        pd.testing.assert_frame_equal(each.markers_, Profiles(each, counts).markers)
