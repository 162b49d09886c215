"""A random order of the samples that their own values settle.

Reordering the rows or changing a unit then changes nothing, and leaving out a few samples leaves the
rest in the order that they had.
"""

import numpy as np
import pandas as pd

from kernelclust._numeric.arrays import row_blocks, without_nan
from kernelclust.data.table import View, Views

_DIGITS = 1e9  # of a direction, which rounding errors do not reach


def _projections(view: View) -> np.ndarray:
    """Two numbers for each sample, zeros if it is absent; rows that differ almost surely differ in them."""
    if view.form == "objects":
        hashes = pd.util.hash_array(np.array([repr(item) for item in view.data], dtype=object))
        pairs = np.column_stack([hashes / 2.0**64, np.ones(len(hashes))])
    elif view.form == "kernel":  # its columns move with its rows, so they must all count alike
        pairs = np.column_stack([view.data.values.sum(axis=1, dtype=float), view.data.diagonal])
    else:
        table, axes = view.data, np.random.default_rng(0).random((view.data.shape[1], 2)) + 0.1
        blocks = row_blocks(table.shape[0], table.size // table.shape[0], 1 << 20)
        pairs = np.vstack([without_nan(table[block]) @ axes for block in blocks])
    return pairs if view.source is None else pairs[view.source] * view.present[:, None]


def shuffled_by_values(views: Views, seed: int) -> np.ndarray:
    directions, sizes = np.zeros((2, views.n_samples))
    for view in views:
        first, second = _projections(view).T
        directions += np.arctan2(first, second)
        sizes += first / (np.abs(first).max() or 1.0)
    codes = np.rint(directions * _DIGITS).astype(np.int64)
    # Samples of one direction, as all are in a single column, are told apart by their rank in size.
    tied = np.flatnonzero(pd.Series(codes).duplicated(keep=False))
    tied = tied[np.argsort(sizes[tied], kind="stable")]
    codes[tied] += pd.Series(codes[tied]).groupby(codes[tied]).cumcount().to_numpy() << 40
    return np.argsort(
        pd.util.hash_array(codes ^ np.random.default_rng(seed).integers(1 << 62)), kind="stable"
    )
