"""The argument `batch`: one or several names for each sample."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kernelclust._messages import examples
from kernelclust.data.columns.cells import as_text
from kernelclust.data.read import by_identifier, name_samples


def _columns(batch: Any) -> dict[str, Any]:
    if isinstance(batch, pd.DataFrame):
        return {str(name): column for name, column in batch.items()}
    if isinstance(batch, Mapping):  # from a column's name to its values, or from a sample to its batch
        of_columns = any(pd.api.types.is_list_like(value) for value in batch.values())
        return {str(name): own for name, own in batch.items()} if of_columns else {"batch": pd.Series(batch)}
    if isinstance(batch, list | tuple) and batch and all(isinstance(own, pd.Series) for own in batch):
        return _columns(pd.concat(batch, axis=1))
    if isinstance(batch, pd.Series):
        return {"batch" if batch.name is None else str(batch.name): batch}
    values = np.asarray(batch, dtype=object)
    return _columns(pd.DataFrame(values).add_prefix("batch ")) if values.ndim == 2 else {"batch": values}


def _in_order(name: str, column: Any, ids: np.ndarray | None, n_samples: int) -> pd.Categorical:
    column = pd.Series(column) if isinstance(column, Mapping) else column
    if isinstance(column, pd.Series) and by_identifier(column, ids, n_samples):
        if column.index.has_duplicates:
            raise ValueError(
                f"{name!r} names samples twice: {examples(column.index[column.index.duplicated()])}"
            )
        column = column.reindex(np.arange(n_samples) if ids is None else ids)
    if np.ndim(column) == 0:
        column = np.full(n_samples, column, dtype=object)
    if np.shape(column) != (n_samples,):
        raise ValueError(f"{name!r} has shape {np.shape(column)}, but there are {n_samples} samples")
    names = pd.Series(as_text(pd.Series(np.asarray(column, dtype=object))), dtype=object)
    if (blank := (names.isna() | (names == "")).to_numpy()).any():
        raise ValueError(
            f"the column {name!r} gives no batch for {name_samples(ids, blank)}; name one, or leave such "
            "samples out"
        )
    return pd.Categorical(names)


def batch_table(batch: Any, ids: np.ndarray | None, n_samples: int) -> pd.DataFrame | None:
    """Return a table with a row for each sample, in their order, and a column for each kind of batch."""
    if batch is None:
        return None
    if not (columns := _columns(batch)):
        raise ValueError("batch has no columns")
    return pd.DataFrame({name: _in_order(name, own, ids, n_samples) for name, own in columns.items()})
