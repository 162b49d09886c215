"""`kernelclust refine`, and the reports of edited models."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kernelclust as kc

TRUTH = np.arange(120) % 4
IDS = [f"{number:04}" for number in range(1, 121)]
ANIMALS = pd.Series(np.array(["fox", "fox", "hen", "=owl"])[TRUTH], IDS)


def table(seed=0):
    rows = np.random.default_rng(seed).normal(9 * np.eye(4, 6)[TRUTH]).round(3)
    return pd.DataFrame(rows, pd.Index(IDS, name="id"), [*"abcdef"])


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def clusters(run):
    return read(f"{run}/labels.csv")["cluster"].str.lstrip("'").tolist()


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.fixture
def run(cli):
    table().to_csv("x.csv")
    cli("fit x.csv --no-report --out run")
    questions = read("run/questions.csv")
    return questions.assign(answer=ANIMALS[questions["sample"]].to_numpy())


def test_questions_say_what_is_notable(run):
    assert run.columns.tolist() == ["sample", "cluster", "cluster_name", "notable", "answer"]
    for row in run.itertuples():
        column = "abcd"[int(row.cluster)]
        assert row.notable.startswith(f"{column} {table().loc[row.sample, column]:.5g} (high)")
    assert read("run/examples.csv")["cluster"].value_counts().tolist() == [5] * 4


@pytest.mark.parametrize("sep", [",", ";", "\t"])
def test_answers_are_read_as_spreadsheets_save_them(cli, run, sep):
    before, saved = contents("run"), run.assign(sample=run["sample"].str.lstrip("0"))[::-1]
    saved.iloc[0, -1] = ""
    saved.rename(columns=str.title).to_csv(
        "answers.csv", sep=sep, index=False, encoding="utf-8-sig", lineterminator="\r\n"
    )
    cli("refine run --answers answers.csv --no-report --out next")
    assert clusters("next") == ANIMALS.tolist()
    assert not read("next/questions.csv")["sample"].isin(run["sample"]).any()
    assert contents("run") == before


def test_a_refined_run_is_whole_and_its_recipe_repeats_it(cli, run):
    run[run["answer"] == "fox"].to_csv("run/questions.csv", index=False)
    pd.DataFrame({"kind": ANIMALS, "t": np.arange(120) + 1, "e": 1}).rename_axis("id").to_csv("notes.csv")
    cli("fit x.csv --annotations notes.csv --survival t,e --no-report --out first")
    cli("refine first --answers run/questions.csv --rename 2=hen --no-report --out second")
    cli("refine second --merge hen,2 --out third")
    expected = np.array(["fox", "fox", "hen", "hen"])[TRUTH].tolist()
    assert clusters("third") == expected
    cli("fit --recipe third/recipe.toml --no-report --out again")
    table(1).to_csv("new.csv")
    cli("predict third/model.kcm x=new.csv --out later")
    assert clusters("again") == clusters("later") == expected
    page, summary = (
        Path("third/report.html").read_text("utf-8"),
        json.loads(Path("third/summary.json").read_text()),
    )
    assert "redrawn from the names of" in page
    assert "changed by 1 merge" in page
    assert not any(
        text in page for text in ("times that of noise", "&lt; 0.001", "log-rank p", run["sample"][0] + " =")
    )
    assert summary["logrank_p"] is summary["annotations"][0]["p"] is summary["structure"] is None
    assert "other clusters" in cli("fit --recipe third/recipe.toml -k 2 --out other", status=2).output


def test_bad_edits_are_refused(cli, run):
    assert "nothing to do" in cli("refine run --out next", status=2).output
    assert "never changed" in cli("refine run --merge 0,1 --force --out run", status=2).output
    assert "no cluster '9'" in cli("refine run --merge 0,9 --out next", status=2).output
    assert (
        "belong apart" in cli("refine run --together 0001 0002 --apart 0001 0002 --out next", status=2).output
    )
    run.assign(sample="nobody").to_csv("a.csv", index=False)
    assert "no sample 'nobody'" in cli("refine run --answers a.csv --out next", status=2).output
    table()[1:].to_csv("x.csv")
    assert "no longer hold" in cli("refine run --merge 0,1 --out next", status=2).output
    assert not Path("next").exists()


def test_python_writes_the_same_report(tmp_path):
    X = table()
    model = kc.AutoCluster().fit(X).rename({0: "<b>fox"})
    clinic = pd.DataFrame({"kind": ANIMALS, "t": np.arange(120) + 1.0, "e": TRUTH > 0})[::-1]
    kc.write_report(model, X, tmp_path / "r.html", annotations=clinic, survival=("t", "e"))
    page = (tmp_path / "r.html").read_text("utf-8")
    assert page.index("What the clusters are") < page.index("The structure is clear")
    assert all(text in page for text in ("&lt;b&gt;fox", "high b", "kind", "Log-rank test"))
    assert "<b>fox" not in page


@pytest.mark.parametrize("name", ["rmkc", "wkpca"])
def test_any_clusterer_has_a_report(name, tmp_path):
    views = [table().to_numpy(), table(1).to_numpy()]
    kc.write_report(
        kc.make(name, n_clusters=4).fit(views),
        views,
        tmp_path / "r.html",
        annotations=pd.Series(TRUTH, name="kind"),
    )
    assert "4 clusters among 120 samples" in (tmp_path / "r.html").read_text("utf-8")
