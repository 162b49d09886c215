"""Finds where a table begins: the titles above it, and whether its first row names the columns."""

import itertools
import re
from statistics import median_low

import numpy as np

from kernelclust.data.columns.cells import Spelling
from kernelclust.data.columns.inference import names_samples
from kernelclust.io.formats.identifiers import heads_identifiers

Row = tuple[int, list[str]]
"""A line number and its cells."""

_ANY_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*([eE][+-]?\d+)?\s*")


def filled(cells: list[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell]


def reach(cells: list[str]) -> int:
    """The length of a row without its trailing empty cells."""
    length = len(cells)
    while length and not cells[length - 1].strip():
        length -= 1
    return length


def _has_numbers(cells: list[str]) -> bool:
    return any(map(_ANY_NUMBER.fullmatch, cells))


def _looks_like_a_title(row: list[str], following: list[str], usual: int, length: int) -> bool:
    """`usual` and `length` count the filled cells, and all the cells, of a row well within the table."""
    cells = filled(row)
    if cells[0].startswith("#"):
        return len(row) != length or len(cells) == 1
    if len(cells) > 1 and names_samples(cells[0]):  # a survey's questions may each span several columns
        return False
    if len(cells) == 1 and usual == 2:  # R and pandas head a single column with just its name
        return bool(row[0].strip()) and (" " in cells[0] or not _ANY_NUMBER.fullmatch(following[-1]))
    return len(cells) <= usual / 2 or len(row) < length - 1


def _is_a_sample_with_gaps(row: list[str], below: list[list[str]], usual: int) -> bool:
    """A row with numbers is one, unless a heading is still to come."""
    return _has_numbers(row) and not any(
        len(filled(each)) >= usual and not _has_numbers(each) for each in below
    )


def count_titles(rows: list[list[str]]) -> int:
    """How many rows at the top are titles or comments."""
    lower = rows[len(rows) // 2 :][-9:]
    usual, length = median_low(len(filled(row)) for row in lower), median_low(map(len, lower))
    for position, (row, following) in enumerate(itertools.pairwise(rows)):
        below = rows[position + 1 : position + 10]
        if not _looks_like_a_title(row, following, usual, length) or _is_a_sample_with_gaps(
            row, below, usual
        ):
            return position
    return len(rows) - 1


def is_one_name_short(first: list[str], body: list[list[str]]) -> bool:
    """R writes no heading above the row names."""
    width = reach(first) + 1
    if not body or not first[0].strip() or names_samples(first[0].strip()):
        return False
    if len(first) >= width and any(map(_ANY_NUMBER.fullmatch, (first[width - 2], body[0][0]))):
        return False  # a first sample whose last value is missing, or a last column without a name
    longer = sum(reach(row) == width for row in body)
    return longer > len(body) / 2 or (longer > 0 and all(len(row) == width > len(first) for row in body))


def _pattern(cell: str) -> str:
    return re.sub(r"\d+", "0", cell.strip())


def _rising(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() or (steps < 0).all())


def _has_a_corner(grid: np.ndarray, values: np.ndarray) -> bool:
    """Is the first cell a heading such as `id`, or blank above a column of names?"""
    if corner := grid[0, 0].strip():
        return heads_identifiers(corner)
    return all(map(str.strip, grid[1:, 0])) and not (values[1:, 0] % 1 > 0).any()


def _opens_like_the_rest(grid: np.ndarray) -> bool:
    """As s1 above s2 and s3."""
    corner = grid[0, 0].strip()
    return corner != _pattern(corner) and _pattern(corner) in set(map(_pattern, grid[1:, 0]))


def _stands_out(top: np.ndarray, below: np.ndarray) -> bool:
    """Distinct whole numbers above fractions."""
    return bool((top % 1 == 0).all() and (below % 1 > 0).mean() > 0.8 and len(set(top)) == len(top))


def _numbers_the_columns(top: np.ndarray, below: np.ndarray) -> bool:
    """0, 1, 2, …, as pandas heads unnamed columns, and unlike any row below."""
    counts_up = top[0] in (0, 1) and (np.diff(top) == 1).all()
    return counts_up and (_stands_out(top, below) or len(top) > 3) and not (below == top).all(axis=1).any()


def _may_be_a_scale(top: np.ndarray, below: np.ndarray) -> bool:
    """As wavelengths, years or doses head their columns."""
    ordered = len(top) >= 8 and _rising(top) and not _rising(below[0])
    return ordered or (_stands_out(top, below) and len(top) > 2)


@np.errstate(invalid="ignore", over="ignore")  # a table may hold infinities
def has_header(place: str, line: int, grid: np.ndarray, spelling: Spelling) -> bool:
    """Does the first row of this rectangular grid name the columns? The first rule that applies decides."""
    first, body = grid[0], grid[1:]
    values, is_text = spelling.numbers(grid)
    if not len(body):
        return bool(is_text[0, -1])
    if _has_a_corner(grid, values):
        return True
    numeric = np.isfinite(values[1:]).sum(axis=0) > is_text[1:].sum(axis=0)
    if not numeric.any():
        return not _opens_like_the_rest(grid) and not (body == first).any()
    words_above_numbers = is_text[0, numeric].mean()
    if words_above_numbers > 0.5:
        return True
    if is_text[0, 0] and _opens_like_the_rest(grid):
        return False
    top, below = values[0, numeric], values[1:, numeric]
    if _numbers_the_columns(top, below):
        return True
    if words_above_numbers > 0 or _may_be_a_scale(top, below):
        raise ValueError(
            f"{place}, line {line}: cannot tell whether {', '.join(first[:4])}{', …' * (len(first) > 4)} "
            "are the names of the columns or the first sample; pass --header or --no-header"
        )
    return False


def further_headers(grid: np.ndarray, spelling: Spelling) -> int:
    """Return how many of the two rows below the first are headings too: text above columns of numbers."""
    for count, row in enumerate(grid[1:3], 1):
        if any(cell.startswith('{"ImportId"') for cell in row):  # Qualtrics' last row of headings
            return count
    values, is_text = spelling.numbers(grid[1:])
    numeric = np.isfinite(values[2:]).any(axis=0) & ~is_text[2:].any(axis=0)
    headings = ~np.isfinite(values[:2, numeric]).any(axis=1) & (is_text[:2, numeric].sum(axis=1) > 1)
    count = int(np.cumprod(headings).sum())
    return 0 if count == 1 and all(map(str.strip, grid[:2].flat)) else count  # a full row may be a title


def _or_last(last: str, name: str) -> str:
    return name or last


def joined_headings(rows: list[list[str]]) -> list[str]:
    """Return a name for each column. A question that spans several stands only above the first of them."""
    names = list(rows[0])
    spans = [not name or (j + 1 < len(names) and not names[j + 1]) for j, name in enumerate(names)]
    questions = list(itertools.accumulate(rows[0], _or_last))
    for j, part in enumerate(rows[1][: len(names)]):
        if spans[j] and part.strip():
            names[j] = f"{questions[j]} [{part.strip()}]".lstrip()
    return names
