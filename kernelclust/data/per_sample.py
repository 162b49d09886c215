"""Checks the arguments of `fit` that have one value per sample."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from kernelclust._messages import examples
from kernelclust.data.batches import batch_table
from kernelclust.data.read import by_identifier
from kernelclust.data.table import Views


def _known_labels(labels: Any, views: Views, n_clusters: Any) -> np.ndarray | None:
    if isinstance(labels, Mapping):
        labels = pd.Series(labels)
    if isinstance(labels, pd.Series) and by_identifier(labels, views.ids, views.n_samples):
        ids = pd.Index(np.arange(views.n_samples) if views.ids is None else views.ids)
        if len(strangers := labels.index[~labels.index.isin(ids) | labels.index.duplicated()]):
            raise ValueError(
                f"known_labels names samples twice, or ones that are in no view: {examples(strangers)}"
            )
        labels = labels.reindex(ids, fill_value=-1)
    values = np.asarray(labels)
    if values.shape != (views.n_samples,):
        raise ValueError(f"known_labels has shape {values.shape}, but there are {views.n_samples} samples")
    highest = int(n_clusters) - 1 if isinstance(n_clusters, Integral) else views.n_samples - 1
    valid = (
        np.isin(values, np.arange(-1, highest + 1))
        if values.dtype.kind in "iufO"
        else np.zeros(len(values), bool)
    )
    if not valid.all():
        row = int(np.argmin(valid))
        raise ValueError(
            f"known_labels must be 0…{highest}, or −1 for unknown; row {row} has {examples(values[[row]])}"
        )
    return values.astype(int) if (values >= 0).any() else None


def _sample_weight(weights: Any, views: Views, n_clusters: Any) -> np.ndarray:
    values = np.array(weights, dtype=float)
    if values.shape != (views.n_samples,):
        raise ValueError(f"sample_weight has shape {values.shape}, but there are {views.n_samples} samples")
    if not (np.isfinite(values) & (values >= 0)).all() or not values.any():
        raise ValueError("sample_weight must be finite and non-negative, with at least one non-zero weight")
    return values


def _batch(batch: Any, views: Views, n_clusters: Any) -> pd.DataFrame | None:
    return batch_table(batch, views.ids, views.n_samples)


def check_per_sample(arguments: Mapping[str, Any], views: Views, n_clusters: Any) -> dict[str, Any]:
    """`known_labels`, `sample_weight` and `batch` in the samples' order; None if they say nothing."""
    checks = {"known_labels": _known_labels, "sample_weight": _sample_weight, "batch": _batch}
    return {
        key: value if value is None else checks[key](value, views, n_clusters)
        for key, value in arguments.items()
    }
