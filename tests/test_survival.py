"""Kaplan–Meier curves and the log-rank test, against lifelines and against brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from public_data import data_path
from scipy import stats

import kernelclust as kc
from kernelclust.metrics import logrank
from kernelclust.metrics.follow_up import FollowUp
from kernelclust.metrics.survival import Curve


def simulated(n=200, groups=4):
    """With censoring, many ties, and events at time 0."""
    rng, labels = np.random.default_rng(0), np.arange(n) % groups
    ends, lost = rng.exponential(6 + 3 * labels), rng.uniform(0, 25, n)
    return np.minimum(ends, lost).round(), (ends < lost).astype(int), labels


def cohort(name):
    if name == "simulated":
        return simulated()
    with np.load(data_path(f"{name}.npz")) as file:
        known = np.isfinite(file["time"] + file["event"])
        return file["time"][known], file["event"][known], file["y"][known]


@pytest.mark.parametrize("name", ["simulated", "tcga_acc", "tcga_brca348", "tcga_gbm100"])
def test_curves_and_the_test_agree_with_lifelines(name):
    lifelines = pytest.importorskip("lifelines")
    time, event, labels = cohort(name)
    theirs = lifelines.statistics.multivariate_logrank_test(time, labels, event)
    assert logrank(time, event, labels, method="chi2") == pytest.approx(
        (theirs.test_statistic, theirs.p_value)
    )
    assert logrank(time, event, labels)[0] == pytest.approx(theirs.test_statistic)
    for own in (labels == label for label in np.unique(labels)):
        curve = Curve.of(FollowUp.read(time[own], event[own]))
        fitted = lifelines.KaplanMeierFitter().fit(time[own], event[own])
        assert np.allclose(curve.survival, fitted.survival_function_.loc[curve.times].iloc[:, 0])
        assert np.allclose(curve.limits.T, fitted.confidence_interval_.loc[curve.times])
        assert np.array_equal(curve.at_risk, fitted.event_table.loc[curve.times, "at_risk"])
        # Rounded, since lifelines may take a curve at exactly a half to be just above it.
        curves = fitted.survival_function_.join(fitted.confidence_interval_).round(12)
        curves.iloc[curves.iloc[:, 0].to_numpy() == 0, 1:] = 1  # as in R, the limits are undefined at 0
        medians = lifelines.utils.median_survival_times(curves.cummin()).to_numpy()[0]
        assert [np.inf if median is None else median for median in curve.medians()] == medians.tolist()


def test_the_published_trial_of_6_mercaptopurine():
    """Freireich's remission times, for which textbooks give χ² = 16.79 and medians of 23 and 8 weeks."""
    treated = [6, 6, 6, 7, 10, 13, 16, 22, 23, -6, -9, -10, -11, -17, -19, -20, -25, -32, -32, -34, -35]
    weeks = np.array([*treated, 1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23])
    statistic, p = logrank(np.abs(weeks), weeks > 0, ["treated"] * 21 + ["placebo"] * 21)
    assert (round(statistic, 2), p) == (16.79, pytest.approx(4.17e-5, rel=0.01))
    assert [Curve.of(FollowUp.read(np.abs(w), w > 0)).medians()[0] for w in np.split(weeks, 2)] == [23, 8]


@pytest.mark.filterwarnings("error")
def test_the_limits_are_the_curve_where_it_is_one_or_zero():
    follow_up = FollowUp.read([0, 2, 3], [0, 1, 1])
    curve = Curve.of(follow_up)
    assert curve.survival.tolist() == [1, 0.5, 0]
    assert curve.limits == pytest.approx(np.array([[1, 0.005983, 0], [1, 0.910410, 0]]), abs=1e-6)
    assert Curve.of(follow_up.take([0])).limits.tolist() == [[1], [1]]
    assert Curve.of(follow_up.take([])).medians() == [None] * 3


def test_with_few_events_the_p_value_is_that_of_every_permutation():
    time, event = np.array([1, 2, 2, 4, 5, 5, 7, 8, 9, 9, 11, 12]), np.array([1, 1, 1, 0, 1, 0] * 2)

    def z(first):
        own = np.isin(range(12), first)
        groups = (stats.CensoredData.right_censored(time[rows], event[rows] == 0) for rows in (own, ~own))
        return abs(stats.logrank(*groups).statistic)

    exact = np.mean([z(pair) >= z((0, 1)) - 1e-9 for pair in itertools.combinations(range(12), 2)])
    labels = np.arange(12) < 2
    found = logrank(time, event, labels)
    assert found == (pytest.approx(z((0, 1)) ** 2), pytest.approx(exact, rel=0.15))
    assert logrank(time, event, labels, method="chi2")[1] < exact / 5
    assert logrank(time[::-1], event[::-1], ~labels[::-1]) == pytest.approx(found)


def test_a_cluster_that_is_never_at_risk_costs_no_degree_of_freedom():
    time, event, labels = simulated()
    more = logrank([*time + 1, 0.5], [*event, 0], [*labels, 9])
    assert more == pytest.approx(logrank(time, event, labels))


@pytest.mark.parametrize(
    "codes",
    [
        (False, True),
        ("0.0", "1.0"),
        ("0:LIVING", "1:DECEASED"),
        ("0:DiseaseFree", "1:Recurred/Progressed"),
        (" Alive", "DEAD"),
        ("FALSE", "TRUE"),
        ("no", "Yes"),
    ],
)
def test_events_as_people_code_them(codes):
    time, event, labels = simulated()
    assert logrank(time, np.array(codes)[event], labels) == logrank(time, event, labels)


def test_series_are_matched_and_samples_without_follow_up_are_counted():
    time, event, labels = (pd.Series(each).rename("p{}".format) for each in simulated())
    expected = logrank(time[3:], event[3:], labels[3:])
    time.iloc[:2], event = np.nan, event.astype("Int64").mask(event.index == "p2")
    with pytest.warns(UserWarning, match="3 of the 200 samples"):
        assert logrank(time, event[::-1], labels.sample(frac=1, random_state=0)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("time", "event", "labels", "message"),
    [
        ([1, -2, 3], [1, 1, 0], [0, 1, 1], "-2 in row 1, and a time cannot be negative"),
        ([1, np.inf, 3], [1, 1, 0], [0, 1, 1], "inf in row 1"),
        ([1, 2, 3], [1, 0, 2], [0, 1, 1], "2 in row 2"),
        ([1, 2, 3], [1, 2, 2], [0, 1, 1], "either of 1 and 2"),
        ([1, 2, 3], ["1:LIVING", "0", "0"], [0, 1, 1], "'1:LIVING' in row 0"),
        ([1, 2, 3], [1, 0], [0, 1, 1], "3 times, but 2 events"),
        ([1, 2, 3], [1, 0, 1], [0, 1], "3 times, but labels"),
        ([1, 2, 3], [1, 0, 1], [0, None, 1], "None in row 1"),
        ([1, 2, 3], [0, 0, 0], [0, 1, 1], "nothing to test"),
        ([1, 2, 3], [1, 1, 1], [0, 0, 0], "nothing to test"),
        ([np.nan] * 3, [1, 1, 1], [0, 0, 1], "no sample has both"),
        (pd.date_range("2020", periods=3), [1, 1, 1], [0, 0, 1], "are dates"),
    ],
)
def test_bad_input_names_its_place(time, event, labels, message):
    with pytest.raises(ValueError, match=message):
        logrank(time, event, labels)


def test_the_plot_has_each_curve_and_its_numbers_at_risk():
    time, event, labels = simulated(60, 2)
    ids = pd.Index([f"p{i}" for i in range(60)])
    model = kc.KernelKMeans(2, random_state=0).fit(pd.DataFrame(9 * labels + np.linspace(0, 1, 60), ids))
    ax = kc.plot.survival(model, pd.Series(time, ids)[::-1], event, Figure().subplots())
    at_risk = []
    for cluster, line in enumerate(ax.lines):
        own = model.labels_ == cluster
        curve = stats.ecdf(stats.CensoredData.right_censored(time[own], event[own] == 0)).sf
        assert np.allclose(line.get_xydata()[1:].T, [curve.quantiles, curve.probabilities])
        at_risk += ["■", str(cluster), *(str(np.sum(time[own] >= tick)) for tick in ax.get_xticks())]
    assert [text.get_text() for text in ax.texts] == ["Number at risk", *at_risk]
    assert ax.get_title("right") == f"log-rank p = {logrank(time, event, labels)[1]:#.2g}"


def trial(seed, n=200):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "cluster": rng.choice([*"abc"], n),
            "age": rng.normal(60, 9, n),
            "stage": rng.choice(["I", "II", "III"], n),
        }
    )
    risk = np.exp(0.7 * (table["cluster"] == "b") + 0.03 * table["age"] + 0.5 * (table["stage"] == "III"))
    return table.assign(time=np.ceil(rng.exponential(40 / risk)), event=rng.random(n) < 0.7)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("adjust", [[], ["age", "stage"]])
def test_hazard_ratios_agree_with_lifelines_under_ties(seed, adjust):
    lifelines, table = pytest.importorskip("lifelines"), trial(seed)
    assert table["time"].duplicated().mean() > 0.5
    found = kc.metrics.hazard_ratios(
        table["time"], table["event"], table["cluster"][::-1], adjust=table[adjust][::-1] if adjust else None
    )
    terms = pd.get_dummies(table[["time", "event", "cluster", *adjust]], drop_first=True, prefix_sep="=")
    expected = (
        lifelines.CoxPHFitter()
        .fit(terms, "time", "event")
        .summary.rename(index=lambda name: name.removeprefix("cluster="))
    )
    columns = ["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%", "p"]
    np.testing.assert_allclose(found, expected.loc[found.index, columns], rtol=1e-3)


def test_a_ratio_without_a_bound_is_named_and_the_others_stand():
    table = trial(0)
    table.loc[table["cluster"] == "c", "event"] = False
    with pytest.warns(kc.KernelclustWarning, match="does not converge for 'c', 'same'"):
        found = kc.metrics.hazard_ratios(
            table["time"], table["event"], table["cluster"], adjust=table[[]].assign(same=1)
        )
    others = table[table["cluster"] != "c"]
    assert found.loc[["c", "same"]].isna().all(axis=None)
    np.testing.assert_allclose(
        found[:1], kc.metrics.hazard_ratios(others["time"], others["event"], others["cluster"]), rtol=1e-4
    )


def test_a_median_has_no_upper_limit_where_only_the_last_death_would_give_one():
    assert Curve.of(FollowUp.read([3, 5, 8], [1, 1, 1])).medians() == [5, 3, None]
