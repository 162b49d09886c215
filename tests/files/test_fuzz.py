"""Any file gives a data set, or one ValueError that names it.

KERNELCLUST_FUZZ=2000 tries that many fresh examples in each test, in place of a few seeded ones.
"""

import gzip
import os
from pathlib import Path

import published
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelclust.io import read_views

LONG_RUN = int(os.environ.get("KERNELCLUST_FUZZ", 0))
pytestmark = pytest.mark.filterwarnings("ignore")

WORDS = [
    *[
        "",
        " ",
        "id",
        "gene",
        "sample",
        "x",
        "s1",
        "s2",
        "s.1",
        "s-1",
        "Mean",
        "SD",
        "Total",
        "NA",
        "n.d.",
        "a b",
    ],
    *[
        "0",
        "1",
        "2",
        "007",
        "-3",
        "1.5",
        "1,5",
        "1.234",
        "1,234",
        "1e999",
        "nan",
        "inf",
        "٣",
        "²",
        "60kg",
        '"',
        "\xa0",
    ],
    *[
        "#",
        "#1.2",
        "#1.3",
        "#OTU ID",
        "#SampleID",
        "#q2:types",
        "categorical",
        "#STRING",
        "PATIENT_ID",
        "Start",
    ],
    *[
        "Hugo_Symbol",
        "Entrez_Gene_Id",
        "__no_feature",
        "__ambiguous",
        "ENSG00000000001",
        "GSM1234",
        "kind: a",
    ],
    *["!Series_title", "!Sample_geo_accession", "!series_matrix_table_begin", "!series_matrix_table_end"],
]
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "transpose": st.booleans(),
        "header": st.booleans(),
        "no_ids": st.just(True),
        "id_column": st.sampled_from(["1", "2"]),
        "skip_rows": st.integers(0, 2),
        "id_pattern": st.just(r"\d|."),
    },
)
EDITS = st.lists(
    st.tuples(
        st.floats(0, 1), st.integers(0, 40), st.binary(max_size=4) | st.sampled_from(WORDS).map(str.encode)
    ),
    min_size=1,
    max_size=3,
)


def tries(count):
    return settings(max_examples=LONG_RUN or count, derandomize=not LONG_RUN)


def assert_result_or_message(name, ours=False, **options):
    """`ours`: no library parses the file, so every message must be one that we wrote."""
    try:
        data = read_views(name, max_size="20MB", **options)
    except ValueError as error:
        refusal = error
    else:
        assert all(
            0 < view.shape[0] <= len(data.sample_ids) and view.shape[1] for view in data.views.values()
        )
        return
    assert type(refusal) is ValueError
    assert Path(name).stem in str(refusal), refusal
    assert not ours or "cannot be read as" not in str(refusal), refusal


@st.composite
def tables(draw):
    width, cell = draw(st.integers(1, 5)), st.sampled_from(WORDS) | st.integers(0, 99).map(str)
    row = st.lists(cell, min_size=width, max_size=width)
    rows = draw(
        st.lists(st.one_of(row, row, row, st.lists(cell | st.text(max_size=3), max_size=6)), max_size=8)
    )
    sep, ending = draw(st.sampled_from(",\t; ")), draw(st.sampled_from(["\n", "\r\n", "\r"]))
    return "".join(sep.join(cells) + ending for cells in rows)


@tries(200)
@given(tables(), OPTIONS, st.booleans())
def test_any_text(text, options, as_annotations):
    name = published.saved("fuzzed.txt", text)
    if as_annotations:
        view = published.saved("fuzzed.csv", "id,x\ns1,1.5\ns-1,2\ns2,3\n")
        assert_result_or_message(view, ours=True, annotations=name, per_file={name: options})
    else:
        assert_result_or_message(name, ours=True, **options)


def edited(content, edits):
    """Each edit puts bytes over as many others, or in place of `length` of them."""
    for place, length, new in edits:
        start = int(place * len(content))
        content = content[:start] + new + content[start + (len(new) if length % 2 else length) :]
    return content


WRITERS = published.FORMATS | {"QIIME sheet": published.sample_sheet}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_any_damage_to_a_published_file(write):
    name = write()
    paths = sorted(Path(name).iterdir()) if Path(name).is_dir() else [Path(name)]
    whole = {path: path.read_bytes() for path in paths}

    @tries(15)
    @given(st.sampled_from(paths), EDITS)
    def check(damaged, edits):
        for path, content in whole.items():
            if path == damaged and content.startswith(b"\x1f\x8b"):  # else the checksum catches everything
                content = gzip.compress(edited(gzip.decompress(content), edits))
            elif path == damaged:
                content = edited(content, edits)
            path.write_bytes(content)
        assert_result_or_message(name, ours=name.endswith((".txt", ".txt.gz", ".tsv", ".gct", ".counts")))

    check()
