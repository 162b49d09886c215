"""Batches and new cohorts on the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score as ari

from kernelclust.io.dataset import streaming


@pytest.fixture
def sites(study):
    """The study, with a strong effect of each patient's site, which genes.csv names."""
    tables, kinds = study
    site = pd.Series(np.array(["north", "south"])[np.arange(60) // 30], kinds.index, name="site")
    for name, table in tables.items():
        shifted = table + np.outer(site == "south", 12 * np.cos(np.arange(table.shape[1])))
        (shifted.join(site) if name == "genes" else shifted).to_csv(f"{name}.csv")
    return kinds


@pytest.mark.parametrize("method", ["auto", "kernel_kmeans"])
def test_a_batch_is_fitted_repeated_and_named_again(cli, sites, clusters, method):
    cli(f"fit genes.csv lipids.csv -k 3 -m {method} --batch site --no-report --out run")
    assert ari(sites, clusters("run")[sites.index]) == 1
    cli("fit --recipe run/recipe.toml --no-report --out again")
    result = cli("predict run/model.kcm genes.csv lipids.csv --batch site --out new")
    assert "Warning" not in result.output
    for folder in "again", "new":
        assert clusters(folder).equals(clusters("run"))
    assert (
        "with --batch or --new-cohort" in cli("predict run/model.kcm genes.csv lipids.csv --out bare").output
    )


def test_a_new_cohort_is_judged_and_aligned_as_a_whole_however_it_is_streamed(
    cli, study, clusters, monkeypatch
):
    cli("fit genes.csv lipids.csv -k 3 --no-report --out run")
    for name, table in study[0].items():
        (100 * table.iloc[:, 1:] + 40).to_csv(f"their_{name}.csv")
    monkeypatch.setattr(streaming, "_BLOCK_CELLS", 40)
    predict = "predict run/model.kcm their_genes.csv their_lipids.csv --json"
    summary = json.loads(cli(f"{predict} --out plain").stdout)
    assert any("another scale" in text and text.endswith("--new-cohort") for text in summary["warnings"])
    assert summary["n_novel"] == pd.read_csv("plain/labels.csv")["novel"].sum() == 60
    summary = json.loads(cli(f"{predict} --new-cohort --out aligned").stdout)
    assert all("taken for gaps" in text for text in summary["warnings"])
    assert ari(clusters("run"), clusters("aligned")) > 0.9
    assert pd.read_csv("aligned/labels.csv")["novel"].mean() < 0.1


def test_a_new_kind_is_found_however_it_is_streamed(cli, monkeypatch):
    rng, kinds = np.random.default_rng(0), np.arange(240) % 4
    centres = rng.normal(size=(4, 120))
    table = pd.DataFrame(centres[kinds] + rng.normal(size=(240, 120))).add_prefix("g")
    table = table.rename(index="s{}".format).rename_axis("sample")
    table[:120][kinds[:120] < 3].to_csv("known.csv")
    table[120:].to_csv("new.csv")
    cli("fit known.csv -k 3 --no-report --out run")
    assert "of a new kind" in cli("predict run/model.kcm new.csv --out whole").output
    monkeypatch.setattr(streaming, "_BLOCK_CELLS", 600)
    cli("predict run/model.kcm new.csv --out streamed")
    whole, streamed = (pd.read_csv(f"{folder}/labels.csv") for folder in ("whole", "streamed"))
    pd.testing.assert_frame_equal(whole, streamed)
    assert whole["novel"][kinds[120:] == 3].mean() >= 0.9


def test_a_sample_with_no_batch_is_named(cli, sites):
    pd.Series("a", sites.index[1:], name="plate").to_csv("plates.csv")
    result = cli("fit lipids.csv -k 3 --batch plates.csv --out run", status=2)
    assert "'plate' gives no batch for sample 'p0'" in result.output
    assert not Path("run").exists()
