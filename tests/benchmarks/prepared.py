"""RMKC and WeightedKernelPCA with preparation="auto" on 38 public sets, given the number of classes.

python tests/benchmarks/prepared.py [development] [held_out]
"""

import numpy as np
from collection import DEVELOPMENT, HELD_OUT, load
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


def report(names):
    rows = dict(zip(names, on_all_cores(scores, names), strict=True))
    means = [f"{mean:.3f}" for mean in np.mean(list(rows.values()), axis=0)]
    header = [f"{method.__name__}, {score}" for method in METHODS for score in ("ARI", "accuracy %")]
    table(["Set", *header], [*([name, *row] for name, row in rows.items()), ["Mean", *means]])


def development():
    """the 21 sets on which the defaults were chosen"""
    report(DEVELOPMENT)


def held_out():
    """the 17 others"""
    report(HELD_OUT)


if __name__ == "__main__":
    run_sections(development, held_out)
