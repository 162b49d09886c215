"""Tables with columns of every type, from files and on the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import kernelclust as kc

pytestmark = [pytest.mark.pandas2, pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")]

N = 90
GROUPS = np.arange(N) % 3
TOPICS = [
    "parcel courier late delivery box",
    "invoice refund charge bill card",
    "login password crash app error",
]
TYPES = {"age": "number", "income": "money", "share": "percentage", "joined": "date", "wait": "duration"}
TYPES |= {"plan": "category", "member": "flag", "rating": "ordered", "channels": "options"}
TYPES |= {"taste": "vector", "remark": "text"}


@pytest.fixture
def customers():
    rng = np.random.default_rng(0)
    table = {
        "customer": [f"C{number:05}" for number in range(N)],
        "age": (25 + 20 * GROUPS + rng.normal(0, 2, N)).round(1),
        "income": [f"${value:,.2f}" for value in rng.normal(np.array([30e3, 90e3, 50e3])[GROUPS], 3e3)],
        "share": [f"{value:.1%}" for value in rng.normal(0.2 + 0.2 * GROUPS, 0.03)],
        "joined": pd.Timestamp("2015-01-01") + pd.to_timedelta(900 * GROUPS + rng.integers(0, 200, N), "D"),
        "wait": [f"{2 * group}:{rng.integers(60):02}:00" for group in GROUPS],
        "plan": np.array(["basic", "plus", "max"])[GROUPS],
        "member": rng.choice(["Yes", "no", "No"], N),
        "rating": np.array(["Poor", "Good", "Excellent", "Not sure"])[np.where(np.arange(N) < 3, 3, GROUPS)],
        "channels": rng.choice(["web", "web;shop", "app;shop", "app", "app;web"], N),
        "taste": [str(row.round(3).tolist()) for row in np.eye(3)[GROUPS] + rng.normal(0, 0.1, (N, 3))],
        "remark": [" ".join(rng.choice(TOPICS[g].split(), 6)) + f", secret{i}" for i, g in enumerate(GROUPS)],
    }
    return pd.DataFrame(table)


def summary(folder="run"):
    return json.loads(Path(folder, "summary.json").read_text("utf-8"))


def types_of(folder="run"):
    return {each["column"]: each["type"] for each in summary(folder)["columns"]}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_every_type_is_fitted_and_predicted(cli, clusters, customers, suffix):
    write = getattr(pd.DataFrame, f"to_{suffix.replace('xlsx', 'excel')}")
    write(customers, f"t.{suffix}", index=False)
    write(customers.iloc[:4, ::-1].assign(plan=["basic", "ultra", "MAX", None]), f"new.{suffix}", index=False)
    cli(f"fit t.{suffix} -k 3 --no-report --out run")
    assert types_of() == TYPES
    assert adjusted_rand_score(GROUPS, clusters("run")) == 1
    assert "1 in 'plan'" in cli(f"predict run/model.kcm new.{suffix} --out new").output
    assert clusters("new").to_dict() == clusters("run")[:4].to_dict()
    assert kc.load("run/model.kcm").predict(customers).tolist() == clusters("run").astype(int).tolist()


def test_a_frame_from_pandas_gives_the_clusters_of_its_file(cli, clusters, customers):
    customers.drop(columns=["taste", "remark"]).to_csv("t.csv", index=False)
    cli("fit t.csv -k 5 --no-report --out run")  # more than there are, so that any difference shows
    model = kc.AutoCluster(5, random_state=0).fit(pd.read_csv("t.csv"))
    assert model.labels_.tolist() == clusters("run").astype(int).tolist()


def test_the_report_shows_types_and_no_text_or_identifier(cli, customers):
    customers.rename(columns={"plan": "<b>plan</b>"}).to_csv("t.csv", index=False)
    result = cli("fit t.csv -k 3 --out run")
    page = Path("run/report.html").read_text("utf-8")
    assert "does not know" not in result.output
    assert "<td>percentage</td>" in page
    assert "&lt;b&gt;plan" in page
    assert not any(text in page for text in ("secret", "C000", "<b>plan"))


def test_types_are_overruled_and_kept_in_the_recipe(cli, clusters, customers):
    customers[["customer", "age", "income", "plan"]].assign(zip=[2139, 94110] * 45).to_csv(
        "t.csv", index=False
    )
    cli("fit t.csv -k 3 --type zip=category --type plan=describe --no-report --out run")
    assert types_of() == {"age": "number", "income": "money", "plan": "describe", "zip": "flag"}
    assert "plan=basic" in set(pd.read_csv("run/profiles.csv")["feature"])
    cli("fit --recipe run/recipe.toml --no-report --out again")
    assert types_of("again") == types_of()
    pd.read_csv("t.csv").drop(columns="plan").to_csv("new.csv", index=False)
    cli("predict run/model.kcm new.csv --out new")
    assert clusters("new").equals(clusters("run"))


@pytest.mark.parametrize(
    ("option", "advice"), [("agee=count", "'age'"), ("age=catgory", "'category'"), ("age", "COLUMN=TYPE")]
)
def test_a_wrong_type_option_is_explained(cli, customers, option, advice):
    customers.to_csv("t.csv", index=False)
    assert advice in cli(f"fit t.csv --type {option} --out run", status=2).output


def test_one_message_settles_all_ambiguous_dates(cli, customers):
    days = np.array(["04/09/2012", "09/04/2012", "05/06/2012"])[GROUPS]
    customers[["customer", "age"]].assign(born=days, seen=days).to_csv("t.csv", index=False)
    message = cli("fit t.csv --out run", status=2).output
    assert "--type born=date-dmy" in message
    assert "--type seen=date-mdy" in message
    cli("fit t.csv -k 3 --type born=date-dmy --type seen=date-mdy --no-report --out run")
    assert types_of() == {"age": "number", "born": "date", "seen": "date"}


def test_parquet_keeps_orders_lists_and_durations(cli, clusters, customers):
    table = customers[["customer", "age"]].assign(
        tier=pd.Categorical.from_codes(GROUPS, ["tin", "silver", "gold"], ordered=True),
        taste=customers["taste"].map(json.loads),
        channels=customers["channels"].str.split(";"),
        wait=pd.to_timedelta(customers["wait"]),
    )
    table.to_parquet("t.parquet")
    cli("fit t.parquet -k 3 --no-report --out run")
    assert types_of() == {"age": "number", "tier": "ordered"} | {
        name: TYPES[name] for name in table.columns[3:]
    }
    table.to_csv("t.csv", index=False)
    cli("predict run/model.kcm t.csv --out new")
    assert clusters("new").equals(clusters("run"))


def test_a_survey_has_a_second_row_of_headings():
    rows = [
        f"{1000 + 7 * i},{'Web' * (i % 2)},{'Shop' * (i % 3 > 0)},{i % 2 + 1},{2 - i % 2}" for i in range(20)
    ]
    Path("s.csv").write_text("\n".join(["RespondentID,Where?,,Rank these,", ",Web,Shop,Price,Speed", *rows]))
    table = kc.io.read_views("s.csv").views["s"]
    assert list(table) == ["Where? [Web]", "Where? [Shop]", "Rank these [Price]", "Rank these [Speed]"]
    assert table["Rank these [Price]"].tolist() == [1, 2] * 10
