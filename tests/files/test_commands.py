"""The commands, their manners, and recipes."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import tomllib
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kernelclust as kc
from kernelclust import registry
from kernelclust.cli import training
from kernelclust.estimators.making import method_names
from kernelclust.io import read_recipe
from kernelclust.io.dataset import streaming
from kernelclust.io.formats import grid, parquet

FIT = "fit genes.csv lipids.csv -k 3 --no-report"
PROGRAM = [sys.executable, "-m", "kernelclust"]


def tree(folder="."):
    return {path: path.read_bytes() if path.is_file() else None for path in Path(folder).rglob("*")}


@pytest.mark.parametrize("method", method_names())
def test_every_method_fits_repeats_and_predicts(cli, clusters, study, method):
    is_ours = registry.installed().find("method", method).package == "kernelclust"
    assert (method if is_ours else "plugin's") in cli("fit --help").stdout
    cli(f"{FIT} --method {method} --seed 5 --out a")
    assert kc.metrics.accuracy(study[1], clusters("a")) == 1
    assert pd.read_csv("a/weights.csv", index_col="view")["weight"].sum() == pytest.approx(1)
    cli("fit --recipe a/recipe.toml --no-report --out b")
    for name in "labels.csv", "weights.csv", "recipe.toml":
        assert Path("a", name).read_bytes() == Path("b", name).read_bytes()
    cli("predict a/model.kcm lipids.csv genes.csv --out c")
    assert clusters("c").equals(clusters("a"))


@pytest.mark.parametrize("options", ["", "-k auto", "-k auto -m wkpca"])
def test_the_number_of_clusters_can_be_left_open(cli, study, options):
    study[1].to_csv("kinds.csv")
    result = cli(f"fit genes.csv lipids.csv {options} --labels kinds.csv --no-report --json --quiet --out a")
    summary = json.loads(result.stdout)
    assert (summary["n_clusters"], summary["scores"]["accuracy"], result.stderr) == (3, 1, "")


def test_flags_and_recipes_compose_the_same_model(cli, clusters, study):
    Path("r.toml").write_text(
        'method = "rmkc"\nn_clusters = 3\nnorm = "None"\nC = 10\nsolver = {name = "smo", tol = 0.01}\n'
        '[kernels]\ngenes = [{name = "rbf", sigma = 2}]\nlipids = ["linear", "cosine"]\n'
    )
    kernels = "--kernel genes=rbf,sigma=2 --kernel linear --kernel cosine"
    cli(f"{FIT} -m rmkc {kernels} --solver smo,tol=0.01 --set C=10 --set norm=None --out a")
    cli("fit genes.csv lipids.csv --recipe r.toml --no-report --out b")
    assert Path("a/recipe.toml").read_text() == Path("b/recipe.toml").read_text()
    model = read_recipe("a/recipe.toml")
    assert (model.norm, model.C, model.get_params()["solver__tol"]) == (None, 10, 0.01)
    assert model.fit(study[0]).labels_.tolist() == clusters("a").astype(int).tolist()
    assert tomllib.loads(Path("a/recipe.toml").read_text())["versions"]["numpy"] == np.__version__


def test_options_reach_a_views_preparation(cli, study):
    cli(f"{FIT} --set preparation.genes.n_features=3 --scaling lipids=common --out a")
    decided = kc.load("a/model.kcm").preparation_
    assert (decided["genes"]["n_features"], decided["lipids"]["scaling"]) == (3, "common")


def test_categories_and_sequences_come_from_files(cli, clusters, study):
    _, kinds = study
    stage = kinds.map({"basal": "1", "her2": "2", "luminal": "3a"}).rename("stage")
    pd.DataFrame({"stage": stage, "site": kinds.str[0]}).to_csv("clinic.csv")
    cli("fit clinic.csv -k 3 --categorical stage --no-report --out a")
    assert kc.metrics.accuracy(kinds, clusters("a")) == 1
    pd.DataFrame({"stage": stage, "site": "NA"})[stage != "3a"].to_csv("new.csv")  # now all numbers
    cli("predict a/model.kcm new.csv --out b")
    assert clusters("b").equals(clusters("a")[clusters("b").index])
    assert "--drop" in cli("fit clinic.csv -m rmkc --set preparation=None --out c", status=2).stderr
    if "spectrum" not in kc.available("kernel"):
        pytest.skip("needs kernelclust-bio")
    motifs = kinds.map({"basal": "ACGT", "her2": "GGCC", "luminal": "TTAT"})
    pd.Series(
        [
            motif * (5 + i % 7) + f"{i:06b}".replace("0", "A").replace("1", "C")
            for i, motif in enumerate(motifs)
        ],
        kinds.index,
        name="dna",
    ).to_csv("dna.csv")
    assert "--kernel" in cli("fit dna.csv --out d", status=2).stderr
    cli("fit dna.csv genes.csv -k 3 --kernel dna=spectrum --out d")
    cli("predict d/model.kcm dna.csv --out e")
    assert kc.metrics.accuracy(kinds, clusters("e")) == 1
    assert "kernelclust-bio" in tomllib.loads(Path("d/recipe.toml").read_text())["versions"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("nowhere.csv", "nowhere.csv: no such file"),
        ("", "no file was given"),
        ("genes.csv -m rmck", "Did you mean 'rmkc'"),
        ("genes.csv --kernel rfb", "Did you mean 'rbf'"),
        ("genes.csv --kernel gene=rbf", "no view 'gene'"),
        ("genes.csv -m rmkc --set n_inti=3", "Did you mean 'n_init'"),
        ("genes.csv -m rmkc --set C=big", "not 'big'"),
        ("genes.csv -m rmkc --set n_clusters=many", "n_clusters must be"),
        ("genes.csv --solver osqp", "auto has no solver; that is for rmkc"),
        ("genes.csv --scaling none --preparation counts", "does not apply"),
        ("genes.csv -k 100", "n_clusters=100"),
        ("genes.csv -k 70-80", "1 to 60 clusters are possible"),
        ("genes.csv -k 6-2", "is empty; put the smaller number first: 2-6"),
        ("genes.csv -k 0-3", "a whole number from 1, a range such as 2-6, or 'auto'"),
        ("genes.csv -k 2-", "a range such as 2-6"),
        ("genes.csv -k 2-99999999999", "at most 1,000 numbers"),
        ("genes.csv --memory-budget 1KB", "too small"),
        ("genes.csv --for lipids.csv transpose=true", "unknown file"),
        ("genes.csv --for genes.csv transpose=maybe", "true or false"),
        ("genes.csv --encoding klingon", "klingon"),
        ("genes.csv --recipe genes.csv", "genes.csv: "),
        ("genes.csv genes.csv", "NAME=FILE"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(cli, study, options, message):
    before = tree()
    result = cli(f"fit {options} --out deep/run", status=2)
    assert message in result.stderr.splitlines()[-1]
    assert (result.stdout, tree()) == ("", before)


def test_a_result_is_replaced_only_by_force_and_only_by_a_whole_one(cli, study):
    cli(f"{FIT} --out a")
    Path("a/notes.txt").write_text("mine")
    before = tree("a")
    assert "--force" in cli(f"{FIT} --out a", status=2).stderr
    cli(f"{FIT} -k 100 --force --out a", status=2)
    assert "input of this run" in cli(f"{FIT} --labels a/labels.csv:cluster --force --out a", status=2).stderr
    assert "input of this run" in cli("fit --recipe a/recipe.toml --force --out a", status=2).stderr
    assert tree("a") == before
    cli(f"{FIT} -k 2 --force --out a")
    assert (kc.load("a/model.kcm").n_clusters, Path("a/notes.txt").read_text()) == (2, "mine")


def test_an_unwritable_folder_fails_before_anything_is_read(cli, study):
    assert (
        cli(f"{FIT} --out genes.csv/run", status=2).stderr
        == "Error: --out genes.csv/run: genes.csv is not a folder\n"
    )


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal and signals")
def test_a_terminal_shows_progress_and_ctrl_c_is_clean(cli, study):
    assert "\r" not in cli(f"{FIT} --out piped").stderr
    before, (ours, theirs) = tree(), os.openpty()
    pytest.importorskip("termios").tcsetwinsize(theirs, (24, 80))
    line = f"{FIT} -m kernel_kmeans --set n_init=1000000 --out a".split()
    with subprocess.Popen(
        [*PROGRAM, *line], stderr=theirs, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        os.close(theirs)
        shown = b""
        while b"Fitting" not in shown:
            shown += os.read(ours, 4096)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        shown += os.read(ours, 65536)
    os.close(ours)
    assert b"Interrupted" in shown
    assert b"Traceback" not in shown
    assert tree() == before


def test_help_has_examples_and_loads_nothing_heavy(cli):
    for command in "", "fit", "predict", "compare", "demo", "plugins", "plugins check":
        assert "Examples:" in cli(f"{command} --help").stdout
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], "fit", "--help"], capture_output=True, text=True
    ).stderr
    assert " click" in imports
    assert " numpy" not in imports


def test_demo(cli):
    first, second = json.loads(cli("demo --json").stdout).values()
    assert first["scores"]["accuracy"] > 0.75
    assert len(first["levels"]) > 1  # it chose among them
    assert second["scores"]["accuracy"] > 0.95
    assert first["views"][2]["weight"] < 0.1
    assert not tree()


def test_compare(cli, study):
    study[1].to_csv("kinds.csv")
    Path("two.toml").write_text('method = "kernel_kmeans"\nkernels = "rbf"')
    line = "compare genes.csv lipids.csv -k 3 --methods mvkkm,wkpca --recipe two.toml --seeds 2"
    summary = json.loads(cli(f"{line} --labels kinds.csv --json --out a").stdout)
    assert [row["accuracy"] for row in summary["methods"].values()] == [1, 1, 1]
    assert summary["agreement"]["mvkkm"]["two.toml"] == 1
    assert pd.read_csv("a/scores.csv")["method"].tolist() == ["mvkkm", "wkpca", "two.toml"]
    study[0]["lipids"][3:].to_csv("lipids.csv")
    result = cli(line)
    assert "–" not in result.stdout
    assert "wkpca" in result.stdout
    assert "accuracy" not in result.stdout


def test_plugins_are_listed_and_checked(cli, monkeypatch):
    listed = json.loads(cli("plugins --json").stdout)["parts"]
    rbf = next(part for part in listed if part["name"] == "rbf")
    assert (rbf["kind"], rbf["package"], rbf["parameters"]) == ("kernel", "kernelclust", {"sigma": None})
    monkeypatch.setattr(kc.registry.Registry, "problems", ["plugin x failed to load"])
    result = cli("plugins")
    assert rbf["summary"] in result.stdout
    assert "plugin x failed to load" in result.stderr
    assert " 0 failed" in cli("plugins check cosine").stdout
    monkeypatch.setattr(
        type(kc.part("kernel", "cosine")), "diagonal", lambda self, rows, state: np.zeros(rows.shape[0])
    )
    assert " 0 failed" not in cli("plugins check cosine", status=1).stdout
    assert "cosine" in cli("plugins check cosin", status=2).stderr


def test_predict_streams_files_in_different_orders(cli, clusters, monkeypatch):
    rng, ids = np.random.default_rng(0), pd.Index([f"s{i}" for i in range(2500)], name="id")
    views = {name: pd.DataFrame(rng.normal(size=(2500, 120)).round(2), ids).add_prefix(name) for name in "ab"}
    model = kc.KernelKMeans(3, random_state=0).fit({name: view[:40] for name, view in views.items()})
    kc.save(model, "m.kcm")
    views["a"].to_csv("a.csv")
    views["b"].sample(frac=1, random_state=0).to_parquet("b.parquet")
    for module, name in (grid, "CHUNK_CELLS"), (parquet, "CHUNK_CELLS"), (streaming, "_BLOCK_CELLS"):
        monkeypatch.setattr(module, name, 8_000)
    monkeypatch.setattr(grid, "_HEAD_ROWS", (12, 50))
    tracemalloc.start()
    cli("predict m.kcm a.csv b.parquet --max-size 1MB --out p")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert clusters("p").astype(int).tolist() == model.predict(views).tolist()
    assert peak < 2500 * 240 * 8  # less than the numbers alone


def test_a_dask_cluster_does_the_restarts(cli, clusters, study, monkeypatch):
    distributed = pytest.importorskip("distributed")
    line = f"{FIT} -m kernel_kmeans"
    cli(f"{line} --out local")
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        cli(f"{line} --scheduler {cluster.scheduler_address} --out remote")
        assert cluster.scheduler.n_tasks > 0
    assert clusters("remote").equals(clusters("local"))
    monkeypatch.setattr(training, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert "no Dask scheduler" in cli(f"{line} --scheduler {address} --out c", status=2).stderr
