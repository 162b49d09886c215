"""Text files as people save them give the clean table, or a message that says what to do."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from kernelclust import KernelclustWarning
from kernelclust.io import read_views
from kernelclust.io.formats import grid

pytestmark = pytest.mark.pandas2
CLEAN = "id,a,b,c\ns1,1.5,-2,1200.25\ns2,0.25,4,3\ns3,7,,0.001\ns4,2.75,4,8\n"
VALUES = [[1.5, -2, 1200.25], [0.25, 4, 3], [7, np.nan, 0.001], [2.75, 4, 8]]
IDS = ["s1", "s2", "s3", "s4"]
BODY = CLEAN.partition("\n")[2]


def read(content, name="t.csv", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (view,) = read_views(name, **options).views.values()
    return view


def assert_clean(view, columns=("a", "b", "c")):
    np.testing.assert_array_equal(view.to_numpy(float), VALUES)
    assert (view.index.tolist(), tuple(view.columns)) == (IDS, columns)


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "continental thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("s2", "\n,,,\ns2") + ",,,\n\n",
    "padding": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": "id,a,b,c\n" + BODY.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "R's header": '"a","b","c"\n' + BODY,
    "pandas' header": ",a,b,c\n" + BODY,
    "row numbers first": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "minus sign": CLEAN.replace("-", "−"),
    **{
        f"missing as {word}": CLEAN.replace(",,", f",{word},")
        for word in ["NA", "n/a", "NaN", "null", "#N/A", "?", "-", "."]
    },
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_other_spellings_give_the_clean_table(content):
    assert_clean(read(content))


@pytest.mark.parametrize(
    "content",
    [
        "Lipid panel\n" + CLEAN,
        "Lipid panel,,,\nExported:,2024,,\n,,,\n" + CLEAN,
        "Lipid panel, May\n\n" + CLEAN,
        "# made by a pipeline\n# version 2\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN + "\nSource: our own laboratory\n",
        CLEAN + "Total,11.5,6,1211.251\n",
    ],
)
def test_titles_and_footers_are_skipped_with_a_warning(content):
    with pytest.warns(KernelclustWarning, match=r"t\.csv.*line \d"):
        assert_clean(read(content))


def test_no_header_gzip_and_spaces():
    assert_clean(read(BODY), (0, 1, 2))
    assert_clean(read(gzip.compress(CLEAN.replace(",", "\t").encode()), "t.tsv.gz"))
    assert_clean(read("a b c\n" + BODY.replace(",,", ",NA,").replace(",", "  "), "t.txt"))
    assert read("a,b,\n1.5,2,3\n3.5,4,3\n").shape == (2, 3)  # not R's header
    assert read("1.5,2\n3.5,4\n5.5,4\n").shape == (3, 2)
    assert read("0,1,2\n1.5,2.5,1.1\n3.5,4.5,1.2\n").shape == (2, 3)  # pandas, with index=False


SETTLED = {
    "cp1252": (CLEAN.replace("id", "née").encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
    "UTF-16": (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
    "own word for a gap": (
        CLEAN.replace(",,", ",n.d.,"),
        "line 4, column 'b'.*--missing",
        {"missing": "n.d."},
    ),
    "title like a header": ("a,full,title,row\n" + CLEAN, "line 2", {"skip_rows": 1}),
    "a limit": (
        "".join(f"{line},{'<' * (i == 1)}{i or 'w'}\n" for i, line in enumerate(CLEAN.splitlines())),
        "line 2, column 'w'.*--drop",
        {"drop": "w"},
    ),
}


@pytest.mark.parametrize(("content", "message", "options"), SETTLED.values(), ids=SETTLED)
def test_the_message_names_an_option_that_settles_it(content, message, options):
    with pytest.raises(ValueError, match=rf"t\.csv.*{message}"):
        read(content)
    assert_clean(read(content, **options))


def test_a_mark_before_three_digits_is_not_guessed():
    content = "id\tx\ty\na\t1,234\t5\nb\t987\t6\n"
    with pytest.raises(ValueError, match=r"line 2: '1,234'.*--decimal"):
        read(content)
    with pytest.raises(ValueError, match=r"line 3002, column 'x': '1,234'.*--decimal"):
        read("id\tx\n" + "".join(f"s{i}\t{i % 9}\n" for i in range(3000)) + "last\t1,234\n")
    assert read(content, decimal=".")["x"].tolist() == [1234, 987]
    assert read(content, decimal=",")["x"].tolist() == [1.234, 987]


def test_numeric_column_names_are_not_taken_for_a_sample():
    content = "leaf,400,410,420\noak,0.1,0.5,0.2\nelm,0.3,0.2,0.6\n"
    with pytest.raises(ValueError, match=r"line 1.*--header"):
        read(content)
    assert read(content, header=True).columns.tolist() == ["400", "410", "420"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,a,b\n", "no samples"),
        (CLEAN[:-6], "line 5 has 2 cells"),
        (CLEAN.replace("0.25,", "0,25,"), "line 3 has 5 cells"),
        (CLEAN.replace("s2,", '"s2,'), "line 3"),
        (CLEAN.replace("s2", ""), "line 3 has no identifier"),
        (CLEAN.replace("s2", "s1"), "duplicate sample identifiers: 's1'"),
        (CLEAN.replace("0.25,4", "<0.01,4"), "line 3, column 'a': '<0.01'"),
        (CLEAN + CLEAN, "line 6, column 'a'"),
    ],
)
def test_damage_is_named(content, message):
    with pytest.raises(ValueError, match=rf"t\.csv.*{message}"):
        read(content)


@pytest.mark.parametrize("heading", ["id", "", "Sample Name", "tube"])
def test_identifiers_stay_as_typed(heading):
    ids = ["007", "7", "1e5", "NA", "1.10", "1.1", "null"]
    view = read(f"{heading},x,y\n" + "".join(f"{each},{i}.5,1\n" for i, each in enumerate(ids)))
    assert (view.index.tolist(), view.shape) == (ids, (7, 2))


def test_numeric_identifiers_are_never_a_feature_in_silence():
    rows = "".join(f"{1000 + 7 * i},{i}.5,{i % 2}\n" for i in range(8))
    assert read("patient_id,x,y\n" + rows).index[1] == "1007"
    with pytest.raises(ValueError, match=r"'tube'.*--id-column 1.*--no-ids"):
        read("tube,x,y\n" + rows)
    assert read("tube,x,y\n" + rows, id_column="tube").shape == (8, 2)
    assert read("tube,x,y\n" + rows, no_ids=True).shape == (8, 3)
    with pytest.warns(KernelclustWarning, match="'scan_id' looks like a second identifier"):
        assert read("name,scan_id,x\na,11,0.5\nb,17,0.7\nc,12,0.1\n").columns.tolist() == ["x"]


def test_text_columns_are_categories_in_which_none_is_a_value():
    content = "id,drug,dose,stage,town\na,None,1.5,1,Köln\nb,-,2,2,Ko\u0308ln\nc,NA,TRUE,2,Oslo\n"
    content += "d,statin,2,3,Oslo\n"
    view = read(content, categorical="stage")
    assert view["drug"].fillna("gap").tolist() == ["None", "-", "gap", "statin"]
    assert (view["dose"].tolist(), view["stage"].tolist()) == ([1.5, 2, 1, 2], ["1", "2", "2", "3"])
    assert view["town"].nunique() == 2


def test_a_numeric_code_for_gaps():
    assert_clean(read(CLEAN.replace(",,", ",-999.0,"), missing="-999"))


def test_features_in_rows():
    content = (
        "gene,about,s1,s2,s3,s4\na,x,1.5,0.25,7,2.75\nb,y,-2,4,NA,4\nc,z,1200.25,3,1e-3,8\nkind,,u,v,u,v\n"
    )
    Path("t.csv").write_text(content)
    data = read_views("t.csv", transpose=True, drop="about", labels="kind")
    assert_clean(data.views["t"])
    assert data.labels.tolist() == list("uvuv")


@given(arrays(float, (9, 3), elements=st.floats(allow_infinity=False)), st.sampled_from([",.", ";,", "\t."]))
def test_what_pandas_writes_is_read_exactly_in_any_chunks(values, marks):
    frame = pd.DataFrame(values, pd.Index([f"s{i}" for i in range(9)], name="id"), list("abc"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grid, "CHUNK_CELLS", 8)
        patch.setattr(grid, "_HEAD_ROWS", (4, 4))
        view = read(frame.to_csv(sep=marks[0], decimal=marks[1]), decimal=marks[1])
    pd.testing.assert_frame_equal(
        view, frame, check_exact=True, check_index_type=False, check_column_type=False
    )
