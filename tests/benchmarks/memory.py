"""Peak memory on wide and on categorical data, and what missing cells cost a large fit."""

import pickle
from functools import partial

import numpy as np
from harness import peak_bytes, run_sections, table, timed
from sklearn.metrics import adjusted_rand_score
from tables import categories, wide_table

import kernelclust as kc

_HEADER = ["Data", "Method", "Budget", "Input MB", "Peak MB", "Model MB", "ARI"]


def _row(title, X, truth, name, budget, **arguments):
    make = partial(getattr(kc, name), truth.max() + 1, preparation="auto", random_state=0)
    make(n_landmarks=100).fit(wide_table(150, 400)[0])  # compiling is no part of a fit
    model = make(memory_budget=budget)
    peak = peak_bytes(lambda: model.fit(X, **arguments))
    buffers = []
    kept = len(pickle.dumps(model, 5, buffer_callback=buffers.append)) + sum(b.raw().nbytes for b in buffers)
    size = X.nbytes if isinstance(X, np.ndarray) else X.memory_usage().sum()
    megabytes = (round(each / 1e6) for each in (size, peak, kept))
    return title, name, budget, *megabytes, adjusted_rand_score(truth, model.labels_)


def wide():
    """200 samples of 500,000 columns; the peak is on top of the input, and includes the model"""
    X, truth = wide_table(200, 500_000)
    cases = [("AutoCluster", "2GB"), ("AutoCluster", "100MB")]
    table(_HEADER, (_row("200 × 500,000", X, truth, *case) for case in cases))


def categorical():
    """100,000 samples of 20 columns with 100 levels each"""
    X, truth = categories(100_000, 20)
    cases = [("AutoCluster", "2GB"), ("AutoCluster", "100MB")]
    table(_HEADER, (_row("100,000 × 20 categories", X, truth, *case) for case in cases))


def gaps():
    """AutoCluster's seconds on eight clusters, whole and with a tenth of the cells missing"""

    def row(n, width):
        rng, truth = np.random.default_rng(0), np.arange(n) % 8
        X = 2 * rng.normal(size=(8, width))[truth] + rng.normal(size=(n, width))
        gappy = np.where(rng.random(X.shape) < 0.1, np.nan, X)
        model = kc.AutoCluster(8, n_landmarks=1000)
        kc.AutoCluster(8, n_landmarks=100).fit(gappy[:1000])
        whole, missing = (timed(partial(model.fit, each))[0] for each in (X, gappy))
        return f"{n:,} × {width}", whole, missing, missing / whole, adjusted_rand_score(truth, model.labels_)

    sizes = [(100_000, 20), (100_000, 100), (1_000_000, 20)]
    table(["Data", "Whole", "With gaps", "Ratio", "ARI with gaps"], (row(*size) for size in sizes))


if __name__ == "__main__":
    run_sections(wide, categorical, gaps)
