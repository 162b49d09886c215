"""Tables whose cells have types already: data frames, and matrices with names for their rows and columns."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from kernelclust.data.align import is_row_numbers
from kernelclust.data.annotated import NamedMatrix
from kernelclust.data.columns.cells import category
from kernelclust.data.convert import is_sparse_frame
from kernelclust.io.formats.assembler import assemble
from kernelclust.io.formats.features import distinct_names, feature_names
from kernelclust.io.formats.orientation import orient
from kernelclust.io.limits import check_size, check_width
from kernelclust.io.options import Orientation, ReadOptions, Request, Table

HEAD_ROWS = 2000


def decoded(text: bytes, encoding: str) -> str:
    try:
        return text.decode(encoding)
    except UnicodeError:
        name = encoding.removesuffix("-sig")
        raise ValueError(f"{text[:60]!r} is not {name} text; name its encoding with --encoding") from None


def as_text(column: ArrayLike, encoding: str) -> np.ndarray:
    """Return typed values as a text file would hold them, with NaN for missing values."""

    def text(value: object) -> str:
        if isinstance(value, bytes):
            return decoded(value, encoding)
        return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)

    series = pd.Series(column)
    values = series.astype(str) if series.dtype.kind == "M" else series  # a day is written without 00:00
    pairs = zip(values.tolist(), series.isna(), strict=True)
    return np.fromiter((np.nan if missing else text(value) for value, missing in pairs), object, len(series))


def as_cells(column: ArrayLike, encoding: str) -> list[str]:
    """Return typed values as text, with "" for missing values."""
    return [cell if isinstance(cell, str) else "" for cell in as_text(column, encoding)]


def without_codes(values: np.ndarray, missing: Sequence[str]) -> np.ndarray:
    """NaN for codes such as -999.9, which are compared in the precision that the values were stored in."""
    if not missing:
        return values
    codes = pd.to_numeric(np.array(missing, dtype=object), errors="coerce").astype(float)
    with np.errstate(over="ignore"):
        is_code = np.isin(values, codes.astype(values.dtype) if values.dtype.kind == "f" else codes)
    return np.where(is_code, np.nan, values) if is_code.any() else values


def _is_numeric(dtype: np.dtype | pd.api.extensions.ExtensionDtype) -> bool:
    return dtype.kind == "b" or pd.api.types.is_numeric_dtype(dtype)


def _values(column: pd.Series, as_numbers: bool, options: ReadOptions) -> np.ndarray:
    if as_numbers:
        plain = isinstance(column.dtype, np.dtype)
        numbers = column.to_numpy() if plain else column.to_numpy(float, na_value=np.nan)
        return without_codes(numbers, options.missing).astype(float)
    if column.dtype == object and any(
        isinstance(item, np.ndarray | list | dict) for item in column.dropna().iloc[:1]
    ):
        return column.to_numpy()  # series and the like, for a plugin's kernel
    texts = (
        cell if not isinstance(cell, str) else np.nan if cell in options.missing else category(cell)
        for cell in as_text(column, options.encoding)
    )
    return np.fromiter(texts, dtype=object, count=len(column))


def _identifiers(place: str, ids: np.ndarray, name: str, first_row: int = 1) -> pd.Index:
    if (missing := pd.isna(ids)).any():
        raise ValueError(f"{place}, row {first_row + missing.argmax()} has no identifier")
    return pd.Index(ids, dtype=object, name=name)


@attrs.frozen(eq=False)
class _TypedBody:
    """An assembler's `Body` of DataFrames, whose columns' types say what is a number."""

    place: str
    request: Request
    head: pd.DataFrame
    rest: Iterator[pd.DataFrame]

    @functools.cached_property
    def headings(self) -> list[str]:
        return [str(name) for name in self.head.columns]

    @property
    def names(self) -> np.ndarray:
        return np.array(self.headings, dtype=object)

    def column(self, j: int) -> list[str]:
        return as_cells(self.head.iloc[:HEAD_ROWS, j], self.request.options.encoding)

    def blocks(self) -> Iterator[tuple[np.ndarray, pd.DataFrame]]:
        start = 1
        for frame in itertools.chain([self.head], self.rest):
            yield np.arange(start, start := start + len(frame)), frame

    def strings(self, cells: pd.DataFrame, j: int) -> list[str]:
        return as_cells(cells.iloc[:, j], self.request.options.encoding)

    def identifiers(self, lines: np.ndarray, cells: pd.DataFrame, j: int) -> pd.Index:
        ids = as_text(cells.iloc[:, j], self.request.options.encoding)
        return _identifiers(self.place, ids, self.headings[j], lines[0])

    def holds_text(self, columns: np.ndarray) -> np.ndarray:
        return np.array(
            [not _is_numeric(dtype) for dtype in self.head.dtypes.to_numpy()[columns]], dtype=bool
        )

    def rows_of_words(self, cells: pd.DataFrame) -> np.ndarray:
        return np.full(len(cells), not any(map(_is_numeric, cells.dtypes)))

    def numbers(self, lines: np.ndarray, cells: pd.DataFrame, names: np.ndarray) -> np.ndarray:
        """A column of text stays text, which happens only among the samples of a transposed table."""
        columns = [_values(each, _is_numeric(each.dtype), self.request.options) for _, each in cells.items()]
        return np.array(columns).reshape(cells.shape[::-1]).T

    def texts(self, cells: pd.DataFrame) -> np.ndarray:
        """A dropped column is not decoded, as it may hold bytes that are no text."""
        request, blank = self.request, np.full(len(cells), np.nan)
        unused = set() if request.describes else request.set_aside.difference(request.label_columns)
        columns = [
            blank if name in unused else _values(each, False, request.options) for name, each in cells.items()
        ]
        return np.array(columns, dtype=object).reshape(cells.shape[::-1]).T


def read_frames(place: str, frames: Iterator[pd.DataFrame], request: Request, n_index: int = 0) -> Table:
    """Read frames of consecutive rows. The first `n_index` columns were an index, called "" if unnamed."""
    body, options = _TypedBody(place, request, next(frames), frames), request.options
    index_decides = options.no_ids or (body.headings[0] and not options.id_column)
    table = assemble(place, body, request, n_index=n_index if index_decides else 0)
    scales = {
        name: pd.CategoricalDtype(
            [*map(category, as_cells(dtype.categories, options.encoding))], ordered=True
        )
        for name, dtype in zip(body.headings, body.head.dtypes, strict=True)
        if getattr(dtype, "ordered", False) and not request.describes and name not in request.set_aside
    }
    chunks = (
        chunk.astype({name: scales[name] for name in scales if name in chunk}) for chunk in table.chunks
    )
    return attrs.evolve(table, chunks=chunks) if scales else table


def read_matrix(
    place: str,
    values: Any,
    rows: Sequence[str] | None,
    columns: Sequence[str] | None,
    request: Request,
    form: str | None = None,
) -> Table:
    """A dense or sparse matrix of numbers, with the names that it has."""
    options = request.options
    check_size(place, 8 * sum(values.shape), options.max_size)
    headings = [] if rows is None or columns is None else ["", *columns]
    orientation = orient(
        place, headings, lambda j: [] if j or rows is None else list(rows[:HEAD_ROWS]), request, form
    )
    dropped: list[str] = []
    if orientation is Orientation.TRANSPOSED:
        if columns is not None and (dropped := [name for name in columns if name in options.drop]):
            kept = np.flatnonzero(~np.isin(columns, dropped))
            values, columns = values[:, kept], [columns[j] for j in kept.tolist()]
        values, rows, columns = values.T, columns, rows
    check_width(place, values.shape[1])
    if sparse.issparse(values):
        values = sparse.csr_array(values)
        values.data = without_codes(values.data, options.missing)
    else:
        values = without_codes(values, options.missing)
    index = pd.RangeIndex(values.shape[0])
    if rows is not None and not options.no_ids:
        index = _identifiers(place, np.array([name or None for name in rows], dtype=object), "")
    names = (
        pd.RangeIndex(values.shape[1])
        if columns is None
        else distinct_names(place, feature_names(columns), request)
    )
    matrix, verbatim = NamedMatrix(values, index, names), names.isin(request.verbatim) | request.describes
    # A sparse frame of many columns is slow to make and to stack.
    frame: Any = matrix if sparse.issparse(values) and not verbatim.any() else matrix.to_frame()
    for j in np.flatnonzero(verbatim):  # labels and categories
        texts = as_text(np.asarray(frame.iloc[:, j]), options.encoding)
        frame.isetitem(j, pd.Series(texts, index, dtype=object))
    return Table(place, [frame], dropped=tuple(dropped), orientation=orientation)


def read_in_memory(place: str, table: pd.DataFrame | NamedMatrix, request: Request) -> Table:
    """Read a whole table. An index or columns of 0, 1, 2, … name nothing, and sparse values stay sparse."""
    if isinstance(table, pd.DataFrame) and is_sparse_frame(table):
        table = NamedMatrix(table.sparse.to_coo().tocsc(), table.index, table.columns)
    if isinstance(table, NamedMatrix):
        rows, columns = (
            None if is_row_numbers(axis) else as_cells(axis, request.options.encoding)
            for axis in (table.index, table.columns)
        )
        return read_matrix(place, table.values, rows, columns, request)
    levels = [] if is_row_numbers(table.index) else [name or "" for name in table.index.names]
    # The copy joins the columns, which pandas otherwise warns of.
    frame = table.copy().reset_index(names=levels, allow_duplicates=True) if levels else table
    return read_frames(place, iter([frame]), request, len(levels))
