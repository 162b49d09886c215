"""The fourteen public sets, and the preparation that baselines and peers get. Needs no kernelclust."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics.cluster import contingency_matrix
from sklearn.preprocessing import scale

SETS = [
    *("3sources", "bbcsport", "coil20", "cora", "golub", "leaves100", "mfeat"),
    *("msrcv1", "nutrimouse", "optdigits", "prokaryotic", "scene15", "tcga_breast", "webkb"),
]
SEEDS = range(5)


def percent(truth, labels):
    counts = contingency_matrix(truth, labels)
    return float(100 * counts[linear_sum_assignment(counts, maximize=True)].sum() / len(truth))


def prepared(view):
    """Sparse counts as log tf-idf with unit rows, anything else z-scored; then unit total variance."""
    if view.min() >= 0 and (view > 0).mean() < 0.25:
        view = TfidfTransformer(sublinear_tf=True).fit_transform(view).toarray()
    else:
        view = scale(view)
    return view / np.sqrt(view.var(axis=0).sum())
