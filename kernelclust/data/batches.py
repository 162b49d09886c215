"""The arguments `batch`, `covariates` and `groups`. The first two travel in one table."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from kernelclust._messages import examples, warn
from kernelclust.data.columns.cells import as_text
from kernelclust.data.read import by_identifier, name_samples

COVARIATE = "~"  # before the name of a column of measurements
_FEWEST = 5  # samples that share a whole number, on average, if it is a batch's and not a measurement


def _columns(batch: Any, unnamed: str = "batch") -> dict[str, Any]:
    if isinstance(batch, pd.DataFrame):
        return {str(name): column for name, column in batch.items()}
    if isinstance(batch, Mapping):  # from a column's name to its values, or from a sample to its batch
        of_columns = any(pd.api.types.is_list_like(value) for value in batch.values())
        return {str(name): own for name, own in batch.items()} if of_columns else {unnamed: pd.Series(batch)}
    if isinstance(batch, list | tuple) and batch and all(isinstance(own, pd.Series) for own in batch):
        return _columns(pd.concat(batch, axis=1))
    if isinstance(batch, pd.Series):
        return {unnamed if batch.name is None else str(batch.name): batch}
    values = np.asarray(batch, dtype=object)
    return _columns(pd.DataFrame(values).add_prefix(f"{unnamed} ")) if values.ndim == 2 else {unnamed: values}


def _in_order(name: str, column: Any, ids: np.ndarray | None, n_samples: int) -> pd.Series:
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
    return pd.Series(np.asarray(column, dtype=object))


def _names(column: pd.Series) -> pd.Series:
    return pd.Series(as_text(column), dtype=object).mask(lambda names: names == "")


def _numbers(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return a column's numbers, and a mask of the cells that hold something else."""
    numbers = pd.to_numeric(column, errors="coerce").astype(float).replace([np.inf, -np.inf], np.nan)
    return numbers, numbers.isna() & _names(column).notna()


def _is_measurement(column: pd.Series) -> bool:
    numbers, is_text = _numbers(column)
    distinct = numbers.nunique()
    return (
        not is_text.any() and distinct > 10 and bool((numbers % 1).any() or len(column) < _FEWEST * distinct)
    )


def with_covariates(batch: Any, covariates: Any) -> Any:
    """Return both arguments as one `batch`."""
    if covariates is None:
        return batch
    if isinstance(covariates, str):
        raise ValueError(
            f"covariates takes each sample's values, such as table[{covariates!r}], and not a name"
        )
    measured = {COVARIATE + name: own for name, own in _columns(covariates, "covariate").items()}
    return ({} if batch is None else _columns(batch)) | measured


def batch_table(
    batch: Any, ids: np.ndarray | None, n_samples: int, fitted: Collection[str] | None = None
) -> pd.DataFrame | None:
    """Return a row for each sample: categories for each kind of batch, and numbers for each covariate.

    For new samples, the names of the `fitted` covariates say which batches are measurements.
    """
    if batch is None:
        return None
    if not (columns := _columns(batch)):
        raise ValueError("batch has no columns")
    table: dict[str, Any] = {}
    for name, given in columns.items():
        column, bare = _in_order(name, given, ids, n_samples), name.removeprefix(COVARIATE)
        if name != bare or (
            _is_measurement(column) if fitted is None else bare in fitted and not _numbers(column)[1].all()
        ):
            table[COVARIATE + bare], is_text = _numbers(column)
            if is_text.any():
                raise ValueError(
                    f"the covariate {bare!r} has {examples(column[is_text].unique(), 3)}, which is no "
                    "number; "
                    "give categories as a batch"
                )
        elif (blank := (names := _names(column)).isna().to_numpy()).any():
            raise ValueError(
                f"the column {name!r} gives no batch for {name_samples(ids, blank)}; name one, or leave such "
                "samples out"
            )
        else:
            table[name] = pd.Categorical(names)
    return pd.DataFrame(table)


def batches_in(table: pd.DataFrame | None) -> pd.DataFrame | None:
    """Return the columns of batches, if there are any."""
    own = None if table is None else table.select_dtypes("category")
    return own if own is not None and own.shape[1] else None


def covariates_in(table: pd.DataFrame | None) -> pd.DataFrame:
    own = pd.DataFrame() if table is None else table.select_dtypes(float)
    return own.rename(columns=lambda name: name.removeprefix(COVARIATE))


def group_codes(groups: Any, ids: np.ndarray | None, n_samples: int) -> np.ndarray:
    """Return a number for each sample, which those of one patient share."""
    if isinstance(groups, str) or len(columns := _columns(groups, "groups")) != 1:
        raise ValueError("groups takes one name for each sample, such as table['patient']")
    ((name, given),) = columns.items()
    codes = pd.factorize(_names(_in_order(name, given, ids, n_samples)))[0]
    if (blank := codes < 0).any():
        warn(f"the column {name!r} gives no group for {name_samples(ids, blank)}, so each counts by itself")
        codes[blank] = codes.max() + 1 + np.arange(blank.sum())
    return codes
