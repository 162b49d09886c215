"""The formats that researchers publish give samples in rows, with their names, and with no option."""

import bz2
import gzip
import lzma
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import published as files
import pytest
from published import COUNTS, FORMATS, GENES, KINDS, SAMPLES, r_factor, r_frame, r_list, r_matrix, r_vector

import kernelclust as kc
from kernelclust.io import read_views

pytestmark = [pytest.mark.pandas2, pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning")]


def assert_study(view, expected=COUNTS):
    assert (view.index.tolist(), view.columns.tolist()) == (list(expected.index), list(expected.columns))
    np.testing.assert_array_equal(view.to_numpy(float), expected)


def cells_of(name):
    return [dict(enumerate(line.split("\t"))) for line in Path(name).read_text().splitlines()]


def only_view(*given, **options):
    (view,) = read_views(*given, **options).views.values()
    return view


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_each_format_is_turned_once_and_says_so(write):
    with pytest.warns(kc.KernelclustWarning, match="is turned so that its columns are the samples"):
        assert_study(only_view(name := write()))
    assert_study(only_view(name, transpose=True))


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_each_format_is_fitted_and_predicted(cli, clusters, write):
    cli(f"fit {(name := write())} -k 2 -m kernel_kmeans --kernel linear --no-report --out a")
    cli(f"predict a/model.kcm {name} --out b")
    assert kc.metrics.accuracy(KINDS, clusters("a")[SAMPLES]) == 1
    assert clusters("b").equals(clusters("a"))


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_each_format_keeps_to_the_size_limit(write):
    with pytest.raises(ValueError, match=r"over the limit of 200\.0 B; raise --max-size"):
        read_views(write(), max_size="200B")


@pytest.mark.parametrize("form", ["GEO", "GCT 1.3", "BIOM 1", "BIOM 2", "R"])
def test_what_a_format_says_of_its_samples_becomes_annotations(form):
    name = FORMATS[form]()
    COUNTS[::-1].to_csv("plain.csv")
    data = read_views(name, labels="kind", batch="kind")
    assert (
        data.annotations["kind"].tolist()
        == data.labels.tolist()
        == data.batch["kind"].tolist()
        == list(KINDS)
    )
    assert read_views("plain.csv", annotations=name).annotations["kind"].tolist() == list(KINDS[::-1])
    assert read_views("plain.csv", labels=f"{name}:kind").labels.tolist() == list(KINDS[::-1])


def test_the_users_annotations_come_before_the_formats():
    pd.DataFrame({"kind": "mine", "age": 5}, SAMPLES).to_csv("own.csv")
    annotations = read_views(files.series_matrix(), annotations="own.csv").annotations
    assert annotations.loc["S-3"].to_dict() == {"kind": "mine", "age": "5", "title": "mouse S-3", "run": "0"}


def test_a_series_without_a_table_still_describes_its_samples():
    name = files.series_matrix(table=False)
    with pytest.raises(ValueError, match=r"geo\.txt\.gz is a GEO series matrix with no table.*--annotations"):
        read_views(name)
    COUNTS.rename(index="mouse {}".format).to_csv("titled.csv")
    with pytest.raises(ValueError, match="its column 'title' has theirs"):
        read_views("titled.csv", annotations=name)
    assert read_views("titled.csv", annotations=name, id_column="title").annotations["kind"].tolist() == list(
        KINDS
    )


def test_a_series_that_is_cut_short_is_refused():
    text = Path(files.series_matrix("geo.txt")).read_text()
    with pytest.raises(ValueError, match=r"geo\.txt is cut short"):
        read_views(files.saved("geo.txt", text[: text.index("G6")]))


@pytest.mark.parametrize(
    ("size", "message"),
    [
        ("9\t12", "declares 9 rows of features, but has 8"),
        ("7\t12", "declares 7 rows of features, but has 8"),
        ("8\t13", "declares 13 samples on line 2, but line 3 names 12"),
        ("eight", "line 2: a GCT file gives its numbers"),
    ],
)
def test_a_gct_of_another_size_is_refused(size, message):
    with pytest.raises(ValueError, match=rf"old\.gct.*{message}"):
        read_views(files.gct(size=size))


def test_published_tables_are_known_in_a_workbook_too():
    rows = cells_of(files.gct())
    pd.DataFrame(rows).to_excel("gct.xlsx", header=False, index=False)
    assert_study(only_view("gct.xlsx"))


@pytest.mark.parametrize("form", ["GCT 1.3", "featureCounts", "HTSeq", "cBioPortal", "QIIME"])
def test_published_tables_that_a_spreadsheet_saved_again(form):
    rows = cells_of(FORMATS[form]())
    pd.DataFrame(rows).to_csv(
        "again.csv", header=False, index=False, encoding="utf-8-sig", lineterminator="\r\n"
    )
    assert_study(only_view("again.csv"))


def test_the_genes_are_clustered_on_request():
    for write in files.gct, files.gct_13, files.series_matrix, files.tenx_h5:
        assert_study(only_view(write(), transpose=False), COUNTS.T)


def test_files_of_one_sample_each_make_one_view():
    named = [files.htseq(f"{sample}.htseq.counts.gz", [sample], header=False) for sample in SAMPLES]
    in_folders = [files.htseq(f"{sample}/counts.txt", [sample], header=False) for sample in SAMPLES]
    assert_study(read_views(*named).views["counts"])
    assert_study(read_views(*(f"rna={name}" for name in in_folders)).views["rna"])


def test_a_qiime_sample_sheet_declares_its_types():
    view = only_view(files.sample_sheet())
    assert view.index.tolist() == SAMPLES
    assert (view["cage"].cat.categories.tolist(), view["ph"].sum()) == (["0", "1", "2"], 72)
    files.saved("map.txt", "#SampleID\tph\n#a remark\tof two cells\n1.10\t5.5\n1.1\t6\n")
    assert only_view("map.txt")["ph"].to_dict() == {"1.10": 5.5, "1.1": 6}


def test_a_cbioportal_study_is_fitted_in_one_command(cli):
    patients = pd.Index([f"TCGA-AA-{number:04}" for number in range(11)], name="PATIENT_ID")
    samples = [*(patients + "-01"), "TCGA-AA-0000-06"]
    months = [np.nan, *np.arange(1.5, 11)]
    files.clinical("patients.txt", pd.DataFrame({"OS_MONTHS": months, "SEX": "F"}, patients)[::-1])
    views = [
        files.cbioportal(name, COUNTS.set_axis(samples)[start:])
        for start, name in enumerate(["a.txt", "b.txt"])
    ]
    data = read_views(*views, annotations="patients.txt")
    np.testing.assert_array_equal(data.annotations["OS_MONTHS"].astype(float), [*months, np.nan])
    said = cli(
        "fit a.txt b.txt --annotations patients.txt -k 2 -m kernel_kmeans --shared-only --no-report --out a"
    )
    assert "'TCGA-AA-0000' gave several samples" in said.stderr
    sheet = pd.DataFrame({"SAMPLE_ID": samples, "KIND": KINDS}, [*patients, patients[0]]).rename_axis(
        "PATIENT_ID"
    )
    labels = read_views(*views, annotations=files.clinical("samples.txt", sheet), labels="KIND").labels
    assert labels.tolist() == list(KINDS)


@pytest.mark.parametrize("write", [files.tenx_folder, files.tenx_h5])
def test_10x_has_a_sparse_view_for_each_type_of_feature(write):
    name = write(types=["Gene Expression"] * 5 + ["Antibody Capture"] * 3)
    views = read_views(name).views
    assert list(views) == ["gene_expression", "antibody_capture"]
    assert_study(pd.concat(views, axis=1).droplevel(0, axis=1))
    assert isinstance(views["gene_expression"].dtypes.iloc[0], pd.SparseDtype)
    assert_study(only_view(f"{name}:Antibody Capture"), COUNTS[GENES[5:]])
    with pytest.raises(ValueError, match="Did you mean 'antibody_capture'"):
        read_views(f"{name}:antibody")


def test_older_and_renamed_10x_files():
    assert_study(only_view(files.tenx_h5(genome="GRCh38")))
    assert_study(only_view(files.tenx_folder("v2", ending="", features="genes")))
    for prefix in "GSM1_", "GSM2_":
        files.tenx_folder("geo", prefix=prefix)
    assert_study(only_view("geo/GSM2_matrix.mtx.gz"))
    with pytest.raises(ValueError, match="hold the same samples and values"):
        read_views("geo")
    with pytest.raises(ValueError, match=r"nor a folder with a 10x.*did you mean geo"):
        read_views(".")
    np.testing.assert_array_equal(only_view("v2/matrix.mtx", transpose=True).toarray(), COUNTS)


@pytest.mark.parametrize("member", ["matrix.mtx", "barcodes.tsv", "features.tsv"])
def test_a_damaged_10x_folder_names_the_file(member):
    path = Path(files.tenx_folder(ending=""), member)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(ValueError, match=rf"^run.{member}.*(lines, but matrix\.mtx has|Truncated)"):
        read_views("run")
    path.unlink()
    with pytest.raises(ValueError, match=f"^run: .* is missing {member}"):
        read_views("run")


def test_hdf5_that_is_not_a_whole_10x_matrix():
    with h5py.File(files.tenx_h5(), "r+") as file:
        file["matrix/shape"][0] = 9
    with pytest.raises(ValueError, match=r"run\.h5 names 8 features and 12 cells, but its matrix is 9 × 12"):
        read_views("run.h5")
    with pytest.raises(ValueError, match="holds no 10x matrix"):
        read_views(files.biom_hdf5("other.h5"))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_an_r_workspace_of_matrices_frames_and_other_things(pack):
    clinic = {
        "id": r_vector(SAMPLES),
        "age": r_vector([files.R_NA, *range(11)]),
        "bmi": r_vector(np.arange(12) / 4),
    }
    clinic["site"] = r_factor([None, *["Köln"] * 11])
    sheet = r_frame({"kind": r_vector(KINDS), "depth": r_vector(np.ones(12))}, SAMPLES)
    variables = {"rna": files.r_sparse(COUNTS.T), "clinic": r_frame(clinic, 12), "pheno": sheet}
    files.rdata("all.RData", pack, **variables, seed=r_vector([1]), leave=files.R_FUNCTION)
    with pytest.warns(kc.KernelclustWarning, match="skipped .*: 'leave'"):
        data = read_views("all.RData")
    assert list(data.views) == ["rna", "clinic"]
    assert_study(data.views["rna"])
    assert data.views["clinic"].loc["S-0"].isna().tolist() == [True, False, True]
    assert data.views["clinic"].loc["S-2"].tolist() == [1, 0.5, "Köln"]
    assert data.annotations.loc["S-1"].to_dict() == {"kind": "well", "depth": "1"}


@pytest.mark.parametrize("named", [True, False])
def test_an_r_sample_sheet_is_matched_by_any_column_or_else_by_position(named):
    order = slice(None, None, -1 if named else 1)
    sheet = {"kind": r_factor(KINDS[order]), "tube": r_vector(SAMPLES[order] if named else range(12))}
    files.rds("dge.rds", r_list({"counts": r_matrix(COUNTS.T), "samples": r_frame(sheet, 12)}))
    assert read_views("dge.rds", labels="kind").labels.to_dict() == dict(zip(SAMPLES, KINDS, strict=True))


def test_parts_of_nested_r_lists():
    halves = {
        name: r_list({"rna": r_matrix(COUNTS[rows]), "kind": r_factor(KINDS[rows])})
        for name, rows in {"train": slice(7), "test": slice(7, None)}.items()
    }
    data = read_views(files.rds("both.rds", r_list(halves)) + ":test", labels="kind")
    assert_study(data.views["rna"], COUNTS[7:])
    assert data.labels.tolist() == list(KINDS[7:])
    with pytest.raises(ValueError, match="Did you mean 'train"):
        read_views("both.rds:trian")


def test_an_r_data_frame_of_genes_and_a_matrix_without_names():
    columns = {"gene": r_vector(GENES), "biotype": r_factor(["coding"] * 8)}
    files.rds("genes.rds", r_frame(columns | {name: r_vector(row) for name, row in COUNTS.iterrows()}, 8))
    with pytest.raises(ValueError, match="--transpose"):
        read_views("genes.rds")
    assert_study(only_view("genes.rds", transpose=True))
    bare = only_view(files.rds("bare.rds", r_vector(COUNTS, dim=r_vector([12, 8]))))
    assert_study(bare, pd.DataFrame(COUNTS.to_numpy()))


@pytest.mark.parametrize(
    ("item", "message"),
    [
        (r_vector([1.5, 2.5]), "holds no matrix of numbers and no data frame"),
        (r_list({"f": files.R_FUNCTION, "note": r_vector("a")}), "holds no matrix.*only 'f', 'note'"),
        (files.r_range(2e9), "over the limit of 4.0 GB"),
        (r_matrix(COUNTS)[:-90], "cannot be read as a .rds file"),
    ],
    ids=["a vector", "a function", "a vast range", "cut short"],
)
def test_an_r_file_without_a_table_is_refused(item, message):
    with pytest.raises(ValueError, match=rf"^t\.rds.*{message}"):
        read_views(files.rds("t.rds", item))


def test_r_files_that_unpack_without_end(monkeypatch):
    twice = files.r_study("twice.rds", lambda content: gzip.compress(gzip.compress(content)))
    with pytest.raises(ValueError, match="was not written by R"):
        read_views(twice)
    with pytest.raises(ValueError, match="400 times"):
        read_views(files.saved("zeros.rds", gzip.compress(bytes(10_000_000)) * 20))


def test_r_files_ask_for_their_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "kernelclust.io.formats.r_objects", raising=False)
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(ValueError, match=r"kernelclust\[r\]"):
        read_views(files.r_study())
