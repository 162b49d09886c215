"""What a fit says of the columns that it never saw: survival, sites and the rest."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kernelclust as kc
from kernelclust.report.association import associate, associations
from kernelclust.report.outcomes import look_like_survival

FIT = "fit genes.csv lipids.csv -k 3 -m kernel_kmeans --no-report --json --force --out run"
ANNOTATED = f"{FIT} --annotations clinic.csv"


@pytest.fixture
def clinic(study):
    kinds, rng = study[1], np.random.default_rng(0)
    months = rng.exponential(kinds.map({"basal": 5, "her2": 20, "luminal": 60})).round(1)
    status = rng.choice(["0:LIVING", "1:DECEASED"], 60, p=[0.2, 0.8])
    table = pd.DataFrame(
        {"OS_MONTHS": months, "OS_STATUS": status, "age": rng.normal(60, 9, 60)}, kinds.index
    )
    table[::-1].to_csv("clinic.csv")
    return table


def test_survival_is_tested_and_never_steers_the_fit(cli, clusters, clinic):
    plain = json.loads(cli(ANNOTATED).stdout)
    assert [link["name"] for link in plain["annotations"]] == ["age"]
    assert "--survival OS_MONTHS,OS_STATUS" in plain["warnings"][0]
    labels = clusters("run")

    clinic.loc["p0", "OS_MONTHS"], clinic.loc["p1", "OS_STATUS"] = np.nan, None
    clinic.drop("p2")[::-1].to_csv("clinic.csv", sep=";", decimal=",")
    summary = json.loads(cli(f"{ANNOTATED} --survival OS_MONTHS,OS_STATUS").stdout)
    assert clusters("run").equals(labels)
    expected = kc.metrics.logrank(clinic["OS_MONTHS"][3:], clinic["OS_STATUS"], labels)[1]
    assert summary["logrank_p"] == pytest.approx(expected)
    assert (summary["survival"]["n_left_out"], summary["survival"]["n_samples"]) == (3, 57)
    assert [link["name"] for link in summary["annotations"]] == ["age"]
    assert "3 without follow-up" in cli("fit --recipe run/recipe.toml --no-report --out again").stderr


def test_survival_in_a_view_is_no_feature(cli, study, clinic):
    study[0]["lipids"].join(clinic.iloc[:, :2]).to_csv("lipids.csv")
    summary = json.loads(cli(f"{FIT} --annotations lipids.csv --survival OS_MONTHS,OS_STATUS").stdout)
    assert summary["views"][1]["n_features"] == 5
    assert not pd.read_csv("run/profiles.csv")["feature"].str.startswith("OS").any()
    cli("predict run/model.kcm genes.csv lipids.csv --out later")


@pytest.mark.parametrize(
    ("cell", "option", "message"),
    [
        (("OS_MONTHS", -3), "OS_MONTHS,OS_STATUS", "'OS_MONTHS' has -3.0 for sample 'p7', and a time cannot"),
        (("OS_MONTHS", ">60"), "OS_MONTHS,OS_STATUS", "'OS_MONTHS' has '>60' for sample 'p7'"),
        (("OS_STATUS", "lost"), "OS_MONTHS,OS_STATUS", "'OS_STATUS' has 'lost' for sample 'p7'"),
        (("OS_STATUS", "pending"), "OS_MONTHS,OS_STATUS", "name it with --missing"),
        (("age", 1), "os_month,OS_STATUS", "no column 'os_month'; did you mean 'OS_MONTHS'?"),
        (("age", 1), "OS_STATUS,OS_MONTHS", "the time column 'OS_STATUS' has"),
        (("age", 1), "OS_MONTHS,OS_STATUS --batch OS_STATUS", "which steer the fit"),
        (("age", 1), "OS_MONTHS", "two columns as TIME,EVENT"),
    ],
)
def test_bad_survival_is_refused_with_its_place(cli, clinic, cell, option, message):
    clinic = clinic.astype(object)
    clinic.loc["p7", cell[0]] = cell[1]
    clinic.to_csv("clinic.csv")
    assert message in cli(f"{ANNOTATED} --survival {option}", status=2).stderr
    assert "add --annotations" in cli(f"{FIT} --survival {option}", status=2).stderr
    assert not Path("run").exists()


def test_doubtful_survival_gets_a_warning_and_no_event_no_test(cli, clinic):
    dead = clinic["OS_STATUS"] == "1:DECEASED"
    clinic.assign(days=clinic["OS_MONTHS"].where(dead), censored=0).to_csv("clinic.csv")
    assert "their last follow-up" in cli(f"{ANNOTATED} --survival days,OS_STATUS").stderr
    summary = json.loads(cli(f"{ANNOTATED} --survival OS_MONTHS,censored").stdout)
    assert summary["logrank_p"] is None
    assert "is read as the event" in summary["warnings"][0]


@pytest.mark.parametrize(
    ("times", "events", "expected"),
    [
        ("PFI.time OS.time", "OS PFI", [("PFI.time", "PFI"), ("OS.time", "OS")]),
        ("time age", "status sex", [("time", "status")]),
        ("futime", "fustat", [("futime", "fustat")]),
        ("days_to_death age_at_death", "vital_status", [("days_to_death", "vital_status")]),
        ("Overall-Survival-(Months)", "", [("Overall-Survival-(Months)", None)]),
        ("time dose", "er_status", []),
        ("reaction_time cost", "status", []),
    ],
)
def test_what_looks_like_survival(times, events, expected):
    columns = dict.fromkeys(times.split(), range(6)) | dict.fromkeys(events.split(), [0, 1] * 3)
    assert look_like_survival(pd.DataFrame(columns).astype(str)) == expected


def test_clusters_that_coincide_with_a_site_get_a_warning(cli, study, clinic):
    kinds = study[1]
    status = (kinds == "basal").astype(int)
    clinic.assign(site=kinds.str[0], kind=kinds, OS_STATUS=status).to_csv("clinic.csv")
    result = cli(f"{ANNOTATED} --labels clinic.csv:kind --survival OS_MONTHS,OS_STATUS")
    warning, unbounded = json.loads(Path("run/summary.json").read_text())["warnings"]
    assert "does not converge" in unbounded  # only one cluster has events
    assert "'site' (Cramér's V 1.00); if it is technical" in warning
    assert warning.endswith("--batch site")
    assert warning in result.stderr


def test_a_batch_is_shown_and_is_no_feature_of_later_files(cli, study):
    (genes, _), kinds = study[0].values(), study[1]
    site = pd.Series(np.where(np.arange(60) % 2, "Oslo", "Lyon"), kinds.index, name="site")
    genes = genes.add(30 * (site == "Oslo"), axis=0)
    genes.join(site).to_csv("genes.csv")
    result = cli("fit genes.csv -k 3 -m kernel_kmeans --batch site --out run")
    before, after = kc.load("run/model.kcm").batch_effects_.loc["genes"]
    assert before > 0.9 > 0.1 > after
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["batch"] == {
        "columns": ["site"],
        "removed": ["site"],
        "covariates": [],
        "views": [{"name": "genes", "before": before, "after": after}],
    }
    assert [link["name"] for link in summary["annotations"]] == ["site"]
    assert f"genes {before:.0%} before" in result.stderr
    page = Path("run/report.html").read_text()
    assert f"It held {before:.0%} of" in page
    assert "within provisional clusters" in page
    assert "less the batch effect" in page
    cli("predict run/model.kcm genes.csv --out later")
    assert "input of this run" in cli(f"{FIT} --batch run/labels.csv:cluster", status=2).stderr


def test_coincidence_is_judged_against_chance():
    rng = np.random.default_rng(0)

    def coinciding(labels, **columns):
        links = associations(np.asarray(labels), pd.DataFrame(columns).astype(str), {})
        return {link.name for link in links if link.coincides}

    labels = np.repeat([0, 1, 2], 100)
    nested = 12 * labels + np.arange(300) % 12
    found = coinciding(labels, plate=nested, box=rng.permutation(36)[nested], wing=labels > 0)
    assert found == {"plate", "box", "wing"}
    pairs, related = rng.permutation(300) // 2, np.where(rng.random(300) < 0.6, labels, 0)
    assert not coinciding(labels, plate=pairs, site=related, name=[f"s{i}" for i in range(300)])
    assert not coinciding([0, 0, 0, 1, 1, 1], site=list("aaabbb"))  # one time in ten, by chance
    assert not coinciding(np.arange(50) == 0, site=np.arange(50) == 0)
    assert associate(labels, pd.Series(pairs, name="plate").astype(str)).strength < 0.3  # 0.7 uncorrected


def test_strengths_and_adjusted_p_values():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], 20)
    assert associate(labels, pd.Series(["a"] * 20 + ["b"] * 20)).strength == pytest.approx(1)
    assert associate(labels, pd.Series(["a", "b"] * 20)).strength == 0
    rare = associate(labels, pd.Series(["a"] * 5 + ["b"] * 35))
    assert rare.test.p_value == pytest.approx(stats.fisher_exact([[5, 15], [0, 20]]).pvalue, rel=0.15)
    table = pd.DataFrame({f"x{shift}": rng.normal(shift * labels) for shift in (3, 1, 0)})
    links = associations(labels, table.astype(str), {})
    raw = [stats.kruskal(column[:20], column[20:]).pvalue for _, column in table.items()]
    assert [link.adjusted_p for link in links] == pytest.approx(np.multiply(raw, [3, 3 / 2, 1]))
    explained = stats.spearmanr(labels, table["x3"]).statistic ** 2
    assert links[0].strength ** 2 == pytest.approx(1 - (1 - explained) * 39 / 38)  # as an adjusted R²
