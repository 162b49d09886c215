"""RMKC and WeightedKernelPCA with preparation="auto" on the public sets, given the number of classes."""

import numpy as np
from collection import REAL, load
from harness import on_all_cores, run_sections, table

import kernelclust as kc
from kernelclust.metrics import accuracy, adjusted_rand_score

METHODS = (kc.RMKC, kc.WeightedKernelPCA)


def scores(name):
    views, truth = load(name)
    fits = (method(len(set(truth)), preparation="auto", random_state=0).fit(views) for method in METHODS)
    return [
        float(score)
        for model in fits
        for score in (adjusted_rand_score(truth, model.labels_), 100 * accuracy(truth, model.labels_))
    ]


def prepared():
    """Each set, and the mean."""
    rows = dict(zip(REAL, on_all_cores(scores, REAL), strict=True))
    means = [f"{mean:.3f}" for mean in np.mean(list(rows.values()), axis=0)]
    header = [f"{method.__name__}, {score}" for method in METHODS for score in ("ARI", "accuracy %")]
    table(["Set", *header], [*([name, *row] for name, row in rows.items()), ["Mean", *means]])


if __name__ == "__main__":
    run_sections(prepared)
