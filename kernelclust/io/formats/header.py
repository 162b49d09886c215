"""Finds where a table begins: the titles above it, and whether its first row names the columns."""

import itertools
import re
from statistics import median_low

import numpy as np

from kernelclust.io.formats.cells import Spelling
from kernelclust.io.formats.identifiers import heads_identifiers, names_samples

_ANY_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*([eE][+-]?\d+)?\s*")


def filled(cells: list[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell]


def reach(cells: list[str]) -> int:
    """The length of a row without its trailing empty cells."""
    length = len(cells)
    while length and not cells[length - 1].strip():
        length -= 1
    return length


def count_titles(rows: list[list[str]]) -> int:
    """How many rows at the top are titles or comments."""
    lower = rows[len(rows) // 2 :][-9:]
    usual, length = median_low(len(filled(row)) for row in lower), median_low(map(len, lower))
    for position, (row, following) in enumerate(itertools.pairwise(rows)):
        cells = filled(row)
        if cells[0].startswith("#"):
            title = len(row) != length or len(cells) == 1
        elif len(cells) == 1 and usual == 2:  # R and pandas head a single column with just its name
            title = bool(row[0].strip()) and (" " in cells[0] or not _ANY_NUMBER.fullmatch(following[-1]))
        else:
            title = len(cells) <= usual / 2 or len(row) < length - 1
        # A row with numbers is a sample with gaps, unless a heading is still to come.
        if title and any(map(_ANY_NUMBER.fullmatch, cells)):
            below = rows[position + 1 : position + 10]
            title = any(len(filled(r)) >= usual and not any(map(_ANY_NUMBER.fullmatch, r)) for r in below)
        if not title:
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


def has_header(place: str, line: int, grid: np.ndarray, spelling: Spelling) -> bool:
    """Does the first row of this rectangular grid name the columns?"""
    first, body = grid[0], grid[1:]
    values, is_text = spelling.numbers(grid)
    corner = first[0].strip()
    if not len(body):
        return bool(is_text[0, -1])
    numeric = np.isfinite(values[1:]).sum(axis=0) > is_text[1:].sum(axis=0)
    unnamed_index = not corner and all(map(str.strip, body[:, 0])) and not (values[1:, 0] % 1 > 0).any()
    if unnamed_index or (corner and heads_identifiers(corner)):
        return True
    like_the_rest = corner != _pattern(corner) and _pattern(corner) in set(map(_pattern, body[:, 0]))
    if not numeric.any():
        return not like_the_rest and not (body == first).any()
    share = is_text[0, numeric].mean()
    if share > 0.5:
        return True
    top, below = values[0, numeric], values[1:, numeric]
    stands_out = (top % 1 == 0).all() and (below % 1 > 0).mean() > 0.8 and len(set(top)) == len(top)
    counts_up = top[0] in (0, 1) and (np.diff(top) == 1).all() and (stands_out or len(top) > 3)
    if is_text[0, 0] and like_the_rest:
        return False
    if counts_up and not (below == top).all(axis=1).any():
        return True
    ordered = len(top) >= 8 and _rising(top) and not _rising(below[0])
    if share > 0 or ordered or (stands_out and len(top) > 2):
        raise ValueError(
            f"{place}, line {line}: cannot tell whether {', '.join(first[:4])}{', …' * (len(first) > 4)} "
            "are the names of the columns or the first sample; pass --header or --no-header"
        )
    return False
