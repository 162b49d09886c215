"""Tells the views in the argument X apart."""

import sys
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._messages import examples
from kernelclust.data.annotated import NamedMatrix, is_annotated, is_multimodal, matrices, matrix_of


def _is_table(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return len(item) > 0 and np.ndim(item[0]) == 1
    return is_annotated(item) or len(getattr(item, "shape", ())) == 2


def as_pandas(table: Any) -> Any:
    """Return a Dask, polars or Arrow frame as a pandas one, so that its names and types count."""
    if nw.dependencies.is_polars_dataframe(table) or nw.dependencies.is_pyarrow_table(table):
        return nw.from_native(table).to_pandas()
    frames = sys.modules.get("dask.dataframe")  # if it was never imported, nobody holds one
    if frames is None or not isinstance(table, frames.DataFrame | frames.Series):
        return table
    frame = table.compute()
    index = frame.index
    restarts = index.name is None and index.dtype.kind == "i" and index.has_duplicates  # in each partition
    return frame.reset_index(drop=True) if restarts else frame


def _column_group(table: Any, name: str, columns: Any) -> Any:
    if isinstance(table, pd.DataFrame | NamedMatrix) and not isinstance(columns, slice):
        wanted = list(columns)
        if not all(isinstance(column, int | np.integer | np.bool_) for column in wanted):
            if unknown := [column for column in wanted if column not in table.columns]:
                raise ValueError(f"view {name!r}: X has no column {examples(unknown)}")
            return table[wanted]
    try:
        index = columns if isinstance(columns, slice) else np.asarray(list(columns))
        if isinstance(table, NamedMatrix):
            return table.take_columns(index)
        return table.iloc[:, index] if isinstance(table, pd.DataFrame) else table[:, index]
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(f"view {name!r}: its columns do not fit X of shape {table.shape}: {error}") from None


def split_views(X: Any, groups: Mapping[str, Any] | None, precomputed: bool) -> tuple[dict[str, Any], bool]:
    """The views by name, and whether the user gave those names."""
    X = as_pandas(X)
    if is_multimodal(X):
        if groups is not None:
            raise ValueError("views= needs one two-dimensional X; the views of a MuData are its modalities")
        X = matrices(X, {})
    elif is_annotated(X) or isinstance(X, NamedMatrix):
        X = matrix_of("X", X) if is_annotated(X) else X
        if groups is None:
            return {"X": X}, False
    if isinstance(X, Mapping) and not sparse.issparse(X):  # a DOK matrix is a dict
        views, named = {str(name): view for name, view in X.items()}, True
    elif groups is not None:
        table = X.tocsr() if sparse.issparse(X) else X if hasattr(X, "shape") else np.asarray(X)
        if table.ndim != 2 or not isinstance(groups, Mapping):
            raise ValueError("views= needs one two-dimensional X and a dict from view name to its columns")
        views = {str(name): _column_group(table, name, columns) for name, columns in groups.items()}
        named = True
    else:
        if precomputed and getattr(X, "ndim", 0) == 3:
            items = list(np.moveaxis(X, 2, 0))
        elif isinstance(X, list | tuple) and any(map(_is_table, X)):
            items = list(X)
            if flat := [position for position, item in enumerate(X) if not _is_table(item)]:
                raise ValueError(
                    f"X looks like a list of views, but element {flat[0]} is not two-dimensional; reshape "
                    "one feature to a column, or put views of objects in a dict"
                )
        else:
            items = [X]
        views, named = {f"view{position}": item for position, item in enumerate(items)}, False
    if not views:
        raise ValueError("X holds no view")
    return {name: matrix_of(name, v) if is_annotated(v) else as_pandas(v) for name, v in views.items()}, named
