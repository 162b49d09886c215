"""Several runs as one table."""

from pathlib import Path

import numpy as np
import published
import pytest
import scipy.io
from published import COUNTS, GENES, KINDS, SAMPLES, saved
from scipy import sparse

import kernelclust as kc
from kernelclust.data.convert import is_sparse_frame
from kernelclust.io import read_views

pytestmark = [
    pytest.mark.usefixtures("cli"),
    pytest.mark.pandas2,
    pytest.mark.filterwarnings("ignore::kernelclust.KernelclustWarning"),
]


def run(start, counts, types=None, end=""):
    """A 10x run whose files begin and end so."""
    Path(f"{start}x").parent.mkdir(parents=True, exist_ok=True)
    scipy.io.mmwrite(f"{start}matrix{end}.mtx", sparse.coo_array(counts.T))
    saved(f"{start}barcodes{end}.tsv", "\n".join(counts.index))
    kinds = types or ["Gene Expression"] * counts.shape[1]
    saved(
        f"{start}features{end}.tsv", "".join(f"E{g}\t{g}\t{t}\n" for g, t in zip(counts, kinds, strict=True))
    )
    return f"{start}matrix{end}.mtx"


def values(view):
    return view.sparse.to_dense() if is_sparse_frame(view) else view


def test_10x_runs_are_stacked_unasked_and_stay_sparse():
    run("day1/outs/filtered/", COUNTS[:8]), run("day2/outs/filtered/", COUNTS.iloc[6:, ::-1] + 1)
    data = read_views("day1/outs/filtered", "day2/outs/filtered", batch="file")
    (view,) = data.views.values()
    ids = [*SAMPLES[:6], "day1_S-6", "day1_S-7", "day2_S-6", "day2_S-7", *SAMPLES[8:]]
    assert (list(view.index), list(view), is_sparse_frame(view)) == (ids, GENES, True)
    np.testing.assert_array_equal(values(view), np.vstack([COUNTS[:8], COUNTS[6:] + 1]))
    assert data.batch["file"].tolist() == ["day1"] * 8 + ["day2"] * 6


def test_a_folder_of_runs_and_each_type_of_feature():
    types = ["Gene Expression"] * 6 + ["Antibody Capture"] * 2
    run("geo/GSM1_", COUNTS, types, "_a"), run("geo/GSM2_", COUNTS + 1, types, "_b")
    run("geo/GSM3_", COUNTS.iloc[:, :6] + 2)
    data = read_views("geo")
    assert {name: view.shape for name, view in data.views.items()} == {
        "gene_expression": (36, 6),
        "antibody_capture": (24, 2),
    }
    assert list(data.views["antibody_capture"].index) == list(data.sample_ids[:24])
    assert data.annotations["file"].nunique() == 3


def test_other_features_of_the_same_cells_are_another_view():
    run("rna/", COUNTS.iloc[:, :5]), run("tags/", COUNTS.iloc[1:, 5:])
    assert {name: len(view) for name, view in read_views("rna", "tags").views.items()} == {
        "rna": 12,
        "tags": 11,
    }
    assert list(read_views("a=rna", "b=rna").views) == ["a", "b"]


def test_views_that_come_run_by_run_keep_their_cells_together():
    for number in 1, 2:
        (COUNTS.iloc[:, :5] + number).to_csv(f"rna{number}.csv")
        (COUNTS.iloc[number:, 5:] + number).to_csv(f"tags{number}.csv")
    data = read_views({"rna": ["rna1.csv", "rna2.csv"], "tags": [Path("tags1.csv"), "tags2.csv"]})
    assert len(data.sample_ids) == 24
    assert data.views["tags"].loc["rna1_S-1", "G5"] == COUNTS.loc["S-1", "G5"] + 1


def test_tables_are_matched_by_column_and_keep_their_labels(cli, clusters):
    table = COUNTS.assign(kind=KINDS)
    Path("months").mkdir()
    (
        table[:6].to_csv("months/may.csv"),
        table.iloc[6:, :0:-1].rename(columns=str.lower).to_excel("months/june.xlsx"),
    )
    with pytest.warns(kc.KernelclustWarning, match="june.xlsx.* lacks features"):
        data = read_views("shop=months/may.csv", "shop=months/june.xlsx", labels="kind")
    expected = COUNTS.astype(float).assign(G0=COUNTS["G0"][:6])
    np.testing.assert_array_equal(data.views["shop"].loc[SAMPLES, GENES], expected)
    assert data.labels.tolist() == list(KINDS)
    cli("fit shop=months -k 2 --labels kind --batch file --out a")
    cli("predict a/model.kcm shop=months --out b")
    assert (
        kc.metrics.accuracy(KINDS, clusters("a")[SAMPLES])
        == kc.metrics.accuracy(KINDS, clusters("b")[SAMPLES])
        == 1
    )


def test_tables_with_features_in_rows_and_arrays_without_names():
    (
        saved("a.tsv", published.in_rows("gene", COUNTS[:5])),
        saved("b.tsv", published.in_rows("gene", COUNTS[5:])),
    )
    np.testing.assert_array_equal(read_views("x=a.tsv", "x=b.tsv", transpose=True).views["x"], COUNTS)
    np.savez("a", X=COUNTS[:5], y=KINDS[:5]), np.savez("b", X=COUNTS[5:], y=KINDS[5:])
    data = read_views("x=a.npz", "x=b.npz")
    np.testing.assert_array_equal(data.views["x"], COUNTS)
    assert data.labels.tolist() == list(KINDS)


def test_sparse_runs_keep_the_features_that_all_have():
    with pytest.warns(kc.KernelclustWarning, match="2 features are not in every file"):
        (view,) = read_views(run("a_", COUNTS.iloc[:6, 1:]), run("b_", COUNTS.iloc[6:, :-1])).views.values()
    np.testing.assert_array_equal(values(view), COUNTS.iloc[:, 1:-1])


def lines(counts, before="", after=""):
    return "".join(f"{gene}\t{before}{count}{after}\n" for gene, count in counts.items())


STAR = dict.fromkeys(["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"], 7)
HTSEQ = dict.fromkeys(["__no_feature", "__ambiguous", "__not_aligned"], 7)
ONE_SAMPLE = {
    "{}ReadsPerGene.out.tab": lambda own: lines(STAR, "7\t7\t") + lines(own, after="\t1\t2"),
    "{}.tsv": lambda own: (
        "gene_id\tgene_name\tunstranded\ttpm_unstranded\n"
        + lines(STAR, "\t", "\t")
        + lines(own, "x\t", "\t0.5")
    ),
    "{}.counts": lambda own: "feature\tcount\n" + lines(own) + lines(HTSEQ),
    "{}.htseq.txt": lambda own: lines(own, "ABC\t3\t") + lines(HTSEQ, "\t\t"),
    "{}/counts.txt": lambda own: (
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\tAligned.out.bam\n" + lines(own, "1\t10\t50\t+\t41\t")
    ),
    "{}/quant.sf": lambda own: (
        "Name\tLength\tEffectiveLength\tTPM\tNumReads\n" + lines(own, "90\t70.5\t0.2\t")
    ),
}


@pytest.mark.parametrize("name", ONE_SAMPLE)
def test_files_of_one_sample_make_one_view(name):
    files = [saved(name.format(sample), ONE_SAMPLE[name](own)) for sample, own in COUNTS.iterrows()]
    ((title, view),) = read_views(*files).views.items()
    assert (title, list(view.index), list(view)) == ("counts", SAMPLES, GENES)
    np.testing.assert_array_equal(view, COUNTS)


def test_what_cannot_be_stacked_is_named():
    human, mouse = run("human_", COUNTS[:6]), run("mouse_", COUNTS[6:].rename(columns=str.lower))
    published.tenx_folder(), published.tenx_h5()
    COUNTS.to_csv("named.csv"), np.save("bare.npy", COUNTS), (COUNTS @ COUNTS.T).to_csv("kernel.csv")
    for files, options, message in (
        ([human, mouse], {}, "human_matrix.mtx and mouse_matrix.mtx cannot be stacked, as they share only 0"),
        ([human, human], {}, "human_matrix.mtx and human_matrix.mtx hold the same samples and values"),
        (["run", "run.h5"], {}, "run and run.h5 hold the same samples"),
        (["x=named.csv", "x=./named.csv"], {}, "hold the same samples"),
        (["x=named.csv", "x=bare.npy"], {}, "named.csv and bare.npy cannot be stacked"),
        (["x=kernel.csv", "x=kernel.csv"], {"precomputed": True}, "kernel.csv is a kernel"),
        (["x=named.csv", "x=bare.npy"], {"max_size": 1000}, "the stack of 2 files up to bare.npy holds"),
    ):
        with pytest.raises(ValueError, match=message):
            read_views(*files, **options)
