"""Input that could be read wrongly in silence gives the right values, or a message."""

import re
import zipfile
from decimal import Decimal
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
from published import saved
from scipy import sparse

import kernelclust as kc
from kernelclust.data.align import is_row_numbers
from kernelclust.data.annotated import sparse_frame
from kernelclust.data.columns.column import Cells
from kernelclust.data.columns.inference import infer
from kernelclust.data.convert import as_numbers
from kernelclust.io import read_views
from kernelclust.io.formats import parquet

pytestmark = pytest.mark.pandas2
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 4)), columns=list("abcd"))
IDS = pd.Index([f"s{i}" for i in range(12)], name="id")


def view_of(name, **options):
    (view,) = read_views(name, **options).views.values()
    return view


def table_with(cells, below=""):
    rows = [f"s{i},{cell},{i / 8}\n" for i, cell in enumerate(cells)]
    return saved("t.csv", "id,a,b\n" + "".join(rows) + below)


@pytest.mark.parametrize("second", [4, 5, 9])
def test_stray_quotation_marks_swallow_no_rows(second):
    with pytest.raises(ValueError, match=rf"t\.csv, line 5: a quotation mark .* up to line {second + 2}"):
        read_views(table_with('"' if i in (3, second) else "xy"[i % 2] for i in range(12)))


def test_a_comment_of_several_lines_is_one_cell():
    comment = "seen twice, then\nlost\nto follow-up"
    assert view_of(table_with(["x", f'"{comment}"', "x", "y"]))["a"].tolist() == ["x", comment, "x", "y"]


@pytest.mark.parametrize(
    ("closing", "kept"),
    [
        ("Mean SD", ""),
        ("N Min Max Median", ""),
        ("count mean std 25% max", ""),
        ("SD Total", "SD"),
        ("SE Max", "SE Max"),
    ],
)
def test_closing_summaries_are_no_samples(closing, kept, recwarn):
    view = view_of(table_with(np.arange(6) / 4, "".join(f"{label},1,2\n" for label in closing.split())))
    assert view.index[6:].tolist() == kept.split()
    assert any("skipped the row" in str(each.message) for each in recwarn) == (kept != closing)


NO_CATEGORIES = {
    "mostly n.d.": ["n.d.", "n.d.", "10"],
    "below a limit": ["<LOD", "<LOD", "<LOQ", "7"],
    "units": ["60kg", "61kg", "60kg"],
    "rates": ["5mg/dL", "5mg/dL", "7mg/dL"],
    "dates": ["4/9/2012", "4/9/2012", "14/10/2012"],
    "ISO dates": ["2024-01-01", "2024-01-01", "2024-01-02"],
    "months by name": ["9-Apr-12", "9-Apr-12", "1-May-12"],
}


@pytest.mark.parametrize("case", NO_CATEGORIES)
@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_measurements_and_dates_are_not_taken_for_categories(case, name):
    cells = NO_CATEGORIES[case]
    pd.read_csv(table_with(cells * 3), index_col=0, dtype={"a": str}).to_parquet("t.parquet")
    if case in ("mostly n.d.", "below a limit"):
        with pytest.raises(ValueError, match=rf"column 'a'.*'{cells[0]}'.*categor"):
            infer(Cells(view_of(name)["a"]))
    else:
        assert infer(Cells(view_of(name)["a"])).type.startswith(
            "quantity" if case in ("units", "rates") else "date"
        )
    assert view_of(name, categorical="a")["a"].tolist() == cells * 3


@pytest.mark.parametrize(
    "cells", [["3a", "3b", "3a", "1"], ["not detected"] * 9 + ["detected"], ["ND", "SD", "MN"]]
)
def test_categories_that_resemble_them(cells):
    assert view_of(table_with(cells * 2))["a"].tolist() == cells * 2


def test_a_no_break_space_makes_no_new_category():
    pd.read_csv(table_with(["North\xa0ward", "North ward", "Old town"]), index_col=0).to_parquet("t.parquet")
    for name in "t.csv", "t.parquet":
        assert view_of(name)["a"].tolist() == ["North ward", "North ward", "Old town"]


@pytest.mark.parametrize("rows", [slice(3, None), slice(None, None, -1), slice(1, None, 2)])
def test_parquet_files_are_matched_by_a_range_index(rows):
    FRAME[:10].to_parquet("a.parquet"), FRAME[rows].to_parquet("b.parquet")
    views = read_views("a.parquet", "b.parquet").views
    shared = views["a"].index.intersection(views["b"].index)
    assert sorted(map(int, shared)) == sorted(FRAME[:10].index.intersection(FRAME[rows].index))
    np.testing.assert_array_equal(views["a"].loc[shared], views["b"].loc[shared])


def test_stale_pandas_metadata_is_read_as_pyarrow_reads_it():
    sliced = pa.Table.from_pandas(FRAME.rename_axis("patient")).slice(5)
    for table in sliced, pa.Table.from_pandas(FRAME.set_axis(IDS)).select(["a", "b"]):
        pq.write_table(table, "t.parquet")
        pd.testing.assert_frame_equal(view_of("t.parquet"), table.to_pandas(), check_column_type=False)


def test_options_apply_to_the_types_of_parquet():
    frame = FRAME.assign(b=[-999.9, *range(11)], site=[1, 2, 30] * 4).set_axis(IDS).astype({"b": "float32"})
    frame.to_parquet("t.parquet")
    view = view_of("t.parquet", missing="-999.9", categorical="site")
    np.testing.assert_array_equal(view["b"], [np.nan, *range(11)])
    assert view["site"].cat.categories.tolist() == ["1", "2", "30"]


def test_a_parquet_column_keeps_its_type_below_many_gaps(monkeypatch):
    monkeypatch.setattr(parquet, "CHUNK_CELLS", 1)
    late = {"n": 2, "yes": True, "price": Decimal("1.25"), "series": [0.5, 1.5]}
    columns = {name: [None] * 250 + [value] * 2 for name, value in late.items()}
    pq.write_table(pa.table({"id": 2**60 + np.arange(252), **columns}), "t.parquet")
    last = view_of("t.parquet").loc[str(2**60 + 251)]
    assert (last.tolist()[:3], last["series"].tolist()) == ([2, 1, 1.25], [0.5, 1.5])


@pytest.mark.parametrize("step", ["D", "12h"])
def test_dates_name_the_same_samples_in_parquet_and_csv(step):
    frame = FRAME.set_axis(pd.date_range("2024-01-01", periods=12, freq=step, name="id"))
    frame.to_parquet("a.parquet"), frame.to_csv("b.csv")
    assert len(read_views("a.parquet", "b.csv").sample_ids) == 12


def test_the_row_numbers_that_dask_writes_are_ignored():
    FRAME.assign(sample=IDS).set_axis(pd.Index([*range(6)] * 2, name="__null_dask_index__")).to_parquet(
        "t.parquet"
    )
    view = view_of("t.parquet")
    assert (view.index.tolist(), view.columns.tolist()) == (IDS.tolist(), list("abcd"))


def workbook(formula="=B2*2", stored=None, recalculates=True):
    """`stored` is the formula's cell as another program would write it."""
    book = openpyxl.Workbook()
    for row in ["id", 101.125, "y"], ["p", 1.234, formula], ["q", "2,5", 3]:
        book.active.append(row)
    book.calculation.fullCalcOnLoad = recalculates
    book.save("t.xlsx")
    with zipfile.ZipFile("t.xlsx") as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile("t.xlsx", "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, re.sub('<c r="C2".*?</c>', stored, text) if stored else text)
    return "t.xlsx"


def test_a_spreadsheets_numbers_need_no_decimal_mark():
    assert view_of(workbook(7)).to_dict() == {"101.125": {"p": 1.234, "q": 2.5}, "y": {"p": 7, "q": 3}}


def test_formulas_are_read_only_with_their_results():
    zero, blank = '<c r="C2"><f>B2*2</f><v>0</v></c>', '<c r="C2" t="str"><f>D2</f><v></v></c>'
    for settings in {}, {"formula": '=IFERROR(B2,"")'}, {"stored": zero}:
        with pytest.raises(ValueError, match="cell C2 has a formula whose result was never stored"):
            read_views(workbook(**settings))
    assert view_of(workbook(stored=zero, recalculates=False))["y"].tolist() == [0, 3]
    assert view_of(workbook(stored=zero.replace("0", "2.468")))["y"].tolist() == [2.468, 3]
    assert view_of(workbook(stored=blank))["y"].isna().tolist() == [True, False]


def test_every_element_of_a_matlab_struct_array_is_read():
    views, records = np.zeros((1, 2), [("data", object)]), np.zeros((12, 1), [("x", object), ("y", object)])
    views[0, 0]["data"], views[0, 1]["data"] = FRAME.to_numpy()[:, :2], FRAME.to_numpy()[:, 2:]
    for row, values in enumerate(FRAME.to_numpy()):
        records[row, 0] = values, row % 2
    for variable in views, records:
        scipy.io.savemat("t.mat", {"s": variable})
        data = read_views("t.mat")
        np.testing.assert_array_equal(np.hstack(list(data.views.values())), FRAME)
    assert data.labels.tolist() == ["0", "1"] * 6


def matlab_string(name):
    """A variable of the opaque class 17, which holds its name, "MCOS", its type and a pointer."""

    def element(kind, content):
        return np.array([kind, len(content)], "<u4").tobytes() + content + bytes(-len(content) % 8)

    def flags(kind):
        return element(6, np.array([kind, 0], "<u4").tobytes())

    pointer = (
        flags(13) + element(5, np.array([1, 1], "<i4").tobytes()) + element(1, b"") + element(6, bytes(4))
    )
    names = b"".join(element(1, text) for text in (name.encode(), b"MCOS", b"string"))
    return element(14, flags(17) + names + element(14, pointer))


def test_matlab_objects_are_skipped_by_name():
    scipy.io.savemat("old.mat", {"X": FRAME.to_numpy()})
    Path("old.mat").write_bytes(Path("old.mat").read_bytes() + matlab_string("ids") + matlab_string("note"))
    with h5py.File("new.mat", "w", userblock_size=512) as file:
        file["X"] = FRAME.to_numpy().T
        for name in "ids", "note":
            file.create_dataset(name, data=[[0xDD000000, 2, 1, 1]]).attrs["MATLAB_object_decode"] = 3
    with open("new.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    for name in "old.mat", "new.mat":
        with pytest.warns(kc.KernelclustWarning, match="skipped 'ids', 'note'"):
            np.testing.assert_array_equal(view_of(name), FRAME)
        with pytest.raises(ValueError, match=r"ids: strings.*cellstr"):
            read_views(f"{name}:ids")


@pytest.mark.parametrize("fill", [0.0, 1.0, np.nan])
def test_sparse_frames_keep_their_values(fill):
    cells = np.array([[1, 0], [np.nan, 1], [5, 0]])
    values = as_numbers("v", pd.DataFrame(cells).astype(pd.SparseDtype(float, fill)))
    assert sparse.issparse(values) == (fill == 0)
    np.testing.assert_array_equal(values.toarray() if fill == 0 else values, cells)
    np.testing.assert_array_equal(sparse_frame(sparse.csr_array(cells), IDS[:3]), cells)


def test_evenly_spaced_integers_are_identifiers():
    assert is_row_numbers(FRAME.index)
    for ids in range(101, 113), range(0, 24, 2), range(12):
        frame = FRAME.assign(id=ids).set_index("id")
        assert not is_row_numbers(frame.index)
        model = kc.KernelKMeans(2, random_state=0).fit({"a": frame, "b": frame[::-1]})
        assert model.sample_ids_.tolist() == list(ids)
        in_order = kc.KernelKMeans(2, random_state=0).fit([frame, frame])
        assert model.objective_ == pytest.approx(in_order.objective_)


def test_dask_frames_are_matched_by_identifier():
    frames = pytest.importorskip("dask.dataframe")
    views = {"a": FRAME.set_axis(IDS)[["a", "b"]], "b": FRAME.set_axis(IDS)[["c", "d"]][::-1]}
    lazy = {name: frames.from_pandas(view, 3, sort=False) for name, view in views.items()}
    ours, expected = (kc.KernelKMeans(2, random_state=0).fit(each) for each in (lazy, views))
    assert (ours.sample_ids_.tolist(), ours.objective_) == (IDS.tolist(), expected.objective_)
    restarting = frames.from_pandas(FRAME, 3).reset_index(drop=True)
    assert kc.KernelKMeans(2).fit(restarting).sample_ids_.tolist() == list(range(12))
