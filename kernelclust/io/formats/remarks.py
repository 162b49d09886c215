"""Rows of a table that are no samples: remarks, totals, and closing summaries."""

import re
from collections.abc import Iterator, Sequence

from kernelclust._messages import examples, note
from kernelclust.io.formats.header import Row, filled, reach
from kernelclust.io.formats.identifiers import reads_as_keys

_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")
_SUBTOTAL = re.compile(r"(?i)(sub[ -]?|grand )totals?:?")
_STATISTIC = re.compile(
    r"(?i)(mean|average|avg|median|variance|(st|std|standard)[\W_]*(dev(iation)?|err(or)?))\W*"
)
# These are also states, countries and people, so they count only beside one of the above.
_SHORT_STATISTIC = re.compile(
    r"(?i)(s\.?d|s\.?e(\.?m)?|std|var|%?cv|min(imum)?|max(imum)?|range|iqr|n|count|\d\d%)\W*"
)
_MOST_SUMMARIES = 12


def _may_summarise(label: str) -> bool:
    return any(pattern.fullmatch(label) for pattern in (_TOTAL, _STATISTIC, _SHORT_STATISTIC))


def count_summaries(labels: Sequence[str]) -> int:
    """How many of the last labels head a total, a mean or the like."""
    start = len(labels)
    while start and len(labels) - start < _MOST_SUMMARIES and _may_summarise(labels[start - 1]):
        start -= 1
    for position in range(start, len(labels)):
        if _TOTAL.fullmatch(labels[position]):
            return len(labels) - position
        if _STATISTIC.fullmatch(labels[position]):
            return len(labels) - start
    return 0


def is_remark(cells: list[str]) -> bool:
    opening = cells[0].strip()
    return (opening.startswith(("#", "!")) or " " in opening) and reach(cells) == 1


def _note_summaries(place: str, line: int, labels: Sequence[str]) -> None:
    what = "rows {}, which sum" if len(labels) > 1 else "row {}, which sums"
    note(f"{place}, line {line}: skipped the {what.format(examples(labels))} up the others")


def without_remarks(place: str, rows: Iterator[Row], first_column: Sequence[str]) -> Iterator[Row]:
    """Leave out remarks and totals anywhere, and the last rows if they sum up the others."""
    held: list[Row] = []
    # Among categories, as beside "Partial", a row that begins with "Total" is a sample.
    others = [cell for cell in first_column if not _TOTAL.fullmatch(cell.strip())]
    among_keys, above = reads_as_keys(others), ""
    is_category = not among_keys and len(others) < len(first_column) - 1
    for line, cells in rows:
        opening = cells[0].strip()
        if is_remark(cells):
            note(f"{place}, line {line}: skipped the remark {opening[:60]!r}")
            continue
        label = opening or filled(cells)[0]
        if _SUBTOTAL.fullmatch(label) or label.lower() == f"{above} total":
            _note_summaries(place, line, [label])
            continue
        held.append((line, cells))
        if not _may_summarise(label):
            for row in held:
                own = filled(row[1])[0]
                if "total" in own.lower() and _TOTAL.fullmatch(own) and among_keys:
                    _note_summaries(place, row[0], [own])
                else:
                    yield row
            held, above = [], label.lower()
    labels = [filled(cells)[0] for _, cells in held]
    start = len(held) - count_summaries(labels) * (not is_category)
    yield from held[:start]
    if labels[start:]:
        _note_summaries(place, held[start][0], labels[start:])
