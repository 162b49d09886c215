"""Start-up, reading, limits and streaming: `python tests/benchmarks/files.py [SECTION ...]`."""

import functools
import gzip
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import scipy.io
from harness import run_sections, table, timed
from scipy import sparse
from sklearn.datasets import load_breast_cancer

import kernelclust as kc
from kernelclust.io import read_views

PROGRAM = [sys.executable, "-m", "kernelclust"]


def start_up():
    """`kernelclust --help` against importing NumPy."""

    def seconds(command):
        return timed(lambda: subprocess.run(command, check=True, capture_output=True), repeats=7)[0]

    ours, numpy = seconds([*PROGRAM, "--help"]), seconds([sys.executable, "-c", "import numpy"])
    table(
        ["--help, ms", "import numpy, ms", "ratio"], [[round(1e3 * ours), round(1e3 * numpy), ours / numpy]]
    )


def first_fit():
    """`kernelclust fit` on 569 rows of 30 columns: with nothing compiled yet, and then again."""
    with tempfile.TemporaryDirectory() as folder:
        load_breast_cancer(as_frame=True).data.to_csv(Path(folder, "table.csv"), index_label="sample")

        def seconds(cache):
            command = [*PROGRAM, "fit", "table.csv", "--force", "--out", "run"]
            variables = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, cache))}
            run = functools.partial(
                subprocess.run, cwd=folder, env=variables, check=True, capture_output=True
            )
            return timed(lambda: run(command))[0]

        first, second = np.min([[seconds(cache), seconds(cache)] for cache in "abc"], axis=0).tolist()
    table(["first, s", "second, s", "ratio"], [[first, second, first / second]])


def _write_table(path, rows, columns):
    rng = np.random.default_rng(0)
    cells = rng.normal(size=10_000).round(5).astype(str).astype(object)
    with open(path, "w") as file:
        print("sample", *(f"gene{j}" for j in range(columns)), sep=",", file=file)
        for row in range(rows):
            print(f"s{row},{','.join(rng.choice(cells, columns))}", file=file)


def wide():
    """Reading a 200 × 50,000 CSV file against pandas."""
    _write_table("wide.csv", 200, 50_000)
    theirs, expected = timed(lambda: pd.read_csv("wide.csv", index_col=0))
    ours, data = timed(lambda: read_views("wide.csv"))
    np.testing.assert_allclose(data.views["wide"], expected)
    expected.T.to_csv("turned.csv", index_label="gene")
    theirs_turned, _ = timed(lambda: pd.read_csv("turned.csv", index_col=0).T)
    turned, data = timed(lambda: read_views("turned.csv", transpose=True))
    np.testing.assert_allclose(data.views["turned"], expected)
    rows = [
        ["samples", ours, theirs, ours / theirs],
        ["genes", turned, theirs_turned, turned / theirs_turned],
    ]
    table(["in rows", "read_views, s", "pandas, s", "ratio"], rows)


def limits():
    """The time to refuse small files that unpack to 5 GB."""
    Path("zeros.csv.gz").write_bytes(gzip.compress(b"0,0,0,0\n" * 1_250_000) * 500)
    for name, member in ("big.xlsx", "xl/sheet.xml"), ("big.npz", "a.npy"), ("big.kcm", "model.json"):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr(member, "")
            archive.getinfo(member).file_size = 5 * 10**9  # what the directory declares is all that is read

    def refusal(name):
        try:
            (kc.load if name.endswith(".kcm") else read_views)(name)
        except ValueError as error:
            return str(error)
        raise AssertionError(f"{name} was not refused")

    names = ["zeros.csv.gz", "big.xlsx", "big.npz", "big.kcm"]
    table(["file", "s", "message"], [[name, *timed(lambda name=name: refusal(name), 2)] for name in names])


def _peak_megabytes(command):
    process, peak = psutil.Popen(command), 0
    while process.poll() is None:
        try:
            peak = max(peak, process.memory_info().rss)
            process.wait(0.02)
        except psutil.Error:
            continue
    assert process.returncode == 0
    return round(peak / 1e6)


def streaming():
    """Peak memory of `kernelclust predict` on a CSV and a Parquet view, in opposite orders."""
    rng, names = np.random.default_rng(0), [f"x{j}" for j in range(100)]
    block = pd.DataFrame(rng.normal(size=(10_000, 100)).round(2), columns=names)
    kc.save(kc.KernelKMeans(5, random_state=0).fit({"a": block[:200], "b": block[:200]}), "m.kcm")
    rows = []
    for n in 50_000, 400_000:
        ids = np.char.add("s", np.arange(n).astype(str))
        schema = pa.Table.from_pandas(block.assign(id=ids[:10_000])).schema
        with (
            pyarrow.csv.CSVWriter("a.csv", schema) as text,
            pyarrow.parquet.ParquetWriter("b.parquet", schema) as binary,
        ):
            for start in range(0, n, 10_000):
                for writer, order in (text, ids), (binary, ids[::-1]):
                    writer.write(pa.Table.from_pandas(block.assign(id=order[start : start + 10_000])))
        command = [*PROGRAM, "predict", "m.kcm", "a.csv", "b.parquet", "--quiet", "--force", "--out", "p"]
        seconds, peak = timed(lambda command=command: _peak_megabytes(command))
        rows.append([f"{n:,}", round(n * 200 * 8 / 1e6), peak, seconds])
    table(["samples", "numbers, MB", "peak memory, MB", "s"], rows)


def stacking():
    """20 runs of 5,000 cells and 20,000 genes, against scanpy (needed here) and anndata."""
    import anndata
    import scanpy

    rng, folders = np.random.default_rng(0), [Path(f"run{number}") for number in range(20)]
    genes = "".join(f"E{gene}\tG{gene}\tGene Expression\n" for gene in range(20_000))
    for folder in folders:
        counts = sparse.random_array((5000, 20_000), density=0.03, format="csr", rng=rng).ceil().astype(int).T
        barcodes = "\n".join(f"B{cell}-1" for cell in rng.choice(700_000, 5000, replace=False))
        scipy.io.mmwrite("matrix.mtx", counts)
        texts = {
            "matrix.mtx": Path("matrix.mtx").read_text(),
            "features.tsv": genes,
            "barcodes.tsv": barcodes,
        }
        folder.mkdir()
        for name, text in texts.items():
            (folder / f"{name}.gz").write_bytes(gzip.compress(text.encode(), 1))
    theirs, joined = timed(lambda: anndata.concat([*map(scanpy.read_10x_mtx, folders)], index_unique="_"))
    ours, data = timed(lambda: read_views(*folders))
    assert data.views["gene_expression"].sparse.to_coo().sum() == joined.X.sum(dtype=float)
    table(["read_views", "scanpy and anndata", "Ratio"], [[ours, theirs, ours / theirs]])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        run_sections(start_up, first_fit, wide, limits, streaming, stacking)
        os.chdir(Path(__file__).parent)
