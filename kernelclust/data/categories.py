"""Turns columns of categories into indicator columns."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from kernelclust._numeric.arrays import dense
from kernelclust.data.convert import as_numbers, check_finite, identifiers
from kernelclust.data.resources import require_free
from kernelclust.data.table import View

OTHER_SPACES = str.maketrans("\u00a0\u202f\u2007\u2009", "    ", "\u200b\ufeff")
_MOST_LEVELS = 100  # rarer levels than these link too few samples to matter
_MOST_SPARSE_COLUMNS = 1000  # the indicators are read as dense rows


def _is_categorical(column: pd.Series) -> bool:
    """Not a column of identifiers, nor one of numbers with a slip in it: those are reported as errors."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if pd.api.types.is_numeric_dtype(column):
        return False
    codes, values = pd.factorize(column.dropna().astype(object))
    return bool(
        len(values) < len(codes) and pd.isna(pd.to_numeric(values, errors="coerce"))[codes].mean() > 0.5
    )


def _columns(view: View, ids: pd.Index | None = None) -> Iterator[pd.Series]:
    """One at a time, so that a sparse view is never dense as a whole."""
    table = view.data.tocsc() if sparse.issparse(view.data) else view.data
    index = pd.RangeIndex(table.shape[0]) if ids is None else ids
    for place, label in enumerate(view.columns or range(table.shape[1])):
        lacking = view.lacking is not None and place in view.lacking
        yield pd.Series(np.nan if lacking else dense(table[:, [place]]).ravel(), index, name=label)


def as_text(column: pd.Series) -> np.ndarray:
    """One spelling for 2 and 2.0, since a missing cell turns a column of integers into floats."""
    codes, levels = pd.factorize(column)
    names = [str(int(v)) if isinstance(v, float | np.floating) and v.is_integer() else str(v) for v in levels]
    return np.array([*names, None], dtype=object)[codes]


def _codes(names: np.ndarray, levels: list[str]) -> np.ndarray:
    """Each name's level, or −1. Files are read with plain spaces, which a level need not have."""
    numbers = {level.translate(OTHER_SPACES): number for number, level in enumerate(levels)}
    numbers |= {level: number for number, level in enumerate(levels)}
    found = pd.Index(list(numbers), dtype=object).get_indexer(pd.Index(names, dtype=object))
    return np.array([*numbers.values(), -1])[found]


@attrs.frozen(eq=False)
class Categories:
    """For each column of a view its levels, and none for a column of numbers."""

    levels: list[list[str]]

    @classmethod
    def find(cls, view: View, table: Any, every_column: bool) -> "Categories":
        """`table` is the view as it was given, which still knows the columns' types."""
        if view.form != "mixed" or not (every_column or view.data.dtype == object):
            return cls([])
        if sparse.issparse(view.data) and view.data.shape[1] > _MOST_SPARSE_COLUMNS:
            raise ValueError(
                f"view {view.name!r} is wide and sparse, so it cannot be categorical; indicators are binary"
            )
        is_frame = isinstance(table, pd.DataFrame | pd.Series)
        columns = (column for _, column in pd.DataFrame(table).items()) if is_frame else _columns(view)
        levels = [
            sorted(pd.Series(as_text(column)).value_counts().index[:_MOST_LEVELS])
            if every_column or _is_categorical(column)
            else []
            for column in columns
        ]
        return cls(levels if any(levels) else [])

    @property
    def indicators(self) -> np.ndarray | None:
        """Which of the encoded columns stand for a level; None if the view has no categories."""
        widths = [len(each) or 1 for each in self.levels]
        return np.repeat([bool(each) for each in self.levels], widths) if self.levels else None

    def encode(self, view: View, table: Any) -> View:
        """A missing category is NaN in all its indicators; one not seen in training is 0 in all."""
        if view.form != "mixed" or not view.present.any() or not (self.levels or view.data.dtype == object):
            return view
        (n, count), ids, names = view.data.shape, identifiers(table), []
        every = self.levels or [[]] * count
        widths = [len(levels) or 1 for levels in every]
        starts, kind = np.cumsum([0, *widths[:-1]]), np.dtype(np.float32 if all(every) else float)
        require_free(n * count * (kind.itemsize + 4), f"encoding view {view.name!r}", "use fewer of its rows")
        values, places = np.empty((n, count), kind), np.tile(starts.astype(np.int32), (n, 1))
        for place, (column, levels) in enumerate(zip(_columns(view, ids), every, strict=True)):
            if levels:
                codes = _codes(as_text(column), levels)
                values[:, place] = np.where(column.isna(), np.nan, codes >= 0)
                places[:, place] += codes.clip(min=0)
            else:
                values[:, place] = as_numbers(view.name, column).ravel()
            names += [f"{column.name}={level}" for level in levels] or [column.name]
        check_finite(view.name, values, ids, [names[i] for i in starts], np.zeros(n, bool), allow_nan=True)
        if not self.levels:
            return attrs.evolve(view, data=values, columns=names, lacking=None)
        ends = np.arange(n + 1, dtype=sparse.get_index_dtype(maxval=values.size)) * count
        cells = sparse.csr_array((values.ravel(), places.ravel(), ends), shape=(n, len(names)))
        cells.eliminate_zeros()
        return attrs.evolve(view, data=cells, columns=names, lacking=None, leaders=np.repeat(starts, widths))
