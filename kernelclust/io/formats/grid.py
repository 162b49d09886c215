"""Turns rows of text cells, from a text file or a spreadsheet, into DataFrames of a few samples each."""

import functools
import itertools
from collections.abc import Iterator
from statistics import median_high

import attrs
import numpy as np
import pandas as pd

from kernelclust._messages import note
from kernelclust.data.columns.cells import (
    CENSORED,
    INTEGER,
    Spelling,
    composed,
    decimal_mark,
)
from kernelclust.data.columns.parsing import quantities
from kernelclust.io.formats.assembler import assemble
from kernelclust.io.formats.header import (
    Row,
    count_titles,
    filled,
    further_headers,
    has_header,
    is_one_name_short,
    joined_headings,
    reach,
)
from kernelclust.io.formats.remarks import without_remarks
from kernelclust.io.limits import check_width
from kernelclust.io.options import Request, Table

CHUNK_CELLS = 500_000
_CHUNK_ROWS = 5000  # more lists at once only keep the garbage collector busy
_HEAD_ROWS = (12, 2000)  # the least and the most that the layout is judged from


def _batch(rows: Iterator[Row], least: int, most: int) -> list[Row]:
    batch, cells = [], 0
    for row in rows:
        batch.append(row)
        cells += len(row[1])
        if len(batch) >= most or (cells >= CHUNK_CELLS and len(batch) >= least):
            break
    return batch


def padded(rows: list[Row], width: int) -> np.ndarray:
    return np.array(
        [cells if len(cells) == width else (cells + [""] * width)[:width] for _, cells in rows], dtype=object
    )


@attrs.frozen(eq=False)
class _TextBody:
    """An assembler's `Body` of text cells. It leaves out the blank columns."""

    place: str
    header: np.ndarray
    """The headings of all columns, or their numbers."""
    spelling: Spelling
    blank: list[int]
    head: np.ndarray
    batches: Iterator[list[Row]]

    @functools.cached_property
    def used(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.header)), self.blank)

    @property
    def headings(self) -> list[str]:
        return self.header[self.used].tolist()

    @functools.cached_property
    def names(self) -> np.ndarray:
        return np.array([self.header[j] or f"column {j + 1}" for j in self.used], dtype=object)

    def column(self, j: int) -> list[str]:
        return self.strings(self.head, self.used[j])

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        width, ragged = len(self.header), self.spelling.typed  # a spreadsheet's rows end at their last value
        for rows in self.batches:
            for line, cells in rows:
                if len(cells) != width and (reach(cells) > width or (len(cells) < width and not ragged)):
                    raise ValueError(
                        f"{self.place}, line {line} has {len(cells)} cells, but the table has {width} "
                        "columns; if the line is not cut short or damaged, check --sep and --skip-rows"
                    )
            lines, grid = np.array([line for line, _ in rows]), padded(rows, width)
            for column in self.blank:
                for line in (line for line, cell in zip(lines, grid[:, column], strict=True) if cell.strip()):
                    raise ValueError(
                        f"{self.place}, line {line}: column {column + 1} has a value but no name"
                    )
            yield lines, grid[:, self.used] if self.blank else grid

    def strings(self, cells: np.ndarray, j: int) -> list[str]:
        return [cell.strip() for cell in cells[:, j]]

    def identifiers(self, lines: np.ndarray, cells: np.ndarray, j: int) -> pd.Index:
        ids, column = self.strings(cells, j), int(self.used[j])
        if "" in ids:
            raise ValueError(
                f"{self.place}, line {lines[ids.index('')]} has no identifier in column "
                f"{self.header[column] or column + 1!r}; fill it in, remove the line if it is no sample, "
                "or see --id-column"
            )
        return pd.Index(ids, dtype=object, name=composed(self.header[column]))

    def holds_text(self, columns: np.ndarray) -> np.ndarray:
        """Numbers with a stray word among them are not text: they must raise an error that has its line."""
        cells = self.head[:, self.used[columns]]
        values, is_text = self.spelling.numbers(cells)
        result = np.asarray(is_text.any(axis=0))
        for j in np.flatnonzero(result & np.isfinite(values).any(axis=0)):
            numbers, words = cells[np.isfinite(values[:, j]), j], cells[is_text[:, j], j]
            are_codes = len(words) > len(numbers) and all(INTEGER.fullmatch(cell.strip()) for cell in numbers)
            are_codes &= not all(CENSORED.fullmatch(word.strip()) for word in words)
            result[j] = are_codes or all(quantities(words, self.spelling.decimal)[1])
        return result

    def rows_of_words(self, cells: np.ndarray) -> np.ndarray:
        # A few samples tell most rows, which are numbers, at little cost.
        found = ~np.isfinite(self.spelling.numbers(cells[:, :3])[0]).any(axis=1)
        values, is_text = self.spelling.numbers(cells[found])
        pairs = zip(cells[found], is_text, strict=True)
        words = np.array(
            [not all(CENSORED.fullmatch(c.strip()) for c in row[own]) for row, own in pairs], bool
        )
        found[found] = words & np.isnan(values).all(axis=1)
        return found

    def numbers(self, lines: np.ndarray, cells: np.ndarray, names: np.ndarray) -> np.ndarray:
        values, is_text = self.spelling.numbers(cells)
        if is_text.any():
            row, column = divmod(int(is_text.argmax()), is_text.shape[1])
            raise ValueError(
                f"{self.place}, line {lines[row]}, column {names[column]!r}: "
                f"{cells[row, column].strip()[:60]!r} is not a number (with --decimal "
                f"{self.spelling.decimal!r}); correct it, or pass --missing with that text if it is a gap, "
                "--categorical with the name if these are categories, or --drop with the name to leave it out"
            )
        return values

    def texts(self, cells: np.ndarray) -> np.ndarray:
        return self.spelling.texts(cells)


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
    grid = padded(head, width)
    decimal = options.decimal
    if decimal is None and not request.describes:
        decimal = decimal_mark(place, grid[1:], [line for line, _ in head[1:]], sep)
    mark = decimal or ("," if sep == ";" else ".")
    spelling = Spelling(mark, options.missing, assumed=decimal is None, typed=sep is None)
    headed = options.header
    if headed is None:
        used = (grid != "").any(axis=0)
        headed = short or has_header(place, head[0][0], grid[:, used], spelling)
    if not headed:
        return None, head, width, spelling
    names = [""] * short + [cell.strip() for cell in first[: max(reach(first), width - short)]]
    is_settled = options.skip_rows is not None or request.describes
    if further := 0 if is_settled else further_headers(grid, spelling):
        lines = " and ".join(str(line) for line, _ in head[1 : further + 1])
        note(f"{place}: line{'s' * (further > 1)} {lines} set aside, as further headings")
        names = joined_headings([names, *(cells for _, cells in head[1 : further + 1])])
    return names, head[further + 1 :], len(names), spelling


def _head(place: str, rows: Iterator[Row], request: Request) -> tuple[list[Row], Iterator[Row]]:
    """The table's first rows, without titles and remarks, and the rest."""
    head = _batch(rows, *_HEAD_ROWS)
    check_width(place, max(len(cells) for _, cells in head))
    if request.options.skip_rows is None and (titles := count_titles([cells for _, cells in head])):
        note(
            f"{place}: the table is taken to start at line {head[titles][0]}, below "
            f"{filled(head[0][1])[0][:60]!r} (--skip-rows sets this)"
        )
        head = head[titles:]
    if median_high(reach(cells) for _, cells in head) > 1:
        rows = without_remarks(place, itertools.chain(head[1:], rows), [cells[0] for _, cells in head[1:]])
        head = [head[0], *_batch(rows, *_HEAD_ROWS)]
    return head, rows


def read_grid(
    place: str,
    rows: Iterator[Row],
    request: Request,
    sep: str | None,
    form: str | None = None,
    n_leading: int = 0,
) -> Table:
    """The table in these rows, none of which is blank. A spreadsheet has no `sep`.

    `form` names a format that has features in rows, and `n_leading` columns before its samples.
    """
    head, rows = _head(place, rows, request)
    header, first, width, spelling = _names_and_body(place, head, request, sep)
    if not first:
        raise ValueError(
            f"{place} has a header but no samples; if line {head[0][0]} is one, pass --no-header"
        )
    grid = padded(first, width)
    names = np.array(header or [str(j + 1) for j in range(width)], dtype=object)
    blank = [j for j in range(width) if not (header and names[j]) and not any(map(str.strip, grid[:, j]))]
    blank = blank if header else list(itertools.takewhile(lambda j: j in blank, range(width)))
    batches = itertools.chain([first], iter(lambda: _batch(rows, 1, _CHUNK_ROWS), []))
    body = _TextBody(place, names, spelling, blank, grid, batches)
    return assemble(place, body, request, header is not None, form, n_leading)
