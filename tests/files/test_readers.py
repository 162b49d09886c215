"""A plugin's reader gets the usual options and harms no other format, and bytes are decoded strictly."""

import subprocess
import sys
from pathlib import Path

import attrs
import h5py
import numpy as np
import pandas as pd
import published
import pytest
from scipy import sparse

import kernelclust as kc
from kernelclust import registry
from kernelclust.data.annotated import sparse_frame
from kernelclust.data.convert import is_sparse_frame
from kernelclust.io import read_views
from kernelclust.protocols import FileReader

pytestmark = [pytest.mark.pandas2, pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")]

IDS = pd.Index(["p1-a", "p2-a", "p3-a"])
NUMBERS = pd.DataFrame({"ldl": [2.5, 1.5, -999], "hdl": [0.5, 1.25, 2.0]}, IDS)
BLOOD = NUMBERS.assign(kind=["x", "y", "x"])


@pytest.fixture(autouse=True)
def _fresh_registry(monkeypatch):
    monkeypatch.setattr(registry, "_current", None)


def install(result, name="mine", suffixes=(".mine",), package="acme"):
    """Install a reader that returns `result`, or calls it, and write a file for it."""

    def read(self, path, request):
        return result() if callable(result) else result

    cls = attrs.define(type("Mine", (FileReader,), {"name": name, "suffixes": suffixes, "read": read}))
    registry.installed().add(registry.Entry(cls, package))
    Path("study.mine").write_text("anything")


def test_a_lone_table_is_named_after_its_file_and_takes_the_options():
    install({"blood": BLOOD})
    data = read_views("study.mine", labels="kind", drop="hdl", missing="-999", id_pattern=r"p\d")
    assert "mine" in kc.available("reader")
    assert data.labels.to_dict() == {"p1": "x", "p2": "y", "p3": "x"}
    np.testing.assert_array_equal(data.views["study"], [[2.5], [1.5], [np.nan]])


def test_each_table_is_a_view_and_one_can_be_chosen():
    install({"blood": NUMBERS, "urine": NUMBERS[::-1] + 1})
    assert list(read_views("study.mine").views) == ["blood", "urine"]
    assert list(read_views("study.mine:urine").views) == ["urine"]
    with pytest.raises(ValueError, match=r"study\.mine: reader 'mine': unknown table 'urin'\. Did you mean"):
        read_views("study.mine:urin")


def test_a_table_is_transposed_on_request():
    install({"blood": NUMBERS.T})
    pd.testing.assert_frame_equal(
        read_views("study.mine", transpose=True).views["study"],
        NUMBERS,
        check_index_type=False,
        check_column_type=False,
    )


@pytest.mark.parametrize(
    "index", [IDS, IDS.rename("who"), pd.MultiIndex.from_arrays([IDS, [1, 1, 2]], names=["who", "visit"])]
)
def test_the_index_names_the_samples(index):
    install({"blood": NUMBERS.set_axis(index)})
    view = read_views("study.mine").views["study"]
    assert (list(view.index), list(view.columns)) == (list(IDS), ["ldl", "hdl"])


def test_a_sparse_table_stays_sparse():
    install({"counts": sparse_frame(sparse.csr_array(np.eye(3)), IDS, pd.Index(["a", "b", "c"]))})
    view = read_views("study.mine", drop="c").views["study"]
    assert is_sparse_frame(view)
    assert view.loc["p2-a"].to_dict() == {"a": 0, "b": 1}


def test_a_table_serves_as_annotations_and_labels():
    install({"blood": BLOOD.rename(columns={"kind": "study"})})
    NUMBERS[::-1].to_csv("plain.csv")
    data = read_views("plain.csv", annotations="study.mine", labels="study.mine:study")
    assert data.annotations["hdl"].tolist() == ["2", "1.25", "0.5"]
    assert data.labels.to_dict() == {"p3-a": "x", "p2-a": "y", "p1-a": "x"}


def test_a_table_is_fitted_and_predicted(cli, clusters, study):
    tables, kinds = study
    install(tables)
    cli("fit study.mine -k 3 -m kernel_kmeans --no-report --out a")
    cli("predict a/model.kcm study.mine --out b")
    assert kc.metrics.accuracy(kinds, clusters("a")) == 1
    assert clusters("b").equals(clusters("a"))


@pytest.mark.parametrize(("result", "max_size"), [(lambda: 1 / 0, "4B"), ({"blood": NUMBERS}, "20B")])
def test_the_size_limit_holds_before_reading_and_after(result, max_size):
    install(result)
    with pytest.raises(ValueError, match=r"study\.mine holds at least .* raise --max-size"):
        read_views("study.mine", max_size=max_size)


def refuse():
    raise ValueError("study.mine is odd")


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (lambda: 1 / 0, "failed: ZeroDivisionError: division by zero"),
        (refuse, "failed: ValueError: study.mine is odd"),
        (lambda: sys.exit("no licence"), "failed: SystemExit: no licence"),
        (None, "returned NoneType; it must return a dict"),
        (NUMBERS, "returned DataFrame; it must"),
        ([NUMBERS], "returned list; it must"),
        ({"a": np.eye(2)}, "returned ndarray under 'a'"),
        ({1: NUMBERS}, "returned DataFrame under 1"),
        ({}, "found no table"),
        ({"a": NUMBERS[:0]}, "found no values in the table 'a'"),
    ],
)
def test_a_faulty_reader_is_named_with_the_file(result, reason):
    install(result)
    with pytest.raises(ValueError, match=rf"^study\.mine: reader 'mine' {reason}"):
        read_views("study.mine")


@pytest.mark.parametrize("suffixes", [(".csv",), ".csv", 5])
def test_a_plugin_cannot_take_or_spoil_a_built_in_format(suffixes):
    install(lambda: 1 / 0, suffixes=suffixes)
    NUMBERS.to_csv("plain.csv")
    assert read_views("plain.csv").views["plain"].shape == (3, 2)
    with pytest.raises(ValueError, match=r"No reader knows \.mine files.* they know \.biom"):
        read_views("study.mine")


def test_two_plugins_that_claim_a_suffix_are_both_named():
    install({"a": NUMBERS}, suffixes=(".mine", ".own"))
    install({"a": NUMBERS}, name="theirs", package="other")
    with pytest.raises(ValueError, match=r"study\.mine: .* 'mine' of acme and reader 'theirs' of other"):
        read_views("study.mine")
    assert read_views(Path("study.mine").rename("study.OWN")).views["study"].shape == (3, 2)


def test_a_text_file_loads_no_library_of_another_format():
    NUMBERS.to_csv("plain.csv")
    script = (
        "import sys, kernelclust.io.readers; assert 'pandas' not in sys.modules;"
        "kernelclust.io.read_views('plain.csv');"
        "assert not {'h5py', 'openpyxl', 'biom', 'rdata', 'anndata'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


LATIN = [name.encode("latin-1") for name in ("Mü", "Mö")]


def latin_h5():
    with h5py.File(name := published.tenx_h5(), "r+") as file:
        file["matrix/features/name"][:2] = LATIN
    return name


def latin_npz():
    np.savez("study.npz", X=np.eye(2, 3), ids=np.array(LATIN))
    return "study.npz"


def latin_parquet():
    pd.DataFrame({"id": LATIN, "x": [0.5, 1.5]}).to_parquet("study.parquet")
    return "study.parquet"


def unmarked_latin(item):
    """Put Latin-1 strings that have no mark of their encoding in place of M1 and M2."""
    for marked, text in zip(("M1", "M2"), LATIN, strict=True):
        item = item.replace(published._string(marked), published._words(9, 2) + text)
    return item


def latin_rds():
    matrix = published.r_matrix(NUMBERS.set_axis(["M1", "M2"], axis=1))
    return published.rds("study.rds", unmarked_latin(matrix))


@pytest.mark.parametrize("write", [latin_h5, latin_npz, latin_parquet, latin_rds])
def test_bytes_are_decoded_strictly_with_the_option(write):
    with pytest.raises(ValueError, match=rf"{(name := write())} .* is not utf-8 text; .* --encoding"):
        read_views(name)
    (view,) = read_views(name, encoding="latin-1").views.values()
    assert {"Mü", "Mö"} <= {*view.index, *view.columns}


def test_r_decodes_the_names_of_variables_and_trusts_its_own_marks():
    matrix = published.r_matrix(NUMBERS.set_axis(["é", "x"], axis=1))
    published.rds("a.rda", unmarked_latin(published.r_pairs(M1=matrix, M2=matrix)), magic=b"RDX2\n")
    views = read_views("a.rda", encoding="latin-1").views
    assert (list(views), list(views["Mü"])) == (["Mü", "Mö"], ["é", "x"])


def test_a_dropped_column_of_bytes_is_not_decoded():
    NUMBERS.assign(blob=b"\xff").to_parquet("study.parquet")
    assert list(read_views("study.parquet", drop="blob").views["study"]) == ["ldl", "hdl"]
