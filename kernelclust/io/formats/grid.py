"""Turns rows of text cells, from a text file or a spreadsheet, into DataFrames of a few samples each."""

import itertools
import re
from collections.abc import Iterator
from statistics import median_high
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust._messages import warn
from kernelclust.io.formats.cells import INTEGER, QUANTITY, Spelling, composed, decimal_mark
from kernelclust.io.formats.header import count_titles, filled, has_header, is_one_name_short, reach
from kernelclust.io.formats.identifiers import find_identifier
from kernelclust.io.limits import MAX_COLUMNS
from kernelclust.io.options import Request, Table

Row = tuple[int, list[str]]
"""A line number and its cells."""

CHUNK_CELLS = 500_000
_CHUNK_ROWS = 5000  # more lists at once only keep the garbage collector busy
_HEAD_ROWS = (12, 2000)  # the least and the most that the layout is judged from
_SUMMARY = re.compile(r"(?i)(grand )?(totals?|sum|mean|average):?")


def _batch(rows: Iterator[Row], least: int, most: int) -> list[Row]:
    batch, cells = [], 0
    for row in rows:
        batch.append(row)
        cells += len(row[1])
        if len(batch) >= most or (cells >= CHUNK_CELLS and len(batch) >= least):
            break
    return batch


def _without_notes(place: str, rows: Iterator[Row]) -> Iterator[Row]:
    """Leaves out remarks between and below the samples, and a last row of totals."""
    held = None
    for line, cells in rows:
        opening = cells[0].strip()
        if (opening.startswith("#") or " " in opening) and reach(cells) == 1:
            warn(f"{place}, line {line}: skipped the remark {opening[:60]!r}")
            continue
        if held:
            yield held
        held = line, cells
    if held and _SUMMARY.fullmatch(label := filled(held[1])[0]):
        warn(f"{place}, line {held[0]}: skipped the row {label!r}, which sums up the others")
    elif held:
        yield held


def _padded(rows: list[Row], width: int) -> np.ndarray:
    return np.array(
        [cells if len(cells) == width else (cells + [""] * width)[:width] for _, cells in rows], dtype=object
    )


@attrs.define(eq=False)
class _Layout:
    """What each column of a table is, and the conversion that follows from that."""

    place: str
    request: Request
    names: np.ndarray
    spelling: Spelling
    ragged: bool
    blank: list[int]
    identifier: int | None
    features: np.ndarray
    is_text: np.ndarray
    """For each of `features`."""
    samples_read: int = 0

    def grid(self, rows: list[Row]) -> np.ndarray:
        width = len(self.names)
        for line, cells in rows:
            if len(cells) != width and (reach(cells) > width or (len(cells) < width and not self.ragged)):
                raise ValueError(
                    f"{self.place}, line {line} has {len(cells)} cells, but the table has {width} columns; "
                    "if the line is not cut short or damaged, check --sep and --skip-rows"
                )
        grid = _padded(rows, width)
        for column in self.blank:
            for line in (line for (line, _), cell in zip(rows, grid[:, column], strict=True) if cell.strip()):
                raise ValueError(f"{self.place}, line {line}: column {column + 1} has a value but no name")
        return grid

    def index(self, rows: list[Row], grid: np.ndarray) -> pd.Index:
        start, self.samples_read = self.samples_read, self.samples_read + len(rows)
        if self.identifier is None:
            return pd.RangeIndex(start, self.samples_read)
        ids = [cell.strip() for cell in grid[:, self.identifier]]
        if "" in ids:
            raise ValueError(
                f"{self.place}, line {rows[ids.index('')][0]} has no identifier in column "
                f"{self.names[self.identifier] or self.identifier + 1!r}; fill it in, remove the "
                "line if it is no sample, or see --id-column"
            )
        return pd.Index(ids, dtype=object, name=self.names[self.identifier])

    def numbers(self, rows: list[Row], cells: np.ndarray, names: np.ndarray) -> np.ndarray:
        values, is_text = self.spelling.numbers(cells)
        if is_text.any():
            row, column = divmod(int(is_text.argmax()), is_text.shape[1])
            raise ValueError(
                f"{self.place}, line {rows[row][0]}, column {names[column]!r}: "
                f"{cells[row, column].strip()[:60]!r} is not a number (with --decimal "
                f"{self.spelling.decimal!r}); correct it, or pass --missing with that text if it is a gap, "
                "--categorical with the name if these are categories, or --drop with the name to leave it out"
            )
        return values

    def frame(self, rows: list[Row]) -> pd.DataFrame:
        grid = self.grid(rows)
        index = self.index(rows, grid)
        numeric, textual = self.features[~self.is_text], self.features[self.is_text]
        numbers = self.numbers(rows, grid[:, numeric], self.names[numeric])
        return _joined(
            numbers, self.spelling.texts(grid[:, textual]), self.is_text, index, self.names[self.features]
        )

    def transposed_frame(self, rows: list[Row]) -> pd.DataFrame:
        """The rows as columns."""
        grid = self.grid(rows)
        columns = self.index(rows, grid)
        columns = columns + 1 if self.identifier is None else columns
        is_text = columns.astype(str).isin(self.request.verbatim) | self.request.describes
        cells, samples = grid[:, self.features], self.names[self.features]
        numbers = self.numbers(list(itertools.compress(rows, ~is_text)), cells[~is_text], samples)
        texts = self.spelling.texts(cells[is_text])
        return _joined(numbers.T, texts.T, is_text, pd.Index(samples, dtype=object), columns.astype(str))


def _joined(
    numbers: np.ndarray, texts: np.ndarray, is_text: np.ndarray, index: Any, names: Any
) -> pd.DataFrame:
    frame = pd.DataFrame(numbers, columns=np.flatnonzero(~is_text))
    if is_text.any():
        text = pd.DataFrame(texts, columns=np.flatnonzero(is_text), dtype=object)
        frame = pd.concat([frame, text], axis=1).sort_index(axis=1)
    frame.index, frame.columns = index, pd.Index(names, dtype=object, name=None).rename(None)
    return frame


def _text_columns(cells: np.ndarray, spelling: Spelling) -> np.ndarray:
    """Columns of words. Measurements with a unit or a stray word are not: they must raise an error."""
    values, is_text = spelling.numbers(cells)
    result = is_text.sum(axis=0) > np.isfinite(values).sum(axis=0)
    for column in np.flatnonzero(result):
        words = [cell.strip() for cell in cells[is_text[:, column], column]]
        numbers = cells[np.isfinite(values[:, column]), column]
        with_units = sum(bool(QUANTITY.fullmatch(word)) for word in words) > 0.8 * len(words)
        result[column] = not with_units and all(INTEGER.fullmatch(cell.strip()) for cell in numbers)
    return result


def _names_and_body(
    place: str, head: list[Row], request: Request, sep: str | None
) -> tuple[list[str] | None, list[Row], int, Spelling]:
    """The header if there is one, the rows below it, the table's width, and its spelling."""
    options = request.options
    first, body = head[0][1], [cells for _, cells in head[1:]]
    short = options.header is not False and is_one_name_short(first, body)
    width = min(max(reach(cells) for _, cells in head), median_high(len(cells) for _, cells in head))
    if sep is None:  # a spreadsheet's rows end at their last value
        width = max(reach(cells) for _, cells in head)
    grid = _padded(head, width)
    decimal = options.decimal
    if decimal is None and not request.describes:
        decimal = decimal_mark(place, grid[1:], [line for line, _ in head[1:]], sep)
    spelling = Spelling(decimal or ("," if sep == ";" else "."), options.missing, assumed=decimal is None)
    headed = options.header
    if headed is None:
        used = (grid != "").any(axis=0)
        headed = short or has_header(place, head[0][0], grid[:, used], spelling)
    if not headed:
        return None, head, width, spelling
    tidy = str.strip if options.transpose or options.precomputed else composed  # identifiers stay as typed
    names = [""] * short + [tidy(cell) for cell in first[: max(reach(first), width - short)]]
    return names, head[1:], len(names), spelling


def read_grid(place: str, rows: Iterator[Row], request: Request, sep: str | None) -> Table | None:
    """The table in these rows, or None if they are all blank. A spreadsheet has no `sep`."""
    options = request.options
    rows = (row for row in rows if row[0] > (options.skip_rows or 0) and any(map(str.strip, row[1])))
    head = _batch(rows, *_HEAD_ROWS)
    if not head:
        return None
    if max(len(cells) for _, cells in head) > MAX_COLUMNS:
        raise ValueError(f"{place} has more than {MAX_COLUMNS:,} columns, which is the limit")
    if options.skip_rows is None and (titles := count_titles([cells for _, cells in head])):
        warn(
            f"{place}: the table is taken to start at line {head[titles][0]}, below "
            f"{filled(head[0][1])[0][:60]!r} (--skip-rows sets this)"
        )
        head = head[titles:]
    if median_high(reach(cells) for _, cells in head) > 1:
        rows = _without_notes(place, itertools.chain(head[1:], rows))
        head = [head[0], *_batch(rows, *_HEAD_ROWS)]
    header, body, width, spelling = _names_and_body(place, head, request, sep)
    if not body:
        raise ValueError(
            f"{place} has a header but no samples; if line {head[0][0]} is one, pass --no-header"
        )
    grid = _padded(body, width)
    names = np.array(header or [str(j + 1) for j in range(width)], dtype=object)
    blank = [j for j in range(width) if not (header and names[j]) and not any(map(str.strip, grid[:, j]))]
    blank = blank if header else list(itertools.takewhile(lambda j: j in blank, range(width)))
    used = np.setdiff1d(np.arange(width), blank)
    chosen, ignored = find_identifier(
        place, names[used].tolist(), lambda j: [cell.strip() for cell in grid[:, used[j]]], request
    )
    features = np.delete(used, [*ignored, *([] if chosen is None else [chosen])])
    unnamed = features[names[features] == ""]
    names[unnamed] = [f"column {j + 1}" for j in unnamed]
    is_text = pd.Index(names[features]).isin(request.verbatim) | request.describes
    identifier = None if chosen is None else int(used[chosen])
    layout = _Layout(place, request, names, spelling, sep is None, blank, identifier, features, is_text)
    batches = itertools.chain([body], iter(lambda: _batch(rows, 1, _CHUNK_ROWS), []))
    if not options.transpose:
        layout.is_text = is_text | _text_columns(grid[:, features], spelling)
        return Table(place, map(layout.frame, batches), has_header=header is not None)
    dropped = pd.Index(names[features]).isin(options.drop)
    layout.features = features[~dropped]
    frame = pd.concat(map(layout.transposed_frame, batches), axis=1)
    frame = frame if header else frame.reset_index(drop=True)
    return Table(place, [frame], has_header=identifier is not None, dropped=tuple(names[features[dropped]]))
