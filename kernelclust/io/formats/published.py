"""Hands the rows of a text file or a sheet to the reader of the format that they are in."""

import itertools
from collections.abc import Iterator

from kernelclust.io.formats import gct, geo, sample_sheets
from kernelclust.io.formats.grid import read_grid
from kernelclust.io.formats.header import Row
from kernelclust.io.options import Request, Table

_OPENING_ROWS = 10
_FORMATS = (
    (geo.is_series_matrix, geo.read_series_matrix),
    (gct.is_gct, gct.read_gct),
    (sample_sheets.is_qiime_sheet, sample_sheets.read_qiime_sheet),
    (sample_sheets.is_clinical_table, sample_sheets.read_clinical_table),
)


def read_rows(
    place: str, rows: Iterator[Row], request: Request, sep: str | None, form: str | None = None
) -> Iterator[Table]:
    """No table if the rows are all blank. `sep` and `form` are as for `read_grid`."""
    skipped = request.options.skip_rows or 0
    rows = (row for row in rows if row[0] > skipped and any(map(str.strip, row[1])))
    head = list(itertools.islice(rows, _OPENING_ROWS))
    openings = [cells[0].strip() for _, cells in head]
    rows = itertools.chain(head, rows)
    for recognises, read in _FORMATS:
        if recognises(openings):
            yield from read(place, rows, request, sep)
            return
    if head and place.lower().endswith((".gct", ".gct.gz")) and request.options.skip_rows is None:
        raise ValueError(f"{place} does not begin as a GCT file does, with the line #1.2 or #1.3")
    if head:
        yield read_grid(place, rows, request, sep, form)
