"""An order of the samples that their values settle, so that the order of the rows never matters."""

import numpy as np
import pandas as pd

from kernelclust._numeric.arrays import row_blocks, without_nan
from kernelclust.views.table import View, Views


def _keys(view: View) -> np.ndarray:
    """A number for each row of the data; rows that differ almost surely get different ones."""
    if view.form == "objects":
        return pd.util.hash_array(np.array([repr(item) for item in view.data], dtype=object)) / 2.0**64
    table = view.data.values if view.form == "kernel" else view.data
    # A kernel's columns move with its rows, so they must all count alike.
    weights = (
        np.ones(table.shape[1])
        if view.form == "kernel"
        else np.random.default_rng(0).random(table.shape[1]) + 1
    )
    blocks = row_blocks(table.shape[0], getattr(table, "nnz", table.size) // table.shape[0])
    return np.concatenate([without_nan(table[block]) @ weights for block in blocks])


def order_by_values(views: Views) -> np.ndarray:
    total = np.zeros(views.n_samples)
    for view in views:
        keys = _keys(view)
        keys /= np.abs(keys).max() or 1.0
        total += keys if view.source is None else np.where(view.present, keys[view.source], 0)
    return np.argsort(total, kind="stable")
