"""The 78 labelled sets of real data, by field, and 20 synthetic shapes."""

import numpy as np
import pandas as pd
from harness import public_data

_NAMES = {
    "omics": """
        golub nutrimouse tcga_breast tcga_brca348 tcga_acc tcga_gbm100 nci60_4arrays gut_gastrectomy
        cll_drugs_mutations tcga_gbm55 tcga_lusc tcga_kirc124 liver_toxicity nci60_drug gut_infants
        vaginal_nugent
    """,
    "cells": """
        cite_pbmc_inhouse multiome_pbmc10k patchseq_m1 sc_pollen sc_goolam sc_mixology3_batch scgem
        snare_cellmix shareseq_skin patchseq_m1_warm sc_buettner sc_yan sc_mixology5 scmt_mesc
    """,
    "views": """
        3sources bbcsport coil20 cora leaves100 mfeat msrcv1 optdigits prokaryotic scene15 webkb
        aloi1079 bbc ngs webkb2 proteinfold reuters1200 wikipedia citeseer orl landuse21 bdgp3 ccv
        cub movies pie680 dblp
    """,
    "tables": """
        wine wdbc ecoli segmentation penguins soybean heart pendigits zoo glass dermatology thyroid
        yeast votes satellite mushroom libras texture
    """,
    "embeddings": """
        emb_stackoverflow emb_clinc40 emb_cifar10
    """,
}
_SHAPES = """
    aggregation chainlink d31 flame jain pathbased ring spiral tetra unbalance atom compound
    engytime hepta lsun r15 s2 target twodiamonds wingnut
"""
GROUPS = {group: names.split() for group, names in _NAMES.items()}
REAL = [name for names in GROUPS.values() for name in names]
SHAPES = [f"shape_{name}" for name in _SHAPES.split()]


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
