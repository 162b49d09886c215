"""Simulated single cells, beside scanpy: `python tests/benchmarks/cells.py [SECTION ...]`.

Needs scanpy and igraph, which are no dependencies of kernelclust. If they are in another environment, set
SCANPY_PYTHON to its interpreter.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import peak_bytes, run_sections, table, timed
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import kernelclust as kc

TYPES = np.array([250, 200, 150, 120, 100, 60, 50, 30, 20, 10, 7, 3]) / 1000
GENES = 10_000
PIPELINE = """
import sys, time, anndata, numpy, scanpy, scipy.sparse
counts = scipy.sparse.csr_matrix(scipy.sparse.load_npz(sys.argv[1]))
for rows in slice(1000), slice(None):  # the first run only warms up
    start, data = time.perf_counter(), anndata.AnnData(counts[rows].copy())
    scanpy.pp.normalize_total(data)
    scanpy.pp.log1p(data)
    scanpy.pp.highly_variable_genes(data, n_top_genes=2000, subset=True)
    scanpy.pp.pca(data, 50)
    scanpy.pp.neighbors(data, transformer="sklearn")
    scanpy.tl.leiden(data, flavor="igraph", n_iterations=2)
numpy.savez(sys.argv[2], seconds=time.perf_counter() - start, labels=data.obs["leiden"].cat.codes)
"""


def simulate(n_cells):
    """Poisson counts, about 1,600 a cell. A lineage changes 8 % of the genes, and a type in it 2 %."""
    rng = np.random.default_rng(0)
    truth = rng.choice(len(TYPES), n_cells, p=TYPES)
    logs = np.tile(rng.normal(0, 1.5, GENES), (len(TYPES), 1))
    logs += np.tile(rng.normal(size=(4, GENES)) * (rng.random((4, GENES)) < 0.08), (3, 1))
    logs += rng.normal(0, 1.2, logs.shape) * (rng.random(logs.shape) < 0.02)
    profiles = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
    depths = rng.lognormal(7.3, 0.4, n_cells)
    parts = np.array_split(np.arange(n_cells), n_cells // 2000)
    blocks = [
        sparse.csr_array(rng.poisson(profiles[truth[p]] * depths[p, None]), dtype=np.float32) for p in parts
    ]
    return sparse.vstack(blocks, format="csr"), truth


def scanpy_run(counts):
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "counts.npz"), Path(folder, "result.npz")
        sparse.save_npz(source, counts, compressed=False)
        python = os.environ.get("SCANPY_PYTHON", sys.executable)
        subprocess.run([python, "-W", "ignore", "-c", PIPELINE, source, result], check=True)
        with np.load(result) as saved:
            return float(saved["seconds"]), saved["labels"]


def best_f1(inside, labels):
    return float((2 * np.bincount(labels, inside) / (inside.sum() + np.bincount(labels))).max())


def compare(n_cells):
    counts, truth = simulate(n_cells)
    kc.AutoCluster().fit(counts[:4000])  # loads the compiled code
    runs = {
        "scanpy": scanpy_run(counts),
        "AutoCluster(12)": timed(lambda: kc.AutoCluster(12).fit_predict(counts)),
        "AutoCluster()": timed(lambda: kc.AutoCluster().fit_predict(counts)),
    }
    rows = (
        (
            name,
            seconds,
            seconds / runs["scanpy"][0],
            f"{adjusted_rand_score(truth, labels):.3f}",
            *(best_f1(truth == k, labels) for k in (9, 10, 11)),
        )
        for name, (seconds, labels) in runs.items()
    )
    table(["method", "seconds", "× scanpy", "index", "F1, 1 % type", "0.7 %", "0.3 %"], rows)
    table(["MB above the input"], [(peak_bytes(lambda: kc.AutoCluster(12).fit(counts)) / 1e6,)])


def ten_thousand():
    """10,000 cells."""
    compare(10_000)


def hundred_thousand():
    """100,000 cells."""
    compare(100_000)


if __name__ == "__main__":
    run_sections(ten_thousand, hundred_thousand)
