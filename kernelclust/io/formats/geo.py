"""GEO's series matrices: lines about the series and its samples, then a table between two marks."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from kernelclust.data.columns.cells import Spelling
from kernelclust.io.formats.grid import read_grid
from kernelclust.io.formats.header import Row, filled
from kernelclust.io.options import Request, Table

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"
# The other lines are protocols and addresses.
_KEPT = (
    "title",
    "source_name",
    "organism",
    "description",
    "platform_id",
    "instrument_model",
    "submission_date",
)


def is_series_matrix(openings: Sequence[str]) -> bool:
    return any(cell.startswith(("!Series_", "!Sample_", _BEGIN)) for cell in openings)


def _annotations(about: list[list[str]], request: Request) -> pd.DataFrame | None:
    """A characteristic is `key: value`, and one line may hold different keys for different samples."""
    ids = next((filled(cells[1:]) for cells in about if cells[0] == "!Sample_geo_accession"), None)
    if not ids:
        return None
    records: list[dict[str, str]] = [{} for _ in ids]
    for heading, *cells in about:
        field, channel = (
            heading.removeprefix("!Sample_").removesuffix("_ch1"),
            "_ch2" * heading.endswith("_ch2"),
        )
        for record, cell in zip(records, map(str.strip, cells), strict=False):
            key, colon, value = cell.partition(":")
            if field.startswith("characteristics") and cell:
                key, value = (key.strip() + channel, value.strip()) if colon else (field, cell)
                record[key] = f"{record[key]}; {value}" if key in record else value
            elif field in _KEPT and cell:
                record[field] = f"{record[field]}; {cell}" if field in record else cell
    frame = pd.DataFrame(records, dtype=object).fillna("")
    texts = Spelling(missing=request.options.missing).texts(np.asarray(frame, dtype=object))
    frame = pd.DataFrame(texts, pd.Index(ids, dtype=object), frame.columns, dtype=object)
    chosen = [name for name in request.options.id_column if name in frame and request.describes]
    return frame.set_index(chosen[0]) if chosen else frame


def _up_to_the_end(place: str, rows: Iterator[Row]) -> Iterator[Row]:
    for row in rows:
        if row[1][0].strip() == _END:
            return
        yield row
    raise ValueError(f"{place} is cut short: the line {_END} is missing; download it again")


def read_series_matrix(place: str, rows: Iterator[Row], request: Request, sep: str | None) -> Iterator[Table]:
    above = itertools.takewhile(lambda row: row[1][0].strip() != _BEGIN, rows)
    about = [[cells[0].strip(), *cells[1:]] for _, cells in above if cells[0].strip().startswith("!Sample_")]
    annotations = _annotations(about, request)
    if not request.describes:
        head = list(itertools.islice(rows, 2))
        if len(head) < 2 or any(cells[0].strip() == _END for _, cells in head):
            raise ValueError(
                f"{place} is a GEO series matrix with no table of values. A sequencing series keeps them in "
                "its supplementary files: read one of those, with this file as --annotations"
            )
        table = _up_to_the_end(place, itertools.chain(head, rows))
        yield read_grid(place, table, request.with_options(header=True, skip_rows=0), sep, "GEO", n_leading=1)
    if annotations is not None:
        yield Table(place, [annotations], role="annotations")
