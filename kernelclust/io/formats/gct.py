"""The Broad Institute's GCT, versions 1.2 and 1.3: a version, the table's size, then the table."""

import itertools
from collections.abc import Iterator, Sequence

import pandas as pd

from kernelclust.data.columns.cells import Spelling
from kernelclust.io.formats.grid import padded, read_grid
from kernelclust.io.formats.header import Row, filled, reach
from kernelclust.io.formats.remarks import is_remark
from kernelclust.io.options import Request, Table

_VERSIONS = ("#1.2", "#1.3")


def is_gct(openings: Sequence[str]) -> bool:
    return any(cell in _VERSIONS for cell in openings)


def _declared(place: str, row: Row) -> list[int]:
    """The numbers of features and of samples, and of the columns and rows that describe each."""
    sizes = " ".join(filled(row[1])).split()
    if len(sizes) not in (2, 4) or not all(size.isdecimal() and len(size) < 19 for size in sizes):
        raise ValueError(f"{place}, line {row[0]}: a GCT file gives its numbers of rows and columns here")
    return [*map(int, sizes), 1, 0][:4]


def _counted(place: str, rows: Iterator[Row], declared: int) -> Iterator[Row]:
    count = 0
    for row in rows:
        count += not is_remark(row[1])
        yield row
    if count != declared:
        raise ValueError(
            f"{place} declares {declared:,} rows of features, but has {count:,}; it is cut short, or was "
            "edited without correcting the line below the version"
        )


def read_gct(place: str, rows: Iterator[Row], request: Request, sep: str | None) -> Iterator[Table]:
    rows = itertools.dropwhile(lambda row: row[1][0].strip() not in _VERSIONS, rows)
    opening = list(itertools.islice(rows, 3))
    if len(opening) < 3:
        raise ValueError(f"{place} is a GCT file that ends before its table begins")
    _, sizes, header = opening
    n_features, n_samples, n_describing, n_annotations = _declared(place, sizes)
    start, width = 1 + n_describing, reach(header[1])
    if width != start + n_samples:
        raise ValueError(
            f"{place} declares {n_samples:,} samples on line {sizes[0]}, but line {header[0]} names "
            f"{max(width - start, 0):,}"
        )
    about = list(itertools.islice(rows, n_annotations))
    if not request.describes:
        table = itertools.chain([header], _counted(place, rows, n_features))
        yield read_grid(place, table, request.with_options(header=True, skip_rows=0), sep, "GCT", start)
    if about:
        grid = padded(about, width)
        cells = Spelling(missing=("na", "-666", *request.options.missing)).texts(grid[:, start:])
        samples = pd.Index([cell.strip() for cell in header[1][start:width]], dtype=object)
        frame = pd.DataFrame(cells.T, samples, [cell.strip() for cell in grid[:, 0]], dtype=object)
        yield Table(place, [frame], role="annotations")
