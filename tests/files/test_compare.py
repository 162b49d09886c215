"""`kernelclust compare` on several data sets, with missing views, and after an interruption."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import public_data
import pytest
from scipy import stats
from sklearn.datasets import load_iris, load_wine
from sklearn.metrics import adjusted_rand_score

import kernelclust as kc
from kernelclust.cli.comparing.tasks import removed_views
from kernelclust.cli.training import Training

BOTH = "compare --each iris.npz wine.npz --seeds 2"


@pytest.fixture
def sets(cli):
    found = {}
    for name, load in ("iris", load_iris), ("wine", load_wine):
        X, y = load(return_X_y=True)
        found[name] = dict(zip("ab", np.array_split(X, 2, axis=1), strict=True)), y
        np.savez(f"{name}.npz", y=y, **found[name][0])
    return found


def test_the_table_has_the_scores_of_fits_in_python(cli, sets):
    summary = json.loads(cli(f"{BOTH} -m best_view,average_kernel,mvkkm --out a --json").stdout)
    runs = pd.read_csv("a/runs.csv").set_index(["set", "method", "seed"])["ari"]
    for name, (views, y) in sets.items():

        def score(method, shown, seed, y=y, **parameters):
            return adjusted_rand_score(y, method(3, random_state=seed, **parameters).fit_predict(shown))

        alone = [
            [score(kc.KernelKMeans, view, s, kernels="linear") for s in (0, 1)] for view in views.values()
        ]
        assert [runs[name, "best_view", seed] for seed in (0, 1)] == pytest.approx(max(alone, key=sum))
        assert runs[name, "average_kernel", 1] == pytest.approx(
            score(kc.KernelKMeans, views, 1, kernels="linear")
        )
        assert runs[name, "mvkkm", 1] == pytest.approx(score(kc.MVKKM, views, 1))
    means = runs.groupby(["method", "set"]).mean().unstack()
    expected = dict(zip(means.index, stats.rankdata(-means, axis=0).mean(axis=1), strict=True))
    assert summary["mean_ranks"] == expected
    assert sorted(path.name for path in Path("a").iterdir()) == [
        "runs.csv",
        "scores.csv",
        "table.md",
        "table.tex",
    ]


def test_every_method_gets_the_same_masks(cli, sets, monkeypatch):
    seen, fit = [], Training.fit

    def watched(self, recipe, *arguments):
        seen.append(tuple(tuple(view.index) for view in self.views.values()))
        return fit(self, recipe, *arguments)

    monkeypatch.setattr(Training, "fit", watched)
    cli("compare wine.npz -m mvkkm,wkpca --seeds 2 --missing-views 30%")
    assert seen[:2] == seen[2:]
    assert seen[0] != seen[1]
    first, second = map(set, seen[0])
    assert (len(first | second), len(first ^ second)) == (178, 53)


def test_no_sample_loses_its_last_view():
    present = np.random.default_rng(0).random((4, 500)) < 0.6
    removed = removed_views(present, 1.0, 0)
    assert not (removed & ~present).any()
    assert ((present & ~removed).any(axis=0) == present.any(axis=0)).all()
    assert (removed.any(axis=0) == (present.sum(axis=0) > 1)).all()


def test_kernels_lose_rows_and_columns(cli, sets):
    views, y = sets["iris"]
    np.savez("kernels.npz", y=y, **{f"kernel{n}": view @ view.T for n, view in enumerate(views.values())})
    line = "compare kernels.npz -m best_view,rmkc,mvspec --seeds 1 --missing-views 0,0.2 --json"
    found = json.loads(cli(line).stdout)["sets"]["kernels, 20 % incomplete"]
    assert not found["failed"]
    assert min(row["ari"] for row in found["methods"].values()) > 0.3


def test_a_method_that_cannot_take_a_set_gets_a_dash_and_names_stay_text(cli, sets):
    Path("wine.npz").rename("50%_a|b&c.npz")
    Path("graph.toml").write_text('method = "mvkkm"\nkernels = "neighbors"\nscaling = "common"')
    shown = cli(
        "compare --each iris.npz 50%_a|b&c.npz --seeds 1 -m mvkkm --recipe graph.toml -o a --format latex"
    )
    assert shown.stdout == Path("a/table.tex").read_text()
    assert r"method & iris & 50\%\_a\textbar{}b\&c & mean rank" in shown.stdout
    table = Path("a/table.md").read_text()
    assert r"| method | iris | 50%\_a\|b\&c | mean rank |" in table
    assert "| graph.toml | – | – | 2.0 |" in table
    assert "graph.toml on iris: kernel 'a:neighbors' is not positive semi-definite" in table
    assert "but graph.toml has settings of its own" in table


def test_an_interrupted_run_keeps_what_it_finished_and_goes_on(cli, sets, monkeypatch):
    calls, fit = [], Training.fit

    def interrupted(self, recipe, *arguments):
        calls.append(recipe.method)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return fit(self, recipe, *arguments)

    monkeypatch.setattr(Training, "fit", interrupted)
    stopped = cli(line := f"{BOTH} -m mvkkm,mvspec --out a", status=130)
    assert "unfinished.csv" in stopped.stderr
    assert pd.read_csv("a/unfinished.csv")["method"].tolist() == ["mvkkm", "mvkkm", "mvspec"]
    with open("a/unfinished.csv", "a") as journal:
        journal.write("iris,mvspec,1,0.")
    assert cli(line).stdout == cli(line.removesuffix("--out a")).stdout
    assert len(calls) == 4 + 5 + 8
    assert not Path("a/unfinished.csv").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--each iris.npz iris.npz", "two data sets begin with iris.npz"),
        ("--each iris.npz plain.csv", "plain has no true classes"),
        ("plain.csv", "needs -k or --labels"),
        ("iris.npz --missing-views 30", "shares from 0 to 1"),
    ],
)
def test_bad_requests(cli, sets, line, message):
    pd.DataFrame(sets["iris"][0]["a"], columns=["x", "y"]).to_csv("plain.csv", index=False)
    assert message in cli(f"compare {line}", status=2).stderr


def test_the_manuals_command_on_six_public_sets(cli):
    page = (Path(__file__).parents[2] / "docs/benchmarks.md").read_text("utf-8")
    (line,) = re.findall(r"^kernelclust (compare --each .*)", page, re.M)
    for file in re.findall(r"\S+\.npz", line):
        shutil.copy(public_data.data_path(file), file)
    rows = re.findall(r"^\| (\w+) \|.*±", cli(f"{line} --seeds 1").stdout, re.M)
    assert set(rows) >= set(re.findall(r"^\| (\w+) \|.*±", page, re.M)) > {"rmkc", "best_view"}
