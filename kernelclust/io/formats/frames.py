"""Tables whose cells have types already: data frames, and matrices with names for their rows and columns."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust.data.annotated import NamedMatrix
from kernelclust.io.formats.cells import category, not_a_number, unlike_categories
from kernelclust.io.formats.features import Column, distinct_names, feature_names, split_columns
from kernelclust.io.formats.identifiers import find_identifier
from kernelclust.io.formats.orientation import orient, unread
from kernelclust.io.limits import check_size, check_width
from kernelclust.io.options import Orientation, Request, Table

HEAD_ROWS = 2000


def as_text(column: Any) -> np.ndarray:
    """Typed values as they would be written in a text file, with NaN for gaps."""

    def text(value: Any) -> str:
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)

    series = pd.Series(column)
    values = (
        series.astype(str) if series.dtype.kind == "M" else series
    )  # a day is written without its midnight
    cells = (
        np.nan if gap else text(value) for value, gap in zip(values.tolist(), series.isna(), strict=True)
    )
    return np.fromiter(cells, dtype=object, count=len(series))


def as_cells(column: Any) -> list[str]:
    return [cell if isinstance(cell, str) else "" for cell in as_text(column)]


def without_codes(values: np.ndarray, missing: Sequence[str]) -> np.ndarray:
    """NaN for codes such as -999.9, which are compared in the precision that the values were stored in."""
    if not missing:
        return values
    codes = pd.to_numeric(np.array(missing, dtype=object), errors="coerce").astype(float)
    with np.errstate(over="ignore"):
        gaps = np.isin(values, codes.astype(values.dtype) if values.dtype.kind == "f" else codes)
    return np.where(gaps, np.nan, values) if gaps.any() else values


def _holds_numbers(column: pd.Series) -> bool:
    return column.dtype.kind == "b" or pd.api.types.is_numeric_dtype(column.dtype)


def _values(column: pd.Series, as_numbers: bool, missing: Sequence[str]) -> np.ndarray:
    if as_numbers:
        plain = isinstance(column.dtype, np.dtype)
        numbers = column.to_numpy() if plain else column.to_numpy(float, na_value=np.nan)
        return without_codes(numbers, missing).astype(float)
    if column.dtype == object and any(
        isinstance(item, np.ndarray | list | dict) for item in column.dropna().iloc[:1]
    ):
        return column.to_numpy()  # series and the like, for a plugin's kernel
    texts = (
        cell if not isinstance(cell, str) else np.nan if cell in missing else category(cell)
        for cell in as_text(column)
    )
    return np.fromiter(texts, dtype=object, count=len(column))


def _identifiers(place: str, column: pd.Series, name: str, start: int = 0) -> pd.Index:
    ids = as_text(column)
    if (gaps := pd.isna(ids)).any():
        raise ValueError(f"{place}, row {start + gaps.argmax() + 1} has no identifier")
    return pd.Index(ids, dtype=object, name=name)


def _frame(columns: list[np.ndarray], index: pd.Index, names: Sequence[str]) -> pd.DataFrame:
    typed = {
        j: pd.Series(each, dtype=object) if each.dtype == object else each for j, each in enumerate(columns)
    }
    frame = pd.DataFrame(typed, pd.RangeIndex(len(index)))
    frame.index, frame.columns = index, pd.Index(names, dtype=object)
    return frame


def _upright(
    place: str,
    names: list[str],
    head: pd.DataFrame,
    frames: Iterator[pd.DataFrame],
    request: Request,
    column: Column,
    n_index: int,
) -> Iterator[pd.DataFrame]:
    options, verbatim = request.options, request.verbatim
    chosen: int | None
    if options.no_ids or (n_index and names[0] and not options.id_column):
        chosen, ignored = None if options.no_ids else 0, set(range(n_index))
    else:
        chosen, ignored = find_identifier(place, names, column, request)
    kept = [j for j in range(len(names)) if j != chosen and j not in ignored]
    free = {j for j in kept if names[j] not in verbatim and not request.describes}
    numeric = {j for j in free if _holds_numbers(head.iloc[:, j])}
    for j in sorted(free - numeric) if request.features is None else ():
        if not isinstance(head.dtypes.iloc[j], pd.CategoricalDtype):
            words = [cell for cell in column(j) if cell and cell not in options.missing]
            if word := unlike_categories(words):
                raise not_a_number(f"{place}, row {column(j).index(word) + 1}", names[j], word)
    start = 0
    for frame in frames:
        index = pd.RangeIndex(start, start + len(frame))
        if chosen is not None:
            index = _identifiers(place, frame.iloc[:, chosen], names[chosen], start)
        start += len(frame)
        columns = [_values(frame.iloc[:, j], j in numeric, options.missing) for j in kept]
        yield _frame(columns, index, [names[j] for j in kept])


def _turned(
    place: str, names: list[str], frames: Iterator[pd.DataFrame], request: Request, column: Column
) -> Table:
    naming, samples = split_columns(place, names, column, request)
    pieces, size = [], 0
    for frame in frames:
        check_size(place, size := size + 8 * frame.size, request.options.max_size)
        pieces.append(frame)
    whole = pd.concat(pieces, ignore_index=True)
    columns = [whole.iloc[:, j] for j in samples]
    values = [
        _values(each, _holds_numbers(each) and not request.describes, request.options.missing)
        for each in columns
    ]
    frame = pd.DataFrame(np.array(values), pd.Index([names[j] for j in samples], dtype=object))
    if naming:
        frame.columns = distinct_names(
            place, feature_names(*(as_cells(whole.iloc[:, j]) for j in naming)), request
        )
    return Table(place, [with_text_columns(frame, request)], dropped=tuple(set(names) - set(frame.index)))


def with_text_columns(frame: pd.DataFrame, request: Request) -> pd.DataFrame:
    """Labels and categories are text, in whatever type a matrix held them."""
    for j in np.flatnonzero(frame.columns.isin(request.verbatim) | request.describes):
        frame.isetitem(j, pd.Series(as_text(np.asarray(frame.iloc[:, j])), frame.index, dtype=object))
    return frame


def read_frames(
    place: str, frames: Iterator[pd.DataFrame], request: Request, n_index: int = 0, form: str | None = None
) -> Table:
    """Frames of consecutive rows. The first `n_index` columns were an index, called "" if unnamed."""
    head = next(frames)
    frames, names = itertools.chain([head], frames), [str(name) for name in head.columns]

    def column(j: int) -> list[str]:
        return as_cells(head.iloc[:HEAD_ROWS, j])

    orientation = orient(place, names, column, request, form)
    if orientation is Orientation.UNKNOWN:
        return unread(place, names, column)
    if orientation is Orientation.TURNED:
        return _turned(place, names, frames, request, column)
    return Table(
        place, _upright(place, names, head, frames, request, column, n_index), orientation=orientation
    )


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
    if orientation is Orientation.TURNED:
        if columns is not None and (dropped := [name for name in columns if name in options.drop]):
            kept = np.flatnonzero(~np.isin(columns, dropped))
            values, columns = values[:, kept], [columns[j] for j in kept.tolist()]
        values, rows, columns = values.T, columns, rows
    check_width(place, values.shape[1])
    if sparse.issparse(values):
        values = sparse.csc_array(values)
        values.data = without_codes(values.data, options.missing)
    else:
        values = without_codes(values, options.missing)
    index = pd.RangeIndex(values.shape[0])
    if rows is not None and not options.no_ids:
        index = _identifiers(place, pd.Series([name or None for name in rows], dtype=object), "")
    names = (
        pd.RangeIndex(values.shape[1])
        if columns is None
        else distinct_names(place, feature_names(columns), request)
    )
    frame = with_text_columns(NamedMatrix(values, index, names).to_frame(), request)
    return Table(place, [frame], dropped=tuple(dropped), orientation=orientation)
