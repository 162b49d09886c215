"""RMKC and WeightedKernelPCA with preparation="auto" on 38 public sets, given the number of classes.

python tests/benchmarks/prepared.py [development] [held_out]
"""

import numpy as np
import pandas as pd
from harness import public_data, run_sections, table

import kernelclust as kc
from kernelclust.metrics import accuracy, adjusted_rand_score

# The defaults on prepared views were chosen on the first list alone.
DEVELOPMENT = [
    *("golub", "tcga_breast", "tcga_acc", "nci60_4arrays", "gut_gastrectomy", "cll_drugs_mutations"),
    *("multiome_pbmc10k", "patchseq_m1", "sc_pollen", "sc_mixology3_batch"),
    *("3sources", "coil20", "leaves100", "msrcv1", "prokaryotic", "webkb"),
    *("wine", "ecoli", "penguins", "heart", "zoo"),
]
HELD_OUT = [
    *("nutrimouse", "tcga_brca348", "tcga_gbm100", "cite_pbmc_inhouse", "sc_goolam", "scgem"),
    *("bbcsport", "cora", "mfeat", "optdigits", "scene15", "aloi1079"),
    *("wdbc", "segmentation", "soybean", "pendigits", "glass"),
]
METHODS = (kc.RMKC, kc.WeightedKernelPCA)


def load(name):
    """The views and the true classes, shuffled, as most sets come sorted by class."""
    views, truth = public_data.load(name)
    order = np.random.default_rng(0).permutation(len(truth))
    views = {view: values[order] for view, values in views.items()}
    with np.load(public_data.data_path(f"{name}.npz")) as file:
        coded = np.flatnonzero(file.get("categorical0", []))
    if len(coded):
        first = next(iter(views))
        views[first] = pd.DataFrame(views[first]).astype(dict.fromkeys(coded, "category"))
    return views, truth[order]


def scores(name):
    views, truth = load(name)
    fits = (method(len(set(truth)), preparation="auto", random_state=0).fit(views) for method in METHODS)
    return [
        float(score)
        for model in fits
        for score in (adjusted_rand_score(truth, model.labels_), 100 * accuracy(truth, model.labels_))
    ]


def report(names):
    rows = {name: scores(name) for name in names}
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
