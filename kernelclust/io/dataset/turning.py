"""Settles from the other files which way round a table is, where its own file leaves that open."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import attrs
import pandas as pd

from kernelclust.io.dataset.spellings import cut, plain
from kernelclust.io.formats.orientation import TRANSPOSE_OR_NOT, warn_transposed
from kernelclust.io.options import Orientation

if TYPE_CHECKING:
    from kernelclust.io.dataset.loading import Loaded

_OPEN = (Orientation.ASSUMED, Orientation.UNKNOWN)


@attrs.frozen(eq=False)
class _Names:
    """A table's names along both axes, in plain spelling."""

    table: "Loaded"
    rows: set[str]
    columns: set[str]

    @classmethod
    def of(cls, table: "Loaded") -> "_Names":
        is_open = table.orientation in _OPEN and pd.api.types.is_string_dtype(table.data.columns.dtype)
        return cls(
            table,
            plain(table.data.index),
            plain(cut(table.data.columns, table.id_pattern) if is_open else ()),
        )

    @property
    def hints(self) -> bool:
        return self.table.orientation is Orientation.UNKNOWN


def meet(one: set[str], other: set[str]) -> bool:
    """Do two sets of names overlap more than by chance?"""
    return len(one & other) >= max(2, min(len(one), len(other)) / 2)


def _against(names: _Names, samples: set[str]) -> bool | None:
    """Whether the samples of another table are this one's columns, or its rows; None if they are neither."""
    in_rows = len(names.rows & samples)
    if meet(names.columns, samples) and (
        not in_rows or (names.hints and len(names.columns & samples) > in_rows)
    ):
        return True
    return False if in_rows else None


def _between(names: _Names, other: _Names) -> bool:
    """Of two open tables, must the first be transposed? Yes if its columns are all that the two can share."""
    if names.rows & other.rows or names.rows & other.columns:
        return False
    one_view = names.table.asked_name is not None and names.table.asked_name == other.table.asked_name
    return meet(names.columns, other.rows) or (
        names.hints and other.hints and not one_view and meet(names.columns, other.columns)
    )


def _decisions(tables: Sequence["Loaded"], described: Sequence["Loaded"]) -> dict[str, bool]:
    everything = [_Names.of(table) for table in (*tables, *described)]
    waiting = [names for names in everything if names.table.orientation in _OPEN]
    known = [(names.table.place, names.rows) for names in everything if names not in waiting]
    if runs := [names for names in everything if names.table.run_of]:
        known.append((f"{runs[0].table.place} and the files like it", set().union(*(n.rows for n in runs))))
    decided: dict[str, bool] = {}
    while waiting:
        by_known = ((names, _against(names, samples), place) for names in waiting for place, samples in known)
        by_pairs = (
            (a, True, b.table.place) for a in waiting for b in waiting if a is not b and _between(a, b)
        )
        found = next((each for each in by_known if each[1] is not None), None) or next(by_pairs, None)
        if found is None:
            break
        names, transposed, place = found
        if transposed:
            warn_transposed(names.table.place, f"they are those of {place}")
        decided[names.table.place] = bool(transposed)
        known.append((names.table.place, names.columns if transposed else names.rows))
        waiting.remove(names)
    return decided


def _agree(tables: Sequence["Loaded"]) -> bool:
    """The usual case: nothing hints at features in rows, and every table shares samples with the first."""
    first = tables[0].data.index
    return all(
        table.orientation is not Orientation.UNKNOWN and table.data.index.isin(first).any()
        for table in tables
    )


def settle(views: Sequence["Loaded"], described: Sequence["Loaded"]) -> dict[str, bool]:
    """By place, the tables to read again, and whether transposed. `described` are labels and annotations."""
    named, sheets = ([table for table in tables if table.ids is not None] for tables in (views, described))
    decided = {} if not named or _agree([*named, *sheets]) else _decisions(named, sheets)
    for table in (table for table in named if table.place not in decided):
        heading = table.data.index.name
        problem = f"{table.place} seems to have features in rows{f', under {heading!r}' * bool(heading)}"
        if table.orientation is Orientation.UNKNOWN:
            raise ValueError(f"{problem}; {TRANSPOSE_OR_NOT}")
    unread = {table.place for table in named if table.orientation is Orientation.UNKNOWN}
    return {place: transposed for place, transposed in decided.items() if transposed or place in unread}
