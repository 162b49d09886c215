"""Samples, labels and views are matched by name."""

from pathlib import Path

import numpy as np
import pandas as pd
import public_data
import pytest

import kernelclust as kc
from kernelclust.io import read_views


@pytest.mark.sampled(1)
@pytest.mark.parametrize("method", ["auto", "rmkc"])
def test_row_order_changes_nothing_on_tcga_breast(cli, clusters, method):
    views, _ = public_data.load("tcga_breast")
    Path("mixed").mkdir()
    for seed, (name, values) in enumerate(views.items()):
        table = pd.DataFrame(values, [f"TCGA-{i}" for i in range(150)]).add_prefix(name)
        table.to_csv(f"{name}.csv")
        table.sample(frac=1, random_state=seed).to_csv(f"mixed/{name}.csv")
    clean, mixed = [f"{name}.csv" for name in views], [f"mixed/{name}.csv" for name in views]
    cli(f"fit -k 3 -m {method} --no-report --out a", *clean)
    cli(f"fit -k 3 -m {method} --no-report --out b", *mixed)
    cli("predict b/model.kcm --out c", *mixed[::-1])
    assert clusters("a").to_dict() == clusters("b").to_dict() == clusters("c").to_dict()
    assert clusters("b").index.tolist() == pd.read_csv(mixed[0], index_col=0).index.tolist()


def test_samples_missing_from_a_view(cli, clusters, study):
    tables, kinds = study
    tables["genes"][5:].to_csv("genes.csv")
    tables["lipids"][:50][::-1].to_csv("lipids.csv")
    said = cli("fit genes.csv lipids.csv -k 3 --no-report --out a").stderr
    assert all(words in said for words in ("Read 60 samples", "share 45", "55 samples", "50 samples"))
    assert kc.metrics.accuracy(kinds, clusters("a")[kinds.index]) == 1
    cli("predict a/model.kcm genes.csv lipids.csv --out p")
    assert clusters("p").equals(clusters("a"))
    line = "fit genes.csv lipids.csv -k 3 -m mvkkm --set preparation=None --no-report --out b"
    assert "--preparation auto" in cli(line, status=2).stderr
    assert "left out 15" in cli(line, "--shared-only").stderr
    assert kc.metrics.accuracy(kinds[5:50], clusters("b")) == 1


@pytest.mark.pandas2
def test_nothing_in_common_shows_examples(study):
    study[0]["lipids"].rename(index="q{}".format).to_csv("lipids.csv")
    with pytest.raises(ValueError, match=r"no sample identifier in common.*'p0'.*'qp0'"):
        read_views("genes.csv", "lipids.csv")


@pytest.mark.pandas2
def test_a_file_without_identifiers_is_matched_only_where_the_order_is_plain(study):
    tables, _ = study
    tables["genes"].to_csv("bare.csv", index=False)
    with pytest.warns(kc.KernelclustWarning, match="bare.csv has no sample identifiers"):
        assert read_views("bare.csv", "genes.csv").views["bare"].equals(tables["genes"])
    tables["lipids"][::-1].to_csv("lipids.csv")
    with pytest.raises(ValueError, match="cannot be matched"):
        read_views("bare.csv", "genes.csv", "lipids.csv")


def test_an_array_follows_the_table_beside_it(cli, clusters, study):
    tables, kinds = study
    shuffled = kinds.sample(frac=1, random_state=0).index
    tables["genes"].loc[shuffled].to_csv("genes.csv")
    np.save("lipids.npy", tables["lipids"].loc[shuffled])
    only_lipids = "-m wkpca --kernel neighbors --set view_weights=[1,0]"
    cli(f"fit lipids.npy genes.csv -k 3 {only_lipids} --no-report --out a")
    cli("predict a/model.kcm lipids.npy genes.csv --out b")
    assert kc.metrics.accuracy(kinds[shuffled], clusters("a")) == 1
    assert clusters("b").equals(clusters("a"))


@pytest.mark.parametrize("given", ["kind", "kinds.csv", "clinic.csv:kind", "with.csv:kind"])
@pytest.mark.pandas2
def test_labels_are_matched_and_are_no_feature(study, given):
    tables, kinds = study
    kinds[::-1].to_csv("kinds.csv")
    kinds[::-1].to_frame().assign(age=50).to_csv("clinic.csv")
    tables["lipids"].assign(kind=kinds)[::-1].to_csv("with.csv")
    data = read_views(
        "genes.csv", "with.csv" if given in ("kind", "with.csv:kind") else "lipids.csv", labels=given
    )
    assert data.labels.tolist() == kinds.tolist()
    assert [view.shape[1] for view in data.views.values()] == [4, 5]


@pytest.mark.pandas2
def test_doubtful_columns_are_named(study):
    tables, kinds = study
    tables["genes"].assign(label=pd.factorize(kinds)[0]).to_csv("genes.csv")
    with pytest.warns(kc.KernelclustWarning, match="'label' is used as a feature"):
        read_views("genes.csv")
    for option in "labels", "drop", "categorical", "id_column":
        with pytest.raises(ValueError, match="'lable'"):
            read_views("genes.csv", **{option: "lable"})


def test_known_labels_name_the_clusters_now_and_later(cli, clusters, study):
    _, kinds = study
    kinds.groupby(kinds).head(2)[::-1].to_csv("known.csv")
    cli("fit genes.csv lipids.csv -k 3 --known-labels known.csv --no-report --out a")
    cli("predict a/model.kcm genes.csv lipids.csv --out b")
    assert clusters("a").tolist() == clusters("b").tolist() == kinds.tolist()
    assert "-k must be" in cli("fit genes.csv -k 2 --known-labels known.csv --out c", status=2).stderr


@pytest.mark.pandas2
def test_predict_finds_views_and_columns_by_name(cli, clusters, study):
    tables, _ = study
    cli("fit genes.csv lipids.csv -k 3 -m rmkc --set preparation=None --no-report --out a")
    tables["lipids"].iloc[::-1, ::-1].assign(extra=0.5).to_csv("x.csv")
    tables["genes"].to_parquet("y.parquet")
    cli("predict a/model.kcm x.csv y.parquet --out b")
    assert clusters("b").to_dict() == clusters("a").to_dict()
    assert "view 'genes'" in cli("predict a/model.kcm x.csv --out c", status=2).stderr
    tables["genes"].drop(columns="g2").to_csv("genes2.csv")
    assert "'g2'" in cli("predict a/model.kcm x.csv genes2.csv --out c", status=2).stderr


@pytest.mark.pandas2
@pytest.mark.parametrize("wide", [False, True])
def test_columns_that_new_files_lack_are_gaps(cli, clusters, study, wide):
    tables, kinds = study
    groups, both = {name: list(table) for name, table in tables.items()}, pd.concat(tables.values(), axis=1)
    model = kc.MVKKM(3, preparation="auto", views=groups if wide else None, random_state=0)
    kc.save(model.fit(both if wide else tables), "m.kcm")
    (both if wide else tables["genes"]).drop(columns="g2").to_csv("x.csv")
    tables["lipids"].drop(columns="l4").to_parquet("y.parquet")
    assert "'g2'" in cli("predict m.kcm --out a", *["x.csv", "y.parquet"][: 2 - wide]).stderr
    assert kc.metrics.accuracy(kinds, clusters("a")) == 1


def test_models_fitted_in_python_predict_from_files(cli, clusters, study):
    tables, kinds = study
    wide = pd.concat(tables.values(), axis=1)
    wide.iloc[:, ::-1].to_csv("wide.csv")
    np.save("x.npy", tables["genes"])
    np.save("y.npy", tables["lipids"].iloc[:, :4])
    models = {
        "wide.csv": kc.MVKKM(3, views={name: list(table) for name, table in tables.items()}).fit(wide),
        "x.npy y.npy": kc.MVKKM(3).fit([np.load("x.npy"), np.load("y.npy")]),
        "genes.csv lipids.csv": kc.MKLClassifier().fit(tables, kinds),
    }
    for files, model in models.items():
        kc.save(model, "m.kcm")
        cli(f"predict m.kcm {files} --force --out a")
        assert clusters("a").tolist() == list(map(str, getattr(model, "labels_", kinds)))


def test_views_with_the_same_columns_are_not_guessed(cli, study):
    for name in "before", "after", "x", "y":
        study[0]["genes"].to_csv(f"{name}.csv")
    cli("fit before.csv after.csv -k 3 -m mvkkm --no-report --out a")
    assert "NAME=FILE" in cli("predict a/model.kcm x.csv y.csv --out b", status=2).stderr
    cli("predict a/model.kcm after=x.csv y.csv --out b")


@pytest.mark.parametrize("method", ["auto", "simple_mkkm"])
def test_precomputed_kernels_in_any_order(cli, clusters, study, method):
    tables, kinds = study
    for seed, (name, table) in enumerate(tables.items()):
        (table @ table.T).sample(frac=1, random_state=seed).to_csv(f"{name}.csv")
    pd.DataFrame({name: np.square(table).sum(axis=1) for name, table in tables.items()}).to_csv("self.csv")
    cli(f"fit genes.csv lipids.csv --precomputed -k 3 -m {method} --out a")
    cli("predict a/model.kcm genes.csv lipids.csv --diagonals self.csv --out b")
    assert kc.metrics.accuracy(kinds, clusters("a")[kinds.index]) == 1
    assert clusters("b").equals(clusters("a"))
