"""Dask arrays as views: fit on a bounded sample, then score every chunk where it lives."""

import copy
import itertools
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._messages import human_size
from kernelclust.cohorts.admission import Reception, studied_rows
from kernelclust.cohorts.correction import with_every_batch
from kernelclust.data.batches import batch_table
from kernelclust.data.per_sample import check_per_sample
from kernelclust.data.resources import FEWEST_LANDMARKS, budget_bytes
from kernelclust.data.sampling import POOL
from kernelclust.data.table import View, Views
from kernelclust.graphs.kmeans import with_known

_BUDGET_SHARE = 0.25  # of the memory budget, for the sample that is brought home
_CHUNKS_SEEN = 16  # where a few will do, so that not all the data are read


def _is_dask(table: Any) -> bool:
    arrays = sys.modules.get("dask.array")  # if it was never imported, nobody holds one
    return arrays is not None and isinstance(table, arrays.Array)


def holds_dask(X: Any) -> bool:
    return any(
        map(_is_dask, X.values() if isinstance(X, Mapping) else X if isinstance(X, list | tuple) else [X])
    )


def _members(X: Any) -> dict[Any, Any]:
    return dict(X) if isinstance(X, Mapping) else dict(enumerate(X if isinstance(X, list | tuple) else [X]))


def _like(X: Any, tables: Any) -> Any:
    """Other tables, held as X holds its own."""
    if isinstance(X, Mapping):
        return dict(zip(X, tables, strict=True))
    return list(tables) if isinstance(X, list | tuple) else tables[0]


def _row_chunked(X: Any) -> list[Any]:
    """The arrays of X, all cut at the same rows and nowhere else."""
    import dask.array

    members = _members(X)
    first = next(filter(_is_dask, members.values()))
    for name, table in members.items():
        if not (_is_dask(table) or isinstance(table, np.ndarray)) or table.ndim != 2:
            raise ValueError(f"view {name!r}: beside Dask arrays, a view must be a 2-D Dask or NumPy array")
        if np.isnan(table.shape).any():
            raise ValueError(f"view {name!r} has chunks of unknown size; call compute_chunk_sizes() on it")
        if len(table) != len(first):
            raise ValueError(f"view {name!r} has {len(table)} samples, but another view has {len(first)}")
    rows = tuple(size for size in first.chunks[0] if size)
    return [dask.array.asarray(table).rechunk((rows, -1)) for table in members.values()]


def _score_chunk(model: Any, method: str, first_row: int, X: Any, batches: Any, reception: Any) -> Any:
    try:
        return model._map_views(model._new_views(X, None, batches, reception), getattr(model, method))
    except ValueError as error:
        raise ValueError(f"in the chunk that starts at row {first_row}: {error}") from None


def _chunk_tasks(
    model: Any, X: Any, arrays: list[Any], method: str, batches: Any, reception: Any
) -> list[Any]:
    """With no `reception`, each chunk is checked by itself."""
    import dask

    # One copy in the graph, not one per chunk.
    model, reception = (dask.delayed(each, traverse=False) for each in (model, reception))
    edges = itertools.pairwise(np.cumsum((0, *arrays[0].chunks[0])).tolist())
    chunks = zip(*(array.to_delayed().ravel() for array in arrays), strict=True)
    return [
        dask.delayed(_score_chunk)(
            model, method, start, _like(X, tables), _some(batches, slice(start, stop)), reception
        )
        for (start, stop), tables in zip(edges, chunks, strict=True)
    ]


def _some(batches: pd.DataFrame | None, rows: Any) -> pd.DataFrame | None:
    return None if batches is None else batches.iloc[rows].reset_index(drop=True)


def _fetched(X: Any, arrays: list[Any], rows: np.ndarray) -> Any:
    import dask

    return _like(X, dask.compute(*(array[rows] for array in arrays)))


def _batches(batch: Any, n_samples: int) -> pd.DataFrame | None:
    import dask

    return batch_table(dask.compute(batch)[0] if _is_dask(batch) else batch, None, n_samples)


def _few_chunks(array: Any) -> np.ndarray:
    count = array.numblocks[0]
    return np.linspace(0, count - 1, min(count, _CHUNKS_SEEN)).astype(int)


def _stored_per_row(chunk: Any) -> float:
    return chunk.nnz / chunk.shape[0] if sparse.issparse(chunk) else chunk.shape[1]


def _row_bytes(array: Any) -> float:
    """Sparse chunks count by what they store: a value and its column."""
    import dask

    if not sparse.issparse(array._meta):
        return array.shape[1] * array.dtype.itemsize
    chunks = array.to_delayed().ravel()[_few_chunks(array)]
    return (1 + np.mean(dask.compute(*map(dask.delayed(_stored_per_row), chunks)))) * (
        array.dtype.itemsize + 4
    )


def _reception(model: Any, X: Any, arrays: list[Any], batches: pd.DataFrame | None) -> Reception | None:
    """Decided here and once, so that the caller sees the warnings and every chunk is treated alike."""
    if batches is None:
        edges = np.cumsum((0, *arrays[0].chunks[0]))
        rows = np.concatenate([np.arange(edges[n], edges[n + 1]) for n in _few_chunks(arrays[0])])
        rows = rows[studied_rows(None, len(rows))]
    else:
        rows = studied_rows(batches, len(batches))
    tables = _fetched(X, arrays, rows)
    try:
        views = model._read_new(*model._split(tables))
    except ValueError:
        return None  # the chunk at fault will say so, with its own row numbers
    return model._receive(views, _some(batches, rows))


def map_rows(model: Any, X: Any, batch: Any, method: str) -> Any:
    """A lazy Dask array of a scoring method's results. A few rows are computed at once, to check them."""
    import dask.array

    arrays = _row_chunked(X)
    batches = _batches(batch, len(arrays[0]))
    reception = _reception(model, X, arrays, batches)
    ones = _like(X, [np.ones((1, array.shape[1])) for array in arrays])
    example = _score_chunk(model, method, 0, ones, None, Reception())
    # Workers need no result for the training samples, and a later refit must not alter this graph.
    light = copy.copy(model)
    for name in ("sample_ids_", *model._per_sample_names):
        vars(light).pop(name, None)
    tasks = _chunk_tasks(light, X, arrays, method, batches, reception)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(task, (rows, *example.shape[1:]), example.dtype)
            for task, rows in zip(tasks, arrays[0].chunks[0], strict=True)
        ]
    )


def fit(model: Any, X: Any, per_sample: Mapping[str, Any], seed: int) -> None:
    """Fit `model` on a random sample of the rows, with all the labelled ones, and label the rest."""
    import dask

    if model._is_precomputed():
        raise ValueError("precomputed kernels cannot be Dask arrays; pass the features, or NumPy arrays")
    arrays = _row_chunked(X)
    n, row_bytes = len(arrays[0]), sum(map(_row_bytes, arrays))
    size = int(min(n, POOL, _BUDGET_SHARE * budget_bytes(model.memory_budget) / row_bytes))
    if size < min(n, FEWEST_LANDMARKS):
        needed = human_size(FEWEST_LANDMARKS * row_bytes / _BUDGET_SHARE)
        raise ValueError(
            f"memory_budget={model.memory_budget!r} is too small for these views; they need {needed}"
        )
    batches = _batches(per_sample["batch"], n)
    if isinstance(per_sample.get("known_labels"), Mapping | pd.Series):
        rows_only = Views([View("rows", "numbers", np.empty((n, 0)))])
        known = {"known_labels": per_sample["known_labels"]}
        per_sample = {**per_sample, **check_per_sample(known, rows_only, model.n_clusters)}
    given = {key: np.asarray(own) for key, own in per_sample.items() if own is not None and key != "batch"}
    for key, values in given.items():
        if values.shape != (n,):
            raise ValueError(f"{key} has shape {values.shape}; it needs one value for each of {n} samples")
    rng = np.random.default_rng(seed)
    labelled = np.flatnonzero(given.get("known_labels", np.empty(0)) >= 0)
    rows = np.union1d(rng.choice(n, size, replace=False), rng.permutation(labelled)[: size // 10])
    if batches is not None:
        codes = np.column_stack([column.cat.codes for _, column in batches.items()])
        rows = np.sort(with_every_batch(codes, rows, len(rows)))
    sample, own = _fetched(X, arrays, rows), {key: values[rows] for key, values in given.items()}
    try:
        model._fit_local(sample, **{**per_sample, **own, "batch": _some(batches, rows)})
    except ValueError as error:
        raise ValueError(
            f"{error} (rows are counted within a sample of {len(rows):,} of the {n:,})"
        ) from None
    del sample
    if len(rows) < n:
        results = dask.compute(*_chunk_tasks(model, X, arrays, "_per_sample", batches, Reception()))
        vars(model).update({key: np.concatenate([each[key] for each in results]) for key in results[0]})
        model.sample_ids_ = np.arange(n)
        model.landmarks_ = rows if model.landmarks_ is None else rows[model.landmarks_]
        if len(labelled):
            model.labels_ = with_known(model.labels_, given["known_labels"])
            if "_known" in model._per_sample_names:
                model._known = given["known_labels"]
