"""Finds the column that names the samples."""

import re
from collections.abc import Callable, Sequence

from kernelclust._messages import warn
from kernelclust.io.formats.cells import INTEGER, MISSING_NUMBER
from kernelclust.io.options import Request

_SUBJECTS = "sample|patient|subject|participant|specimen|person|individual|donor|mouse|animal|customer|user"
_ENDS_IN_ID = re.compile(r"(?i:(.*[\W_])?(id|identifier|uid|uuid))|.*[a-z](ID|Id)")
_NAMES_A_SAMPLE = re.compile(
    rf"(?i)#?\s*(({_SUBJECTS})s?[\W_]?(id|name|no\.?|nr\.?|number|code|#)?|ids|barcode|mrn|accession|"
    r"row\.?names|obs_names)"
)
# These are also the names of measurements, so they count only over text or whole numbers.
_MAY_NAME = re.compile(r"(?i)name|case|code|key|record|item|cell|gene|probe|feature|symbol")
_COUNTER = re.compile(r"(?i)|unnamed: 0|\.\.\.1|index|row|no\.?|nr\.?|#")
_NUMBER = re.compile(r"[-+−]?[\d.,\s']*\d[.,]?([eE][+-]?\d+)?|(?i:true|false|-?inf)")
_SEARCHED = 30  # columns from the left in which an identifier without a telling name is looked for
_LONGEST = 60  # longer text is a sequence or a comment


def names_samples(name: str) -> bool:
    """Is this a column heading such as `id`, `patient` or `Sample Name`?"""
    return bool(_ENDS_IN_ID.fullmatch(name) or _NAMES_A_SAMPLE.fullmatch(name))


def heads_identifiers(name: str) -> bool:
    """Could this be the corner cell of a table, rather than the identifier of its first sample?"""
    return names_samples(name) or bool(_MAY_NAME.fullmatch(name) or _COUNTER.fullmatch(name))


def _distinct(cells: Sequence[str], share: float = 1.0) -> bool:
    return len(set(cells)) >= share * len(cells)


def _whole(cells: Sequence[str]) -> bool:
    return all(map(INTEGER.fullmatch, cells))


def _reads_as_names(cells: Sequence[str]) -> bool:
    """Text, or numbers with leading zeros; not measurements with a stray word among them."""
    filled = [cell for cell in cells if cell not in MISSING_NUMBER]
    words = sum(not _NUMBER.fullmatch(cell) for cell in filled)
    return words > len(filled) / 2 or any(re.fullmatch(r"0\d+", cell) for cell in filled)


def _counts_up(cells: Sequence[str]) -> bool:
    if len(cells) < 5 or not _whole(cells) or not _distinct(cells):
        return False
    numbers = [float(cell) for cell in cells]
    return numbers == sorted(numbers) and numbers[-1] - numbers[0] == len(cells) - 1


def _asked_for(names: Sequence[str], request: Request) -> int | None:
    for wanted in request.options.id_column:
        if wanted in names:
            return names.index(wanted)
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return int(wanted) - 1
    return None


def _detected(
    place: str, names: Sequence[str], free: list[int], column: Callable[[int], list[str]], request: Request
) -> int | None:
    named = [j for j in free if names_samples(names[j]) and _distinct(column(j), 0.5)]
    texts = [
        j
        for j in free
        if (j < _SEARCHED or j == len(names) - 1)
        and _reads_as_names(cells := column(j))
        and _distinct(cells, 0.6 if j == 0 and not named else 1.0)
        and (j == 0 or (len(cells) > 2 and max(map(len, cells)) <= _LONGEST))
    ]
    if 0 in free:
        first = column(0)
        if _COUNTER.fullmatch(names[0]) and _whole(first):
            # R and pandas write row numbers in front of the real identifiers; those would match by position.
            return next(iter([*named, *(j for j in texts if j == 1 and len(names) > 2), 0]))
        if not names[0] or names_samples(names[0]) or request.describes or 0 in texts:
            return 0 if not named or 0 in named or not names[0] or _distinct(first) else named[0]
        if heads_identifiers(names[0]) and _whole(first) and _distinct(first, 0.6):
            return 0
    if named or texts:
        return [*named, *texts][0]
    for j in (j for j in free if j < _SEARCHED or j == len(names) - 1):
        cells = column(j)
        whole = [cell for cell in cells if INTEGER.fullmatch(cell)]
        if (j == 0 and len(whole) > max(1, len(cells) / 2) and _distinct(cells, 0.9)) or _counts_up(cells):
            if request.features and names[j] != str(j + 1):  # named, and unknown to the model
                return j
            raise ValueError(
                f"{place}: column {names[j]!r} holds distinct whole numbers ({', '.join(cells[:3])}, …), "
                f"so it may name the {'features' if request.options.transpose else 'samples'}; if it does, "
                f"pass --id-column {j + 1}, and if it is a measurement, --no-ids"
            )
    return None


def find_identifier(
    place: str, names: Sequence[str], column: Callable[[int], list[str]], request: Request
) -> tuple[int | None, set[int]]:
    """The identifier's position, and those of row numbers and second identifiers, which are no features.

    `column` gives the first cells of a column as text.
    """
    if request.options.no_ids or len(names) == 1:
        return None, set()
    taken = request.verbatim | (request.features or set())
    free = [j for j, name in enumerate(names) if name not in taken]
    chosen = _asked_for(names, request)
    chosen = _detected(place, names, free, column, request) if chosen is None else chosen
    ignored = set()
    for j in (j for j in free if j != chosen and not request.describes):
        counter = j == 0 and _COUNTER.fullmatch(names[j]) and _whole(column(j))
        second = names_samples(names[j]) and (_whole(column(j)) or _reads_as_names(column(j)))
        if counter or (second and _distinct(column(j), 0.9)):
            ignored.add(j)
            if second:
                warn(f"{place}: column {names[j]!r} looks like a second identifier, so it is not a feature")
    return chosen, ignored
