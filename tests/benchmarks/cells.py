"""Simulated single cells, beside scanpy: `python tests/benchmarks/cells.py [SECTION ...]`.

Needs scanpy and igraph, which are no dependencies of kernelclust.
"""

import tempfile
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from harness import peak_bytes, run_sections, table, timed
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

import kernelclust as kc

TYPES = np.array([250, 200, 150, 120, 100, 60, 50, 30, 20, 10, 7, 3]) / 1000


def simulate(n_cells, n_genes=10_000):
    """Blocks of Poisson counts, about 1,600 a cell. A lineage changes 8 % of the genes, and a type 2 %."""
    rng = np.random.default_rng(0)
    truth = rng.choice(len(TYPES), n_cells, p=TYPES)
    logs = np.tile(rng.normal(0, 1.5, n_genes), (len(TYPES), 1))
    logs += np.tile(rng.normal(size=(4, n_genes)) * (rng.random((4, n_genes)) < 0.08), (3, 1))
    logs += rng.normal(0, 1.2, logs.shape) * (rng.random(logs.shape) < 0.02)
    profiles = np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True)
    depths = rng.lognormal(7.3, 0.4, n_cells)
    parts = np.array_split(np.arange(n_cells), n_cells // 2000)
    counts = (rng.poisson(profiles[truth[part]] * depths[part, None]) for part in parts)
    return (sparse.csr_matrix(block, dtype=np.float32) for block in counts), truth


def scanpy_pipeline(counts):
    import scanpy

    data = anndata.AnnData(counts.copy())
    scanpy.pp.normalize_total(data)
    scanpy.pp.log1p(data)
    scanpy.pp.highly_variable_genes(data, n_top_genes=2000, subset=True)
    scanpy.pp.pca(data, 50)
    scanpy.pp.neighbors(data, transformer="sklearn")
    scanpy.tl.leiden(data, flavor="igraph", n_iterations=2)
    return data.obs["leiden"].cat.codes.to_numpy()


def scores(truth, labels):
    """The index, and for each rare type the F1 of the cluster that matches it best."""
    sizes, rare = np.bincount(labels), (truth == k for k in (9, 10, 11))
    best = (float((2 * np.bincount(labels, inside) / (inside.sum() + sizes)).max()) for inside in rare)
    return f"{adjusted_rand_score(truth, labels):.3f}", *best


SCORES = "index", "F1, 1 % type", "0.7 %", "0.3 %"


def compare(n_cells, threads, repeats):
    import numba

    blocks, truth = simulate(n_cells)
    counts = sparse.vstack(list(blocks), format="csr")
    methods = {"scanpy": scanpy_pipeline, "AutoCluster": kc.AutoCluster().fit_predict}
    for method in methods.values():
        method(counts[:5000])  # loads the compiled code

    def rows():
        for count in threads:
            numba.set_num_threads(count)
            with threadpool_limits(count):
                runs = {name: timed(lambda f=f: f(counts), repeats) for name, f in methods.items()}
            for name, (seconds, labels) in runs.items():
                yield count, name, seconds, seconds / runs["scanpy"][0], *scores(truth, labels)

    table(["threads", "method", "seconds", "× scanpy", *SCORES], rows())
    fits = ((seed, kc.AutoCluster(random_state=seed).fit_predict(counts)) for seed in range(1, 6))
    table(["seed", *SCORES], ((seed, *scores(truth, labels)) for seed, labels in fits))


def ten_thousand():
    """10,000 cells, with no number of clusters given."""
    compare(10_000, (1, 2), 3)


def hundred_thousand():
    """100,000 cells."""
    compare(100_000, (2,), 1)


def _backed(path, n_cells, n_genes):
    blocks, truth = simulate(n_cells, n_genes)
    names = (pd.DataFrame(index=np.arange(count).astype(str)) for count in (n_cells, n_genes))
    anndata.AnnData(None, *names).write_h5ad(path)
    with h5py.File(path, "a") as file:
        first = next(blocks)
        first.indptr = first.indptr.astype(np.int64)
        anndata.io.write_elem(file, "X", first, dataset_kwargs={"indptr_dtype": np.int64})
        for block in blocks:
            anndata.io.sparse_dataset(file["X"]).append(block)
    return anndata.read_h5ad(path, backed="r"), truth


def backed():
    """Cells of 2,000 genes in a backed .h5ad file, which takes up to 6 GB of the temporary folder."""

    def row(n_cells):
        with tempfile.TemporaryDirectory() as folder:
            data, truth = _backed(path := Path(folder, "cells.h5ad"), n_cells, 2000)
            kc.AutoCluster().fit(data[:5000])
            seconds, labels = timed(lambda: kc.AutoCluster().fit_predict(data))
            peak = peak_bytes(lambda: kc.AutoCluster().fit(data))
            return n_cells, path.stat().st_size / 1e6, seconds, peak / 1e6, *scores(truth, labels)

    table(["cells", "file MB", "seconds", "peak MB", *SCORES], map(row, (100_000, 1_000_000)))


if __name__ == "__main__":
    run_sections(ten_thousand, hundred_thousand, backed)
