"""Covariates and groups on the command line, and the report of a new cohort."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import kernelclust as kc

CENTRES = np.random.default_rng(9).normal(0, 1, (4, 40))


def write(name, kinds, seed):
    rng, ids = np.random.default_rng(seed), pd.Index([f"{name}{i:03}" for i in range(len(kinds))], name="id")
    purity = rng.uniform(0, 1, len(kinds)).round(3)
    table = pd.DataFrame(rng.normal(CENTRES[kinds] + 6 * np.outer(purity, CENTRES[3])), ids).add_prefix("g")
    table.round(3).to_csv(f"{name}.csv")
    months = np.ceil(rng.exponential(np.array([10, 40, 20])[kinds]))
    columns = {"months": months, "dead": 1, "purity": purity, "patient": np.arange(len(kinds)) // 2}
    clinic = pd.DataFrame(columns, ids).assign(age=rng.integers(40, 80, len(kinds)))
    clinic.to_csv(f"{name}_clinic.csv")
    return clinic


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def test_a_study_and_its_validation(cli):
    kinds, new_kinds = np.arange(180) // 2 % 3, np.arange(80) % 2
    write("a", kinds, 0)
    clinic = write("b", new_kinds, 1)
    outcome = "--covariate purity --survival months,dead --adjust age"
    cli(f"fit a.csv --annotations a_clinic.csv --group patient {outcome} --out run")
    assert ari(kinds, pd.read_csv("run/labels.csv")["cluster"]) == 1
    assert summary("run")["survival"]["n_samples"] == summary("run")["n_groups"] == 90
    page = Path("run/report.html").read_text("utf-8")
    assert all(text in page for text in ("linear effect of purity", "90 groups", "adjusted for age"))
    cli("fit --recipe run/recipe.toml --no-report --out again")
    assert summary("again")["survival"] == summary("run")["survival"]

    cli(f"predict run/model.kcm a=b.csv --annotations b_clinic.csv {outcome} --out check")
    labels, found = pd.read_csv("check/labels.csv", index_col=0)["cluster"], summary("check")
    assert ari(new_kinds, labels) == 1
    held, lacking = (found["replication"][str(k)] for k in (labels.iloc[0], 3 - labels[:2].sum()))
    assert (held["share"], held["in_group_proportion"], lacking["share"]) == (0.5, 1, 0)
    assert held["markers_that_hold"] >= 0.7 * held["n_markers"] > 0
    expected = kc.metrics.hazard_ratios(clinic["months"], clinic["dead"], labels, adjust=clinic[["age"]])
    (ratio,) = found["survival"]["hazards"]["clusters"].values()
    assert ratio == pytest.approx(expected.iloc[0].to_dict())
    page = Path("check/report.html").read_text("utf-8")
    assert all(text in page for text in ("each cluster replicates", "Hazard ratio", "80 new samples"))
    assert "b001" not in page
    assert len(pd.read_csv("check/profiles.csv")) >= 80


def test_the_paragraph_claims_no_removal_that_did_not_happen(cli):
    write("a", np.arange(90) % 3, 0).assign(site=np.arange(90) // 45).to_csv("a_clinic.csv")
    cli("fit a.csv --annotations a_clinic.csv --batch site --batch purity --out run")
    page = Path("run/report.html").read_text("utf-8")
    assert "Nothing was removed for site" in page
    assert "linear effect of purity" in page
    assert "To remove the effect" not in page


def test_options_that_lack_their_partners_are_refused(cli):
    write("a", np.arange(30) % 3, 0)
    assert "add --survival" in cli("fit a.csv --adjust age --out run", status=2).output
    line = "fit a.csv --annotations a_clinic.csv --survival months,dead --adjust aeg --out run"
    assert "Did you mean 'age'" in cli(line, status=2).output
