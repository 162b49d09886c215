"""Tells the types of a table's columns, and makes a view of each text and each vector among them."""

from collections.abc import Collection, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from kernelclust import registry
from kernelclust._messages import Advised, examples, note, warn
from kernelclust.data.checks import check_choice
from kernelclust.data.columns.column import TYPES, Cells, Column
from kernelclust.data.columns.inference import NO_ANSWER, infer, no_answer_codes, numbers_samples
from kernelclust.data.columns.table import Columns, as_frame, cells_of, refuse
from kernelclust.data.convert import is_sparse_frame

_MOST_SEARCHED = 500  # columns of numbers; a wider table is an instrument's, and has no codes of a survey
_OWN_VIEW = ("text", "vector")
_ELSEWHERE = Column("identifier", asked=True)
_BLOCK_SHARE, _BLOCK_WIDTH = 0.95, 100  # beside so many columns of numbers, a few others are annotations


@attrs.frozen(eq=False)
class TypedView:
    """Some columns of the table that the user gave under the name `source`."""

    source: str
    columns: Columns = attrs.field(factory=Columns)
    cells: dict[int, Cells] = attrs.field(factory=dict)
    """By position, what was read to tell the types."""
    errors: list[ValueError] = attrs.field(factory=list)


def checked_types(setting: Any) -> dict[Any, Any]:
    """Return the parameter `column_types` as a dict."""
    if setting is not None and not isinstance(setting, Mapping):
        raise ValueError(f"column_types must be a dict from a column's name to its type, not {setting!r}")
    return dict(setting or {})


def asked_types(setting: Any, tables: Mapping[str, Any]) -> dict[str, dict[int, str]]:
    """Return the parameter `column_types` as the types of each table's columns, by position."""
    if not checked_types(setting):
        return {name: {} for name in tables}
    headings = {
        name: [*map(str, getattr(table, "columns", range(np.shape(table)[-1])))]
        for name, table in tables.items()
    }
    asked: dict[str, dict[int, str]] = {name: {} for name in tables}
    for key, value in setting.items():
        of_view = isinstance(value, Mapping)
        names = [check_choice("view", str(key), headings)] if of_view else list(headings)
        for column, kind in value.items() if of_view else [(key, value)]:
            if not any(str(column) in headings[name] for name in names):
                known = {heading for name in names for heading in headings[name]}
                raise ValueError(registry.unknown_name("column", str(column), known))
            for name in names:
                places = np.flatnonzero(np.array(headings[name]) == str(column)).tolist()
                asked[name] |= dict.fromkeys(places, check_choice("column type", kind, TYPES))
    return asked


def _of_numbers(frame: pd.DataFrame, places: list[int]) -> dict[int, Column]:
    """Return those of some numeric columns that number the samples, or that have codes for "no answer"."""
    special, coded, n_coded = {}, {}, 0
    for place in places if len(places) <= _MOST_SEARCHED else places[:1]:
        series = frame.iloc[:, place]
        values = np.ascontiguousarray(series.to_numpy(float, na_value=np.nan))  # it is read several times
        ends = np.fmin.reduce(values), np.fmax.reduce(values)
        if not np.isfinite(ends).all():
            continue
        if frame.shape[1] > 1 and ends[0] % 1 == 0 == ends[1] % 1 and numbers_samples(series.name, values):
            special[place] = Column("identifier", note="left out")
        elif np.isin(ends, NO_ANSWER).any() and (codes := no_answer_codes(values)):
            count = int(np.isin(values, codes).sum())
            note = f"{' and '.join(f'{code:g}' for code in codes)} taken for no answer ({count:,} cells)"
            coded[place], n_coded = Column("number", codes=codes, note=note), n_coded + count
    return special | (coded if n_coded > 1 else {})  # one cell is an outlier like any other


def _warn_of_guesses(name: str, frame: pd.DataFrame, special: Mapping[int, Column]) -> None:
    def named(places: list[int]) -> str:
        return f"view {name!r}: column{'s' * (len(places) > 1)} {examples(frame.columns[places])}"

    remedy = "; column_types= overrules this", "; --type overrules this"
    if places := [place for place, own in special.items() if own.type == "identifier" and not own.asked]:
        note(Advised.of(f"{named(places)} left out, as identifiers", *remedy))
    if places := [place for place, own in special.items() if own.codes]:
        codes = " and ".join(f"{code:g}" for code in sorted({c for p in places for c in special[p].codes}))
        warn(
            Advised.of(f"{named(places)}: {codes} lies far off the scale, so it is taken for a gap", *remedy)
        )


def _inferred(name: str, table: Any, asked: Mapping[int, str], all_categories: bool) -> TypedView:
    is_dense = isinstance(table, pd.DataFrame | np.ndarray) and table.ndim == 2 and not is_sparse_frame(table)
    is_matrix = (
        not is_dense or not table.size or (isinstance(table, np.ndarray) and table.shape[1] > _MOST_SEARCHED)
    )
    if is_matrix and not asked and not all_categories:
        return TypedView(name)
    frame = as_frame(name, table)
    if all_categories and not is_dense and frame.shape[1] > 2 * _MOST_SEARCHED:
        raise ValueError(
            f"view {name!r} is wide and sparse, so it cannot be categorical; indicators are binary"
        )
    numeric = {dtype: pd.api.types.is_numeric_dtype(dtype) for dtype in set(frame.dtypes)}
    plain = [place for place, dtype in enumerate(frame.dtypes) if numeric[dtype] and place not in asked]
    special, cells, errors = _of_numbers(frame, plain) if is_dense else {}, {}, []
    if all_categories:
        special = {place: own for place, own in special.items() if own.type == "identifier"}
        asked, plain = dict.fromkeys(set(plain) - set(special), "category") | dict(asked), list(special)
    beside_block = len(plain) >= max(_BLOCK_WIDTH, _BLOCK_SHARE * frame.shape[1])
    for place in sorted(set(range(frame.shape[1])) - set(plain)):
        cells[place] = cells_of(frame, place)
        try:
            special[place] = own = infer(cells[place], asked.get(place))
        except ValueError as error:
            errors.append(error)
            continue
        if beside_block and not own.asked and own.type not in (*_OWN_VIEW, "identifier", "number"):
            special[place] = attrs.evolve(own, describes=True)
    if errors:
        return TypedView(name, errors=errors)
    if not Columns(special).needed(frame.shape[1]).any():
        raise ValueError(
            Advised.of(
                f"view {name!r} has no column to cluster by: {examples(frame.columns)} can only name or "
                "describe the samples; ",
                "give a type in column_types=, or a kernel that takes strings, from a plugin",
                "give a --type, or --kernel VIEW=spectrum (from kernelclust-bio) for sequences",
            )
        )
    _warn_of_guesses(name, frame, special)
    return TypedView(name, Columns(special), cells)


def typed_views(
    tables: Mapping[str, Any], untyped: Collection[str], column_types: Any, categorical: Collection[str]
) -> dict[str, TypedView]:
    """Return the views of the tables by name. In the `categorical` tables, numbers are categories too.

    A table's ordinary columns keep its name, as does its first text or vector if it has no others.
    """
    asked = asked_types(column_types, {name: table for name, table in tables.items() if name not in untyped})
    views: dict[str, TypedView] = {}
    for name, table in tables.items():
        views[name] = whole = (
            TypedView(name) if name in untyped else _inferred(name, table, asked[name], name in categorical)
        )
        special = whole.columns.special
        if not (apart := [place for place, own in special.items() if own.type in _OWN_VIEW]):
            continue
        rest, width = Columns(special | dict.fromkeys(apart, _ELSEWHERE)), table.shape[1]
        views[name] = attrs.evolve(whole, columns=rest)
        for place in apart:
            title = str(table.columns[place])
            title = f"{name}.{title}" if title in tables or title in views else title
            alone = Columns(dict.fromkeys(range(width), _ELSEWHERE) | {place: special[place]})
            views[title if views[name].columns.needed(width).any() else name] = attrs.evolve(
                whole, columns=alone
            )
    refuse([(name, error) for name, view in views.items() for error in view.errors])
    return views
