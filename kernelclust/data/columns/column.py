"""One column of a known type, and the numbers that stand for its cells."""

from functools import cached_property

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
_NO_NUMBER = [word.lower() for word in MISSING_NUMBER]


def is_sequence(cell: object) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)


def key(word: str) -> str:
    """Return what the spellings of one level have in common."""
    return " ".join(category(word).casefold().split())


@attrs.frozen(eq=False, slots=False)
class Cells:
    """A column as it was given. Text is read once for each distinct cell."""

    series: pd.Series

    @property
    def is_numeric(self) -> bool:
        return pd.api.types.is_numeric_dtype(self.series.dtype)

    @cached_property
    def first(self) -> object:
        """The first cell that is not empty, or None."""
        cells = self.series.array
        return next((cell for cell in cells if is_sequence(cell) or not pd.isna(cell)), None)

    @cached_property
    def factors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's place among the distinct ones, −1 if it is empty, and those as text."""
        series = self.series
        if is_sequence(self.first):
            series = series.map(lambda cell: ",".join(map(str, cell)), na_action="ignore")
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

    @cached_property
    def parsed(self) -> dict[tuple[str, ...], np.ndarray]:
        """The numbers of the `words`, by the way of reading them."""
        return {}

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
    quote = "'" * (not str(name).isidentifier())
    command_line = " or ".join(f"--type {quote}{name}={each}{quote}" for each in types)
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
        if self.has_indicators:
            return [f"{name}={level}" for level in self.levels]
        if self.type == "vector":
            return [f"{name}[{place}]" for place in range(self.width)]
        return [] if self.type == "identifier" else [*self.levels] if self.type == "text" else [name]

    def _parse(self, cells: Cells) -> np.ndarray:
        """Return the number of each of the distinct words, and refuse one that is neither that nor a gap."""
        if is_date := self.type.startswith("date"):
            numbers, what = parsing.dates(cells.words, self.type == "date-dmy"), "a date"
        elif self.type == "duration":
            numbers, what = parsing.durations(cells.words), "a duration"
        else:
            numbers, units = parsing.quantities(cells.words, self.mark)
            numbers[(units != "") & (units != self.unit)] = np.nan
            what = f"a number in {self.unit}" if self.unit else "numeric"
        wrong = np.isnan(numbers)
        wrong[wrong] = [word.lower() not in _NO_NUMBER for word in cells.words[wrong]]
        if wrong.any():
            raise cells.refusal(wrong, what, "describe" if is_date else "category")
        return numbers

    def numbers(self, cells: Cells) -> np.ndarray:
        """Return a number for each cell of a column that holds one, with NaN for gaps."""
        series, is_date = cells.series, self.type.startswith("date")
        if series.dtype.kind in "mM":
            return parsing.years(series) if is_date else (series / pd.Timedelta(days=1)).to_numpy(float)
        if cells.is_numeric and not is_date:
            values = series.to_numpy(float, na_value=np.nan)
        else:
            if (way := (self.type, self.mark, self.unit)) not in cells.parsed:
                cells.parsed[way] = self._parse(cells)
            values = cells.spread(cells.parsed[way])
        return np.where(np.isin(values, self.codes), np.nan, values) if self.codes else values

    def _places(self, words: np.ndarray) -> np.ndarray:
        """Return each word's place among the levels, or −1."""
        if self.exact:
            places = {level.translate(OTHER_SPACES): place for place, level in enumerate(self.levels)}
            places |= {level: place for place, level in enumerate(self.levels)}
        else:
            places, words = {key(level): place for place, level in enumerate(self.levels)}, map(key, words)  # type: ignore[assignment]
        return np.array([places.get(word, -1) for word in words], dtype=int)

    def _ticks(self, cells: Cells) -> sparse.csr_array:
        ticked = [np.unique(self._places(np.array(word.split(self.mark)))) for word in (*cells.words, "")]
        ticked = [own[own >= 0] for own in ticked]
        places, ends = np.concatenate(ticked), np.cumsum([0, *map(len, ticked)])
        table = sparse.csr_array((np.ones(len(places)), places, ends), (len(ticked), len(self.levels)))
        return table[cells.factors[0]]

    def _vectors(self, cells: Cells) -> np.ndarray:
        rows = np.full((len(cells.series), self.width), np.nan)
        for row, cell in enumerate(cells.series):
            if is_sequence(own := as_vector(cell)) and np.shape(own) == (self.width,):
                rows[row] = own
            elif is_sequence(cell) or not (pd.isna(cell) or cell in MISSING_TEXT):
                problem = (
                    f"is not a list of {self.width} numbers for sample {examples(cells.series.index[[row]])}"
                )
                raise advice(cells.series.name, f"{problem}; correct it, or say", "identifier")
        return rows

    def encode(self, cells: Cells) -> tuple[Matrix, np.ndarray | None, int]:
        """Return n × `names` numbers, a mask of the gaps, and how many cells hold an unknown level.

        Indicators mark a gap by NaN in the first level. There is no mask where a blank cell is an answer.
        """
        if self.type == "text":
            return word_counts(cells.spread(cells.words, ""), self.levels), None, 0
        if self.type == "options":
            return self._ticks(cells), None, 0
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
