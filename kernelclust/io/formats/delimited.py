"""CSV, TSV and other delimited text, gzipped or not."""

import csv
import gzip
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from kernelclust.io.formats import gene_counts
from kernelclust.io.formats.header import Row
from kernelclust.io.formats.published import read_rows
from kernelclust.io.limits import MAX_LINE, checked_tail
from kernelclust.io.options import Orientation, Request, Table

_NUMBER = re.compile(r"\s*[-+−]?\d[\d.]*(,\d+)?([eE][+-]?\d+)?\s*")
_FEATURE_COUNTS = re.compile(r"Geneid([\t,])Chr\1Start")
_MARKUP = re.compile(r"""\s*(<[?!]|<html|\{\s*"|\[\s*[{\[])""")
_QUOTED = re.compile(r'"[^"]*"')
_TAB_BETWEEN_CELLS = re.compile(r"[^\s,;|]\t+[^\s,;|]")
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


@contextmanager
def open_lines(path: Path, encoding: str) -> Iterator[Iterator[str]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=encoding, newline="") as stream:
        yield _lines(path, stream, encoding)


def separator(lines: list[str], candidates: str) -> str:
    """The one that lays bare the most numbers, then the one that gives the most even rows."""
    sample = [line[:_SAMPLE_CHARACTERS].rstrip("\r\n") for line in lines if line.strip()]
    sample = [line for line in sample if not line.startswith("# ")] or sample
    # featureCounts' cells, such as 1;200;3000, hold more numbers than its rows do.
    if heading := next(filter(None, map(_FEATURE_COUNTS.match, sample)), None):
        return heading[1]
    # No cell holds a bare tab, whatever else it holds.
    if sum(bool(_TAB_BETWEEN_CELLS.search(_QUOTED.sub("q", line))) for line in sample) > len(sample) / 2:
        return "\t"

    def score(sep: str) -> tuple[bool, int, int]:
        rows = [next(csv.reader([line], delimiter=sep, skipinitialspace=True)) for line in sample]
        splits = sum(len(row) > 1 for row in rows) > len(rows) / 2
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for row in rows for cell in row)
        return splits, numbers, max(Counter(map(len, rows)).values(), default=0)

    best = max(candidates, key=score)
    return best if score(best)[0] else ","


def _swallows_rows(cells: list[str], sep: str, width: int) -> bool:
    """Is a cell of several lines the work of stray quotation marks, rather than a long comment?"""
    lines = re.split(r"\r\n?|\n", sep.join(cells))
    whole_rows = sum(line.count(sep) == width - 1 for line in lines) if width > 1 else 0
    return whole_rows > 1 or (len(re.findall(r"\r\n?|\n", cells[-1])) > 1 and sep in cells[-1])


def _rows(path: Path, lines: Iterator[str], sep: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))  # the default is too short for a genome
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    start, width = 1, 0
    try:
        for cells in reader:
            if reader.line_num > start and any(
                _swallows_rows(cells, sep, each) for each in (width, len(cells))
            ):
                raise csv.Error(
                    f"a quotation mark is opened, and takes in the rows up to line {reader.line_num}"
                )
            yield start, cells
            start, width = reader.line_num + 1, len(cells) or width
    except csv.Error as error:
        raise ValueError(f"{path}, line {start}: {error}") from None


def read_delimited(path: Path, request: Request) -> Iterator[Table]:
    options = request.options
    tail = checked_tail(path, request.stream_limit)
    with open_lines(path, options.encoding) as lines:
        first: list[str] = []
        while len(first) < _SAMPLE_LINES and sum(map(len, first)) < MAX_LINE and (line := next(lines, "")):
            first.append(line)
        if _MARKUP.match("".join(first)):
            raise ValueError(f"{path} holds JSON, XML or HTML, and no table of delimited text")
        spaces = "" if re.search(r"(?i)\.[ct]sv(\.gz)?$", path.name) else " "
        sep = options.sep or separator(first[options.skip_rows :], "\t;|," + spaces)
        form, empty = None if request.describes else gene_counts.form_of(first[:10], tail), True
        for table in read_rows(
            str(path), _rows(path, itertools.chain(first, lines), sep), request, sep, form
        ):
            empty = False
            transposed = table.orientation is Orientation.TRANSPOSED and not request.describes
            yield gene_counts.as_samples(path, table, request) if transposed else table
        if empty:
            is_matrix = request.describes and any(map(str.strip, first))
            raise ValueError(f"{path} {'says nothing about its samples' if is_matrix else 'is empty'}")
