"""Tables with a feature in each row: the columns that describe the features, and the features' names."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from kernelclust._messages import examples, note, warn
from kernelclust.data.columns.cells import CENSORED, MISSING_NUMBER, composed, is_number
from kernelclust.data.columns.inference import names_samples
from kernelclust.io.formats.identifiers import asked_for, find_identifier, heads_features
from kernelclust.io.formats.remarks import count_summaries
from kernelclust.io.options import Request

Column = Callable[[int], list[str]]
"""Gives the first cells of a column as text."""

_UNNAMED = "unnamed"
_DESCRIBES = re.compile(
    r"(?i)((gene|transcript|probe|feature|protein|entrez|locus|effective|genomic)[\W_]?)?"
    r"(id|names?|description|title|(bio)?type|chr(om(osome)?)?|seqnames|start|end|stop|strand|length|width|"
    r"((start|end)[\W_]?)?position|coordinate|cytoband|url)|taxonomy|consensus ?lineage|confidence|sequence"
)
# Samples are also called GC, Pos or RT, so these count only in front of the first sample.
_MAY_DESCRIBE = re.compile(r"(?i)gc|pos|(row |average )?(m[/.]?z|rt|retention[\W_]?time|mass)(\W*min\W*)?")


def naming_column(headings: Sequence[str], column: Column) -> int:
    """Return the column that names the rows: the first, unless another is headed `gene` and it is no key."""
    named = [j for j in (1, len(headings) - 1) if 0 < j < len(headings) and heads_features(headings[j])]
    if not named or heads_features(headings[0]) or names_samples(headings[0]):
        return 0
    return (
        named[0] if _DESCRIBES.fullmatch(headings[0]) or all(map(is_number, filter(None, column(0)))) else 0
    )


def _holds_words(cells: list[str]) -> bool:
    """A sample in which little was detected is a sample all the same."""
    filled = [cell for cell in cells if cell not in MISSING_NUMBER and not CENSORED.fullmatch(cell)]
    return sum(not is_number(cell) for cell in filled) > 0.8 * len(filled)


def _describing(headings: Sequence[str], column: Column, measured: list[bool]) -> list[int]:
    """Those that are named so, those of words on either side of the samples, and closing summaries."""

    def describes(j: int) -> bool:
        return j in named or _holds_words(
            [cell for cell, use in zip(column(j), measured, strict=True) if use]
        )

    named = {j for j, name in enumerate(headings) if _DESCRIBES.fullmatch(name) or heads_features(name)}
    samples = (j for j, name in enumerate(headings) if not (describes(j) or _MAY_DESCRIBE.fullmatch(name)))
    first = next(samples, None)
    if first is None:  # nothing but words: the rows are categories
        return sorted(named)
    end = next(j for j in reversed(range(len(headings))) if not describes(j)) + 1
    end -= count_summaries(headings[first + 1 : end])
    return [j for j in range(len(headings)) if j in named or not first <= j < end]


def _naming(headings: Sequence[str], column: Column, request: Request, describing: list[int]) -> int | None:
    """The column that names the features."""
    if (asked := asked_for(headings, request)) is not None:
        return asked
    kept = [j for j in describing if headings[j] not in request.options.drop]
    known = {j: len((request.features or set()) & set(column(j))) for j in kept}
    if any(known.values()):  # a model's features are found under whichever names it knows them by
        return max(known, key=known.__getitem__)
    named = [j for j in kept if heads_features(headings[j])]
    if kept[:1] == named[:1] and min(kept, default=2) < 2:
        return named[0]
    return j if (j := naming_column(headings, column)) in named else None


def split_columns(
    place: str, headings: Sequence[str], column: Column, request: Request, n_leading: int = 0
) -> tuple[list[int], list[int]]:
    """The columns that name the features (the second stands in for blanks), and those that are samples.

    `n_leading` is the number of columns before the samples, if the format declares it.
    """
    options = request.options
    describing = list(range(n_leading))
    if not n_leading and not request.describes:
        describing = _describing(headings, column, [name not in request.verbatim for name in column(0)])
    chosen = None if options.no_ids else _naming(headings, column, request, describing)
    if chosen is None and n_leading:
        chosen = 0
    chosen, ignored = find_identifier(
        place, headings, column, request.with_options(transpose=True), chosen, describing
    )
    aside = [j for j in describing if j != chosen and headings[j] and headings[j] not in options.drop]
    if aside:
        note(f"{place}: set aside what describes the features: {examples([headings[j] for j in aside], 8)}")
    second = [j for j in describing if j != chosen and heads_features(headings[j])]
    left_out = {chosen, *ignored, *describing}
    samples = [j for j, name in enumerate(headings) if j not in left_out and name not in options.drop]
    if not samples:
        raise ValueError(f"{place} has features in rows, but no column of numbers that could be a sample")
    return [] if chosen is None else [chosen, *second[:1]], samples


def feature_names(names: Sequence[str], seconds: Sequence[str] | None = None) -> list[str]:
    """Each feature's name; if that is blank, its second identifier."""
    return [
        composed(name or second) or _UNNAMED for name, second in zip(names, seconds or names, strict=True)
    ]


def numbered(names: Sequence[str]) -> list[str]:
    """Repeats become A, A.1, A.2, as in R and pandas."""
    taken, repeats, result = set(names), Counter[str](), []
    for name in names:
        own = name
        while repeats[name] and (own := f"{name}.{repeats[name]}") in taken:
            repeats[name] += 1
        repeats[name] += 1
        taken.add(own)
        result.append(own)
    return result


def distinct_names(place: str, names: Sequence[str], request: Request) -> pd.Index:
    """Features are matched by name in a prediction, so no two may share one."""
    index = pd.Index(names, dtype=object)
    if count := int((index == _UNNAMED).sum()):
        warn(f"{place} has rows with no name ({count:,}); they are kept as features, called {_UNNAMED!r}")
    unwanted = index.isin(request.set_aside)  # --drop means every feature of that name
    repeated = index[index.duplicated() & ~unwanted].unique()
    if repeated.empty:
        return index
    note(f"{place}: features that share a name are numbered, as in '{repeated[0]}.1': {examples(repeated)}")
    return index.where(unwanted, np.array(numbered(names), dtype=object))
