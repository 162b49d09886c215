"""All that `io`, `plot`, `report` and `cli` may ask of a model beyond its public API.

They use no private member themselves, so an estimator's insides can change with this module alone.
"""

import functools
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from kernelclust._numeric.arrays import dense, row_blocks
from kernelclust.cohorts.admission import Reception, studied_rows
from kernelclust.data.batches import batch_table
from kernelclust.data.table import ViewLayout, Views

_COLUMNS = {"labels_": "cluster", "confidence_": "confidence", "membership_": "membership"}


def allows_absent(model: Any) -> bool:
    """May a sample be missing from some of the views? The model need not be fitted."""
    return model._allows_absent


def layouts(model: Any) -> list[ViewLayout]:
    """The name, form and columns of each view that the model was fitted on."""
    return model._layouts


def split(model: Any, X: Any) -> tuple[dict[str, Any], bool]:
    """X as a table for each view, and whether X named them."""
    return model._split(X)


def rows_to_receive(batch: Any, samples: Any) -> np.ndarray:
    """Enough of these new samples for `receive`."""
    return studied_rows(batch_table(batch, np.asarray(samples), len(samples)), len(samples))


def receive(
    model: Any,
    tables: Mapping[str, Any],
    named: bool = True,
    diagonals: Any = None,
    batch: Any = None,
    all_new: bool = False,
) -> Reception:
    """Check new samples like these, with warnings, and decide how their batches are aligned."""
    views = model._read_new(tables, named, diagonals)
    return model._receive(views, batch_table(batch, views.ids, views.n_samples), all_new)


def read(
    model: Any,
    tables: Mapping[str, Any],
    named: bool = True,
    diagonals: Any = None,
    batch: Any = None,
    reception: Reception | None = None,
) -> Views:
    """The tables as the model scores them. Only `receive` compares them with the training samples."""
    views = model._read_new(tables, named, diagonals)
    return model._admit(views, batch_table(batch, views.ids, views.n_samples), reception or Reception())


def training_columns(model: Any) -> dict[str, np.ndarray]:
    """Each training sample's `cluster`, and its `confidence` or `membership` if the clusterer has one."""
    return {column: getattr(model, name) for name, column in _COLUMNS.items() if hasattr(model, name)}


def _block_columns(model: Any, prepared: Any) -> dict[str, np.ndarray]:
    results = model._per_sample(prepared)
    columns = {column: results[name] for name, column in _COLUMNS.items() if name in results}
    if "confidence" in columns:
        columns["confidence"] = model._confide(prepared)
    return columns | ({"novel": model._is_novel(prepared)} if hasattr(model, "is_novel") else {})


def new_columns(model: Any, views: Views) -> dict[str, np.ndarray]:
    """As `training_columns` for new samples, in one pass, and `novel` if the clusterer can tell."""
    if hasattr(model, "classes_"):
        return {"cluster": model.classes_[model._map_views(views, model._assign)]}
    return model._map_views(views, functools.partial(_block_columns, model))


def new_embedding(model: Any, views: Views) -> np.ndarray | None:
    """The model's own coordinates of these samples, if it gives any."""
    return model._map_views(views, model._embed) if hasattr(model, "_embed") else None


def references(model: Any) -> np.ndarray:
    """The training samples that the model's kernel can be evaluated against."""
    landmarks = None if hasattr(model, "_learned_kernel") else model.landmarks_
    return np.arange(len(model.labels_)) if landmarks is None else landmarks


def learned_kernel(model: Any, training: Views, rows: np.ndarray) -> np.ndarray:
    """The kernel among some of the `references`."""
    if hasattr(model, "_learned_kernel"):
        return dense(model._learned_kernel(training.take(rows)))
    columns, pieces = np.searchsorted(references(model), rows), []
    for block in row_blocks(len(rows), model._row_entries()):
        blocks = model._prepare(training.take(rows[block])).take(np.arange(len(rows[block])), columns)
        blocks = attrs.evolve(blocks, row_diagonals=blocks.column_diagonals[:, block])
        pieces.append(dense(model._combined(blocks)))
    kernel = np.vstack(pieces)
    return (kernel + kernel.T) / 2


def embedding(model: Any, training: Views, rows: np.ndarray) -> np.ndarray | None:
    """The model's own coordinates of some training samples, if it has any."""
    if hasattr(model, "embedding_"):
        return model.embedding_[rows]
    return new_embedding(model, training.take(rows))


def level_labels(model: Any) -> dict[int, np.ndarray]:
    """The training labels for each number of clusters that the model keeps them for, its own first."""
    own = int(getattr(model, "n_clusters_", model.labels_.max() + 1))
    kept = zip(model.levels_["n_clusters"], model._level_labels, strict=True) if keeps_levels(model) else ()
    return {own: model.labels_} | {int(k): model._training_labels(nodes) for k, nodes in kept if k != own}


def keeps_levels(model: Any) -> bool:
    """Has the model the partitions of its levels and resamples, and not only a table of them?"""
    return hasattr(model, "_level_labels")


def resampled_labels(model: Any, rows: np.ndarray) -> np.ndarray:
    """Resamples × rows: the clusters of some training samples in each resample, if it `keeps_levels`."""
    return model._resampled[:, model._homes[rows, 0]]
