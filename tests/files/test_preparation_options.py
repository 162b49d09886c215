"""--preparation, and where the notes on what was done appear."""

import html
import json
from pathlib import Path

import numpy as np
import pytest

import kernelclust as kc
from kernelclust.metrics import accuracy


@pytest.fixture
def kinds(study):
    """The study, with an empty cell, a column of category codes and some patients without lipids."""
    tables, kinds = study
    genes = tables["genes"].assign(stage=kinds.factorize()[0])
    genes.iloc[7, 0] = np.nan
    genes.to_csv("genes.csv")
    tables["lipids"].iloc[5:].to_csv("lipids.csv")
    return kinds


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    "options", ["-m rmkc --preparation auto", "-m wkpca --set preparation=auto", "-m auto"]
)
def test_untidy_files_are_fitted_explained_repeated_and_predicted(cli, kinds, clusters, options):
    said = cli(f"fit genes.csv lipids.csv -k 3 --categorical stage {options} --out a").output
    assert accuracy(kinds, clusters("a")[kinds.index]) == 1
    notes, page = (
        kc.load("a/model.kcm").preparation_notes_,
        html.unescape(Path("a/report.html").read_text("utf-8")),
    )
    views = json.loads(Path("a/summary.json").read_text())["views"]
    assert {view["name"]: view["preparation"] for view in views} == notes
    assert all(f"{name}: {note}" in said and note in page for name, note in notes.items())
    cli("fit --recipe a/recipe.toml --no-report --out b")
    cli("predict a/model.kcm genes.csv lipids.csv --out c")
    assert clusters("b").equals(clusters("a"))
    assert clusters("c").equals(clusters("a"))


@pytest.mark.parametrize("method", ["auto", "mvkkm"])
def test_a_preparation_for_one_view_keeps_its_other_options(cli, kinds, method):
    options = "--preparation lipids=continuous,scaling=common --set preparation.lipids.n_features=3"
    cli(f"fit genes.csv lipids.csv -k 3 -m {method} {options} --no-report --out a")
    settings = kc.load("a/model.kcm").preparation_
    assert settings["lipids"].items() >= {"kind": "continuous", "scaling": "common", "n_features": 3}.items()
    assert "n_features" not in settings["genes"]


def test_scaling_sets_that_of_the_preparation(cli, kinds):
    cli("fit genes.csv --preparation auto --scaling standard -m rmkc --no-report --out a")
    assert kc.load("a/model.kcm").preparation_["genes"]["scaling"] == "standard"


def test_compare_prepares_for_every_method(cli, kinds):
    result = cli("compare genes.csv lipids.csv -k 3 -m mvkkm,mmc --preparation auto --seeds 1 --json")
    assert list(json.loads(result.stdout)["methods"]) == ["mvkkm", "mmc"]


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("genes.csv --set preparation=None", "--preparation auto"),
        ("genes.csv lipids.csv --set preparation=None", "--preparation auto"),
        ("genes.csv --preparation gense=counts", "there is no view 'gense'"),
        ("genes.csv --preparation cuonts", "'counts'"),
    ],
)
def test_advice(cli, kinds, line, hint):
    assert hint in cli(f"fit {line} -m rmkc --out a", status=2).stderr
