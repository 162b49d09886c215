"""A random order of the samples that their own values settle.

Reordering the rows or the columns, adding a constant column or changing a column's unit then changes nothing.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._numeric.arrays import (
    column_ends,
    has_gaps,
    mapped,
    reciprocal,
    row_blocks,
    some_rows,
    without_nan,
)
from kernelclust._numeric.threads import stream_all
from kernelclust.data.table import View, Views
from kernelclust.protocols import Matrix

_BLOCK = 1 << 19  # numbers
_TIE = 1e-11


def _table_keys(table: Matrix) -> np.ndarray:
    """Return a sum of each row's cells, brought to run from 0 to 1, under weights that the columns settle."""
    blocks = list(row_blocks(table.shape[0], table.size // table.shape[0] + 1, _BLOCK))
    least, most = column_ends(table)
    factors = reciprocal(without_nan(most - least))

    is_sparse, incomplete = sparse.issparse(table), has_gaps(table)

    def over_blocks(function: Callable[[Matrix, slice], np.ndarray]) -> Iterator[np.ndarray]:
        return stream_all(lambda block: function(some_rows(table, block), block), blocks)

    def sums(weights: np.ndarray, for_gaps: np.ndarray | float = 0.0) -> np.ndarray:
        offsets = without_nan(least) * factors * weights if is_sparse else np.zeros(len(weights))

        def of_block(rows: Matrix, _: slice) -> np.ndarray:
            known = rows if is_sparse else rows - least
            found = (without_nan(known) if incomplete else known) @ (factors * weights) - offsets.sum()
            return found + mapped(rows, np.isnan) @ (offsets - for_gaps) if incomplete else found

        return np.concatenate(list(over_blocks(of_block)))

    def keys(sizes: np.ndarray) -> np.ndarray:
        """Columns that differ in their mean, or in how they go with `sizes`, get unrelated weights."""

        def moments(rows: Matrix, block: slice) -> np.ndarray:
            own = sizes[block]
            if not is_sparse:
                return own @ without_nan(rows - least)
            if not incomplete:
                return own @ rows - least * own.sum()
            return own @ without_nan(rows) - least * (own.sum() - own @ mapped(rows, np.isnan))

        weights = 2 + np.cos(1000 * without_nan(sum(over_blocks(moments))) * factors / sizes.sum())
        for_gaps = weights * (factors > 0) / np.pi  # or a gap would tie with the column's least value
        return sums(weights, for_gaps)

    found = keys(1 + sums(np.ones(len(factors))))
    # Rows of a few rare events tie, until the other rows that share their events tell them apart.
    return keys(2 + np.cos(found)) if (np.diff(np.sort(found)) < _TIE).any() else found


def _keys(view: View) -> np.ndarray:
    """Return a number for each sample, 0 if it is absent. Rows that differ almost surely differ in it."""
    if view.form == "objects":
        keys = pd.util.hash_array(np.array([repr(item) for item in view.data], dtype=object)) / 2.0**64
    elif view.form == "kernel":
        keys = view.data.values.sum(axis=1, dtype=float) + np.pi * view.data.diagonal
    else:
        keys = _table_keys(view.data)
    keys = keys / (np.abs(keys).max() or 1.0)
    return keys if view.source is None else keys[view.source] * view.present


def shuffled_by_values(views: Views, seed: int) -> np.ndarray:
    ranked = np.argsort(np.sum([_keys(view) for view in views], axis=0), kind="stable")
    return ranked[np.random.default_rng(seed).permutation(views.n_samples)]
