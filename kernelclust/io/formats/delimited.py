"""CSV, TSV and other delimited text, gzipped or not."""

import csv
import gzip
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from kernelclust.io.formats.grid import Row, read_grid
from kernelclust.io.limits import MAX_LINE, check_text_file
from kernelclust.io.options import Request, Table

_NUMBER = re.compile(r"\s*[-+−]?\d[\d.]*(,\d+)?([eE][+-]?\d+)?\s*")
_SAMPLE_LINES = 100
_SAMPLE_CHARACTERS = 2000


def _lines(path: Path, stream: IO[str], encoding: str) -> Iterator[str]:
    advice = "name its encoding with --encoding (Excel writes cp1252 or utf-16), or save it as UTF-8"
    try:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise ValueError(f"{path}, line {number} is longer than the limit of {MAX_LINE:,} characters")
            if "\0" in line:
                raise ValueError(f"{path}, line {number} has NUL bytes; if it is text at all, {advice}")
            yield line
    except UnicodeError:
        raise ValueError(f"{path} is not {encoding.removesuffix('-sig')} text; {advice}") from None


def _separator(lines: list[str], candidates: str) -> str:
    """The one that lays bare the most numbers, then the one that gives the most even rows."""
    sample = [line[:_SAMPLE_CHARACTERS].rstrip("\r\n") for line in lines if line.strip()]

    def score(sep: str) -> tuple[bool, int, int]:
        rows = [next(csv.reader([line], delimiter=sep, skipinitialspace=True)) for line in sample]
        splits = sum(len(row) > 1 for row in rows) > len(rows) / 2
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for row in rows for cell in row)
        return splits, numbers, max(Counter(map(len, rows)).values(), default=0)

    best = max(candidates, key=score)
    return best if score(best)[0] else ","


def _rows(path: Path, lines: Iterator[str], sep: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))  # the default is too short for a genome
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            if reader.line_num > start and any(cell.count("\n") > 1 and sep in cell for cell in cells[-1:]):
                raise csv.Error("a quotation mark is opened and not closed")
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {start}: {error}") from None


def read_delimited(path: Path, request: Request) -> Iterator[Table]:
    options = request.options
    check_text_file(path, request.stream_limit)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=options.encoding, newline="") as stream:
        lines = _lines(path, stream, options.encoding)
        first: list[str] = []
        while len(first) < _SAMPLE_LINES and sum(map(len, first)) < MAX_LINE and (line := next(lines, "")):
            first.append(line)
        spaces = "" if re.search(r"(?i)\.[ct]sv(\.gz)?$", path.name) else " "
        sep = options.sep or _separator(first[options.skip_rows :], "\t;|," + spaces)
        table = read_grid(str(path), _rows(path, itertools.chain(first, lines), sep), request, sep)
        if table is None:
            raise ValueError(f"{path} is empty")
        yield table
