"""Finds the column that names the samples."""

import re
from collections.abc import Callable, Collection, Sequence

import attrs
import pandas as pd

from kernelclust._messages import note
from kernelclust.data.columns.cells import INTEGER, MISSING_NUMBER, is_number
from kernelclust.data.columns.column import Cells
from kernelclust.data.columns.inference import guess, names_samples
from kernelclust.io.options import Request

# These are also the names of measurements, so they count only over text or whole numbers.
_MAY_NAME = re.compile(r"(?i)name|case|code|key|record|item|cell|gene|probe|feature|symbol")
_COUNTER = re.compile(r"(?i)|unnamed: 0|\.\.\.1|index|row|no\.?|nr\.?|#")
_NAMES_A_FEATURE = re.compile(
    r"(?i)#?\s*(((hugo|hgnc|mgi|entrez|ensembl|ncbi|external)[\W_]?)?(gene|transcript|probe([\W_]?set)?|"
    r"mirna|cpg|otu|asv)s?([\W_]?(id|name|symbol)s?)?|(hugo|hgnc|mgi)[\W_]?symbol|(entrez|ensembl)([\W_]?id)?|"
    r"id_ref|tracking_id|composite.element.ref)"
)
_SEARCHED = 30  # columns from the left in which an identifier without a telling name is looked for
_LONGEST = 60  # longer text is a sequence or a comment


def heads_features(name: str) -> bool:
    """Is this a column heading such as `gene`, `Hugo_Symbol` or `probe_id`?"""
    return bool(_NAMES_A_FEATURE.fullmatch(name))


def heads_row_numbers(name: str) -> bool:
    return bool(_COUNTER.fullmatch(name))


def heads_identifiers(name: str) -> bool:
    """Could this be the corner cell of a table, rather than the identifier of its first sample?"""
    return (
        names_samples(name)
        or heads_features(name)
        or heads_row_numbers(name)
        or bool(_MAY_NAME.fullmatch(name))
    )


def _distinct(cells: Sequence[str], share: float = 1.0) -> bool:
    return len(set(cells)) >= share * len(cells)


def _whole(cells: Sequence[str]) -> bool:
    return all(map(INTEGER.fullmatch, cells))


def _reads_as_names(cells: Sequence[str]) -> bool:
    """Text, or numbers with leading zeros; not measurements with a stray word among them."""
    filled = [cell for cell in cells if cell not in MISSING_NUMBER]
    words = sum(not is_number(cell) for cell in filled)
    return words > len(filled) / 2 or any(re.fullmatch(r"0\d+", cell) for cell in filled)


def reads_as_keys(cells: Sequence[str]) -> bool:
    """Names or whole numbers, mostly distinct: neither measurements nor categories."""
    filled = [cell for cell in cells if cell not in MISSING_NUMBER]
    return bool(filled) and _distinct(filled, 0.6) and (_reads_as_names(filled) or _whole(filled))


def _counts_up(cells: Sequence[str]) -> bool:
    if len(cells) < 5 or not _whole(cells) or not _distinct(cells):
        return False
    numbers = [float(cell) for cell in cells]
    return numbers == sorted(numbers) and numbers[-1] - numbers[0] == len(cells) - 1


def asked_for(names: Sequence[str], request: Request) -> int | None:
    for wanted in request.options.id_column:
        if wanted in names:
            return names.index(wanted)
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return int(wanted) - 1
    return None


@attrs.frozen(eq=False)
class _Columns:
    """A table's headings and first cells, and the rules by which one column is its identifier."""

    names: Sequence[str]
    cells: Callable[[int], list[str]]
    free: list[int]
    """The columns that no option and no model has a claim on."""

    def searched(self) -> list[int]:
        return [j for j in self.free if j < _SEARCHED or j == len(self.names) - 1]

    def headed_as_identifiers(self) -> list[int]:
        return [j for j in self.free if names_samples(self.names[j]) and _distinct(self.cells(j), 0.5)]

    def holds_names(self, j: int, may_repeat: bool) -> bool:
        cells = self.cells(j)
        short = j == 0 or (len(cells) > 2 and max(map(len, cells)) <= _LONGEST)
        if not (short and _reads_as_names(cells) and _distinct(cells, 0.6 if may_repeat else 1.0)):
            return False
        # A first column may name its samples by their dates or by titles.
        kinds = ("identifier", "category", *(("date", "text") if j == 0 and len(self.names) > 2 else ()))
        return guess(Cells(pd.Series(cells))) in kinds

    def opens_with_row_numbers(self) -> bool:
        return 0 in self.free and heads_row_numbers(self.names[0]) and _whole(self.cells(0))

    def opens_with_numbered_keys(self) -> bool:
        """Whole numbers under a heading such as `case`."""
        return heads_identifiers(self.names[0]) and _whole(first := self.cells(0)) and _distinct(first, 0.6)

    def may_be_numbers_of_samples(self, j: int) -> bool:
        cells = self.cells(j)
        mostly_whole = sum(bool(INTEGER.fullmatch(cell)) for cell in cells) > max(1, len(cells) / 2)
        return (j == 0 and mostly_whole and _distinct(cells, 0.9)) or _counts_up(cells)

    def is_second_identifier(self, j: int) -> bool:
        if not names_samples(self.names[j]):
            return False
        cells = self.cells(j)
        return (_whole(cells) or _reads_as_names(cells)) and _distinct(cells, 0.9)

    def identifier(self, describes: bool) -> int | None:
        """A file of labels or annotations (`describes`) is taken to open with its identifiers."""
        headed = self.headed_as_identifiers()
        texts = [j for j in self.searched() if self.holds_names(j, may_repeat=j == 0 and not headed)]
        if self.opens_with_row_numbers():
            # R and pandas write them in front of the real identifiers; they would match by position.
            return next(iter([*headed, *(j for j in texts if j == 1 and len(self.names) > 2), 0]))
        if 0 in self.free:
            corner = self.names[0]
            if not corner or names_samples(corner) or describes or 0 in texts:
                yields_to_another = headed and 0 not in headed and corner and not _distinct(self.cells(0))
                return headed[0] if yields_to_another else 0
            if self.opens_with_numbered_keys():
                return 0
        return next(iter([*headed, *texts]), None)


def _doubtful(place: str, columns: _Columns, request: Request) -> int | None:
    """Whole numbers may be identifiers or measurements. Only a model that lacks the column can tell."""
    j = next(filter(columns.may_be_numbers_of_samples, columns.searched()), None)
    if j is None or (request.features and columns.names[j] != str(j + 1)):
        return j
    raise ValueError(
        f"{place}: column {columns.names[j]!r} holds distinct whole numbers "
        f"({', '.join(columns.cells(j)[:3])}, …), so it may name the "
        f"{'features' if request.options.transpose else 'samples'}; if it does, pass --id-column {j + 1}, "
        "and if it is a measurement, --no-ids"
    )


def find_identifier(
    place: str,
    names: Sequence[str],
    column: Callable[[int], list[str]],
    request: Request,
    chosen: int | None = None,
    quietly: Collection[int] = (),
) -> tuple[int | None, set[int]]:
    """The identifier's position, and those of row numbers and second identifiers, which are no features.

    `column` gives the first cells of a column as text. The identifier may be `chosen` already, and
    nothing is said about the columns in `quietly`.
    """
    if request.options.no_ids or len(names) == 1:
        return None, set()
    taken = request.verbatim | (request.features or set())
    columns = _Columns(names, column, [j for j, name in enumerate(names) if name not in taken])
    chosen = asked_for(names, request) if chosen is None else chosen
    chosen = columns.identifier(request.describes) if chosen is None else chosen
    chosen = _doubtful(place, columns, request) if chosen is None else chosen
    if request.describes:
        return chosen, set()
    seconds = [j for j in columns.free if j != chosen and columns.is_second_identifier(j)]
    for j in (j for j in seconds if j not in quietly):
        note(f"{place}: column {names[j]!r} looks like a second identifier, so it is not a feature")
    return chosen, {*seconds, *([0] if chosen != 0 and columns.opens_with_row_numbers() else [])}
