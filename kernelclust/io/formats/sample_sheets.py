"""Tables that declare their columns' types: QIIME's sample sheets, cBioPortal's clinical tables."""

import itertools
import re
from collections.abc import Iterator, Sequence

import attrs

from kernelclust.io.formats.grid import read_grid
from kernelclust.io.formats.header import Row
from kernelclust.io.options import Request, Table

_QIIME_HEADING = re.compile(r"#Sample ?ID")
_INSDC = ("not applicable", "missing", "not collected", "not provided", "restricted access")
_PORTAL_TYPE = re.compile(r"#(STRING|NUMBER|BOOLEAN)")
_PORTAL_GAPS = ("[Unknown]", "[Not Evaluated]", "[Discrepancy]", "[Pending]", "[Completed]")


def _is_comment(row: Row) -> bool:
    return row[1][0].lstrip().startswith("#")


def _with_types(request: Request, header: Row, types: Sequence[str], categorical: str) -> Request:
    pairs = zip(map(str.strip, header[1]), map(str.strip, types), strict=False)
    names = [
        name for name, kind in pairs if kind.lstrip("#").lower() == categorical and not name.endswith("_ID")
    ]
    return request.with_options(header=True, skip_rows=0, categorical=(*request.options.categorical, *names))


def is_qiime_sheet(openings: Sequence[str]) -> bool:
    return any(cell.startswith("#q2:") or _QIIME_HEADING.fullmatch(cell) for cell in openings)


def read_qiime_sheet(place: str, rows: Iterator[Row], request: Request, sep: str | None) -> Iterator[Table]:
    """Every line that begins with # is a comment or a directive, except for the header `#SampleID`."""
    head = list(itertools.islice(rows, 20))
    directives = {cells[0].strip(): cells for _, cells in head if cells[0].strip().startswith("#q2:")}
    header = next((row for row in head if _QIIME_HEADING.fullmatch(row[1][0].strip())), None)
    header = header or next(
        (row for row in head if not _is_comment(row) and all(row[1][:2]) and len(row[1]) > 1), head[0]
    )
    schemes = directives.get("#q2:missing", [])

    def whole(cells: list[str]) -> list[str]:
        cells = cells + [""] * (len(header[1]) - len(cells))  # QIIME lets a row end early
        pairs = itertools.zip_longest(cells, schemes[: len(cells)], fillvalue="")
        return [
            "" if own.strip() == "INSDC:missing" and cell.strip() in _INSDC else cell for cell, own in pairs
        ]

    below = (row for row in itertools.chain(head, rows) if row[0] > header[0] and not _is_comment(row))
    body = ((line, whole(cells)) for line, cells in below)
    request = _with_types(request, header, directives.get("#q2:types", ()), "categorical")
    request = request.with_options(id_column=(*request.options.id_column, "1"))
    table = read_grid(place, itertools.chain([header], body), request, sep)
    yield attrs.evolve(table, categorical=request.options.categorical)


def is_clinical_table(openings: Sequence[str]) -> bool:
    return any(map(_PORTAL_TYPE.fullmatch, openings))


def read_clinical_table(
    place: str, rows: Iterator[Row], request: Request, sep: str | None
) -> Iterator[Table]:
    """Four lines that begin with # give each column's title, meaning, type and priority."""
    types: list[str] = []
    for header in rows:
        if _PORTAL_TYPE.fullmatch(header[1][0].strip()):
            types = header[1]
        elif types and not _is_comment(header):
            break
    else:
        raise ValueError(f"{place} is a cBioPortal clinical table with nothing below its # lines")
    options, names = request.options, [cell.strip() for cell in header[1]]
    request = _with_types(request, header, types, "string").with_options(
        id_column=(*options.id_column, "SAMPLE_ID", "PATIENT_ID"), missing=(*options.missing, *_PORTAL_GAPS)
    )
    table = read_grid(place, itertools.chain([header], rows), request, sep)
    yield attrs.evolve(table, of_patients="SAMPLE_ID" not in names, categorical=request.options.categorical)
