"""The 38 labelled sets of real data, by field and by their part in the design, and ten synthetic shapes."""

import numpy as np
import pandas as pd
from harness import public_data

GROUPS = {
    "omics": [
        *("golub", "nutrimouse", "tcga_breast", "tcga_brca348", "tcga_acc", "tcga_gbm100", "nci60_4arrays"),
        *("gut_gastrectomy", "cll_drugs_mutations"),
    ],
    "cells": [
        *("cite_pbmc_inhouse", "multiome_pbmc10k", "patchseq_m1", "sc_pollen", "sc_goolam"),
        *("sc_mixology3_batch", "scgem"),
    ],
    "views": [
        *("3sources", "bbcsport", "coil20", "cora", "leaves100", "mfeat", "msrcv1", "optdigits"),
        *("prokaryotic", "scene15", "webkb", "aloi1079"),
    ],
    "tables": [
        *(
            "wine",
            "wdbc",
            "ecoli",
            "segmentation",
            "penguins",
            "soybean",
            "heart",
            "pendigits",
            "zoo",
            "glass",
        )
    ],
}
REAL = [name for names in GROUPS.values() for name in names]
SHAPES = [
    f"shape_{name}"
    for name in "aggregation chainlink d31 flame jain pathbased ring spiral tetra unbalance".split()  # noqa: SIM905
]
DEVELOPMENT = [*REAL[::2], "gut_gastrectomy", "patchseq_m1"]
HELD_OUT = [name for name in REAL if name not in DEVELOPMENT]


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
