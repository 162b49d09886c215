"""What the report costs: the time that it adds to `kernelclust fit`, and its size."""

import contextlib
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from harness import run_sections, table, timed
from sklearn.datasets import make_blobs

from kernelclust.cli import fitting, main  # noqa: F401  (so that its imports are not taken for the report's)

SAMPLES = 2000


def _write(n_clusters, n_views, width):
    X, kinds = make_blobs(SAMPLES, n_views * width, centers=n_clusters, cluster_std=6, random_state=0)
    rng, ids = np.random.default_rng(0), pd.Index([f"s{i}" for i in range(SAMPLES)], name="id")
    files = [f"view{number}.parquet" for number in range(n_views)]
    for file, columns in zip(files, np.hsplit(X, n_views), strict=True):
        pd.DataFrame(columns, ids).add_prefix("x").to_parquet(file)
    ends, lost = rng.exponential(20 + 30 * (kinds % 3)), rng.uniform(0, 150, SAMPLES)
    clinic = {
        "months": np.minimum(ends, lost).round(1),
        "dead": ends < lost,
        "stage": (kinds + rng.integers(3, size=SAMPLES)) % 4,
        "age": rng.normal(60 + kinds % 5, 8),
        "sex": rng.choice(["f", "m"], SAMPLES),
    }
    pd.DataFrame(clinic, ids).to_csv("clinic.csv")
    return files


def _row(n_clusters, n_views, width):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        options = f"-k {n_clusters} --annotations clinic.csv --survival months,dead --force -q --out run"
        command = ["fit", *_write(n_clusters, n_views, width), *options.split()]
        bare, full = (
            timed(lambda flag=flag: main([*command, flag], standalone_mode=False), 2)[0]
            for flag in ("--no-report", "--report")
        )
        return (
            n_clusters,
            f"{n_views} × {width:,}",
            bare,
            full - bare,
            full / bare,
            Path("run/report.html").stat().st_size / 1e6,
        )


def cost():
    """2,000 samples with survival and three annotations, with the report and without."""
    header = ["Clusters", "Views × features", "Seconds without", "Seconds added", "Ratio", "MB"]
    loading = timed(lambda: import_module("kernelclust.report.page"))[0]
    print(f"The shorter of two runs. Loading the plotting code takes {loading:.2f} s more.\n")
    table(header, (_row(*case) for case in [(2, 1, 30), (10, 5, 400), (40, 5, 400)]))


if __name__ == "__main__":
    run_sections(cost)
