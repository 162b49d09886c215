"""Scores of a clustering against true labels."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix


def aligned(labels: pd.Series, ids: pd.Index) -> pd.Series:
    """Match by identifier, unless one side's index merely counts rows and the other's names them."""
    if labels.index.equals(ids):
        return labels
    if ids.is_unique and ids.isin(labels.index).all():
        return labels.loc[ids]
    if isinstance(ids, pd.RangeIndex) or isinstance(labels.index, pd.RangeIndex):
        return labels
    raise ValueError("the two Series do not name the same samples once each; pass arrays to go by position")


def _table(labels_true: Any, labels_pred: Any) -> Any:
    if len(labels_true) != len(labels_pred) or not len(labels_true):
        raise ValueError(
            f"need two labellings of the same samples; got {len(labels_true)} and {len(labels_pred)}"
        )
    if isinstance(labels_true, pd.Series) and isinstance(labels_pred, pd.Series):
        labels_pred = aligned(labels_pred, labels_true.index)
    for name, labels in (("labels_true", labels_true), ("labels_pred", labels_pred)):
        if np.ndim(labels) != 1:
            raise ValueError(f"{name} must be one label per sample, not of shape {np.shape(labels)}")
        if (blank := np.flatnonzero(pd.isna(np.asarray(labels, dtype=object)))).size:
            raise ValueError(f"{name} is NaN or None in row {blank[0]}; score the labelled samples only")
    return contingency_matrix(labels_true, labels_pred)


def accuracy(labels_true: Any, labels_pred: Any) -> float:
    """The share of samples that are right under the best one-to-one matching of clusters to classes."""
    table = _table(labels_true, labels_pred)
    return float(table[linear_sum_assignment(table, maximize=True)].sum() / table.sum())


def purity(labels_true: Any, labels_pred: Any) -> float:
    """The share of samples that belong to their cluster's largest class."""
    table = _table(labels_true, labels_pred)
    return float(table.max(axis=0).sum() / table.sum())


def is_measurement(values: pd.Series) -> bool:
    """A few distinct numbers, such as batches or stages, are categories."""
    if not pd.api.types.is_numeric_dtype(values) or values.nunique() <= 8:
        return False
    return values.nunique() > min(20, values.count() / 10) or bool((values.dropna() % 1).any())
