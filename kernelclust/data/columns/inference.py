"""Tells what a column holds from its cells."""

import re
from collections import Counter

import attrs
import numpy as np
import pandas as pd

from kernelclust.data.columns import parsing
from kernelclust.data.columns.cells import CENSORED, MISSING_NUMBER, is_number
from kernelclust.data.columns.column import (
    LISTED,
    NUMERIC,
    Cells,
    Column,
    advice,
    as_vector,
    is_sequence,
    items,
    key,
)
from kernelclust.data.columns.ratings import in_order
from kernelclust.data.columns.words import mean_words, vocabulary

_SUBJECTS = "sample|patient|subject|participant|specimen|person|individual|donor|mouse|animal|customer|user"
_ENDS_IN_ID = re.compile(r"(?i:(.*[\W_])?(id|identifier|uid|uuid))|.*[a-z](ID|Id)")
_NAMES_A_SAMPLE = re.compile(
    rf"(?i)#?\s*(({_SUBJECTS})s?[\W_]?(id|name|no\.?|nr\.?|number|code|#)?|ids|barcode|mrn|accession|"
    r"row\.?names|obs_names)"
)
_PERSONAL = re.compile(
    r"(?i)((full|first|last|sur|given|family)[\W_]?)?name|(.*[\W_])?(e-?mail|address|phone)"
)
_MANY = 30  # distinct cells; more of them under a heading such as `patient` are people, and no categories
_NO_ANSWER = [
    sign * (10.0**digits - less) for sign in (1, -1) for digits in range(2, 8) for less in (1, 2, 3)
]
NO_ANSWER = np.array([*_NO_ANSWER, -9, *(sign * (10.0**d - 0.1) for sign in (1, -1) for d in (2, 3, 4))])
_FAR = 2.0  # times the range of a column's other values
_MOST_LEVELS = 2000  # the indicators are read as dense rows
_DISTINCT = 0.9  # of the cells; a few repeats do not make identifiers a category
_PROSE = 3  # words in a cell; names have two
_JUDGED = 200  # distinct cells from which the type is told


def names_samples(name: str) -> bool:
    """Is this a column heading such as `id`, `patient` or `Sample Name`?"""
    return bool(_ENDS_IN_ID.fullmatch(name) or _NAMES_A_SAMPLE.fullmatch(name))


def numbers_samples(name: object, values: np.ndarray) -> bool:
    """Are these many whole numbers under a heading such as `id`, or a running number under any name?"""
    if not isinstance(name, str) or len(values) < 5 or (values % 1 != 0).any():
        return False
    if names_samples(name):
        count = len(pd.unique(values))
        return count >= _DISTINCT * len(values) or (count > _MANY and bool(_ENDS_IN_ID.fullmatch(name)))
    return bool(np.ptp(values) == len(values) - 1 and len(pd.unique(values)) == len(values))


def no_answer_codes(values: np.ndarray) -> list[float]:
    """Return the numbers such as 99 and −999 that lie far outside the column's scale, or alone below zero."""
    suspect = np.isin(values, NO_ANSWER)
    codes, rest = np.unique(values[suspect]), values[~suspect & ~np.isnan(values)]
    if not codes.size or not rest.size or not (span := np.ptp(rest)):
        return []
    below = rest.min() - (_FAR * span if rest.min() < 0 else min(_FAR * span, rest.min()))
    return codes[(codes > rest.max() + _FAR * span) | (codes < below)].tolist()


def _levels(words: np.ndarray, counts: np.ndarray) -> tuple[dict[str, str], Counter[str], int]:
    """Return each level's commonest spelling and its count, by key, and how many spellings were joined."""
    spellings: dict[str, str] = {}
    totals: Counter[str] = Counter()
    pairs = sorted(zip((-counts[counts > 0]).tolist(), words[counts > 0], strict=True))
    for count, word in pairs:
        spellings.setdefault(own := key(word), word)
        totals[own] -= count
    return spellings, totals, len({word for _, word in pairs}) - len(spellings)


def _options(cells: Cells, asked: bool) -> Column | None:
    """Return ticked options, if the cells are lists of fewer items than there are distinct cells."""
    is_listed = all(LISTED.fullmatch(word) for word in cells.words[:_JUDGED] if word)
    for mark in ";|,":
        if not any(mark in word for word in cells.words[:_JUDGED]) and not (asked and mark == ","):
            continue
        listed = Counter(item for word in cells.words for item in items(word, mark) if item)
        spellings, totals, _ = _levels(np.array([*listed], dtype=object), np.array([*listed.values()]))
        recurring = np.mean([count > 1 for count in totals.values()] or [0])
        if asked or is_listed or (len(spellings) < np.count_nonzero(cells.counts) and recurring > 0.5):
            levels = sorted(spellings[own] for own, _ in totals.most_common(_MOST_LEVELS))
            note = f"a flag for each of {len(levels):,} options"
            return Column("options", levels, mark, note=note) if levels else None
    return None


def _category(cells: Cells, asked: str | None) -> Column:
    """Return a scale, a flag or a category. A level that one sample has links it to no other."""
    spellings, totals, joined = _levels(cells.words, cells.counts)
    notes, dtype = [f"{joined:,} spellings joined to others"] * bool(joined), cells.series.dtype
    order = in_order(list(spellings)) if asked in (None, "ordered") else None
    if asked in (None, "ordered") and isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        spellings = {key(word): word for word in Cells(pd.Series(dtype.categories)).words if word}
        order = list(spellings)
    if order:
        notes += ["answers off the scale taken for gaps"] * (len(order) < len(spellings))
        note = "; ".join([f"{len(order):,} levels in their order", *notes])
        return Column("ordered", [spellings[own] for own in order], note=note)
    if asked == "ordered":
        problem = "has levels whose order is unknown; make it an ordered pandas category or numbers, or say"
        raise advice(cells.series.name, problem, "category")
    if len(spellings) == 1 and cells.counts.sum() < len(cells.series):
        return Column("options", [*spellings.values()], "\0", note="filled in or not")
    kept = [own for own, count in totals.most_common(_MOST_LEVELS) if count > 1] or [*totals][:_MOST_LEVELS]
    notes += [f"{len(totals) - len(kept):,} rare levels taken for gaps"] * (len(kept) < len(totals))
    note = "; ".join([f"{len(kept):,} level{'s' * (len(kept) > 1)}", *notes])
    return Column("flag" if len(kept) == 2 else "category", sorted(spellings[own] for own in kept), note=note)


def _quantity(cells: Cells, asked: str | None) -> Column:
    mark = parsing.decimal_mark_of(cells.words)
    units = sorted(set(cells.parsed(parsing.quantities, mark)[1]) - {""})
    if len(units) > 1 and not np.isnan(cells.parsed(parsing.durations)[cells.counts > 0]).any():
        return Column("duration", note="read as days")
    if len(units) > 1:
        problem = f"has numbers in several units ({', '.join(units[:4])}); bring them to one, or say"
        raise advice(cells.series.name, problem, "category", "identifier")
    unit = "".join(units)
    blanks = len(cells.series) - cells.counts.sum() - cells.series.isna().sum()
    notes = [f"read in {unit}"] * bool(unit) + [f"{blanks:,} blank cells taken for gaps"] * bool(blanks)
    return Column(asked or parsing.type_of_unit(unit), mark=mark, unit=unit, note="; ".join(notes))


def _date(cells: Cells, asked: str | None) -> Column:
    if cells.series.dtype.kind == "M":
        return Column("date", note="read as years")
    day_first = parsing.day_comes_first(cells.words) if asked in (None, "date") else asked == "date-dmy"
    if day_first is None:
        problem = f"has dates such as {cells.first!r} that may open with the day or the month; say"
        raise advice(cells.series.name, problem, "date-dmy", "date-mdy")
    return Column("date-dmy" if day_first else "date", note="read as years" + ", day first" * day_first)


def guess(cells: Cells) -> str:
    """Return the broad type of a column that does not hold plain numbers."""
    dtype, first = cells.series.dtype, cells.first
    if dtype.kind in "mM" or isinstance(dtype, pd.CategoricalDtype):
        return {"M": "date", "m": "duration"}.get(dtype.kind, "category")
    if (vector := as_vector(first)) is not None and (vector.size > 1 or (vector.size and is_sequence(first))):
        return "vector" if isinstance(first, str) or np.asarray(first).dtype.kind in "fiub" else "options"
    if is_sequence(first) or isinstance(first, dict):
        return "options" if is_sequence(first) else "identifier"
    filled = cells.counts > 0
    some = np.flatnonzero(filled)[:: -(-int(filled.sum()) // _JUDGED) or 1]
    some = some[[word.lower() not in MISSING_NUMBER for word in cells.words[some]]] if some.size else some
    words, counts = cells.words[some], cells.counts[some]
    if not some.size:
        return "category" if filled.any() else "number"

    def mostly(matches: object) -> bool:
        return bool(np.average(np.asarray(matches), weights=counts) > 0.5)

    for name, pattern in ("date", parsing.DATE), ("duration", parsing.DURATION):
        if mostly([bool(pattern.fullmatch(word)) for word in words]):
            return name
    levels = {key(word) for word in words}
    distinct = filled.sum() / cells.counts.sum() * len(levels) / len(words)
    heading = str(cells.series.name)
    if filled.sum() > _MANY and (names_samples(heading) or _PERSONAL.fullmatch(heading)):
        return "identifier"
    if len(words) == filled.sum() and in_order(list(levels)):
        return "category"
    numbers, units = parsing.quantities(words, parsing.decimal_mark_of(words))
    is_code = any(re.fullmatch(r"0\d+", word) for word in words)  # leading zeros, as in postcodes
    is_truth = {word.lower() for word in words} <= {"true", "false"}
    # "1 star" beside "2 stars" is a number, and "1 Main" beside "2 Elm" is none.
    has_unit = np.array([each == "" or (units == each).mean() > 0.1 for each in units])
    measured = ~np.isnan(numbers) & has_unit
    censored = np.array([bool(CENSORED.fullmatch(word)) for word in words])
    if measured.any() and mostly(measured | censored) and not is_code and not is_truth:
        return "identifier" if distinct == 1 and names_samples(heading) else "number"
    if not all(map(is_number, words)) and _options(cells, False):
        return "options"
    if mean_words(words.tolist()) >= _PROSE and (distinct > 0.5 or filled.sum() > _JUDGED):
        return "text"
    return "identifier" if distinct >= _DISTINCT and filled.sum() > 2 else "category"


def _typed(cells: Cells, asked: str | None) -> Column:
    broad = asked or guess(cells)
    if cells.is_numeric and broad in (*NUMERIC, "ordered", "flag", "duration"):
        return Column(broad)
    if broad in NUMERIC:
        return _quantity(cells, asked)
    if broad.startswith("date"):
        return _date(cells, asked)
    if broad == "duration":
        return Column(broad, note="read as days")
    if broad == "vector":
        return Column(broad, width=np.size(as_vector(cells.first)), note="a view of its own")
    if broad == "text" and (words := vocabulary(cells.spread(cells.words, ""))):
        return Column(broad, words, note=f"a view of its {len(words):,} recurring words")
    if broad in ("identifier", "text"):
        return Column("identifier", note="left out")
    if broad == "options":
        return _options(cells, True) or Column("identifier", note="left out")
    return _category(cells, asked)


def _describing(cells: Cells) -> Column:
    """Return the column as the profiles can show it, with whatever cannot be parsed as categories."""
    if not cells.is_numeric and guess(cells) in ("text", "vector", "identifier"):
        return Column("identifier", asked=True, note="left out")
    try:
        return attrs.evolve(Column("number") if cells.is_numeric else infer(cells), describes=True)
    except ValueError:
        return attrs.evolve(_category(cells, "category"), describes=True)


def infer(cells: Cells, asked: str | None = None) -> Column:
    """Return what a column holds, or how it is read as the type that was `asked` for."""
    if asked == "describe":
        return _describing(cells)
    column = attrs.evolve(_typed(cells, asked), asked=asked is not None)
    if not column.levels and column.type not in ("identifier", "vector"):
        column.numbers(cells)  # a stray word is refused now, with the other columns' faults
    return column
