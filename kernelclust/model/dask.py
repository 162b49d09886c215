"""Dask arrays as views: fit on a bounded sample, then score every chunk where it lives."""

import functools
import itertools
import sys
from collections.abc import Mapping, Set
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust.cohorts.admission import Cohort, studied_rows
from kernelclust.data.batches import batch_table
from kernelclust.methods.settings import Settings
from kernelclust.methods.solution import Scores
from kernelclust.model.model import Model, Results
from kernelclust.model.sampled import Stored, fit_on_sample, some_batches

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
    """Return other tables in a dict, in a list or alone, as X holds its own."""
    if isinstance(X, Mapping):
        return dict(zip(X, tables, strict=True))
    return list(tables) if isinstance(X, list | tuple) else tables[0]


def _row_chunked(X: Any) -> list[Any]:
    """Return the arrays of X, all cut at the same rows and nowhere else."""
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


def _score_chunk(
    model: Model, wanted: Set[str], first_row: int, X: Any, batches: Any, cohort: Cohort | None, is_new: bool
) -> Scores:
    try:
        views, cohort = model.admit(X, None, batches, cohort)
        return model.score(views, wanted, cohort if is_new else None)
    except ValueError as error:
        raise ValueError(f"in the chunk that starts at row {first_row}: {error}") from None


def _chunk_tasks(
    model: Model,
    X: Any,
    arrays: list[Any],
    wanted: Set[str],
    batches: Any,
    cohort: Cohort | None,
    is_new: bool,
) -> list[Any]:
    """Return a task that scores each chunk. With no `cohort`, each chunk is checked by itself."""
    import dask

    # One copy in the graph, not one per chunk, and without the training samples' results.
    light = attrs.evolve(model, results=Results(0, None, {}, {}))
    shared, cohort = (dask.delayed(each, traverse=False) for each in (light, cohort))
    edges = itertools.pairwise(np.cumsum((0, *arrays[0].chunks[0])).tolist())
    chunks = zip(*(array.to_delayed().ravel() for array in arrays), strict=True)
    return [
        dask.delayed(_score_chunk)(
            shared, wanted, start, _like(X, tables), some_batches(batches, slice(start, stop)), cohort, is_new
        )
        for (start, stop), tables in zip(edges, chunks, strict=True)
    ]


def _fetched(X: Any, arrays: list[Any], rows: np.ndarray) -> Any:
    import dask

    return _like(X, dask.compute(*(array[rows] for array in arrays)))


def _computed(batch: Any) -> Any:
    return batch.compute() if _is_dask(batch) else batch


def _few_chunks(array: Any) -> np.ndarray:
    count = array.numblocks[0]
    return np.linspace(0, count - 1, min(count, _CHUNKS_SEEN)).astype(int)


def _stored_per_row(chunk: Any) -> float:
    return chunk.nnz / chunk.shape[0] if sparse.issparse(chunk) else chunk.shape[1]


def _row_bytes(array: Any) -> float:
    """Return the size of a row. Sparse chunks count by what they store: a value and its column."""
    import dask

    if not sparse.issparse(array._meta):
        return array.shape[1] * array.dtype.itemsize
    chunks = array.to_delayed().ravel()[_few_chunks(array)]
    return (1 + np.mean(dask.compute(*map(dask.delayed(_stored_per_row), chunks)))) * (
        array.dtype.itemsize + 4
    )


def _cohort(model: Model, X: Any, arrays: list[Any], batches: pd.DataFrame | None) -> Cohort | None:
    """Assess new samples once and here, so that warnings are seen and every chunk is treated alike."""
    if batches is None:
        edges = np.cumsum((0, *arrays[0].chunks[0]))
        rows = np.concatenate([np.arange(edges[n], edges[n + 1]) for n in _few_chunks(arrays[0])])
        rows = rows[studied_rows(None, len(rows))]
    else:
        rows = studied_rows(batches, len(batches))
    tables = _fetched(X, arrays, rows)
    try:
        views = model.features.read(*model.features.schema.split(tables))
    except ValueError:
        return None  # the chunk at fault will say so, with its own row numbers
    return model.features.assess(views, some_batches(batches, rows))


def score_lazily(model: Model, X: Any, batch: Any, output: str) -> Any:
    """Return a lazy Dask array of one of the model's scores. A few rows are computed now, as a check."""
    import dask.array

    arrays = _row_chunked(X)
    batches = batch_table(_computed(batch), None, len(arrays[0]), model.features.covariates)
    cohort = _cohort(model, X, arrays, batches)
    ones = _like(X, [np.ones((1, array.shape[1])) for array in arrays])
    example = _score_chunk(model, {output}, 0, ones, None, Cohort(), True)[output]
    tasks = _chunk_tasks(model, X, arrays, frozenset({output}), batches, cohort, True)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(task[output], (rows, *example.shape[1:]), example.dtype)
            for task, rows in zip(tasks, arrays[0].chunks[0], strict=True)
        ]
    )


def fit(X: Any, method: Any, settings: Settings, arguments: Mapping[str, Any]) -> Model:
    """Fit on a sample of the rows, and then score every chunk."""
    import dask

    arrays = _row_chunked(X)

    def score_all(model: Model, wanted: Set[str], batches: pd.DataFrame | None) -> Scores:
        chunks = dask.compute(*_chunk_tasks(model, X, arrays, wanted, batches, Cohort(), False))
        return {key: np.concatenate([each[key] for each in chunks]) for key in wanted}

    fetch, n = functools.partial(_fetched, X, arrays), len(arrays[0])
    stored = Stored("Dask arrays", n, None, sum(map(_row_bytes, arrays)), fetch, score_all)
    batch = arguments.get("batch")
    return fit_on_sample(stored, method, settings, {**arguments, "batch": _computed(batch)})
