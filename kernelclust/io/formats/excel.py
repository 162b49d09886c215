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
from kernelclust.data.columns.cells import Stored
from kernelclust.io.formats.published import read_rows
from kernelclust.io.limits import check_archive, check_size
from kernelclust.io.options import Request, Table
from kernelclust.registry import unknown_name

_PROSE = re.compile(r"(?i)\W*(read ?me|notes?|about|legend|info|description|instructions|cover)\W*")
_NEVER_CALCULATED = re.compile(rb'fullCalcOnLoad="(1|true)"')


def _open(path: Path, values: bool) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which play no part here
        return closing(openpyxl.load_workbook(path, read_only=True, data_only=values))


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float | int) and not isinstance(value, bool):
        if value % 1 == 0 and abs(value) < 1e15:  # the format 000 is how a spreadsheet keeps 007
            return Stored(str(int(value)).zfill(len(cell.number_format) * (set(cell.number_format) == {"0"})))
        return Stored(value)
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    return "" if value is None else str(value)


def _cells(place: str, sheet: Any, request: Request) -> Iterator[tuple[Any, ...]]:
    sheet.reset_dimensions()  # some programs declare them wrongly
    size = 0
    for cells in sheet.iter_rows():
        check_size(place, size := size + 8 * len(cells), request.options.max_size)
        yield cells


def _has_formulas(archive: zipfile.ZipFile) -> bool:
    """Looking for the closing tag spares most workbooks a second parsing."""
    for name in (name for name in archive.namelist() if "worksheets/" in name):
        with archive.open(name) as stream:
            tail = b""
            while block := stream.read(1 << 22):
                if b"/f>" in (block := tail + block) or b":f>" in block:
                    return True
                tail = block[-2:]
    return False


def _check_formulas(place: str, path: Path, sheet: Any, request: Request, never_calculated: bool) -> None:
    """Programs that write formulas cannot work them out: openpyxl stores no result, and XlsxWriter 0."""
    first_zero, has_results, unknown = None, False, None
    with _open(path, values=False) as book:
        rows = zip(_cells(place, book[sheet.title], request), _cells(place, sheet, request), strict=True)
        for result in (
            result for row in rows for cell, result in zip(*row, strict=True) if cell.data_type == "f"
        ):
            if result.value is None and result.data_type != "str":  # which is the result ""
                unknown = result
                break
            has_results = has_results or bool(result.value)
            first_zero = first_zero or (result if result.value == 0 else None)
    if cell := unknown or (first_zero if never_calculated and not has_results else None):
        raise ValueError(
            f"{place}, cell {cell.coordinate} has a formula whose result was never stored; open the workbook "
            "in a spreadsheet program, recalculate it and save it again"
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
        has_formulas = _has_formulas(archive)
        settings = b"".join(
            archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml")
        )
    with _open(path, values=True) as book:
        sheets = _sheets(path, book, request.select)
        for sheet in sheets:
            place = f"{path}:{sheet.title}"
            if has_formulas:
                _check_formulas(place, path, sheet, request, bool(_NEVER_CALCULATED.search(settings)))
            rows = enumerate((list(map(_text, cells)) for cells in _cells(place, sheet, request)), 1)
            for table in read_rows(place, rows, request, None):
                yield attrs.evolve(table, name=sheet.title if len(sheets) > 1 or request.select else None)
