"""Workbooks, with a sheet for each view."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import attrs
import openpyxl

from kernelclust._messages import warn
from kernelclust.io.formats.grid import Row, read_grid
from kernelclust.io.limits import check_archive, check_size
from kernelclust.io.options import Request, Table
from kernelclust.registry import unknown_name

_PROSE = re.compile(r"(?i)\W*(read ?me|notes?|about|legend|info|description|instructions|cover)\W*")


def _open(path: Path, values: bool) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which play no part here
        return closing(openpyxl.load_workbook(path, read_only=True, data_only=values))


def _text(cell: Any, decimal: str) -> str:
    value = cell.value
    if isinstance(value, float | int) and not isinstance(value, bool):
        if value % 1 == 0 and abs(value) < 1e15:  # the format 000 is how a spreadsheet keeps 007
            return str(int(value)).zfill(len(cell.number_format) * (set(cell.number_format) == {"0"}))
        text = repr(value)
        # A fourth decimal keeps 1.234 from being taken for a thousand and more.
        return (text + "0" if re.search(r"\.\d{3}$", text) else text).replace(".", decimal)
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return "" if value is None else str(value)


def _rows(place: str, path: Path, sheet: Any, request: Request) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs declare them wrongly
    gaps: set[str] = set()
    size = 0
    for line, cells in enumerate(sheet.iter_rows(), 1):
        check_size(place, size := size + 8 * len(cells), request.options.max_size)
        gaps.update(cell.coordinate for cell in cells if cell.value is None and hasattr(cell, "coordinate"))
        yield line, [_text(cell, request.options.decimal or ".") for cell in cells]
    if gaps:
        with _open(path, values=False) as book:
            book[sheet.title].reset_dimensions()
            for cell in (cell for row in book[sheet.title].iter_rows() for cell in row):
                if cell.data_type == "f" and cell.coordinate in gaps and '""' not in str(cell.value):
                    raise ValueError(
                        f"{place}, cell {cell.coordinate} has a formula whose result was never stored; "
                        "open the workbook in a spreadsheet program and save it again"
                    )


def _sheets(path: Path, book: Any, select: str | None) -> list[Any]:
    if select is not None:
        if select not in book.sheetnames:
            raise ValueError(f"{path}: {unknown_name('sheet', select, book.sheetnames)}")
        return [book[select]]
    sheets = []
    for sheet in book.worksheets:
        sheet.reset_dimensions()
        if not any(cell is not None for row in sheet.iter_rows(values_only=True) for cell in row):
            continue
        if len(book.worksheets) > 1 and (sheet.sheet_state != "visible" or _PROSE.fullmatch(sheet.title)):
            warn(f"{path}: skipped the sheet {sheet.title!r}; to use it, add {path}:{sheet.title}")
        else:
            sheets.append(sheet)
    return sheets


def read_workbook(path: Path, request: Request) -> Iterator[Table]:
    with zipfile.ZipFile(path) as archive:
        check_archive(path, archive, request.options.max_size)
    with _open(path, values=True) as book:
        sheets = _sheets(path, book, request.select)
        for sheet in sheets:
            place = f"{path}:{sheet.title}"
            if table := read_grid(place, _rows(place, path, sheet, request), request, None):
                yield attrs.evolve(table, name=sheet.title if len(sheets) > 1 or request.select else None)
