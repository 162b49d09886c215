"""Checks the arguments of `fit` that have one value per sample."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import attrs
import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from kernelclust._messages import examples
from kernelclust.data.align import is_row_numbers
from kernelclust.data.batches import batch_table, group_codes
from kernelclust.data.names import natural_key, unified
from kernelclust.data.read import by_identifier
from kernelclust.data.table import Views


def _numbered(values: np.ndarray, n_clusters: Any) -> tuple[np.ndarray, list[str]]:
    """Return the labels as numbers, and their names in order if they are names."""
    if values.dtype.kind not in "OUT" or not any(isinstance(each, str) for each in values):
        return values, []
    spelt = unified(values)
    names = sorted(set(spelt) - {"", "-1"}, key=natural_key)
    if isinstance(n_clusters, Integral) and len(names) > int(n_clusters):
        raise ValueError(
            f"known_labels names {len(names)} classes ({examples(names)}), more than n_clusters={n_clusters}"
        )
    return pd.Index(names, dtype=object).get_indexer(spelt), names


def _known_labels(labels: Any, views: Views, n_clusters: Any) -> tuple[np.ndarray | None, list[str]]:
    if isinstance(labels, Mapping):
        labels = pd.Series(labels)
    if isinstance(labels, pd.Series) and by_identifier(labels, views.ids, views.n_samples):
        ids = pd.Index(np.arange(views.n_samples) if views.ids is None else views.ids)
        if len(strangers := labels.index[~labels.index.isin(ids) | labels.index.duplicated()]):
            raise ValueError(
                f"known_labels names samples twice, or ones that are in no view: {examples(strangers)}"
            )
        labels = labels.astype(object).reindex(ids, fill_value=-1)
    values = np.asarray(labels, dtype=object if isinstance(labels, list) else None)
    if values.shape != (views.n_samples,):
        raise ValueError(f"known_labels has shape {values.shape}, but there are {views.n_samples} samples")
    values, names = _numbered(values, n_clusters)
    highest = int(n_clusters) - 1 if isinstance(n_clusters, Integral) else views.n_samples - 1
    valid = (
        np.isin(values, np.arange(-1, highest + 1))
        if values.dtype.kind in "iufO"
        else np.zeros(len(values), bool)
    )
    if not valid.all():
        row = int(np.argmin(valid))
        raise ValueError(
            f"known_labels must be names or 0…{highest}, or −1 for unknown; "
            f"row {row} has {examples(values[[row]])}"
        )
    return values.astype(int) if (values >= 0).any() else None, names


def _sample_weight(weights: Any, views: Views) -> np.ndarray:
    values = np.array(weights, dtype=float)
    if values.shape != (views.n_samples,):
        raise ValueError(f"sample_weight has shape {values.shape}, but there are {views.n_samples} samples")
    if not (np.isfinite(values) & (values >= 0)).all() or not values.any():
        raise ValueError("sample_weight must be finite and non-negative, with at least one non-zero weight")
    return values


def _classes(y: Any, views: Views) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct classes, and each sample's place among them."""
    if views.ids is not None and isinstance(y, pd.Series) and not is_row_numbers(y.index):
        if y.index.has_duplicates:
            raise ValueError(f"y names samples twice: {examples(y.index[y.index.duplicated()])}")
        if len(missing := views.ids[~pd.Index(views.ids).isin(y.index)]):
            raise ValueError(f"y has no class for sample {examples(missing)}")
        y = y.loc[views.ids]
    y = column_or_1d(y, warn=True)
    if (blank := pd.isna(y)).any():
        raise ValueError(f"y contains NaN or no class in row {examples(np.flatnonzero(blank))}")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {examples(classes)}; a classifier needs two or more")
    if len(codes) != views.n_samples:
        raise ValueError(f"y has {len(codes)} values, but there are {views.n_samples} samples")
    return classes, codes


@attrs.frozen(eq=False)
class PerSample:
    """The arguments of `fit`, in the samples' order. Each is None if it says nothing."""

    batch: pd.DataFrame | None
    known_labels: np.ndarray | None
    sample_weight: np.ndarray | None
    classes: np.ndarray | None
    """A classifier's distinct classes. `known_labels` then has every sample's place among them."""
    names: list[str]
    """What the known labels 0, 1, … were called, if they were given as names."""
    groups: np.ndarray | None

    @classmethod
    def check(
        cls,
        views: Views,
        n_clusters: Any,
        batch: Any = None,
        known_labels: Any = None,
        sample_weight: Any = None,
        y: Any = None,
        groups: Any = None,
    ) -> "PerSample":
        known, names = (None, []) if known_labels is None else _known_labels(known_labels, views, n_clusters)
        classes, known = (None, known) if y is None else _classes(y, views)
        weights = None if sample_weight is None else _sample_weight(sample_weight, views)
        codes = None if groups is None else group_codes(groups, views.ids, views.n_samples)
        return cls(batch_table(batch, views.ids, views.n_samples), known, weights, classes, names, codes)

    def take(self, rows: np.ndarray) -> "PerSample":
        known, weights = (
            None if own is None else own[rows] for own in (self.known_labels, self.sample_weight)
        )
        batch = batch_table(None if self.batch is None else self.batch.iloc[rows], None, len(rows), ())
        return attrs.evolve(self, batch=batch, known_labels=known, sample_weight=weights, groups=None)

    def as_answers(self) -> tuple[dict[int, str], "PerSample"]:
        """Return the name of each known sample by its position, and the arguments without those."""
        assert self.known_labels is not None
        answers = {
            int(row): self.names[self.known_labels[row]] for row in np.flatnonzero(self.known_labels >= 0)
        }
        return answers, attrs.evolve(self, known_labels=None, names=[])
