"""The columns that set each cluster apart."""

import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._numeric.arrays import (
    cells,
    column_moments,
    dense,
    has_gaps,
    mapped,
    membership,
    reciprocal,
    row_blocks,
    without_nan,
)
from kernelclust.views.table import View, Views

_EXCERPT = 200  # columns of a view


def _effects(view: View, partitions: list[np.ndarray]) -> np.ndarray:
    """Clusters × columns: the cluster's mean less that of the rest, in standard deviations of the column."""
    present, width = np.flatnonzero(view.present), view.data.shape[1]
    members = sparse.vstack([membership(p, p.max() + 1, np.ones(len(p))) for p in partitions], format="csc")
    first, thin = view.take(present[:100]).read(), sparse.issparse(view.data)
    origin = 0.0 if thin else column_moments(first)[0]  # or a large mean would swamp the variance
    (counts, sums), squares = np.zeros((2, members.shape[0], width)), np.zeros(width)
    for block in row_blocks(len(present), cells(first).size // first.shape[0], 1 << 20):
        values, own = view.take(present[block]).read(), members[:, present[block]].tocsr()
        values = values if thin else values - origin
        counts += own.sum(axis=1)[:, None]
        if has_gaps(values):
            counts, values = counts - dense(own @ mapped(values, np.isnan).astype(float)), without_nan(values)
        sums += dense(own @ values)
        squares += np.ones(values.shape[0]) @ mapped(values, np.square)
    total = counts.sum(axis=0) / len(partitions)
    means = sums.sum(axis=0) / len(partitions) * reciprocal(total)
    spreads = np.sqrt((squares * reciprocal(total) - means**2).clip(min=0))
    gaps = (sums * reciprocal(counts) - means * (counts > 0)) * total * reciprocal(total - counts)
    return gaps * reciprocal(spreads, 1e-7 * np.abs(means) + 1e-13 * np.abs(origin) + 1e-290)


def _has_columns(view: View) -> bool:
    return view.form in ("numbers", "mixed") and view.data.dtype != object and bool(view.present.any())


def markers(views: Views, labels: np.ndarray, count: int = 10) -> pd.DataFrame:
    """The `count` columns, of all the views of numbers, that most set each cluster apart."""
    rows = []
    for view in filter(_has_columns, views):
        names = view.columns or range(view.data.shape[1])
        for cluster, effects in enumerate(_effects(view, [labels])):
            strongest = np.argsort(-np.abs(effects), kind="stable")[:count]
            rows += [(cluster, view.name, str(names[i]), effects[i]) for i in strongest if effects[i]]
    rows.sort(key=lambda row: (row[0], -abs(row[3])))
    table = pd.DataFrame(rows, columns=["cluster", "view", "feature", "score"])
    return table.groupby("cluster").head(count).reset_index(drop=True)


def excerpt(views: Views, partitions: list[np.ndarray]) -> dict[str, pd.DataFrame]:
    """The columns that could mark clusters at any level: all of a narrow view, or those that mark these."""
    kept = {}
    for view in filter(_has_columns, views):
        columns = np.arange(view.data.shape[1])
        if len(columns) > _EXCERPT:
            ranks = np.argsort(-np.abs(_effects(view, partitions)), axis=1, kind="stable")
            columns = np.sort(pd.unique(ranks[:, :_EXCERPT].T.ravel())[:_EXCERPT])
        table = np.full((view.n_samples, len(columns)), np.nan)
        table[view.present] = dense(view.read()[:, columns])
        kept[view.name] = pd.DataFrame(
            table, columns=[str(view.columns[i] if view.columns else i) for i in columns]
        )
    return kept


def markers_of_excerpt(tables: dict[str, pd.DataFrame], labels: np.ndarray) -> pd.DataFrame:
    views = [
        View(name, "numbers", table.to_numpy(), table.columns.tolist()) for name, table in tables.items()
    ]
    return markers(Views(views), labels)
