"""Every format gives the views that were written to it; limits and damage are named."""

import gzip
import io
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import public_data
import pytest
import scipy.io
from scipy import sparse

import kernelclust as kc
from kernelclust._numeric.arrays import dense
from kernelclust.io import as_views, read_views
from kernelclust.io.formats import delimited

A, B = (np.random.default_rng(width).normal(size=(12, width)) for width in (5, 3))
Y = np.arange(12) % 3


def assert_views(data, *expected):
    assert len(data.views) == len(expected)
    for view, values in zip(data.views.values(), expected, strict=True):
        np.testing.assert_allclose(dense(view) if sparse.issparse(view) else np.asarray(view), values)


@pytest.mark.pandas2
def test_a_workbook_has_a_view_on_each_sheet(study):
    tables, kinds = study
    with pd.ExcelWriter("study.xlsx") as book:
        pd.DataFrame({"Read this first": []}).to_excel(book, sheet_name="README", index=False)
        tables["genes"].to_excel(book, sheet_name="genes", startrow=2, startcol=1)
        tables["lipids"][::-1].to_excel(book, sheet_name="lipids")
        kinds.to_excel(book, sheet_name="clinic")
    for labels in "kind", "study.xlsx:clinic":
        with pytest.warns(kc.KernelclustWarning, match="skipped the sheet 'README'"):
            data = read_views("study.xlsx", labels=labels)
        assert_views(data, tables["genes"], tables["lipids"][::-1])
        assert data.labels.tolist() == kinds.tolist()
    assert list(read_views("fats=study.xlsx:lipids").views) == ["fats"]
    with pytest.raises(ValueError, match="Did you mean 'lipids'"):
        read_views("study.xlsx:lipid")


@pytest.mark.pandas2
def test_spreadsheet_cells_are_read_as_shown():
    book = openpyxl.Workbook()
    for row in ["id", "x"], [7, 1.234], [12, "2.5"], ["NA", True]:
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save("t.xlsx")
    assert read_views("t.xlsx").views["t"]["x"].to_dict() == {"007": 1.234, "12": 2.5, "NA": 1}
    book.active["B3"] = "=1+1"
    book.save("t.xlsx")
    with pytest.raises(ValueError, match="cell B3 has a formula"):
        read_views("t.xlsx")


@pytest.mark.parametrize(
    "ids", [[f"s{i}" for i in range(12)], range(100, 112), [7 * i % 12 for i in range(12)]]
)
@pytest.mark.parametrize("as_index", [True, False])
@pytest.mark.pandas2
def test_parquet_identifiers_are_text_as_in_a_csv_file(ids, as_index):
    frame = pd.DataFrame(A, pd.Index(ids, name="patient")).add_prefix("x")
    (frame if as_index else frame.reset_index()).to_parquet("t.parquet")
    data = read_views("t.parquet")
    assert_views(data, A)
    assert data.sample_ids.tolist() == list(map(str, ids))


@pytest.mark.pandas2
def test_parquet_categories_and_gaps():
    columns = {"id": list("abc"), "site": pd.Categorical(["u", None, "v"]), "n": pd.array([1, None, 1])}
    pd.DataFrame(columns).to_parquet("t.parquet")
    assert read_views("t.parquet").views["t"].fillna(-1.0).to_numpy().tolist() == [
        ["u", 1],
        [-1, -1],
        ["v", 1],
    ]


@pytest.mark.pandas2
def test_numpy_and_matrix_market():
    np.save("a.npy", A)
    np.save("y.npy", Y)
    scipy.io.mmwrite("b.mtx", sparse.coo_array(B.T))
    Path("b.mtx.gz").write_bytes(gzip.compress(Path("b.mtx").read_bytes()))
    sparse.save_npz("c.npz", sparse.csr_array(B))
    data = read_views("a.npy", "b.mtx.gz", "c.npz", labels="y.npy", per_file={"b": {"transpose": True}})
    assert_views(data, A, B, B)
    assert [sparse.issparse(view) for view in data.views.values()] == [False, True, True]
    assert data.labels.astype(int).tolist() == Y.tolist()
    np.savez("all.npz", view0=A, view1=B, view_names=["p", "q"], y=Y, ids=[f"s{i}" for i in range(12)])
    data = read_views("all.npz")
    assert (list(data.views), data.labels["s4"]) == (["p", "q"], "1")


def cell(*items):
    array = np.empty((1, len(items)), dtype=object)
    for position, item in enumerate(items):
        array[0, position] = item
    return array


@pytest.mark.parametrize(
    "variables",
    [
        {"X": cell(A, B), "Y": Y[:, None]},
        {"X": cell(A.T, B.T), "gt": Y[:, None]},
        {"data": cell(sparse.csc_array(A.T), sparse.csc_array(B.T)), "truelabel": cell(Y, Y)},
        {"X10": B, "X2": A, "sigma": 2.0, "truth": Y},
        {"study": {"first": A, "second": B, "labels": np.eye(3)[Y]}},
    ],
)
@pytest.mark.pandas2
def test_matlab_layouts(variables):
    scipy.io.savemat("t.mat", variables, do_compression=True)
    data = read_views("t.mat")
    assert_views(data, A, B)
    assert data.labels.astype(int).tolist() == Y.tolist()


def test_matlab_73_cells_and_sparse_matrices():
    columns = sparse.csc_array(B)
    with h5py.File("t.mat", "w", userblock_size=512) as file:
        group = file.create_group("#refs#/b")
        group.attrs["MATLAB_sparse"] = 12
        group.update(data=columns.data, ir=columns.indices, jc=columns.indptr)
        first = file.create_dataset("#refs#/a", data=A.T)
        file.create_dataset("X", data=[[first.ref], [group.ref]], dtype=h5py.ref_dtype)
    with open("t.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_views(read_views("t.mat"), A, B)


@pytest.mark.parametrize(
    ("name", "shapes", "n_classes"),
    [
        ("3sources_cell_columns", [(169, 3560), (169, 3631), (169, 3068)], 6),
        ("3sources_cell_rows", [(169, 3560), (169, 3631), (169, 3068)], 6),
        ("3sources_named_sparse", [(169, 3560), (169, 3631), (169, 3068)], 6),
        ("bbcsport_sparse_columns", [(544, 3183), (544, 3203)], 5),
        ("synth3views_x1x2x3", [(1000, 2)] * 3, 2),
        ("texas_kernel_stack_v73", [(187, 187)] * 2, 5),
    ],
)
def test_published_matlab_files(name, shapes, n_classes):
    data = read_views(public_data.data_path(f"mat/{name}.mat"))
    assert ([view.shape for view in data.views.values()], data.labels.nunique()) == (shapes, n_classes)
    assert len(data.precomputed) == 2 * ("kernel" in name)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_anndata_and_mudata(study):
    anndata, mudata = pytest.importorskip("anndata"), pytest.importorskip("mudata")
    tables, kinds = study
    genes, lipids = anndata.AnnData(tables["genes"]), anndata.AnnData(tables["lipids"][::-1].copy())
    genes.layers["twice"], genes.obs["kind"], lipids.X = 2 * genes.X, kinds, sparse.csr_matrix(lipids.X)
    both = mudata.MuData({"genes": genes, "lipids": lipids})
    model = kc.AutoCluster(3).fit(as_views(both))
    assert kc.metrics.accuracy(kinds[model.sample_ids_], model.labels_) == 1
    both.write("both.h5mu")
    genes.write_h5ad("genes.h5ad")
    assert_views(read_views("both.h5mu"), tables["genes"], tables["lipids"][::-1])
    data = read_views("genes.h5ad:twice", labels="kind")
    assert_views(data, 2 * tables["genes"])
    assert data.labels.tolist() == kinds.tolist()


@pytest.mark.parametrize("suffix", ["csv.gz", "xlsx", "parquet", "npy", "npz", "mtx", "mat", "h5ad", "xls"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04" + bytes(range(256))])
def test_a_damaged_file_is_named(suffix, content):
    Path(f"t.{suffix}").write_bytes(content)
    with pytest.raises(ValueError, match=rf"^t\.{suffix}"):
        read_views(f"t.{suffix}")


def test_pickled_arrays_are_not_loaded():
    np.save("t.npy", np.array([{}, {}]))
    np.savez("t.npz", a=np.array([{}, {}]))
    for name in "t.npy", "t.npz":
        with pytest.raises(ValueError, match="Python objects"):
            read_views(name)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "xlsx", "parquet", "npz", "mat"])
def test_the_size_limit_counts_unpacked_bytes(suffix):
    name, zeros = f"t.{suffix}", pd.DataFrame(np.zeros((600, 10))).add_prefix("x")
    writers = {
        "xlsx": zeros.to_excel,
        "parquet": zeros.to_parquet,
        "npz": lambda name: np.savez_compressed(name, a=zeros),
        "mat": lambda name: scipy.io.savemat(name, {"X": cell(zeros.to_numpy())}, do_compression=True),
    }
    writers.get(suffix, zeros.to_csv)(name)
    with pytest.raises(ValueError, match=r"over the limit of 20\.0 KB; raise --max-size"):
        read_views(name, max_size="20KB")
    assert_views(read_views(name, max_size="1MB"), zeros)


def test_small_files_that_declare_huge_contents(monkeypatch):
    Path("t.mtx").write_text("%%MatrixMarket matrix coordinate real general\n9000000000 5 1\n1 1 1\n")
    Path("t.csv.gz").write_bytes(gzip.compress(b"0,0\n" * 2_000_000) * 20)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    )
    with zipfile.ZipFile("t.npz", "w") as archive:
        archive.writestr("a.npy", header.getvalue())
    Path("t.csv").write_text("1," * 1000)
    monkeypatch.setattr(delimited, "MAX_LINE", 1000)
    expected = {
        "t.mtx": "over the limit",
        "t.csv.gz": "400 times",
        "t.npz": "shorter",
        "t.csv": "line 1 is longer",
    }
    for name, message in expected.items():
        with pytest.raises(ValueError, match=message):
            read_views(name)
