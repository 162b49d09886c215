"""Tables with features in rows: when they are turned, and what becomes of their other columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from published import COUNTS, GENES, KINDS, SAMPLES, in_rows, saved

import kernelclust as kc
from kernelclust.io import read_views
from kernelclust.io.formats import grid

pytestmark = [pytest.mark.pandas2, pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")]
WRITERS = {"csv": pd.DataFrame.to_csv, "xlsx": pd.DataFrame.to_excel, "parquet": pd.DataFrame.to_parquet}


def rows_of(*given, **options):
    return [view.index.tolist() for view in read_views(*given, **options).views.values()]


@pytest.mark.parametrize(
    "heading", ["gene", "Hugo_Symbol", "gene_id", "Gene Symbol", "probe", "ID_REF", "miRNA"]
)
def test_a_heading_that_suggests_features_asks(heading):
    saved("t.tsv", in_rows(heading))
    with pytest.raises(
        ValueError, match=rf"t\.tsv seems to have features in rows, under '{heading}'.*--transpose"
    ):
        read_views("t.tsv")
    assert rows_of("t.tsv", transpose=True) == [SAMPLES]
    assert rows_of("t.tsv", transpose=False) == rows_of("t.tsv", id_column=heading) == [GENES]


def test_weaker_signs_stop_the_reading_too():
    symbols = ["SLC2A1", "ZNF3", "RPL7", *GENES[3:]]
    for text, rows in (in_rows("protein"), GENES), (in_rows("", COUNTS.set_axis(symbols, axis=1)), symbols):
        with pytest.raises(ValueError, match="seems to have features in rows"):
            rows_of(saved("t.tsv", text))
        assert rows_of("t.tsv", transpose=False) == [rows]


@pytest.mark.filterwarnings("error")
def test_a_column_called_gene_may_be_a_measurement_or_a_category():
    assert read_views(saved("a.csv", "gene,x\n0.5,1\n0.7,2\n0.1,2\n")).views["a"].shape == (3, 2)
    assert rows_of(saved("b.csv", "gene,id,x\nA,p,1.5\nA,q,2\nB,r,2\nA,s,3\n")) == [list("pqrs")]


def test_names_that_databases_give_settle_it():
    barcodes = [f"TCGA-AB-{number:04}-01" for number in range(12)]
    assert rows_of(saved("xena.tsv", in_rows("sample", COUNTS.set_axis(barcodes)))) == [barcodes]
    ensembl = COUNTS.set_axis([f"ENSG{number:011}" for number in range(8)], axis=1)
    assert rows_of(saved("r.tsv", in_rows("", ensembl).lstrip("\t"))) == [SAMPLES]
    assert rows_of(saved("upright.csv", ensembl.set_axis(barcodes).to_csv())) == [barcodes]
    assert rows_of(saved("data_cna.txt", in_rows("Hugo_Symbol"))) == [SAMPLES]


@pytest.mark.parametrize("heading", [None, "gene"])
@pytest.mark.parametrize("suffix", WRITERS)
def test_another_view_or_the_labels_settle_it(suffix, heading):
    WRITERS[suffix](
        COUNTS.rename(index=lambda name: name.replace("-", ".")).T.rename_axis(heading), f"t.{suffix}"
    )
    COUNTS[2:].add_prefix("other").to_csv("u.csv")
    pd.Series(KINDS, SAMPLES, name="kind").to_csv("kinds.csv")
    with pytest.warns(kc.KernelclustWarning, match=r"is turned .* as they are those of u\.csv"):
        assert read_views(f"t.{suffix}", "u.csv").sample_ids[2:].tolist() == SAMPLES[2:]
    data = read_views(f"t.{suffix}", labels="kinds.csv")
    np.testing.assert_array_equal(data.views["t"], COUNTS)
    assert data.labels.tolist() == list(KINDS)


def test_a_table_of_several_chunks_is_settled_too(monkeypatch):
    monkeypatch.setattr(grid, "_HEAD_ROWS", (4, 4))
    assert (
        rows_of(saved("t.tsv", in_rows("")), saved("u.csv", COUNTS.add_prefix("u").to_csv())) == [SAMPLES] * 2
    )


def test_two_tables_settle_it_only_if_one_axis_is_all_that_they_share():
    saved("a.tsv", in_rows("gene")), saved("b.tsv", in_rows("probe", COUNTS.add_prefix("p")))
    assert rows_of("a.tsv", "b.tsv") == [SAMPLES] * 2
    with pytest.raises(ValueError, match="--transpose"):
        read_views("a.tsv", saved("same_genes.tsv", in_rows("gene")))
    with pytest.raises(ValueError, match="no sample identifier in common"):
        read_views(saved("c.csv", COUNTS.to_csv()), saved("d.csv", COUNTS.T.to_csv()))
    assert rows_of("a.tsv", labels=saved("of_genes.csv", "id,kind\nG0,u\nG1,v\n")) == [GENES]


@pytest.mark.parametrize("suffix", WRITERS)
def test_columns_about_the_features_are_set_aside(suffix):
    symbols = ["A", "", "A", "A.1", "", "B", "A", "C"]
    about = {"Entrez_Gene_Id": [11, 12, 13, 14, None, 16, 17, 18], "Start": range(8), "pathway": "cell cycle"}
    table = pd.DataFrame(about, GENES).join(COUNTS.T).assign(Mean=1.5, SD=0.5, taxonomy="k__Bacteria")
    WRITERS[suffix](
        table.set_axis(pd.Index(symbols, name="Hugo_Symbol")).convert_dtypes(), name := f"t.{suffix}"
    )
    with pytest.warns(
        kc.KernelclustWarning, match="'Entrez_Gene_Id', 'Start', 'pathway', 'Mean', 'SD', 'taxonomy'"
    ):
        view = read_views(name).views["t"]
    assert view.columns.tolist() == ["A", "12", "A.2", "A.1", "unnamed", "B", "A.3", "C"]
    assert view.index.tolist() == SAMPLES
    np.testing.assert_array_equal(view, COUNTS)
    by_number = read_views(name, id_column="Entrez_Gene_Id", drop="S-0").views["t"]
    assert (by_number.columns[0], by_number.index.tolist()) == ("11", SAMPLES[1:])


def test_some_headings_describe_features_only_in_front_of_the_samples():
    saved("t.csv", "compound,m/z,RT,s1,GC,Pos\na,101.5,2.5,1,2,3\nb,99.5,3.5,4,5,6\na,80.5,4.5,7,8,9\n")
    view = read_views("t.csv", transpose=True, drop="a").views["t"]
    assert view.to_dict() == {"b": {"s1": 4, "GC": 5, "Pos": 6}}


def test_features_may_be_named_in_the_last_column():
    saved("t.csv", COUNTS.T.assign(gene=["Ko\u0308ln", *GENES[1:]]).to_csv(index=False))
    with pytest.raises(ValueError, match="under 'gene'"):
        read_views("t.csv")
    view = read_views("t.csv", transpose=True).views["t"]
    assert (view.index.tolist(), view.columns.tolist()) == (SAMPLES, ["Köln", *GENES[1:]])


def test_a_sample_with_words_is_not_set_aside():
    for sample, word in ("S-11", "n.d."), ("S-5", "failed"):
        saved("t.tsv", COUNTS.T.assign(**{sample: word}).to_csv(sep="\t"))
        with pytest.raises(ValueError, match=f"line 2, column '{sample}': '{word}' is not a number"):
            read_views("t.tsv", transpose=True)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_model_knows_its_features_whichever_way_round(cli, clusters, suffix):
    model = kc.KernelKMeans(2, kernels="linear", random_state=0).fit({"rna": COUNTS})
    kc.save(model, "m.kcm")
    WRITERS[suffix](COUNTS.T[::-1], f"new.{suffix}")
    assert "the model's features" in cli(f"predict m.kcm new.{suffix} --out a").stderr
    assert clusters("a").to_dict() == dict(zip(SAMPLES, model.labels_.astype(str), strict=True))


def test_a_model_whose_features_share_a_name_still_predicts(cli, clusters):
    table = COUNTS.set_axis(["A", "A", "1.1250", *GENES[3:]], axis=1)
    model = kc.KernelKMeans(2, kernels="linear", random_state=0).fit({"rna": table})
    kc.save(model, "m.kcm")
    Path("new.tsv").write_text(in_rows("gene").replace("G0", "A").replace("G1", "A").replace("G2", "1.1250"))
    cli("predict m.kcm new.tsv --transpose --out a")
    assert clusters("a").tolist() == model.labels_.astype(str).tolist()
