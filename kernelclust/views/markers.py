"""The columns that set each cluster apart."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._numeric.arrays import dense, membership, reciprocal
from kernelclust.protocols import Matrix
from kernelclust.views.table import Views


def _effects(values: Matrix, members: Any) -> np.ndarray:
    """Clusters × columns: the cluster's mean less that of the rest, in standard deviations of the column."""
    if sparse.issparse(values):
        counts, values = members.sum(axis=1)[:, None], values.copy()
        np.nan_to_num(values.data, copy=False)
    else:  # shifted, or a large mean would swamp the variance
        counts, values = members @ ~np.isnan(values), np.nan_to_num(values - np.fmin.reduce(values, axis=0))
    sums, total = dense(members @ values), counts.sum(axis=0)
    mean = sums.sum(axis=0) * reciprocal(total)
    variance = (values * values).sum(axis=0) * reciprocal(total) - mean**2
    gaps = (sums * reciprocal(counts) - mean * (counts > 0)) * total * reciprocal(total - counts)
    return gaps * reciprocal(np.sqrt(variance.clip(min=0)), 1e-7 * np.abs(mean))


def markers(views: Views, labels: np.ndarray, count: int = 10) -> pd.DataFrame:
    """The `count` columns, of all the views of numbers, that most set each cluster apart."""
    rows = []
    for view in views:
        if view.form not in ("numbers", "mixed") or view.data.dtype == object or not view.present.any():
            continue
        members = membership(labels[view.present], labels.max() + 1, np.ones(view.present.sum()))
        names = view.columns or range(view.data.shape[1])
        for cluster, effects in enumerate(_effects(view.read(), members)):
            strongest = np.argsort(-np.abs(effects), kind="stable")[:count]
            rows += [(cluster, view.name, str(names[i]), effects[i]) for i in strongest if effects[i]]
    rows.sort(key=lambda row: (row[0], -abs(row[3])))
    table = pd.DataFrame(rows, columns=["cluster", "view", "feature", "score"])
    return table.groupby("cluster").head(count).reset_index(drop=True)
