"""Files that are read the right way round, with every value, and without false refusals."""

import gzip
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import published
import pyarrow as pa
import pytest
import scipy.io
from published import COUNTS, GENES, KINDS, SAMPLES, r_frame, r_list, r_matrix, r_vector, rds, saved
from scipy import sparse

import kernelclust as kc
from kernelclust.io import read_views

pytestmark = [
    pytest.mark.usefixtures("cli"),
    pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning"),
]
LONG = COUNTS.rename_axis(index="Sample_Id", columns="Hugo_Symbol").stack().rename("Value").reset_index()


def only(*files, **options):
    (view,) = read_views(*files, **options).views.values()
    return view


def assert_counts(view, expected=COUNTS):
    assert (list(view.index), list(view)) == (list(expected.index), list(expected))
    np.testing.assert_array_equal(view, expected)


@pytest.mark.pandas2
@pytest.mark.parametrize("save", ["to_csv", "to_parquet", "to_excel", "to_stata"])
def test_long_tables_are_pivoted(save):
    name = "long." + {"to_excel": "xlsx", "to_stata": "dta"}.get(save, save[3:])
    long = LONG.assign(Entrez_Gene_Id=7, kind=np.repeat(KINDS, 8))[:-1].iloc[:, [1, 3, 0, 2, 4]]
    getattr(long, save)(name, **{"write_index" if save == "to_stata" else "index": False})
    data, expected = read_views(name, labels="kind"), COUNTS.astype(float)
    expected.iloc[-1, -1] = np.nan
    assert_counts(data.views["long"], expected)
    assert data.labels.tolist() == list(KINDS)


def test_a_long_table_may_not_contradict_itself():
    pd.concat([LONG, LONG[:1].assign(Value=-1)]).to_csv("long.csv", index=False)
    with pytest.raises(ValueError, match="line 98: sample 'S-0' has a second, different value for 'G0'"):
        read_views("long.csv")


def test_a_gene_beside_each_patient_is_a_category():
    pd.DataFrame({"patient": SAMPLES, "gene": ["TP53", "KRAS"] * 6, "value": 0.5}).to_csv(
        "a.csv", index=False
    )
    assert only("a.csv").shape == (12, 2)


def test_a_list_of_mutations_becomes_flags():
    text = "#version 2.4\nHugo_Symbol\tEntrez_Gene_Id\tStart_Position\tTumor_Sample_Barcode\n"
    text += "TP53\t7157\t10\tA\nTP53\t7157\t20\tA\nKRAS\t3845\t5\tB\nTP53\t7157\t9\tB\nEGFR\t1956\t1\tC\n"
    expected = pd.DataFrame([[1, 0, 0], [1, 1, 0], [0, 0, 1]], [*"ABC"], ["TP53", "KRAS", "EGFR"])
    assert_counts(only(saved("study.maf.gz", text)), expected)


@pytest.mark.parametrize("heading", ["protein", "feature", "metabolite_id"])
def test_signs_of_features_in_rows_stop_the_reading(heading):
    saved("a.tsv", published.in_rows(heading))
    with pytest.raises(ValueError, match=r"seems to have features in rows.*--transpose"):
        read_views("a.tsv")
    assert_counts(only("a.tsv", transpose=True))
    assert only("a.tsv", transpose=False).shape == (8, 12)


@pytest.mark.parametrize(
    "names",
    [
        ("GSM1_matrix_s1.mtx", "GSM1_barcodes_s1.tsv", "GSM1_features_s1.tsv"),
        ("GSM1_s1.mtx", "GSM1_s1.barcodes.tsv.gz", "GSE9_genes.tsv"),
        ("cells_x_genes.mtx", "cells_x_genes.barcodes.txt", "cells_x_genes.genes.txt"),
    ],
)
def test_a_10x_matrix_finds_its_names(names):
    scipy.io.mmwrite(names[0], sparse.coo_array(COUNTS if "_x_" in names[0] else COUNTS.T))
    (
        saved(names[1], "\n".join(SAMPLES)),
        saved(names[2], "\n".join(GENES)),
        saved("GSM2_barcodes.tsv", "other"),
    )
    assert_counts(only(names[0]))
    Path(names[1]).unlink()
    with pytest.raises(ValueError, match=r"missing barcodes.tsv; .*--transpose"):
        read_views(names[0])


def test_peaks_and_control_features():
    folder = Path(published.tenx_folder(types=["Gene Expression"] * 6 + ["Negative Control Probe"] * 2))
    assert_counts(only(folder), COUNTS.iloc[:, :6])
    assert list(only("run:negative_control_probe")) == GENES[6:]
    (folder / "features.tsv.gz").unlink()
    saved("run/peaks.bed", "".join(f"chr{n}\t100\t200\n" for n in range(8)))
    assert list(only(folder))[:2] == ["chr0:100-200", "chr1:100-200"]


def test_anndata_is_transposed_and_has_raw():
    anndata = pytest.importorskip("anndata")
    anndata.AnnData(COUNTS.T.astype(float), var=pd.DataFrame({"kind": KINDS}, SAMPLES)).write_h5ad(
        "turned.h5ad"
    )
    data = read_views("turned.h5ad", transpose=True, labels="kind")
    assert_counts(data.views["turned"])
    assert data.labels.tolist() == list(KINDS)
    cells = anndata.AnnData(COUNTS.astype(float))
    cells.raw = cells.copy()
    (cells := cells[:, :3].copy()).write_h5ad("cells.h5ad")
    assert_counts(only("cells.h5ad:raw"))
    assert (
        kc.metrics.accuracy(KINDS, kc.KernelKMeans().fit(cells.raw).predict(kc.io.as_views(cells, "raw")))
        == 1
    )


def test_an_extra_that_fails_on_import_is_not_the_files_fault(monkeypatch, tmp_path):
    saved("broken/mudata.py", "raise TypeError('too new a Python')"), saved("a.h5mu", "")
    monkeypatch.syspath_prepend(Path("broken").absolute())
    monkeypatch.delitem(sys.modules, "mudata", raising=False)
    with pytest.raises(ValueError, match=r"^a.h5mu needs mudata, which fails on import \(too new a Python"):
        read_views("a.h5mu")


def test_values_from_r():
    pytest.importorskip("rdata")
    whole = np.array([2**53 + 1, 2**53 + 2, -(2**63)])
    big = {
        name: r_vector(own.view(float), **{"class": r_vector("integer64")})
        for name, own in (("id", whole[[0, 1, 0]] + [0, 0, 2]), ("n", whole))
    }
    numbers = published._words(2) + r_vector([0.1 + 0.2, np.nan, 1e5]) + r_vector([0])
    deferred = (
        published._words(238, 2)
        + published.r_symbol("deferred_string")
        + published.R_NULL
        + numbers
        + published.R_NULL
    )
    view = only(
        rds("a.rds", r_frame(big | {"text": deferred}, 3), lambda raw: pa.compress(raw, "zstd", asbytes=True))
    )
    assert list(view.index) == ["9007199254740993", "9007199254740994", "9007199254740995"]
    assert view["n"].isna().tolist() == [False, False, True]
    assert view["text"].fillna("").tolist() == ["0.3", "", "1e+05"]


def test_a_table_about_the_features_does_not_turn_the_matrix():
    pytest.importorskip("rdata")
    about = r_frame({"a": r_vector(np.arange(8.0)), "b": r_vector(np.ones(8))}, GENES)
    assert_counts(
        only(rds("a.rds", r_list({"x": r_matrix(COUNTS), "y": published.r_factor(KINDS), "genes": about})))
    )


def test_geo_keeps_every_value_of_a_key():
    text = gzip.decompress(Path(published.series_matrix()).read_bytes()).decode()
    saved("geo.txt", text.replace("run: ", "kind: "))
    assert read_views("geo.txt").annotations["kind"].tolist()[:2] == ["ill; 0", "well; 0"]


def test_qiime_sheets_have_gaps_and_short_rows():
    text = "# a note\n" * 8 + "#SampleID\tsite\tph\tnote\n#q2:missing\tINSDC:missing\tINSDC:missing\n"
    view = only(saved("a.tsv", text + "a\tnot collected\t6.5\tmissing\nb\tskin\tnot provided\tx\nc\tgut\n"))
    assert view.isna().to_numpy().tolist() == [
        [True, False, False],
        [False, True, False],
        [False, True, True],
    ]


def test_a_categorical_assay():
    states = (COUNTS > 5).replace({True: "Gain", False: "Loss"})
    assert_counts(only(saved("arms.txt", published.in_rows("ENTITY_STABLE_ID", states, NAME="arm"))), states)


@pytest.mark.pandas2
@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        (["050", "100"], ["50", "100"], 2),
        (["s-01", "s-02"], ["S-1", "S-2"], 2),
        (["a", "7", "07"], ["a", "007"], 4),
        (["a", "x", "X"], ["a", "x"], 3),
        (["a", "1.05"], ["a", "1.5"], 3),
    ],
)
def test_case_and_leading_zeros_are_matched_if_that_is_unambiguous(first, second, count):
    for name, ids in ("a.csv", first), ("b.csv", second):
        saved(name, "id,x\n" + "".join(f"{each},0.5\n" for each in ids))
    found = read_views("a.csv", "b.csv").sample_ids
    assert (len(found), list(found[: len(first)])) == (count, first)


def test_totals_are_set_aside_anywhere_but_a_category_is_kept():
    head, *rows = COUNTS.to_csv(index_label="id").splitlines()
    total = ",1" * 8
    assert_counts(
        only(saved("a.csv", "\n".join([head, f"Total{total}", *rows[:5], f"Subtotal{total}", *rows[5:]])))
    )
    surgery = "resection,id,x\n" + "".join(f"{('Total', 'Partial')[n % 2]},s{n},0.5\n" for n in range(13))
    assert len(only(saved("b.csv", surgery))) == 13


def test_the_further_headings_of_a_survey():
    head = "ResponseId,Q1,Q2\nResponse ID,How far?,Why?\n" + ",".join(['"{""ImportId"":""Q""}"'] * 3) + "\n"
    view = only(saved("a.csv", head + "".join(f"R_{n},Agree,Neutral\n" for n in range(9))))
    assert (len(view), list(view)) == (9, ["Q1", "Q2"])


def test_an_unknown_suffix_is_tried_as_text():
    assert list(read_views(saved("TCGA.BRCA.sampleMap_HiSeqV2.gz", COUNTS.to_csv())).views) == [
        "TCGA.BRCA.sampleMap_HiSeqV2"
    ]
    for name, content in ("a.loom", b"\x89HDF\0\0"), ("a.json", '{"a": [1, 2],\n"b": [3, 4]}'):
        with pytest.raises(ValueError, match=rf"^{name}.* tried as delimited text; they know .*\.xlsx"):
            read_views(saved(name, content))


@pytest.mark.parametrize("name", ["a.dta", "a.sav"])
def test_spss_and_stata_have_their_value_labels(name):
    table, labels = (
        pd.DataFrame({"id": SAMPLES[:3], "sex": [1, 2, 1], "age": [30, np.nan, 50]}),
        {"sex": {1: "f", 2: "m"}},
    )
    if name == "a.dta":
        table.to_stata(name, write_index=False, value_labels=labels)
    else:
        pytest.importorskip("pyreadstat").write_sav(table, name, variable_value_labels=labels)
    assert only(name).fillna(0).to_dict("split", index=True) == {
        "index": SAMPLES[:3],
        "columns": ["sex", "age"],
        "data": [["f", 30], ["m", 0], ["f", 50]],
    }
