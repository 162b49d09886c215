"""Assembles a table with samples in rows, from cells of text (`grid.py`) or typed cells (`frames.py`)."""

from collections.abc import Iterator
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd

from kernelclust.data.columns.cells import composed
from kernelclust.io.formats.features import distinct_names, feature_names, split_columns
from kernelclust.io.formats.identifiers import find_identifier
from kernelclust.io.formats.long_tables import long_roles, pivoted
from kernelclust.io.formats.orientation import orient, unread
from kernelclust.io.limits import check_size
from kernelclust.io.options import Orientation, Request, Table

Cells = TypeVar("Cells", np.ndarray, pd.DataFrame)


class Body(Protocol[Cells]):
    """The rows of a table below its header, and how their cells become values."""

    @property
    def headings(self) -> list[str]:
        """The columns' headings as written, or their numbers if there is no header."""

    @property
    def names(self) -> np.ndarray:
        """The name of each column as a feature or a sample."""

    def column(self, j: int) -> list[str]:
        """Return the first cells of column j as text."""

    def blocks(self) -> Iterator[tuple[np.ndarray, Cells]]:
        """Yield the line numbers (n) and the cells (n × columns) of consecutive rows."""

    def strings(self, cells: Cells, j: int) -> list[str]:
        """Return column j as text, with "" for missing values."""

    def identifiers(self, lines: np.ndarray, cells: Cells, j: int) -> pd.Index:
        """Return column j as identifiers, or raise if one is missing."""

    def holds_text(self, columns: np.ndarray) -> np.ndarray:
        """Return a mask of those of the columns that hold text and not measurements."""

    def rows_of_words(self, cells: Cells) -> np.ndarray:
        """Return a mask of the rows that hold categories, and no number."""

    def numbers(self, lines: np.ndarray, cells: Cells, names: np.ndarray) -> np.ndarray:
        """Return the cells as numbers, with NaN for missing values."""

    def texts(self, cells: Cells) -> np.ndarray:
        """Return the cells as an array of objects, with NaN for missing values."""


def _joined(
    numbers: np.ndarray,
    texts: np.ndarray,
    is_text: np.ndarray,
    index: pd.Index,
    names: np.ndarray | list[str],
) -> pd.DataFrame:
    frame = pd.DataFrame(numbers, columns=np.flatnonzero(~is_text), copy=False)
    if is_text.any():
        text = pd.DataFrame(texts, columns=np.flatnonzero(is_text), dtype=object)
        frame = pd.concat([frame, text], axis=1).sort_index(axis=1)
    frame.index, frame.columns = index, pd.Index(names, dtype=object)
    return frame


def _samples_in_rows(
    place: str, body: Body[Cells], request: Request, n_leading: int
) -> Iterator[pd.DataFrame]:
    chosen: int | None = None if request.options.no_ids else 0
    ignored: set[int] = set(range(n_leading))
    spelt: Any = str if request.options.precomputed else composed  # a kernel's headings are identifiers
    if not n_leading:
        chosen, ignored = find_identifier(place, [*map(spelt, body.headings)], body.column, request)
    features: np.ndarray = np.delete(
        np.arange(len(body.names)), [*ignored, *([] if chosen is None else [chosen])]
    )
    names: np.ndarray = np.array([spelt(name) for name in body.names[features]], dtype=object)
    start = 0
    is_text = pd.Index(names).isin(request.verbatim) | request.describes
    is_text[~is_text] = body.holds_text(features[~is_text])
    for lines, cells in body.blocks():
        index = pd.RangeIndex(start, start := start + len(cells))
        index = index if chosen is None else body.identifiers(lines, cells, chosen)
        numbers = body.numbers(lines, cells.take(features[~is_text], axis=1), names[~is_text])
        texts = body.texts(cells.take(features[is_text], axis=1))
        yield _joined(numbers, texts, is_text, index, names)


def _samples_in_columns(
    place: str, body: Body[Cells], request: Request, n_leading: int, headed: bool
) -> Table:
    naming, columns = split_columns(place, body.headings, body.column, request, n_leading)
    samples, pieces, count = body.names[columns], [], 0
    index = pd.Index(samples, dtype=object) if headed else pd.RangeIndex(len(samples))
    for lines, block in body.blocks():
        own = [body.strings(block, j) for j in naming]
        names = feature_names(*own) if naming else [str(count + j + 1) for j in range(len(block))]
        check_size(place, 8 * (count := count + len(block)) * len(samples), request.options.max_size)
        cells = block.take(columns, axis=1)
        is_text = pd.Index(names).isin(request.verbatim) | request.describes | body.rows_of_words(cells)
        numbers = body.numbers(lines[~is_text], cells[~is_text], samples)
        pieces.append(_joined(numbers.T, body.texts(cells[is_text]).T, is_text, index, names))
    frame = pd.concat(pieces, axis=1)
    frame.columns = distinct_names(place, frame.columns.tolist(), request)
    aside = tuple(np.delete(np.array(body.headings, dtype=object), columns))
    return Table(place, [frame], has_header=bool(naming), dropped=aside, orientation=Orientation.TRANSPOSED)


def assemble(
    place: str,
    body: Body[Cells],
    request: Request,
    headed: bool = True,
    form: str | None = None,
    n_leading: int = 0,
    n_index: int = 0,
) -> Table:
    """Return the table with samples in rows. Only one that must be transposed or pivoted is read all at once.

    `form` names a format that has features in rows, and `n_leading` columns before its samples. Otherwise the
    first `n_index` columns name the samples; with 0, such a column is looked for.
    """
    if headed and not form and (roles := long_roles(body.headings, body.column, request)):
        return Table(place, [pivoted(place, body, roles, request)])
    orientation = orient(place, body.headings if headed else [], body.column, request, form)
    if orientation is Orientation.UNKNOWN:
        return unread(place, body.headings, body.column)
    if orientation is Orientation.TRANSPOSED:
        return _samples_in_columns(place, body, request, n_leading, headed)
    chunks = _samples_in_rows(place, body, request, n_leading or n_index)
    return Table(place, chunks, has_header=headed, orientation=orientation)
