"""Checks one view and brings it to the form that its kernels take."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from kernelclust._messages import Advised, examples
from kernelclust._numeric.arrays import row_blocks
from kernelclust.data.annotated import NamedMatrix

_KEPT_TYPES = [np.float64, np.float32, np.int64, np.int32, np.int16, np.int8, np.uint16, np.uint8, np.bool_]
_LARGEST = 1e150  # squares of larger numbers overflow


class Unprepared(ValueError):
    """A view has something that only a preparation takes."""

    def __init__(self, problem: str, python: str = "", command_line: str = "") -> None:
        super().__init__(Advised.of(problem, python, command_line))
        self.problem = problem


@contextmanager
def advising(estimator: str) -> Iterator[None]:
    """Reword the advice to prepare a view for AutoCluster, which prepares each view that has no kernel."""
    try:
        yield
    except Unprepared as error:
        if estimator != "AutoCluster":
            raise
        remedy = "; a view that is given a kernel goes to it as it is, so mend the view or give it none"
        raise ValueError(error.problem + remedy) from None


def identifiers(table: Any) -> pd.Index | None:
    return table.index if isinstance(table, pd.DataFrame | pd.Series | NamedMatrix) else None


def is_sparse_frame(table: Any) -> bool:
    """Does it stand for a sparse matrix? Not if the cells that it leaves out are other than 0."""
    dtypes = set(table.dtypes) if isinstance(table, pd.DataFrame) else set()
    return bool(dtypes) and all(
        isinstance(dtype, pd.SparseDtype) and pd.notna(dtype.fill_value) and dtype.fill_value == 0
        for dtype in dtypes
    )


def _frame_values(name: str, frame: pd.DataFrame) -> Any:
    if is_sparse_frame(frame):
        return frame.sparse.to_coo()
    if all(isinstance(dtype, np.dtype) and dtype.kind in "fiubc" for dtype in set(frame.dtypes)):
        values = frame.to_numpy()
        return values.astype(float) if values.dtype == object else values
    values = np.empty(frame.shape)
    for position, (label, column) in enumerate(frame.items()):
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        if (text := column[numbers.isna() & column.notna()]).size:
            raise Unprepared(
                f"view {name!r}: column {label!r} is not numeric (sample {examples(text.index[:1])} has "
                f"{text.iloc[0]!r})",
                "; drop or encode the column, make it the index if it names the samples, or fit with "
                'preparation="auto", which reads categories, dates and text',
                "; leave it out with --drop, or say what it holds: --id-column for identifiers, "
                "--categorical for categories (with --preparation auto), or "
                "--kernel VIEW=spectrum (from kernelclust-bio) for sequences",
            )
        values[:, position] = numbers.to_numpy(float, na_value=np.nan)
    return values


def as_numbers(name: str, table: Any) -> Any:
    """A two-dimensional array or CSR matrix. Narrow types and memory maps are not copied."""
    if isinstance(table, pd.Series):
        table = table.to_frame()
    if isinstance(table, pd.DataFrame):
        table = _frame_values(name, table)
    elif isinstance(table, NamedMatrix):
        table = table.values
    elif isinstance(table, np.matrix):  # what todense() gives
        table = np.asarray(table)
    elif isinstance(table, np.ma.MaskedArray):
        table = np.ma.filled(table.astype(float), np.nan)
    try:
        values = check_array(table, accept_sparse="csr", dtype=_KEPT_TYPES, ensure_all_finite=False)
    except (TypeError, ValueError) as error:
        odd = "convert string" in str(error) or "inhomogeneous" in str(error)
        hint = "; strings or series of unequal length need a kernel that takes them, from a plugin" * odd
        if "convert string" in str(error) and np.ndim(table) == 2:
            remedy = ", and categories need "
            raise Unprepared(
                f"view {name!r}: {error}{hint}", f'{remedy}preparation="auto"', f"{remedy}--preparation auto"
            ) from None
        raise (TypeError if isinstance(error, TypeError) else ValueError)(
            f"view {name!r}: {error}{hint}"
        ) from None
    return sparse.csr_array(values) if sparse.issparse(values) else values


def as_objects(name: str, items: Any) -> np.ndarray:
    """A one-dimensional array with one object per sample."""
    if isinstance(items, pd.DataFrame | pd.Series):
        items = items.to_numpy()
    elif isinstance(items, NamedMatrix):
        items = items.values
    if isinstance(items, str) or sparse.issparse(items) or not hasattr(items, "__len__") or not len(items):
        raise ValueError(f"view {name!r}: its kernel takes a list of objects, one for each sample")
    if isinstance(items, np.ndarray) and items.shape[1:] == (1,):
        items = items[:, 0]
    if isinstance(items, np.ndarray) and items.dtype.kind == "U":
        items = items.tolist()
    return np.fromiter(items, dtype=object, count=len(items))


def empty_rows(values: Any) -> np.ndarray:
    """Which samples have nothing in this view: None for an object, NaN throughout for numbers."""
    if values.ndim == 1:
        return pd.isna(values)
    empty = np.zeros(values.shape[0], dtype=bool)
    if sparse.issparse(values):
        for row in np.flatnonzero(np.diff(values.indptr) == values.shape[1]):
            empty[row] = np.isnan(values.data[values.indptr[row] : values.indptr[row + 1]]).all()
    elif values.dtype.kind == "f":
        suspects = np.flatnonzero(np.isnan(values[:, 0]))
        for block in row_blocks(len(suspects), values.shape[1]):
            empty[suspects[block]] = np.isnan(values[suspects[block]]).all(axis=1)
    return empty


def check_finite(
    name: str, values: Any, ids: Any, columns: list[Any] | None, skipped: np.ndarray, allow_nan: bool = False
) -> None:
    """Name the first cell that is NaN or infinite, outside the `skipped` rows."""
    if values.dtype.kind != "f":
        return
    largest = min(_LARGEST, float(np.finfo(values.dtype).max))
    is_sparse = sparse.issparse(values)
    for block in (
        [slice(0, values.shape[0])] if is_sparse else row_blocks(len(values), values.shape[1], 1 << 18)
    ):
        cells = values.data if is_sparse else values[block]
        if not cells.size or (cells.max() <= largest and cells.min() >= -largest):
            continue
        bad = np.abs(cells) > largest if allow_nan else ~(np.abs(cells) <= largest)
        if is_sparse:
            coords = values.tocoo().coords
            rows, places = (axis[bad & ~skipped[coords[0]]] for axis in coords)
        else:
            rows, places = np.nonzero(bad & ~skipped[block, None])
        if len(rows):
            row, place = block.start + int(rows[0]), int(places[0])
            value = values[row, place]
            what = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"the huge value {value}"
            problem = (
                f"view {name!r} has {what} at "
                f"{f'row {row}' if ids is None else f'sample {examples(ids[[row]])}'}, "
                f"column {place if columns is None else columns[place]!r}"
            )
            if what != "NaN":
                raise ValueError(problem)
            remedy = "; fill it in, or fit with "
            raise Unprepared(problem, f'{remedy}preparation="auto"', f"{remedy}--preparation auto")
