"""Levels and their evidence: in plots, in the report, and in the files of a run."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import kernelclust as kc
from kernelclust.estimators.making import method_names
from kernelclust.io.recipe import Recipe

SIZES = [60, 30, 50, 20, 45, 35]
KINDS = np.random.default_rng(0).permutation(np.repeat(range(6), SIZES))
FAMILIES = KINDS // 2
EVIDENCE = kc.plot.levels, kc.plot.tree, kc.plot.consensus, kc.plot.stability
same = kc.metrics.adjusted_rand_score


def nested():
    """Three families far apart, of two kinds each."""
    centres = 30 * np.eye(3, 9)[FAMILIES] + 6 * np.eye(9)[3 + KINDS]
    return centres + np.random.default_rng(1).normal(size=centres.shape)


def noise(n=90):
    return np.random.default_rng(2).normal(size=(n, 6))


def write(rows, ids=None):
    ids = ids or [f"s{i}" for i in range(len(rows))]
    pd.DataFrame(rows, pd.Index(ids, name="id")).add_prefix("x").to_csv("x.csv")


def draw(function, model, **options):
    ax = Figure().subplots()
    assert function(model, ax, **options) is ax
    return ax


def texts(items):
    return [item.get_text() for item in items]


def summary_of(folder):
    return json.loads(Path(folder, "summary.json").read_text(), parse_constant=pytest.fail)


@pytest.fixture(scope="module", params=[None, 80], ids=["exact", "landmarks"])
def model(request):
    return kc.AutoCluster([3, 6], preparation={"scaling": "common"}, n_landmarks=request.param).fit(nested())


def test_levels_are_drawn_best_first_with_the_models_own_dark(model):
    table = model.levels_
    for row, count in enumerate(table["n_clusters"]):
        ax = draw(kc.plot.levels, model.at(count))
        assert texts(ax.get_yticklabels()) == table["n_clusters"].astype(str).tolist()
        assert [bar.get_width() for bar in ax.patches] == pytest.approx(
            [*table["stability"], *table["score"]]
        )
        ends = [bar.get_x() + bar.get_width() for bar in ax.child_axes[0].patches]
        assert ends == pytest.approx(table["above_noise"].tolist())
        assert np.argmin([sum(bar.get_facecolor()) for bar in ax.patches]) == row


def test_the_tree_joins_each_family_to_its_own_kinds(model):
    ax = draw(kc.plot.tree, model)
    assert texts(ax.get_xticklabels()) == ["3", "6"]
    families, kinds = (
        [(bar.get_y(), bar.get_y() + bar.get_height()) for bar in bars] for bars in ax.containers
    )

    def size_around(blocks, y):
        (size,) = (round((bottom - top) * len(KINDS)) for top, bottom in blocks if top < y < bottom)
        return size

    found = []
    for band in ax.collections[0].get_paths():
        x, y = band.vertices.T
        left, right = np.unique(y[x == x.min()]), np.unique(y[x == x.max()])
        width = round(np.ptp(left) * len(KINDS))
        found.append((size_around(families, left.mean()), size_around(kinds, right.mean()), width))
    assert sorted(found) == sorted((np.sum(k // 2 == FAMILIES), n, n) for k, n in enumerate(SIZES))


def test_the_tree_adds_a_number_that_is_no_level_and_keeps_names_as_text(model):
    ax = draw(kc.plot.tree, model.at(4), names=["$a$", "b", "c", "d"])
    assert texts(ax.get_xticklabels()) == ["3", "4", "6"]
    assert sorted(texts(ax.texts)) == [r"\$a\$", "b", "c", "d"]


def test_true_clusters_are_always_together_and_stable(model):
    three = model.at(3)
    families = np.sort(pd.factorize(FAMILIES)[0])
    matrix = draw(kc.plot.consensus, three).images[0].get_array()
    assert np.array_equal(matrix, families[:, None] == families)
    assert [bar.get_width() for bar in draw(kc.plot.stability, three).patches] == pytest.approx([1, 1, 1])


def test_slices_of_noise_are_neither_but_a_group_beside_them_is_both():
    rows = np.vstack([noise(30) + 40, noise(200)[30:]])
    model = kc.AutoCluster(5, preparation={"scaling": "common"}).fit(rows)
    assert (model.labels_ == 0).tolist() == [True] * 30 + [False] * 170
    matrix, labels = draw(kc.plot.consensus, model).images[0].get_array(), np.sort(model.labels_)
    group, *slices = (matrix[np.ix_(labels == k, labels == k)].mean() for k in range(5))
    assert group > 0.95 > 0.8 > np.mean(slices)
    group, *slices = (bar.get_width() for bar in draw(kc.plot.stability, model).patches)
    assert group > 0.95 > 0.8 > np.mean(slices)


def test_a_rare_cluster_stays_in_the_consensus_of_many_samples():
    known = np.repeat([0, 1, 2], [1500, 1494, 6])
    rows = noise(3000) + 50 * np.eye(3, 6)[known]
    model = kc.AutoCluster(3, preparation={"scaling": "common"}).fit(rows)
    matrix = draw(kc.plot.consensus, model).images[0].get_array()
    assert len(matrix) < 650
    assert (matrix[-1] > 0.5).sum() == 5


def test_a_model_with_nothing_to_show_says_why():
    with pytest.warns(UserWarning, match="no cluster structure"):
        single = kc.AutoCluster().fit(noise())
    ax = draw(kc.plot.levels, single)
    assert "no structure" in texts(ax.texts)
    assert len(ax.patches) == 2 * (len(single.levels_) - 1)
    other = kc.KernelKMeans(3).fit(nested())
    for function, fitted, message in [
        (kc.plot.consensus, single, "one cluster"),
        (kc.plot.stability, single, "one cluster"),
        (kc.plot.levels, kc.AutoCluster(1).fit(noise()), "one cluster"),
        (kc.plot.tree, kc.AutoCluster(3).fit(nested()), "one level"),
        *((function, other, "KernelKMeans (has|keeps)") for function in EVIDENCE),
        *((function, kc.AutoCluster(), "not fitted") for function in EVIDENCE),
    ]:
        with pytest.raises(ValueError, match=message):
            draw(function, fitted)


def test_levels_csv_has_every_level_in_the_rows_of_labels_csv(cli):
    write(nested(), ["=1+1", "a;b", *(f"s{-i}" for i in range(2, len(KINDS)))][::-1])
    result = cli("fit x.csv -k 3-6 --scaling common --no-report --out run")
    levels, labels = (pd.read_csv(f"run/{name}.csv") for name in ("levels", "labels"))
    assert (same(levels["k3"], FAMILIES), same(levels["k6"], KINDS)) == (1, 1)
    assert levels.iloc[:, :2].to_numpy().tolist() == labels[["sample", "cluster"]].to_numpy().tolist()
    assert levels["sample"].iloc[-1] == "'=1+1"
    summary = summary_of("run")
    counts = [str(level["n_clusters"]) for level in summary["levels"]]
    assert (levels.columns[1:].tolist(), summary["structure"]) == ([f"k{k}" for k in counts], "clear")
    assert f"levels   {', '.join(counts)} clusters" in result.stderr

    for path in Path("run").iterdir():
        if path.name != "levels.csv":
            path.unlink()
    assert "levels.csv exists" in cli("fit x.csv -k 2 --out run", status=2).stderr
    cli("fit x.csv -k 2 -m kernel_kmeans --no-report --force --out run")
    assert pd.read_csv("run/levels.csv").columns.tolist() == ["sample", "k2"]
    assert (summary_of("run")["levels"], summary_of("run")["structure"]) == ([], None)


def test_known_labels_name_the_clusters_of_every_level(cli):
    write(nested())
    known = pd.Series(["b", "0", "a"], [f"s{np.argmax(k == KINDS)}" for k in (0, 2, 4)], name="family")
    known.rename_axis("id").to_csv("known.csv")
    line = "fit x.csv --scaling common --known-labels known.csv --no-report --out run"
    assert "3 classes" in cli(f"{line} -k 1-2", status=2).stderr
    cli(f"{line} -k 3-6")
    levels = pd.read_csv("run/levels.csv", dtype=str, index_col="sample")
    assert levels.shape[1] > 1
    for name, column in levels.items():
        assert (column[known.index].tolist(), f"k{column.nunique()}") == (known.tolist(), name)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("method", method_names())
def test_every_method_takes_a_range_and_its_recipe_keeps_it(cli, clusters, study, method):
    cli(f"fit genes.csv lipids.csv -k 2-4 -m {method} --no-report --out a")
    assert same(clusters("a"), study[1]) == 1
    assert summary_of("a")["levels"][0]["n_clusters"] == 3
    assert tomllib.loads(Path("a/recipe.toml").read_text())["n_clusters"] == [2, 3, 4]
    cli("fit --recipe a/recipe.toml --no-report --out b")
    for name in "levels.csv", "recipe.toml":
        assert Path("a", name).read_bytes() == Path("b", name).read_bytes()


def test_a_recipe_writes_a_range_as_a_list():
    assert tomllib.loads(Recipe(parameters={"n_clusters": range(2, 5)}).text())["n_clusters"] == [2, 3, 4]


@pytest.mark.sampled(1)
@pytest.mark.parametrize(("counts", "found"), [("2-3", {3}), ("auto", {3}), ("4-5", {4, 5})])
def test_compare_takes_a_range(cli, study, counts, found):
    line = f"compare genes.csv lipids.csv -k {counts} -m auto,wkpca,mvkkm --seeds 1 --json"
    summary = json.loads(cli(line).stdout)
    assert not summary["failed"]
    assert {row["n_clusters"] for row in summary["methods"].values()} <= found


@pytest.mark.parametrize(
    ("rows", "options", "shown", "absent"),
    [
        (nested(), "--scaling common", ["is clear", ">Levels", "clusters split", ">Consensus"], ["Learned"]),
        (noise(), "", ["No structure was found", ">Levels"], [">Consensus", "clusters split", "curve"]),
        (
            noise(),
            "-k 3",
            ["No structure was found", "times that of noise", ">Consensus"],
            [">Levels", "is clear"],
        ),
        (noise(4), "-k 2", ["2 clusters among 4"], ["No structure", ">Levels"]),
        (nested(), "-k 3 -m rmkc", ["Learned kernel", "objective curve"], ["structure", ">Consensus"]),
        (nested(), "-k 3-6 -m mvspec", ["separate survey", ">Levels"], ["No structure", "clusters split"]),
    ],
    ids=["nested", "noise", "noise divided", "tiny", "no evidence", "levels only"],
)
def test_the_report_shows_the_evidence_that_there_is(cli, rows, options, shown, absent):
    write(rows)
    cli(f"fit x.csv {options} --out run")
    page = Path("run/report.html").read_text()
    assert [words for words in [*shown, *absent, ">nan"] if words in page] == shown
    assert summary_of("run")["n_samples"] == len(rows)
