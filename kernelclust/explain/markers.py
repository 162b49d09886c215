"""The columns that set each cluster apart."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from kernelclust._numeric.arrays import (
    column_moments,
    dense,
    has_gaps,
    mapped,
    membership,
    reciprocal,
    row_blocks,
    without_nan,
)
from kernelclust._numeric.scales import magnified
from kernelclust._numeric.threads import stream_all
from kernelclust.data.table import View, Views
from kernelclust.protocols import Matrix

_BLOCK = 1 << 19  # numbers
_HANDFUL = 5  # samples
_FAINT = 0.25
COLUMNS = ["cluster", "view", "feature", "score", "n_samples", "fold_change", "share", "share_outside"]


@attrs.frozen(eq=False)
class Gauge:
    """How a view's values are read when clusters are compared."""

    zeros_are_gaps: bool = False
    to_one_depth: Callable[[Matrix], Matrix] | None = None
    is_skewed: bool = False
    """Are the values positive, and better drawn as logarithms?"""
    log_of_base: float | None = None
    """For counts, 0 or the logarithm of the base in which they were logged; None for other values."""

    def fold_changes(self, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
        """Return the ratio of two means of counts, with any logarithm undone; NaN for other values."""
        if self.log_of_base is None:
            return np.full(inside.shape, np.nan)
        if self.log_of_base:
            inside, outside = np.expm1(self.log_of_base * inside), np.expm1(self.log_of_base * outside)
        with np.errstate(divide="ignore", invalid="ignore"):
            return inside.clip(min=0) / outside.clip(min=0)

    def blocks(self, view: View) -> Iterator[tuple[np.ndarray, Matrix]]:
        """The samples that are present, a few at a time: their numbers, and their values."""
        present = np.flatnonzero(view.present)
        filled = self.zeros_are_gaps or (view.shift is not None and view.shift.of_columns)
        entries = view.data.shape[1] if filled else view.row_entries

        def read(block: slice) -> tuple[np.ndarray, Matrix]:
            rows = view.take(present[block]).read()
            if self.zeros_are_gaps:
                rows = np.where((rows := dense(rows)) == 0, np.nan, rows)
            return present[block], rows if self.to_one_depth is None else self.to_one_depth(rows)

        return stream_all(read, [*row_blocks(len(present), entries, _BLOCK)])

    def table(self, view: View, columns: np.ndarray) -> np.ndarray:
        """Some columns for every sample, with NaN where it is absent."""
        table = np.full((view.n_samples, len(columns)), np.nan)
        for samples, rows in self.blocks(view) if view.present.any() else ():
            table[samples] = dense(rows[:, columns])
        return table


Gauges = Mapping[str, Gauge] | None
"""By view name; without one, a view is read as it stands."""


@attrs.frozen(eq=False)
class Contrast:
    """Clusters × columns. A mean is NaN where no sample has a value."""

    inside: np.ndarray
    outside: np.ndarray
    effects: np.ndarray
    """The mean inside less that outside, in standard deviations of the column."""
    is_share: np.ndarray
    """For each column: does it hold nothing but 0 and 1?"""
    minority: np.ndarray
    """For each such column, the number of samples that have the rarer of the two values."""
    support: np.ndarray
    """The samples that an effect rests on: those with a value or, for a raised share or count, above 0."""
    expressed: tuple[np.ndarray, np.ndarray]
    """For counts, the shares of the samples above 0, inside and outside; otherwise NaN."""
    fold_changes: np.ndarray
    means: np.ndarray
    spreads: np.ndarray
    """Each column's mean and standard deviation among all the samples."""
    offsets: np.ndarray | None
    """What was taken off the columns for each batch and covariate, unless they were read without those."""


def nuisances(view: View) -> sparse.csr_array | None:
    """Return the samples' batches and covariates, if the view is read with their effects still in."""
    if view.shift is None or view.shift.of_columns:
        return None
    return view.shift.members[:, view.shift.offsets.any(axis=1)]


def less_batches(view: View, table: np.ndarray, offsets: np.ndarray | None) -> np.ndarray:
    """Return some columns of all of a view's samples, less their `offsets` from a `Contrast`."""
    if offsets is None or (terms := nuisances(view)) is None:
        return table
    return table - (terms @ offsets - terms[view.present].mean(axis=0) @ offsets)


def contrast(view: View, partitions: list[np.ndarray], gauges: Gauges = None) -> Contrast:
    """Each cluster of each partition against the other samples."""
    members = sparse.vstack([membership(p, p.max() + 1, np.ones(len(p))) for p in partitions], format="csc")
    width, origin = view.data.shape[1], None
    gauge = (gauges or {}).get(view.name, Gauge())
    (counts, sums, above), (squares, others) = np.zeros((3, members.shape[0], width)), np.zeros((2, width))
    terms = None if len(partitions) > 1 else nuisances(view)
    by_terms = np.zeros((0 if terms is None else terms.shape[1], width))
    term_counts = by_terms.copy()
    for samples, values in gauge.blocks(view):
        own, ones, thin = members[:, samples].tocsr(), np.ones(len(samples)), sparse.issparse(values)
        others += ones @ mapped(values, lambda each: (each < 0) | ((each > 0) & (each != 1)))
        if gauge.log_of_base is not None:
            above += safe_sparse_dot(own, mapped(values, lambda each: 1.0 * (each > 0)), dense_output=True)
        if origin is None:  # or a large mean would swamp the variance
            origin = 0.0 if thin else column_moments(values[:100])[0]
            enlarged = magnified(values)[1]  # or the squares of a tiny column would underflow
        values = values if thin else values - origin
        counts += own.sum(axis=1)[:, None]
        if terms is not None:
            by_terms += dense(terms[samples].T @ without_nan(values))
            term_counts += dense(terms[samples].T @ mapped(values, np.isnan).astype(float))
        if has_gaps(values):
            counts, values = counts - dense(own @ mapped(values, np.isnan).astype(float)), without_nan(values)
        sums += safe_sparse_dot(own, values, dense_output=True)
        if enlarged.max() > 1:
            values = values @ sparse.diags_array(enlarged) if thin else values * enlarged
        squares += ones @ mapped(values, np.square)
    assert origin is not None
    total = counts.sum(axis=0) / len(partitions)
    means = sums.sum(axis=0) / len(partitions) * reciprocal(total)
    spreads = np.sqrt((squares * reciprocal(total) - (means * enlarged) ** 2).clip(min=0)) / enlarged
    inside, offsets = sums * reciprocal(counts), None
    if terms is not None:  # a two-way model, in which a doubtful difference is the clusters'
        terms, sizes = terms[view.present], members[:, view.present].sum(axis=1)[:, None]
        mixtures, usual = dense(members[:, view.present] @ terms) * reciprocal(sizes), terms.mean(axis=0)
        within = dense(terms.T @ terms) - mixtures.T @ (sizes * mixtures) + 0.1 * np.eye(len(usual))
        unexplained = by_terms + term_counts * means - (sizes * mixtures).T @ inside
        offsets = np.linalg.solve(within, unexplained)
        inside = inside - (mixtures - usual) @ offsets * (counts > 0)
        between = np.sum(
            counts * (inside - means) ** 2 - counts * (sums * reciprocal(counts) - means) ** 2, axis=0
        )
        change = (between - np.sum(offsets * unexplained, axis=0)) * reciprocal(total)
        spreads = np.sqrt((spreads**2 + change).clip(min=0.01 * spreads**2))
    gaps = (inside - means * (counts > 0)) * total * reciprocal(total - counts)

    def restored(centred: np.ndarray, seen: np.ndarray) -> np.ndarray:
        own = centred + origin
        return np.where(seen > 0, np.where(np.abs(own) > 1e-12 * np.abs(origin), own, 0.0), np.nan)

    support = np.where((others == 0) & (gaps > 0), sums + origin * counts, counts)
    if gauge.log_of_base is None:
        above = np.broadcast_to(np.nan, above.shape)
    else:
        support = np.where(gaps > 0, above, support)
    enough = support > np.minimum(_HANDFUL, members.sum(axis=1) / 2)[:, None] - 1e-6
    both: Any = restored(inside, counts), restored(np.where(counts > 0, inside - gaps, means), total - counts)
    if offsets is not None:  # neither a share nor a count can leave its range
        least = np.where((others == 0) | (gauge.log_of_base is not None), 0, -np.inf)
        both = tuple(each.clip(least, np.where(others == 0, 1, np.inf)) for each in both)
    elsewhere = above.sum(axis=0) / len(partitions) - above
    return Contrast(
        both[0],
        both[1],
        enough * gaps * reciprocal(spreads, 1e-7 * np.abs(means) + 1e-13 * np.abs(origin) + 1e-290),
        others == 0,
        np.rint(total * np.minimum(means + origin, 1 - means - origin)),
        np.rint(support),
        (above * reciprocal(counts), elsewhere * reciprocal(total - counts)),
        gauge.fold_changes(*both),
        means + origin,
        spreads,
        offsets,
    )


def has_columns(view: View) -> bool:
    return view.form in ("numbers", "mixed") and bool(view.present.any())


def feature_names(view: View) -> np.ndarray:
    return np.array([str(name) for name in view.columns or range(view.data.shape[1])], dtype=object)


def strongest(effects: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` columns: each cluster's best, then each one's second best, and so on."""
    ranks = np.array([np.argsort(-np.abs(own), kind="stable")[:count].copy() for own in effects])
    return pd.unique(ranks.T.ravel())[:count]


def salience(effects: Any) -> Any:
    """Return how much each effect says of a cluster: what it has says twice as much as what it lacks."""
    return np.maximum(effects, -effects / 2)


def marker_table(views: Views, contrasts: Mapping[str, Contrast], count: int = 10) -> pd.DataFrame:
    """Return the `count` columns, of all the views in `contrasts`, that most set each cluster apart.

    The raised ones come first.
    """
    rows = []
    for view in (view for view in views if view.name in contrasts):
        names, own = feature_names(view), contrasts[view.name]
        facts = own.effects, own.support, own.fold_changes, *own.expressed
        for cluster, effects in enumerate(own.effects):
            best = (i for i in strongest(salience(effects)[None], count) if effects[i])
            rows += [(cluster, view.name, names[i], *(each[cluster, i] for each in facts)) for i in best]
    rows.sort(key=lambda row: (row[0], -salience(row[3])))
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"n_samples": int}).groupby("cluster").head(count)
    # A faint rise would stand before a strong fall.
    falls = (-table["score"]).groupby(table["cluster"]).transform("max")
    table = table[~table["score"].between(0, _FAINT * falls)]
    return table.iloc[np.lexsort((table["score"] < 0, table["cluster"]))].reset_index(drop=True)


def markers(views: Views, labels: np.ndarray, gauges: Gauges = None) -> pd.DataFrame:
    usable = filter(has_columns, views)
    return marker_table(views, {view.name: contrast(view, [labels], gauges) for view in usable})
