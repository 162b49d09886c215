"""One column of a known type, and the numbers that stand for its cells."""

import re
import shlex
from collections.abc import Callable
from functools import cached_property
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._messages import Advised, examples
from kernelclust.data.columns import parsing
from kernelclust.data.columns.cells import MISSING_NUMBER, MISSING_TEXT, OTHER_SPACES, category, spelled
from kernelclust.data.columns.words import word_counts
from kernelclust.protocols import Matrix

NUMERIC = ("number", "amount", "count", "money", "percentage", "quantity")
TYPES = (*NUMERIC, "flag", "category", "ordered", "date", "date-dmy", "date-mdy", "duration")
TYPES += ("options", "text", "vector", "identifier", "describe")
_QUOTED = r"'[^']*'|" + r'"[^"]*"'
LISTED = re.compile(rf"[\[{{]\s*(?:(?:{_QUOTED}),?\s*)*[\]}}]")
_NO_NUMBER = [word.lower() for word in MISSING_NUMBER]


def is_sequence(cell: object) -> bool:
    return isinstance(cell, list | tuple | set | frozenset | np.ndarray)


def items(word: str, mark: str) -> list[str]:
    """Return the options that a cell lists, between marks or as Python and JSON write a list of texts."""
    if LISTED.fullmatch(word):
        return [quoted[1:-1].strip() for quoted in re.findall(_QUOTED, word)]
    return [item.strip() for item in word.split(mark)]


def key(word: str) -> str:
    """Return what the spellings of one level have in common."""
    return " ".join(category(word).casefold().split())


def _written(cell: Any) -> str:
    return repr(sorted(map(spelled, cell))) if is_sequence(cell) else str(cell)


@attrs.frozen(eq=False, slots=False)
class Cells:
    """A column as it was given. Text is read once for each distinct cell."""

    series: pd.Series
    _parsed: dict[tuple[Any, ...], Any] = attrs.field(factory=dict, init=False)

    @property
    def is_numeric(self) -> bool:
        return pd.api.types.is_numeric_dtype(self.series.dtype)

    @cached_property
    def first(self) -> object:
        """The first cell that is not empty, or None."""
        cells = self.series.array
        return next((cell for cell in cells if (len(cell) if is_sequence(cell) else not pd.isna(cell))), None)

    @cached_property
    def factors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's place among the distinct ones, −1 if it is empty, and those as text."""
        series = self.series
        if is_sequence(self.first) or isinstance(self.first, dict | None):
            series = series.astype(object).map(_written, na_action="ignore")
        codes, values = pd.factorize(series)
        words = np.asarray(values, dtype=object)
        if pd.api.types.infer_dtype(words) != "string":
            words = np.array([*map(spelled, values)], dtype=object)
        return codes, words

    @cached_property
    def words(self) -> np.ndarray:
        """The distinct cells, trimmed, and "" for the spellings of a gap."""
        words = pd.Series(self.factors[1], dtype="string[pyarrow]").str.strip()
        if words.str.contains("[^ -~]").any():
            words = words.map(category)
        return words.mask(words.isin(MISSING_TEXT), "").to_numpy(object)

    def parsed(self, parser: Callable[..., Any], *arguments: Any) -> Any:
        """Return what a parser makes of the `words`. It is run only once."""
        if (way := (parser, *arguments)) not in self._parsed:
            self._parsed[way] = parser(self.words, *arguments)
        return self._parsed[way]

    @cached_property
    def counts(self) -> np.ndarray:
        """How many cells each of the `words` stands for; none for a gap."""
        return np.bincount(self.factors[0] + 1, minlength=len(self.words) + 1)[1:] * (self.words != "")

    def spread(self, values: np.ndarray, empty: object = np.nan) -> np.ndarray:
        """Return a value for each cell, from one for each of the `words`."""
        return np.append(values, np.array([empty], values.dtype))[self.factors[0]]

    def refusal(self, wrong: np.ndarray, what: str, remedy: str = "describe") -> ValueError:
        """Return the error for the first of the `wrong` words, with the type that would get round it."""
        row, name = self.spread(wrong, False).argmax(), self.series.name
        place = f"sample {examples(self.series.index[[row]])} has {str(self.series.iloc[row])[:60]!r}"
        return advice(name, f"is not {what} ({place}); correct it, or say", remedy)


def advice(name: object, problem: str, *types: str) -> ValueError:
    """Return an error about a column that ends with the options which settle it."""
    python = " or ".join(f"column_types={{{name!r}: {each!r}}}" for each in types)
    command_line = " or ".join(f"--type {shlex.quote(f'{name}={each}')}" for each in types)
    return ValueError(Advised.of(f"column {name!r} {problem} ", python, command_line))


@attrs.frozen(eq=False)
class Column:
    """What a column was taken for."""

    type: str
    levels: list[str] = attrs.field(factory=list)
    """The levels of a category or a scale, the options, or the words."""
    mark: str = "."
    """The decimal mark of numbers, or what separates options."""
    unit: str = ""
    codes: list[float] = attrs.field(factory=list)
    """The numbers that mean "no answer"."""
    width: int = 1
    """The length of a vector."""
    asked: bool = False
    """Did the user name its type?"""
    describes: bool = False
    """Is it only for the profiles?"""
    exact: bool = False
    """As in formats 1 to 3, must a level be spelled as it was, and is an unknown one simply none of them?"""
    note: str = ""

    @property
    def has_indicators(self) -> bool:
        return bool(self.levels) and self.type in ("flag", "category", "options")

    def names(self, name: object) -> list[object]:
        """Return the names of the columns of numbers that stand for it."""
        if len(self.levels) == 1 and str(name).endswith(f"[{self.levels[0]}]"):  # a survey's tick box
            return [name]
        if self.has_indicators:
            return [f"{name}={level}" for level in self.levels]
        if self.type == "vector":
            return [f"{name}[{place}]" for place in range(self.width)]
        return [] if self.type == "identifier" else [*self.levels] if self.type == "text" else [name]

    def _parse(self, cells: Cells) -> np.ndarray:
        """Return the number of each of the distinct words, and refuse one that is neither that nor a gap."""
        if is_date := self.type.startswith("date"):
            numbers, what = cells.parsed(parsing.dates, self.type == "date-dmy"), "a date"
        elif self.type == "duration":
            numbers, what = cells.parsed(parsing.durations), "a duration"
        else:
            numbers, units = cells.parsed(parsing.quantities, self.mark)
            numbers = np.where((units != "") & (units != self.unit), np.nan, numbers)
            what = f"a number in {self.unit}" if self.unit else "numeric"
        wrong = np.isnan(numbers) & ~parsing.is_never(cells.words) if is_date else np.isnan(numbers)
        wrong[wrong] = [word.lower() not in _NO_NUMBER for word in cells.words[wrong]]
        if wrong.any():
            raise cells.refusal(wrong, what, "describe" if is_date else "category")
        return numbers

    def numbers(self, cells: Cells) -> np.ndarray:
        """Return a number for each cell of a column that holds one, with NaN for gaps."""
        series, is_date = cells.series, self.type.startswith("date")
        if series.dtype.kind == "M" and is_date:
            return parsing.years(series)
        if series.dtype.kind == "m" and self.type == "duration":
            return (series / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
        if cells.is_numeric and not is_date:
            values = series.to_numpy(float, na_value=np.nan)
        else:
            values = cells.spread(self._parse(cells))
        return np.where(np.isin(values, self.codes), np.nan, values) if self.codes else values

    def _places(self, words: np.ndarray) -> np.ndarray:
        """Return each word's place among the levels, or −1."""
        if self.exact:
            places = {level.translate(OTHER_SPACES): place for place, level in enumerate(self.levels)}
            places |= {level: place for place, level in enumerate(self.levels)}
        else:
            places, words = {key(level): place for place, level in enumerate(self.levels)}, map(key, words)  # type: ignore[assignment]
        return np.array([places.get(word, -1) for word in words], dtype=int)

    def _ticks(self, cells: Cells) -> tuple[sparse.csr_array, int]:
        """Return the indicators of the options, and how many cells list an unknown one."""
        listed = [[*filter(None, items(word, self.mark))] for word in (*cells.words, "")]
        rows = np.repeat(np.arange(len(listed)), [*map(len, listed)])
        places = self._places(np.array([item for own in listed for item in own], dtype=object))
        entries = np.ones((places >= 0).sum()), (rows[places >= 0], places[places >= 0])
        table = sparse.csr_array(entries, (len(listed), len(self.levels))).sign()
        return table[cells.factors[0]], int(cells.counts[np.unique(rows[places < 0])].sum())

    def _vectors(self, cells: Cells) -> np.ndarray:
        rows = np.full((len(cells.series), self.width), np.nan)
        for row, cell in enumerate(cells.series):
            if (own := as_vector(cell)) is not None and own.shape in ((self.width,), (0,)):
                rows[row] = own if own.size else np.nan
            elif is_sequence(cell) or not (pd.isna(cell) or cell in MISSING_TEXT):
                sample = examples(cells.series.index[[row]])
                problem = f"is not a list of {self.width} numbers for sample {sample}; correct it, or say"
                raise advice(cells.series.name, problem, "options", "identifier")
        return rows

    def encode(self, cells: Cells) -> tuple[Matrix, np.ndarray | None, int]:
        """Return n × `names` numbers, a mask of the gaps, and how many cells hold an unknown level.

        Indicators mark a gap by NaN in the first level. There is no mask where a blank cell is an answer.
        """
        if self.type == "text":
            return word_counts(cells.spread(cells.words, ""), self.levels), None, 0
        if self.type == "options":
            ticks, unknown = self._ticks(cells)
            return ticks, None, unknown
        if self.type == "vector" or not self.levels:
            rows = self._vectors(cells) if self.type == "vector" else self.numbers(cells)[:, None]
            return rows, np.isnan(rows).all(axis=1), 0
        own = self._places(cells.factors[1] if self.exact else cells.words)
        places, n = cells.spread(own, -1), len(cells.series)
        gaps = cells.factors[0] < 0 if self.exact else places < 0
        unknown = 0 if self.exact else int(cells.counts[own < 0].sum())
        if self.type == "ordered":
            return np.where(gaps, np.nan, places + 1.0)[:, None], gaps, unknown
        entries = np.where(gaps, np.nan, places >= 0).astype(np.float32), places.clip(min=0), np.arange(n + 1)
        return sparse.csr_array(entries, (n, len(self.levels))), gaps, unknown


def as_vector(cell: object) -> np.ndarray | None:
    """Return a list of numbers, or text such as "[0.1, 2]", as an array; None for anything else."""
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        cell = cell[1:-1].replace(",", " ").split()
    try:
        return np.asarray(cell, dtype=float) if is_sequence(cell) else None
    except (TypeError, ValueError):
        return None
