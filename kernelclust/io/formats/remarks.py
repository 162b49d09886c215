"""Rows of a table that are no samples: remarks, and closing summaries."""

import re
from collections.abc import Iterator, Sequence

from kernelclust._messages import examples, note
from kernelclust.io.formats.header import Row, filled, reach

_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")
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


def without_remarks(place: str, rows: Iterator[Row]) -> Iterator[Row]:
    """Leaves out remarks between and below the samples, and the last rows if they sum up the others."""
    held: list[Row] = []
    for line, cells in rows:
        opening = cells[0].strip()
        if is_remark(cells):
            note(f"{place}, line {line}: skipped the remark {opening[:60]!r}")
            continue
        held.append((line, cells))
        if not _may_summarise(opening or filled(cells)[0]):
            yield from held
            held = []
    labels = [filled(cells)[0] for _, cells in held]
    start = len(held) - count_summaries(labels)
    yield from held[:start]
    if summaries := labels[start:]:
        what = "rows {}, which sum" if len(summaries) > 1 else "row {}, which sums"
        note(f"{place}, line {held[start][0]}: skipped the {what.format(examples(summaries))} up the others")
