"""A random order of the samples that their own values settle.

Reordering the rows or the columns, adding a constant column or changing a column's unit then changes nothing.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._numeric.arrays import column_ends, mapped, reciprocal, row_blocks, without_nan
from kernelclust.data.table import View, Views
from kernelclust.protocols import Matrix

_BLOCK = 1 << 19  # numbers


def _table_keys(table: Matrix) -> np.ndarray:
    """Return a sum of each row's cells, brought to run from 0 to 1, under weights that the columns settle."""
    blocks = list(row_blocks(table.shape[0], table.size // table.shape[0] + 1, _BLOCK))
    least, most = column_ends(table)
    factors = reciprocal(without_nan(most - least))

    def sums(rows: Matrix, weights: np.ndarray) -> np.ndarray:
        if not sparse.issparse(rows):
            return without_nan(rows - least) @ (factors * weights)
        offsets = without_nan(least) * factors * weights
        return without_nan(rows) @ (factors * weights) - offsets.sum() + mapped(rows, np.isnan) @ offsets

    # Columns that differ in their mean, or in how they go with the others, get unrelated weights.
    moments, total = np.zeros(table.shape[1]), 0.0
    for rows in (table[block] for block in blocks):
        sizes = 1 + sums(rows, np.ones(len(factors)))
        if sparse.issparse(rows):
            moments += sizes @ without_nan(rows) - least * (sizes.sum() - sizes @ mapped(rows, np.isnan))
        else:
            moments += sizes @ without_nan(rows - least)
        total += sizes.sum()
    weights = 2 + np.cos(1000 * without_nan(moments) * factors / total)
    for_gaps = weights * (factors > 0) / np.pi  # or a gap would tie with the column's least value
    return np.concatenate(
        [sums(table[block], weights) - mapped(table[block], np.isnan) @ for_gaps for block in blocks]
    )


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
